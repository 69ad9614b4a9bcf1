"""`replay`: all that the site signed from its rows, made again from those rows."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from institution_agent.home import AgentHome, SiteFiles
from institution_agent.journal import Journal
from institution_agent.mapping import known_mappings
from institution_agent.replaying.approvals import ShownRows
from institution_agent.replaying.signed import Signed, signed_by
from institution_agent.replaying.uploads import Remaker
from institution_agent.replaying.verdict import Verdict
from safe_tui.audit import layout
from safe_tui.audit.replays import ReplayedEntry, ReplayStatement, Result, overall
from safe_tui.errors import InputError
from safe_tui.ledger import statements
from safe_tui.ledger.store import Ledger
from safe_tui.models.tensors import TensorStore
from safe_tui.report.outputs import OutputFile
from safe_tui.text import counted, listing

_START = '{"payload":"' + b64encode(b'{"kind":"replay","').decode()
STATEMENT_FILE = OutputFile("statement of a replay", "--sign", start=_START, mark="")
_EXIT_CODES: dict[Result, int] = {"follows": 0, "differs": 1, "unknown": 3}


@dataclass(frozen=True)
class Replay:
    site: str
    signed: Signed
    verdicts: list[Verdict]
    """In the ledger's order."""

    @property
    def result(self) -> Result:
        return overall(each.result for each in self.verdicts)

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.result]

    @property
    def first(self) -> Verdict | None:
        """The first item that differs, or else the first of which nothing can be told."""
        found = (each for each in self.verdicts if each.result == self.result != "follows")
        return next(found, None)

    def statement(self) -> ReplayStatement:
        return ReplayStatement(
            time=statements.now(),
            study=self.signed.state.digest,
            site=self.site,
            ledger_size=self.signed.state.size,
            ledger_root=self.signed.root,
            entries=tuple(ReplayedEntry(entry=v.entry, result=v.result) for v in self.verdicts),
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.result == "follows",
            "result": self.result,
            "study": self.signed.state.digest,
            "site": self.site,
            "ledger_size": self.signed.state.size,
            "first": self.first.model_dump() if self.first else None,
            "items": [each.model_dump() for each in self.verdicts],
        }

    def conclusion(self) -> Iterator[str]:
        state = self.signed.state
        yield f"Study {state.digest}, entries 0 to {state.size - 1:,}"
        if not state.ending:
            yield "This home's ledger stops before the study's end, so there may be later items."
        if masked := sum(each.masked and each.result == "follows" for each in self.verdicts):
            yield (
                f"For {counted(masked, 'masked upload')}, only the site's own copy was compared. "
                "Nothing shows that this copy is what lay under the masks."
            )
        if first := self.first:
            named = f"{first.item} (entry {first.entry})"
            if self.result == "differs":
                yield f"The replay FAILED. The first item that does not follow is {named}."
            else:
                yield f"The replay cannot tell. The first item that it leaves open is {named}."
        elif self.verdicts:
            yield (
                f"All that {self.site} signed follows from these rows. "
                "That does not show that the patients are real."
            )
        else:
            yield f"The replay cannot tell: the ledger has nothing from the rows of {self.site}."


def replay_site(
    home: AgentHome,
    data: Sequence[Path] = (),
    *,
    gave: Path | None = None,
    bundle: Path | None = None,
    study: str | None = None,
    on_verdict: Callable[[Verdict], object] = lambda verdict: None,
) -> Replay:
    """Needs no key and no network, and writes nothing. Errors may quote a cell."""
    manifest, files, site = home.manifest(), _study_files(home, study), home.site_name()
    if bundle and not (bundle / layout.TENSORS).is_dir():
        raise InputError(f"{bundle} is not a bundle.", "Name the folder that `export` wrote.")
    # The ledger comes first, so that the journal has whatever a running agent has put in it.
    with closing(Ledger(files.ledger, read_only=True)) as ledger:
        signed = signed_by(site, ledger)
    with closing(Journal(files, read_only=True)) as journal:
        assert manifest.data
        mappings = list(known_mappings(home, files, signed.state.study.data))
        rows = ShownRows(signed.state, journal, home, data or [manifest.data], gave, mappings)
        models = TensorStore(bundle / layout.TENSORS) if bundle else None
        remaker, verdicts = Remaker(files, journal, rows.by_approval, models), []
        for approval in signed.approvals:
            verdicts.append(rows.check(approval, is_last=approval is signed.approvals[-1]))
            on_verdict(verdicts[-1])
        for upload in signed.uploads:
            verdicts.append(remaker.check(upload))
            on_verdict(verdicts[-1])
    return Replay(site, signed, sorted(verdicts, key=lambda each: each.entry))


def _study_files(home: AgentHome, study: str | None) -> SiteFiles:
    current = home.joined()
    known = sorted(each.name for each in current.path.parent.iterdir())
    if study and study not in known:
        raise InputError(f"{home.path} has no study {study}.", f"It has {listing(known)}.")
    return SiteFiles(home.study_folder(study).path) if study else current
