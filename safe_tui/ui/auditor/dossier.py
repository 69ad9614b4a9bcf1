"""A bundle as the auditor's screens read it, and the trail from a site's value to its proof."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from safe_tui.audit import layout
from safe_tui.audit.bundle import Bundle, open_bundle
from safe_tui.audit.coefficients import Coefficients
from safe_tui.audit.history import History
from safe_tui.audit.report import AuditReport
from safe_tui.errors import SafeError
from safe_tui.ledger.checkpoints import Checkpoint
from safe_tui.ledger.merkle import Tree, leaf_hash, proves_inclusion
from safe_tui.ledger.statements import BySite, Upload
from safe_tui.protocol import replay
from safe_tui.protocol.narration import describe
from safe_tui.text import counted
from safe_tui.trust.signing import key_fingerprint
from safe_tui.ui.console import Snapshot
from safe_tui.ui.dialogs import Notice
from safe_tui.ui.frame import View
from safe_tui.ui.ledger import fields, signer
from safe_tui.ui.prose import BAD, GOOD, WARN, Panel, Paragraph, plain
from safe_tui.ui.values import Standing, Standings, particulars


def verdict(holds: bool, yes: str, no: str) -> Content:
    return plain(f"✓ {yes}", GOOD) if holds else plain(f"✗ {no}", BAD)


@dataclass(frozen=True)
class Dossier(Snapshot):
    """Each verdict is checked afresh when it is shown, and not taken from the report."""

    report: AuditReport
    bundle: Bundle | None
    entries: list[bytes]
    tree: Tree

    @classmethod
    def read(cls, path: Path, report: AuditReport) -> Self:
        bundle, state, history, entries = open_bundle(path, AuditReport()), None, [], []
        with suppress(SafeError):  # the report names the entry at which the ledger fails
            for entry in bundle.ledger_entries() if bundle else ():
                state, statement = replay.advance(state, entry)
                history.append((statement, describe(statement, state)))
                entries.append(entry)
        return cls(state, history, None, report, bundle, entries, Tree(entries))

    @property
    def why_no_values(self) -> str:
        if self.state and self.state.ending:
            return super().why_no_values
        return "The ledger cannot be followed as far as a result. See the checks."

    def head(self, upload: Upload) -> Iterator[Paragraph]:
        assert self.bundle and self.state
        yield "file", layout.tensor_file(upload.plaintext)
        try:
            head = Coefficients(self.bundle, self.state, AuditReport()).load(upload.plaintext)
        except (SafeError, OSError) as error:
            yield plain(f"✗ {error}", BAD)
            return
        yield "holds", ", ".join(f"{k} {'x'.join(map(str, v.shape))}" for k, v in head.items())
        yield plain("✓ The file's SHA-256 is the plaintext digest that the site signed.", GOOD)

    def signature(self, place: int) -> Iterator[Paragraph]:
        assert self.state
        envelope, statement = replay.decode(self.entries[place])
        keys = [self.state.frozen.coordinator_key]
        if isinstance(statement, BySite):
            keys = self.state.members[statement.site].keys
        yield "key", key_fingerprint(envelope.key_id)
        yield "signature", envelope.signature.hex()
        who = signer(statement)
        yield verdict(
            any(map(envelope.is_signed_by, keys)),
            f"Signed with the key that the ledger gives {who}.",
            f"Not signed by {who}.",
        )

    def inclusion(self, place: int) -> Iterator[Paragraph]:
        checkpoint, entry = self._checkpoint(), self.entries[place]
        if not checkpoint or not self.state or not place < checkpoint.size <= self.tree.size:
            yield plain("✗ No sound checkpoint of the coordinator covers this entry.", BAD)
            return
        path = self.tree.inclusion_proof(place, checkpoint.size)
        yield "leaf", leaf_hash(entry).hex()
        yield from ((f"sibling {level}", each.hex()) for level, each in enumerate(path, 1))
        yield "root", checkpoint.root.hex()
        yield verdict(
            proves_inclusion(entry, place, checkpoint.size, path, checkpoint.root),
            f"The leaf and {counted(len(path), 'sibling')} give the root that the coordinator "
            f"signed, for a ledger of {checkpoint.size:,} entries.",
            "The path does not lead to the root that the coordinator signed.",
        )

    def _checkpoint(self) -> Checkpoint | None:
        with suppress(SafeError, OSError):
            if self.bundle and self.state:
                text = self.bundle.read_text(layout.CHECKPOINT)
                return History(self.state, self.tree).checkpoint(text)
        return None


class TrailView(View[Dossier]):
    LABEL = "Values"
    SUMMARY = "Follow a site's value to its head, statement and proof"
    EXPLANATION = """A value comes from the site's head. The head's digest is in a statement that
    the site signed. The statement is a leaf of the ledger's Merkle tree, whose root the
    coordinator signed. The trail shows these links, and checks each again."""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "follow", "Follow", tooltip="Open the trail of this site's value")
    ]

    def compose(self) -> ComposeResult:
        self._table, self._trail = Standings(), Panel("Trail")
        yield from (self._table.add_class("main"), self._trail.add_class("side"))

    def show(self, now: Dossier) -> None:
        self._dossier = now
        if now.state and now.result and now.result.assessment:
            self._table.show_result(now.state, now.result.assessment)
        else:
            self._table.show_partial({}, now.why_no_values)
        self.on_fitted_table_moved()

    def on_fitted_table_moved(self) -> None:
        self._trail.display = bool(self._table.rows)
        if row := self._table.current:
            self._trail.show(_trail(self._dossier, row), f"Trail of {row.name}")

    def action_follow(self) -> None:
        if row := self._table.current:
            self.app.push_screen(Notice(f"Trail of {row.name}", *_trail(self._dossier, row)))


def _trail(dossier: Dossier, row: Standing) -> Iterator[Paragraph]:
    state, result = dossier.state, dossier.result
    assert state and result and result.assessment
    yield _step(f"1  The value, in entry {state.size - 1}")
    yield from particulars(row, result.assessment)
    if row.value is None:
        return
    if dossier.report.values_checked and state.study.is_judged:
        yield plain("✓ The audit added it up from the judges' signed reports.", GOOD)
        yield plain("! Only a replay at each judge ties its report to the head below.", WARN)
    elif dossier.report.values_checked:
        yield plain("✓ The audit recomputed it.", GOOD)
        if not dossier.report.game_checked:
            yield plain("! Without --test, nothing ties the game to the head below.", WARN)
    else:
        yield plain("! The audit did NOT confirm it. See the checks.", WARN)
    for site, head in state.valued.items():
        if state.study.valuation.player(site) == row.name:
            yield from ("", _step(f"2  The head of {site}"))
            yield from dossier.head(head.upload)
            yield from ("", _step(f"3  The statement, entry {head.index}"))
            yield from fields(head.upload)
            yield from dossier.signature(head.index)
            yield from ("", _step("4  The proof that the ledger holds it"))
            yield from dossier.inclusion(head.index)
    if state.judging:
        yield from ("", _step("5  The judges' reports"))
        for judge, answer in state.judging.counted.items():
            yield judge, f"entry {answer.index}"


def _step(title: str) -> Content:
    return plain(title, "bold $text-primary")
