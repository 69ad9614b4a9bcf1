"""Finds out whose each image is, and which a set holds more than once.

So a draft counts patients and names none.
"""

import hashlib
import re
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.columns import TextCells
from safe_tui.cells.profile import ColumnProfile
from safe_tui.cells.spellings import is_patient_id
from safe_tui.data.images.files import format_of, slices_in
from safe_tui.data.images.picture import Flaw, UnusableError
from safe_tui.data.images.sets import ImageSet
from safe_tui.data.patients import PatientColumn, Repeats, patients_by
from safe_tui.data.tables.patients import Patients, find_patients
from safe_tui.data.tables.table import Table, read_table
from safe_tui.errors import InputError
from safe_tui.extras import require
from safe_tui.findings import FLOOR, TOLERATED, Doubt, Finding, listing, quote

_NUMBERED = re.compile(
    r"(?<![a-z])(?:patient|person|subject|subj|participant|mrn)[ _#-]*(?:id|no|nr)?[ _.-]*\d+"
    r"|(?<![a-z])(?:pat|pt|sub|case|id)[ _#.-]*\d\d+",  # with one digit, pT1 is a stage
    re.IGNORECASE,
)
_RECORD_NUMBER = re.compile(r"\d{3}")
_WORD_BREAK = re.compile(r"[ _,.^-]+")
DICOM_PATIENT = "PatientID"
_DICOM_KEYS = (DICOM_PATIENT, "PatientName", "StudyInstanceUID", "SeriesInstanceUID")
_PLACEHOLDER = re.compile(r"(anon|unknown|none|removed|de-?id)\D*|[0x^]+", re.IGNORECASE)
_MANY_CLASSES, _FEW_IMAGES = 10, 50
_REMEDY = "Put the images in a folder for each class, or give a table of paths and labels."

_WHOLESALE = 0.1  # of the images. Published sets have a few copies too
_COPIES = Flaw(
    Doubt.COPIED_ROWS, "repeated an earlier one, and would count again", "Give each image once."
)
_CONFLICTS = Flaw(
    Doubt.CONFLICTING_LABELS,
    "repeated an earlier one of another class",
    "Give each image once, with its one right label.",
)


def patient_ids(found: ImageSet) -> Sequence[str] | None:
    """From the table's column, or else from DICOM. None where the set has neither."""
    if found.patients is not None:
        return found.patients
    ids = [_dicom_identity(file)[0] for file in found.files or ()]
    return ids if any(ids) else None


def read_patients(
    found: ImageSet, rows: NDArray[np.int64], name: str, findings: list[Finding]
) -> NDArray[np.int64]:
    column, ids = PatientColumn(found.path, name, "image"), patient_ids(found)
    lines = np.take(found.lines or [0] * len(found.names), rows)
    if ids is not None:
        column.add(TextCells([ids[row] for row in rows]), lines)
    if ids is not None and found.patients is None and name != DICOM_PATIENT:
        cause = f"With no column {quote(name)}, patients are told by DICOM's {DICOM_PATIENT}."
        findings.append(Finding.notice("dicom-patients", cause))
    return column.finish(lines, findings)


def repeats_in(found: ImageSet) -> Repeats | None:
    """The best sign that a patient has several images, for a study that names no patient."""
    if found.files is None:
        return None
    if found.lines:
        table, listed = _listed_patients(found)
        if listed.repeats or any(is_patient_id(table.header[at]) for at in listed.identifiers):
            return listed.repeats
    clues = (
        (DICOM_PATIENT, patient_ids(found) or (), 2),
        ("the numbers in the paths", _path_numbers(found), FLOOR),
        ("the folders", _patient_folders(found.files, found.labels), FLOOR),
    )
    for by, ids, fewest in clues:
        if len(set(ids) - {""}) >= fewest:
            patients = np.unique(patients_by(ids)).size
            repeats = Repeats(by, len(ids), patients, is_plain=by == DICOM_PATIENT)
            return repeats if patients < len(ids) else None
    return None


def patients_of(found: ImageSet) -> list[int]:
    """A number for each image's patient, by the first clue that the image has.

    A clue that is the same throughout, as an anonymiser leaves it, tells nothing.
    """
    clues = [clue for clue in _clues(found) if len(set(clue)) > 1]
    owners: list[Hashable] = list(stored_contents(found))  # copies are one patient's
    for row, label in enumerate(found.labels):
        owner = next((clue[row] for clue in clues if clue[row]), owners[row])
        owners[row] = label if _NUMBERED.search(label) or "^" in label else owner
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(owner, len(numbers)) for owner in owners]


def refuse_patients_as_classes(path: Path, labels: ColumnProfile) -> None:
    """Where labels have enough images for a class, but each is that of a single patient."""
    large = [key for key, images in labels.counts.items() if images >= FLOOR]
    single = [quote(labels.shown(key)) for key in large if labels.patients[key] == 1]
    if len(single) > max(1, len(large) / 2):
        raise InputError(
            f"In {path.name}, {listing(single, 3)} each hold the images of one patient, "
            "so they are no classes. Every site would read their names.",
            f"{_REMEDY} If they are several patients', name those in its column patient_id.",
        )


def doubt_class_names(names: Collection[str], labels: ColumnProfile) -> list[Finding]:
    """Plain images do not say whose they are, so the names are all that there is to go by."""
    if len(names) > _MANY_CLASSES and statistics.median(labels.counts.values()) < _FEW_IMAGES:
        reason = "are many and small"
    elif numbered := [name for name in names if _looks_like_record_number(name)]:
        names, reason = numbered, "look like record numbers"
    elif _look_like_people(names):
        reason = "look like the names of people"
    else:
        return []
    cause = (
        f"The classes {listing(map(quote, names), 3)} {reason}, so each may be a patient. "
        "Every site would read their names."
    )
    return [Finding.doubt(Doubt.PATIENTS_AS_CLASSES, cause, _REMEDY)]


def _looks_like_record_number(name: str) -> bool:
    return bool(_RECORD_NUMBER.search(name) or re.fullmatch(r"[pP][ _-]?\d+", name))


def _look_like_people(names: Collection[str]) -> bool:
    """Two or three words each. Those of diagnoses mostly share one, such as `tumour`."""
    words = [_WORD_BREAK.split(name.lower().replace("'", "")) for name in names]
    if not all(2 <= len(own) <= 3 and "".join(own).isalpha() for own in words):
        return False
    uses = Counter(word for own in words for word in set(own))
    return max(uses.values()) <= len(names) / 2 and not uses.keys() & {"no", "non", "not", "normal"}


def _clues(found: ImageSet) -> Iterator[Sequence[str]]:
    """Each has a text for every image, which is empty where it tells nothing. The best is first."""
    if found.files is None:
        return
    if found.lines:
        yield _patient_column(found)
    yield from zip(*map(_dicom_identity, found.files), strict=True)
    yield _path_numbers(found)
    yield _patient_folders(found.files, found.labels)


def _path_numbers(found: ImageSet) -> list[str]:
    return ["".join(_NUMBERED.findall(name)[-1:]).lower() for name in found.names]


def _listed_patients(found: ImageSet) -> tuple[Table, Patients]:
    table = read_table(found.path, [found.label_column])
    columns = list(zip(*table.rows, strict=True))
    # A path that is listed twice is a copy, and no patient's id.
    paths = [at for at, cells in enumerate(columns) if cells[0].strip() == found.names[0]]
    return table, find_patients(table.header, columns, table.column(found.label_column), paths)


def _patient_column(found: ImageSet) -> list[str]:
    table, patients = _listed_patients(found)
    # A column such as `id` that never repeats may only count the rows.
    is_named = any("patient" in table.header[at].lower() for at in patients.identifiers)
    if not (patients.repeat or is_named) or len(table.rows) != len(found.names):
        return [""] * len(found.names)
    return [f"row of patient {number}" for number in patients.of_row]


def _dicom_identity(path: Path) -> list[str]:
    try:
        files = slices_in(path) if path.is_dir() else [path] * (format_of(path) == "dicom")
    except OSError:  # it is named when it is decoded
        files = []
    if not files:
        return [""] * len(_DICOM_KEYS)
    require("imaging", "pydicom")
    from safe_tui.data.images.dicom_file import peek

    return ["" if _PLACEHOLDER.fullmatch(each) else each for each in peek(files[0], *_DICOM_KEYS)]


def _patient_folders(files: Sequence[Path], labels: Sequence[str]) -> list[str]:
    """Folders are patients if some class has many. Few folders, or mixed ones, are batches."""
    pairs = list(zip(files, labels, strict=True))
    held = {(file.parent, label) for file, label in pairs}
    are_mixed = len(held) >= 1.5 * len({folder for folder, _ in held})
    are_patients = not are_mixed and max(Counter(each for _, each in held).values()) >= FLOOR
    return [
        str(file.parent) if are_patients and file.parent.name != label else ""
        for file, label in pairs
    ]


def copied_images(
    contents: Sequence[Hashable], labels: Sequence[Hashable], name: Callable[[int], str]
) -> list[Finding]:
    """`contents` are equal where the images are."""
    seen: dict[Hashable, int] = {}
    copies: list[str] = []
    conflicts: list[str] = []
    for row, content in enumerate(contents):
        if (first := seen.setdefault(content, row)) != row:
            pair = f"{name(row)} = {name(first)}"
            (copies if labels[first] == labels[row] else conflicts).append(pair)
    total = len(contents)
    # One pair is no pattern, however small the set.
    return [
        flaw.finding(pairs, total, only_if=len(pairs) > max(1, share * total))
        for flaw, pairs, share in (
            (_COPIES, copies, _WHOLESALE),
            (_CONFLICTS, conflicts, TOLERATED),
        )
        if pairs
    ]


def stored_contents(found: ImageSet) -> list[bytes]:
    """A digest of each image as it is stored, for which nothing is decoded."""
    return [_stored_digest(found, row) for row in range(len(found.names))]


def _stored_digest(found: ImageSet, row: int) -> bytes:
    try:
        if found.files is None:
            return hashlib.sha256(found.read(row).values.tobytes()).digest()
        path, digest = found.files[row], hashlib.sha256()
        for file in slices_in(path) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        return digest.digest()
    except (OSError, UnusableError):  # it is named when it is decoded
        return str(row).encode()
