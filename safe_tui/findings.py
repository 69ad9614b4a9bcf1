"""What reading a file has to tell the operator. A doubt stops the work, and a notice does not."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from safe_tui import text
from safe_tui.errors import InputError

FLOOR = 10
"""The fewest patients behind any class, category or figure that a study shows."""
TOLERATED = 0.05
"""The share of the rows that may have a label or category that the study lacks."""


EXACT_UPLOADS = "exact-uploads"
"""No doubt, but `--allow` takes it too: see `protocol.exposure`."""
EXACT_BY_POLICY = "exact-uploads-by-policy"
"""The same in an approval, where the leave lasts only as long as the site's policy gives it."""


class Doubt(StrEnum):
    """The ways in which data or a result may be misread, by the names that `--allow` takes."""

    UNKNOWN_LABELS = "unknown-labels"
    SEVERAL_LABELS = "several-labels"
    COPIED_ROWS = "copied-rows"
    HIDDEN_ROWS = "hidden-rows"
    REPEATED_PATIENTS = "repeated-patients"
    NO_PATIENT_ID = "no-patient-id"
    SMALL_TEST_CLASS = "small-test-class"
    CONTINUOUS_LABEL = "continuous-label"
    FOLLOW_UP_TIME = "follow-up-time"
    REVERSED_EVENT = "reversed-event"
    DATES_AS_TIMES = "dates-as-times"
    # Tables
    OTHER_UNITS = "other-units"
    SHIFTED_CODES = "shifted-codes"
    MISSING_CODE = "missing-code"
    FAR_CLUSTER = "far-cluster"
    OUT_OF_RANGE = "out-of-range"
    UNKNOWN_CATEGORIES = "unknown-categories"
    DATES_AMONG_CATEGORIES = "dates-among-categories"
    NO_PREDICTORS = "no-predictors"
    OUTCOME_LEAK = "outcome-leak"
    IDENTIFIERS = "identifiers"
    UNTRAINED_BLANKS = "untrained-blanks"
    # Images
    OLDER_MODEL = "older-model"
    OTHER_INTENSITIES = "other-intensities"
    OTHER_PROPORTIONS = "other-proportions"
    OTHER_SPACING = "other-spacing"
    BLANK_IMAGES = "blank-images"
    CONFLICTING_LABELS = "conflicting-labels"
    MASKS_AS_IMAGES = "masks-as-images"
    PATIENTS_AS_CLASSES = "patients-as-classes"
    SLICES_AS_IMAGES = "slices-as-images"
    UNEVEN_SLICES = "uneven-slices"
    UNPLACED_SLICES = "unplaced-slices"
    TILTED_SLICES = "tilted-slices"
    UNREAD_FILES = "unread-files"
    # Money
    NO_GAIN = "no-gain"
    COLLAPSED_ROUND = "collapsed-round"
    SELF_FAVOURING = "self-favouring"


@dataclass(frozen=True)
class Finding:
    """It may quote a cell or name a file, so it is for the operator's own screen alone."""

    name: str
    cause: str
    remedy: str = ""
    is_doubt: bool = False
    lines: tuple[int, ...] = ()
    """Where in a table to see an example."""
    is_certain: bool = False
    """Whether the file itself rules out that it is right as it is."""

    @classmethod
    def notice(cls, name: str, cause: str, remedy: str = "", *lines: int) -> Self:
        return cls(name, cause, remedy, False, tuple(map(int, lines)))

    @classmethod
    def doubt(cls, name: Doubt, cause: str, remedy: str, *lines: int, only_if: bool = True) -> Self:
        """Without `only_if`, too little is affected, and it is a notice of the same name."""
        return cls(name.value, cause, remedy, bool(only_if), tuple(map(int, lines)))

    def about(self, whose: str) -> Self:
        """For a screen that shows the findings of several files."""
        return replace(self, cause=f"{whose}: {self.cause}")

    @property
    def text(self) -> str:
        places = " and ".join(f"line {line}" for line in self.lines)
        return " ".join(filter(None, (self.cause, places and f"See {places}.", self.remedy)))

    def shown(self, allowed: Collection[str] = ()) -> str:
        kind = "Notice" if not self.is_doubt else "Allowed" if self.name in allowed else "Doubt"
        return f"{kind} ({self.name}): {self.text}"


class DoubtError(InputError):
    def __init__(self, doubts: Iterable[Finding], subject: str) -> None:
        self.doubts = tuple(doubts)
        names = doubt_names(self.doubts)
        super().__init__(
            f"Stopped, because {subject} may be misread: {', '.join(names)}.",
            f"Mend the cause. If the data is right as it is, add {allow_flags(names)}.",
        )
        self.details = tuple(each.shown() for each in self.doubts)


def doubt_names(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(each.name for each in findings if each.is_doubt))


def allow_flags(names: Iterable[str]) -> str:
    return " ".join(f"--allow {name}" for name in names)


def open_doubts(findings: Iterable[Finding], allowed: Collection[str]) -> list[Finding]:
    return [each for each in findings if each.is_doubt and each.name not in allowed]


def require_no_doubt(findings: Iterable[Finding], allowed: Collection[str], subject: str) -> None:
    if doubts := open_doubts(findings, allowed):
        raise DoubtError(doubts, subject)


def passed_lines(findings: Iterable[Finding], allowed: Collection[str]) -> list[str]:
    """The findings that stop nothing. The others are shown with their error."""
    return [each.shown(allowed) for each in findings if not open_doubts([each], allowed)]


def parse_allowed(options: Iterable[str] | None) -> frozenset[str]:
    """The names given to `--allow`."""
    names = {name.strip().lower() for each in options or () for name in each.split(",")}
    known = [*(each.value for each in Doubt), EXACT_UPLOADS]
    if strangers := sorted(names.difference(known)):
        near = difflib.get_close_matches(strangers[0], known, n=1)
        raise InputError(
            f"--allow: no doubt is named '{strangers[0]}'.",
            f"Did you mean {near[0]}?" if near else f"The doubts are: {', '.join(known)}.",
        )
    return frozenset(names)


def quote(cell: str) -> str:
    """A cell or a name, short and inert."""
    shown = text.printable(cell.strip())
    return f"'{shown}'" if len(shown) <= 40 else f"'{shown[:37]}...'"


def listing(items: Iterable[str], most: int = 8) -> str:
    """Names from a file for a sentence, each inert."""
    return text.listing(map(text.printable, items), most)
