"""`check`: the site's data against the study, offline. It may quote cells: never log it."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from institution_agent.home import AgentHome
from institution_agent.home_journal import HomeJournal
from institution_agent.learner import Learner
from institution_agent.privacy import policy
from institution_agent.privacy.policy import PolicyError
from institution_agent.site import GaveError, lacks_gave
from institution_agent.terms import HEADING, terms_text
from safe_tui.data import Dataset, allowances, check_data
from safe_tui.findings import Finding
from safe_tui.homes.reader import LedgerReader
from safe_tui.models import tensors
from safe_tui.protocol.narration import describe_size
from safe_tui.protocol.state import StudyState
from safe_tui.protocol.uploads import sent_layout
from safe_tui.report.outputs import OutputFile
from safe_tui.steps import plan
from safe_tui.study.image_schema import sides

_TERMS_FILE = OutputFile("copy of the terms", "--out", start=HEADING, mark="Digest")


@dataclass(frozen=True)
class Check:
    preview: list[str]
    summary: list[str]
    findings: tuple[Finding, ...]
    obstacles: list[str]
    """Why `approve` would refuse, whatever is allowed."""
    allowed: frozenset[str]
    """The doubts that the site has allowed already."""


def check_site(home: AgentHome) -> Check:
    """Raises `InputError` where the data cannot be used."""
    files = home.joined()
    with closing(LedgerReader(home)) as reader:
        manifest = home.manifest()
        assert reader.state and manifest.data
        study = reader.state.study
    report, obstacles = check_data(manifest.data, study.data, gave=manifest.gave), []
    learner = Learner.of(home, study, report.data)
    if lacks_gave(reader.state, learner.site, manifest.gave):
        obstacles.append(str(GaveError(learner.site)))
    if report.rows > (cap := study.training.max_rows):
        obstacles.append(f"The study allows a site {cap:,} rows, so it cannot be approved.")
    try:
        require_policy(home, reader.state, learner.data)
    except PolicyError as error:
        obstacles.append(error.cause)
    return Check(
        list(preview(learner)),
        report.summary(),
        report.findings,
        obstacles,
        allowances.allowed_before(files.path, report.findings),
    )


def current_terms(home: AgentHome) -> str:
    """As they were approved, or else as they would be."""
    files = home.joined()
    if files.approval.exists():
        return files.approval.read_text("utf-8")
    with closing(LedgerReader(home)) as reader:
        assert reader.state
        return terms_text(reader.state, home.manifest().address, allowances.all_allowed(files.path))


def save_terms(home: AgentHome, path: Path) -> str:
    _TERMS_FILE.write(path, current_terms(home))
    return f"The terms are saved in {path}."


def require_policy(home: AgentHome, state: StudyState, data: Dataset) -> None:
    """Say now what `approve` would refuse."""
    with closing(HomeJournal(home)) as home_journal:
        policy.enforce(home, home_journal, state, data)


def size_of(data: Dataset) -> str:
    return describe_size(len(data.labels), data.patient_count)


def preview(learner: Learner) -> Iterator[str]:
    """All that would leave the site and is derived from its data."""
    study, data, held = learner.study, learner.data, learner.held_back
    kept = f" ({len(held.labels):,} more are held back)" if held else ""
    yield "After approval, this would leave the site, and nothing else about its data:"
    rows, patients = len(data.labels), data.patient_count
    yield f"  The row count: {rows:,}{kept}, and the patient count: {patients:,}"
    if study.format > 1:
        yield "  A commitment to the rows: one SHA-256, under a secret salt that stays here"
    steps = plan(study)
    yield "  The names of the doubts that you allow"
    if any(step.is_secure for step in steps):
        yield "  In each round, keys and shares for masking, which are random"
    if any(step.epsilon for step in steps):
        yield "  With each upload that has noise, the privacy budget spent so far"
    for step in steps:
        often = f" in each of up to {len(step.numbers):,} rounds" if step.is_repeated else ""
        yield from _tensors(f"The {step.name}{often}", sent_layout(step))


def _tensors(what: str, layout: tensors.Layout) -> Iterator[str]:
    sizes = {name: tensors.bytes_of(*form) for name, form in layout.items()}
    yield f"  {what}: {sum(sizes.values()):,} bytes of numbers, signed and encrypted"
    room = max(map(len, layout))
    for name, (dtype, shape) in layout.items():
        yield f"    {name:<{room}}  {dtype:<7}  {sides(shape) or '1':<22}{sizes[name]:>12,} bytes"
