"""The sites, by name."""

import time
from typing import NamedTuple

from textual.content import Content

from coordinator.screens.snapshot import CoordinatorSnapshot
from safe_tui.protocol.state import Round, StudyState
from safe_tui.steps import plan
from safe_tui.text import duration
from safe_tui.trust.signing import key_fingerprint
from safe_tui.ui.plain import BAD, BUSY, GOOD, MUTED, plain
from safe_tui.ui.prose import caption
from safe_tui.ui.table import Column, Table, name_width

_MARKS = {
    "invited": ("○", MUTED),
    "enrolled": ("◐", BUSY),
    "approved": ("✓", GOOD),
    "awaited": ("○", MUTED),
    "ready": ("✓", GOOD),
    "uploaded": ("✓", GOOD),
    "absent": ("✗", BAD),
    "offline": ("!", BAD),
    "withdrawn": ("-", MUTED),
    "revoked": ("-", MUTED),
}
_ATTENDANCE = {"■": "$success 70%", "x": BAD, "□": BUSY, "·": MUTED}
_ROUNDS_SHOWN = 20


class SiteRow(NamedTuple):
    name: str
    status: str = "invited"
    rows: int | None = None
    seen: str = ""
    attendance: str = ""
    key: str = ""
    spent: str = ""


class SitesTable(Table[SiteRow]):
    def __init__(self) -> None:
        super().__init__("Sites")

    def show_sites(self, now: CoordinatorSnapshot) -> None:
        if state := now.state:
            awaited, recent = set(state.awaited), state.training[-_ROUNDS_SHOWN:]
            rows = [_row(site, now, state, site in awaited, recent) for site in state.members]
        else:
            rows = [SiteRow(site) for site in (now.study.sites if now.study else ())]
        if rows == self.rows and rows:
            return
        rounds = min(now.study.training.rounds, _ROUNDS_SHOWN) if now.study else 0
        columns: list[Column[SiteRow]] = [
            Column("Site", name_width(row.name for row in rows), lambda r: plain(r.name, "bold")),
            Column("Status", 11, _status),
            Column("Rows", 7, lambda row: f"{row.rows:,}" if row.rows else "", align="right"),
            Column("Last seen", 10, lambda row: row.seen),
            Column("Rounds", max(rounds, 6), _attendance, optional=True),
            Column("Fingerprint", 39, lambda row: plain(row.key, MUTED), optional=True),
        ]
        if now.study and any(step.epsilon for step in plan(now.study)):
            columns.insert(3, Column("Epsilon", 7, lambda row: row.spent, align="right"))
        self.show(columns, rows, "study.toml cannot be read; `safe-coordinator run` says why.")
        caption(self, f"Sites ({len(rows)})")
        self.on_table_moved()

    def on_table_moved(self) -> None:
        row = self.current
        caption(self, footnote=f"{row.name}: {row.key}" if row and row.key else "")


def _row(
    site: str, now: CoordinatorSnapshot, state: StudyState, awaited: bool, recent: list[Round]
) -> SiteRow:
    member, latest, progress = state.members[site], state.latest, now.progress
    status = member.standing
    if latest and site in latest.opened.asked and not member.left:
        if site in latest.answers:
            status = "uploaded"
        elif not awaited:
            status = "absent" if latest.closed else status
        elif not progress:
            status = "awaited"
        elif now.is_offline(site):
            status = "offline"
        elif progress.step in ("keys", "shares"):
            status = "awaited" if site in progress.awaited else "ready"
        else:
            status = latest.step.busy
    seen = ""
    if progress and site in progress.last_seen:
        silence = duration(time.time() - progress.last_seen[site])
        seen = f"{silence} ago" if now.is_offline(site) else "now"
    attendance = "".join(_mark(site, each) for each in recent)
    key = key_fingerprint(member.key) if member.key else ""
    spent = f"{member.spent.epsilon:.3g}" if member.spent else ""
    return SiteRow(site, status, member.rows, seen, attendance, key, spent)


def _mark(site: str, each: Round) -> str:
    if site in each.answers:
        return "■"
    if each.closed:
        return "x" if site in each.closed.absent else "·"
    return "□" if site in each.opened.asked else "·"


def _status(row: SiteRow) -> Content:
    mark, style = _MARKS.get(row.status, ("●", BUSY))  # the others are the steps' own words
    return plain(f"{mark} {row.status}", style)


def _attendance(row: SiteRow) -> Content:
    return Content().join(plain(mark, _ATTENDANCE[mark]) for mark in row.attendance)
