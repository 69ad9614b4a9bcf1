"""The first two steps: picking the invite and the data."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import ClassVar, NamedTuple

from rich.filesize import decimal
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message

from institution_agent.screens.guided import GuidedScreen
from safe_tui.errors import SafeError
from safe_tui.trust.certificates import Invite, read_invite
from safe_tui.ui.dialogs import Field
from safe_tui.ui.prose import BUSY, MUTED, Prose, caption, plain
from safe_tui.ui.table import Column, FittedTable

HOLD_BACK = 0.2
_DATA_SUFFIXES = ".csv", ".tsv", ".gz", ".xlsx", ".parquet", ".npz"
_MOST_ENTRIES = 2000
"""Of one folder. A path that is typed in full reaches the others."""


class _FileRow(NamedTuple):
    label: str
    path: Path
    size: int | None = None
    """None for a folder, which is entered and not picked."""


class FilePicker(Vertical):
    """A folder's entries, narrowed by what is typed. A whole path can be typed or pasted too."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
    ]

    class Picked(Message):
        def __init__(self, path: Path) -> None:
            super().__init__()
            self.path = path

    def __init__(self, folder: Path, suffixes: tuple[str, ...], *, folders: bool = False) -> None:
        """Files with these suffixes come first. With `folders`, a folder can be picked as well."""
        super().__init__()
        self._folder, self._suffixes, self._folders = folder, suffixes, folders
        self._input = Field(placeholder="Type a name or a path, or choose with ↑ ↓", compact=True)
        self._table: FittedTable[_FileRow] = FittedTable("")
        self._table.can_focus = False
        self._listed: tuple[Path, str] | None = None

    def compose(self) -> ComposeResult:
        yield from (self._input, self._table)

    def on_mount(self) -> None:
        self.on_input_changed()

    def on_input_changed(self) -> None:
        if self._listed == (self._folder, self._input.value):
            return
        self._listed = self._folder, self._input.value
        typed = os.path.expanduser(self._input.value.strip().strip("'\""))  # noqa: PTH111 - never raises
        parent, name = os.path.split(typed)
        folder = Path(os.path.normpath(self._folder / parent))
        try:
            rows, empty = list(self._entries(folder, name)), "Nothing here has that name."
        except (OSError, ValueError):
            rows, empty = [], "This folder cannot be read."
        columns: list[Column[_FileRow]] = [
            Column("Name", 20, _label, stretches=True),
            Column("Size", 10, lambda row: decimal(row.size) if row.size else "", align="right"),
        ]
        self._table.show(columns, rows, empty)
        self._table.move_to(0)
        caption(self._table, str(folder.absolute())[-70:])

    def on_fitted_table_clicked(self) -> None:
        self.on_input_submitted()

    def action_move(self, rows: int) -> None:
        self._table.action_move(rows)

    def on_input_submitted(self) -> None:
        if not (row := self._table.current):
            return
        if row.size is None:
            self._folder = row.path
            self._input.clear()
            self.on_input_changed()
        else:
            self.post_message(self.Picked(row.path))

    def _entries(self, folder: Path, typed: str) -> Iterator[_FileRow]:
        paths = {
            path
            for path in islice(folder.iterdir(), _MOST_ENTRIES)
            if typed.casefold() in path.name.casefold() and not path.name.startswith(".")
        }
        if typed:
            paths.add(folder / typed)

        def order(path: Path) -> tuple[bool, bool, bool, str]:
            likely = path.name.lower().endswith(self._suffixes)
            return path.name != typed, not likely, not path.is_dir(), path.name.casefold()

        for path in sorted(paths, key=order):
            if path.is_dir():
                yield _FileRow(f"{path.name}/", path)
            elif path.is_file():
                yield _FileRow(path.name, path, path.stat().st_size)
        if not typed:
            yield _FileRow("../", folder.absolute().parent)
            if self._folders:
                yield _FileRow("Use this folder, as a set of images", folder, 0)


def _label(row: _FileRow) -> Content:
    return plain(row.label, BUSY if row.size is None else "")


class InviteStep(GuidedScreen[tuple[Path, Invite]]):
    EXPLANATION = """The study's coordinator sends each site a file named SITE.invite. It holds the
    coordinator's address and key, and lets this one site enrol, once.

    If you have none, ask the coordinator."""

    def __init__(self, folder: Path) -> None:
        super().__init__("Invite", "agent", "Pick the invite that the coordinator sent you")
        self._folder = folder

    def body(self) -> ComposeResult:
        yield Prose(
            plain("Welcome.", "bold")
            + " Five steps take this site into a study, in which hospitals train one model "
            "and keep their rows. Nothing derived from data leaves before you approve, in the last."
        )
        yield FilePicker(self._folder, (".invite",))

    def on_file_picker_picked(self, event: FilePicker.Picked) -> None:
        try:
            self.dismiss((event.path, read_invite(event.path)))
        except (SafeError, OSError) as error:
            self.alert(str(error))


class DataChoice(NamedTuple):
    path: Path
    hold_back: float
    gave_rows: bool


class DataStep(GuidedScreen[DataChoice | None]):
    EXPLANATION = """Pick this site's rows: a table (CSV, TSV, xlsx or Parquet) or a set of images.
    Columns are matched to the study's by name. Where yours differ, you can map them next.

    The agent then makes this site's keys, enrols with their public halves, fetches the study and
    checks the data here. Rows that are held back take no part in training: at the end, they show
    what the study gained you over training alone. A study that sets test patients aside shows that
    anyway, and holding back has no effect in it.

    If this site gave rows to the study's test set, say so. You then pick their file too."""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "ctrl+r", "hold_back", "Hold back", tooltip="Hold back a fifth of the patients, or not"
        ),
        Binding("ctrl+g", "gave", "Gave rows", tooltip="This site gave rows to the test set"),
        Binding("escape", "dismiss(None)", "Back", tooltip="Pick another invite"),
    ]

    def __init__(self, invite: Invite, folder: Path, last: DataChoice | None, fault: str) -> None:
        super().__init__("Data", invite.site, "Pick this site's data")
        self._invite, self._fault = invite, fault
        self._folder = last.path.parent if last else folder
        self._hold_back, self._gave = (last.hold_back, last.gave_rows) if last else (0.0, False)
        self._intro = Prose()

    def body(self) -> ComposeResult:
        self._introduce()
        self.alert(*filter(None, [self._fault]))
        yield self._intro
        yield FilePicker(self._folder, _DATA_SUFFIXES, folders=True)

    def action_hold_back(self) -> None:
        self._hold_back = 0 if self._hold_back else HOLD_BACK
        self._introduce()

    def action_gave(self) -> None:
        self._gave = not self._gave
        self._introduce()

    def on_file_picker_picked(self, event: FilePicker.Picked) -> None:
        self.dismiss(DataChoice(event.path, self._hold_back, self._gave))

    def _introduce(self) -> None:
        tick, gave = ("[x]" if each else "[ ]" for each in (self._hold_back, self._gave))
        self._intro.show(
            [
                f"The invite is for {self._invite.site}, from {self._invite.address}. The data is "
                "read and checked on this machine.",
                plain(f"{tick} Hold back a fifth of the patients, to see what this site gains ")
                + plain("(^r)", MUTED),
                plain(f"{gave} This site gave rows to the test set ") + plain("(^g)", MUTED),
            ]
        )


class GaveStep(GuidedScreen[Path | None]):
    EXPLANATION = """A site that trains on test rows is paid too much, and the scores flatter the
    model. So the agent leaves out the rows that this site gave, and all rows of their patients.

    Both files are compared on this machine. Nothing of them leaves."""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss(None)", "Back", tooltip="Pick the site's data again")
    ]

    def __init__(self, site: str, folder: Path) -> None:
        super().__init__("Data", site, "Pick the rows that this site gave to the test set")
        self._folder = folder

    def body(self) -> ComposeResult:
        yield Prose("Pick the file as you sent it to the coordinator. Its rows will never train.")
        yield FilePicker(self._folder, _DATA_SUFFIXES, folders=True)

    def on_file_picker_picked(self, event: FilePicker.Picked) -> None:
        self.dismiss(event.path)
