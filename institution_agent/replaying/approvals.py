"""Finds the rows of each approval among the files that a site shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from institution_agent.decisions import commitment_to, digest_in
from institution_agent.home import AgentHome
from institution_agent.journal import Journal
from institution_agent.learner import Learner
from institution_agent.replaying.signed import SignedApproval
from institution_agent.replaying.verdict import Verdict
from institution_agent.site import GaveError, lacks_gave
from safe_tui.audit.replays import Result
from safe_tui.data import load_dataset
from safe_tui.data.mapping.entries import NO_MAPPING, SiteMapping
from safe_tui.errors import InputError
from safe_tui.protocol.narration import describe_size
from safe_tui.protocol.state import StudyState


class ShownRows:
    def __init__(
        self,
        state: StudyState,
        journal: Journal,
        home: AgentHome,
        files: Sequence[Path],
        gave: Path | None,
        mappings: Sequence[SiteMapping],
    ) -> None:
        """`gave` replaces the file that the journal names."""
        self._state, self._journal, self._manifest = state, journal, home.manifest()
        self._draw_key = home.draw_key() if state.study.is_judged else b""
        self._files, self._gave, self._mappings = files, gave, mappings
        self._load = cache(partial(load_dataset, schema=state.study.data))
        self.by_approval: dict[int, Learner] = {}
        """The rows that `check` has found, by the approval's entry."""

    def check(self, approval: SignedApproval, *, is_last: bool) -> Verdict:
        result, detail = self._check(approval, is_last)
        item = f"approval {approval.statement.number}"
        return Verdict(entry=approval.index, item=item, result=result, detail=detail)

    def _check(self, approval: SignedApproval, is_last: bool) -> tuple[Result, str]:
        said = approval.statement
        if not said.commitment:
            self._find_by_journal(approval)
            return "unknown", "A study of format 1 has no commitment to the rows."
        if not (opening := self._journal.opening(said.commitment)):
            return "unknown", "The journal lacks the salt of this commitment."
        for source, rows in self._readings(said.site, opening.gave, opening.hold_back):
            learner = replace(rows, may_judge=bool(said.judges))
            if commitment_to(learner, opening.salt) == said.commitment:
                self.by_approval[approval.index] = learner
                counts = len(learner.data.labels), learner.data.patient_count
                held = len(learner.held_back.labels) if learner.held_back else 0
                found = f"{describe_size(*counts)} of {source}"
                found += f", with {held:,} more held back" if held else ""
                if counts != (said.rows, said.patients):
                    declared = describe_size(said.rows, said.patients)
                    return "differs", f"It declares {declared}, and commits to {found}."
                if said.judges != learner.test_size:
                    return "differs", f"It misstates its test rows, and commits to {found}."
                return "follows", f"It commits to {found}."
        if is_last:
            return "differs", "The site committed to other rows than these."
        return "unknown", "A later approval replaced these rows. Add their file with --data."

    def _find_by_journal(self, approval: SignedApproval) -> None:
        """Nothing that was signed names these rows, but the uploads can still follow from them."""
        noted = {item.data_digest for item in self._journal.items() if item.entry == approval.entry}
        for _, learner in self._readings(approval.statement.site, None, self._manifest.hold_back):
            if digest_in(self._state, learner) in noted:
                self.by_approval[approval.index] = learner

    def _readings(
        self, site: str, gave: Path | None, hold_back: float
    ) -> Iterator[tuple[str, Learner]]:
        """Each file through each mapping that it fits. It is an error to fit none."""
        gave = self._gave or gave
        if lacks_gave(self._state, site, gave):
            raise GaveError(site)
        for file in self._files:
            faults = []
            for mapping in self._mappings:
                try:
                    data = self._load(file, gave=gave, mapping=mapping)
                except InputError as fault:
                    faults.append(fault)
                    continue
                through = "" if mapping is NO_MAPPING else f", read through {mapping.file}"
                learner = Learner.split(self._state.study, site, data, hold_back, self._draw_key)
                yield file.name + through, learner
            if len(faults) == len(self._mappings):
                raise faults[0]
