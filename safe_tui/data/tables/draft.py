"""Drafts a study's schema from a table: the coordinator's test set, or a site's own."""

import random
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path

from pydantic import ValidationError

from safe_tui.cells.columns import TextCells
from safe_tui.cells.numbers import parse_number
from safe_tui.cells.profile import ColumnProfile
from safe_tui.cells.spellings import is_patient_id, is_row_index, names_event
from safe_tui.data.classes import require_floor
from safe_tui.data.draft_targets import label_classes, outcome_keys
from safe_tui.data.tables.draft_features import Sample, draft_features
from safe_tui.data.tables.draft_split import (
    dividing_columns,
    dividing_in,
    draft_split,
    left_out_as_dividing,
)
from safe_tui.data.tables.patients import Patients, find_patients, owners_by
from safe_tui.data.tables.source import TableSource
from safe_tui.data.targets import TargetColumns
from safe_tui.errors import InputError
from safe_tui.findings import Doubt, Finding, listing, quote
from safe_tui.records import first_fault
from safe_tui.study.schema import TableOptions, TableSchema, name_key

LABEL_NAMES = ("label", "target", "outcome", "class", "diagnosis", "y")
READING_KEYS = {"test_share", "missing_values", "clip"}
"""A draft passes them on only where they are set, since a model has its own defaults."""
_SAMPLE_ROWS = 20_000
_MARK_ROWS = 200
_SAMPLE_CELLS = 5_000_000
_MOST_SPELLINGS = 10_000  # of labels, before the column is plainly not one of classes


@dataclass(frozen=True)
class Draft:
    schema: TableSchema
    findings: tuple[Finding, ...]


def draft_schema(path: Path, options: Mapping[str, object]) -> Draft:
    """Complete `options`, a partial `[data]` section. Raises InputError if that cannot be done."""
    with naming_the_setting():
        return _draft(path, TableOptions.model_validate(options))


@contextmanager
def naming_the_setting() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(
            f"The study's data section cannot be used: {first_fault(error)}.",
            "Correct that setting, or the column that it names.",
        ) from error


def _draft(path: Path, options: TableOptions) -> Draft:
    given = {name_key(feature.name): feature for feature in options.features}
    needed = [name for name in (options.label, options.time, options.subgroup) if name]
    needed += [*(options.columns or ()), *(feature.name for feature in options.features)]
    needed += [*options.missing, *options.ranges, *options.categorical]
    optional = filter(None, [options.patient, options.split])
    expected = [*needed, *(options.ignore or ()), *optional]
    source = TableSource(path, expected)
    source.columns(needed)
    source.require(options.ignore or ())

    label = options.label or _guess_label(source, expected, options)
    label_at = source.columns([label])[0]
    options = with_outcome_missing(options, label)
    places = _chosen_columns(source, options, label)
    sample = _draw(source, label_at, options)
    new = [at for at in places if name_key(source.header[at]) not in given]
    split, new = _without_split(source, sample, new, label, options)
    for name in (*options.missing, *options.ranges, *options.categorical):
        if source.columns([name])[0] not in new:
            raise InputError(
                f"data.missing, data.ranges or data.categorical names {quote(name)}, "
                "which is not a feature to draft.",
                "Take the name out, or put the setting in the column's entry in data.features.",
            )
    drafted = draft_features(source, sample, new, options)
    features = (*given.values(), *drafted)
    if not features:
        reasons = " ".join(each.cause for each in source.findings)
        raise InputError(
            f"{path.name} has no column to learn from. {reasons}".strip(),
            "Give a table with more rows, and with columns of numbers or categories.",
        )
    # Listing the columns beside `ignore` shows that taking a name out of it brings nothing back.
    listed = options.columns or options.ignore
    schema = TableSchema.model_validate(
        {
            "label": source.header[label_at],
            **sample.outcome,
            **options.model_dump(include=READING_KEYS, exclude_unset=True),
            "columns": [feature.name for feature in features] if listed else None,
            "ignore": options.ignore,
            "subgroup": options.subgroup,
            "patient": sample.patient,
            "split": split,
            "features": features,
        }
    )
    return Draft(schema, tuple(source.findings))


def with_outcome_missing(options: TableOptions, label: str) -> TableOptions:
    """`data.missing` may name the time, or a label that is a number, as it does a feature."""
    own = name_key(options.time or ("" if options.has_classes else label))
    others = {name: codes for name, codes in options.missing.items() if name_key(name) != own}
    codes = [code for name in options.missing.keys() - others for code in options.missing[name]]
    listed = (*(options.outcome_missing or ()), *codes) or None
    return options.model_copy(update={"missing": others, "outcome_missing": listed})


def _without_split(
    source: TableSource, sample: Sample, places: list[int], label: str, options: TableOptions
) -> tuple[str | None, list[int]]:
    """The study's `split`, and those of the places that may become features."""
    taken = [label, options.time, options.subgroup, sample.patient, *(options.ignore or ())]
    keys = {
        name_key(name or "") for name in (*taken, *(each.name for each in options.features), "")
    }
    columns = zip(source.header, sample.cells, strict=True)
    dividing = dividing_columns(
        {name: each for name, each in columns if name_key(name) not in keys}
    )
    is_chosen = "split" in options.model_fields_set
    split = options.split if is_chosen else draft_split(dividing, source.findings)
    split_at = source.find(split)
    names = {at: source.header[at] for at in places if at != split_at}
    source.findings += left_out_as_dividing([name for name in names.values() if name in dividing])
    return split, [at for at, name in names.items() if name not in dividing]


def likely_label(header: Sequence[str], taken: Collection[str | None]) -> str:
    keys = {name_key(name or "") for name in (*taken, "")}
    free = {
        name_key(name): name
        for name in header
        if name_key(name) not in keys and not is_row_index(name)
    }
    usual = [free[key] for key in LABEL_NAMES if key in free]
    return usual[0] if usual else [header[-1], *free.values()][-1]


def _guess_label(source: TableSource, expected: list[str], options: TableOptions) -> str:
    taken = [
        *(options.ignore or ()),
        options.time,
        options.subgroup,
        options.patient,
        options.split,
    ]
    taken += dividing_in(TableSource(source.path, expected))  # a split is often the last column
    label = likely_label(source.header, taken)
    reason = "by its name" if name_key(label) in LABEL_NAMES else "as the last column"
    free = (name for name in source.header if name not in taken)
    if options.time and len(events := list(filter(names_event, free))) == 1:
        label, reason = events[0], "by its name"
    cause = f"{label} is taken for the label, {reason}."
    source.findings.append(Finding.notice("label", cause, "Use --label to choose."))
    return label


def _chosen_columns(source: TableSource, options: TableOptions, label: str) -> list[int]:
    names = options.columns or [feature.name for feature in options.features]
    unwanted = {name_key(name) for name in (label, options.time or "", *(options.ignore or ()))}
    if not names:
        names = [name for name in source.header if name and not is_row_index(name)]
        if unnamed := [str(at + 1) for at, name in enumerate(source.header) if not name]:
            cause = f"Left out, having no name: column {listing(unnamed)}."
            source.findings.append(Finding.notice("left-out", cause))
        if options.subgroup and name_key(options.subgroup) not in unwanted:
            unwanted.add(name_key(options.subgroup))
            cause = f"{options.subgroup} only forms the subgroups."
            remedy = "For the model to use it too, list it in data.columns."
            source.findings.append(Finding.notice("left-out", cause, remedy))
    places = source.columns([name for name in names if name_key(name) not in unwanted])
    return list(dict.fromkeys(places))


def _doubt_identifiers(source: TableSource, places: Collection[int]) -> list[Finding]:
    """Of columns that the study itself asks for, as one drafted by an earlier release may."""
    names = listing(source.header[at] for at in sorted(places))
    cause = f"The study reads {names}, which seems to name patients. Every site would see that."
    remedy = "Add it to data.ignore, and draft the study again."
    return [Finding.doubt(Doubt.IDENTIFIERS, cause, remedy)] if places else []


def _patients(
    source: TableSource, cells: list[tuple[str, ...]], label_at: int, options: TableOptions
) -> tuple[Patients, str | None]:
    """Whose each row is, and the study's `patient`."""
    names = [*options.categorical, *options.ranges, *(each.name for each in options.features)]
    chosen, patient = source.columns(names), options.patient
    timed = source.columns([options.time] if options.time else [])
    found = find_patients(source.header, cells, label_at, [*chosen, *timed])
    if chosen:
        suspects = find_patients(source.header, cells, label_at, ()).identifiers
        source.findings += _doubt_identifiers(source, set(chosen) & set(suspects))
    if "patient" not in options.model_fields_set:
        ids = [source.header[at] for at in found.identifiers if is_patient_id(source.header[at])]
        repeats = found.repeats
        if (
            repeats
            and repeats.is_plain
            and source.find(repeats.by) != source.find(options.subgroup)
        ):
            patient = repeats.by
            source.findings.append(repeats.drafted())
        elif ids and not repeats:
            cause = f"{ids[0]} never repeats, so the study takes each row for a patient."
            remedy = "If a site has several rows of a patient, set data.patient to that column."
            source.findings.append(Finding.notice("one-row-each", cause, remedy))
    if (at := source.find(patient)) is None:
        return found, patient
    return Patients(owners_by(cells[at]), (*found.identifiers, at)), patient


def _draw(source: TableSource, label_at: int, options: TableOptions) -> Sample:
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(source.header))
    chance = random.Random(0)
    drawn = []
    spellings: Counter[str] = Counter()
    count = 0
    listed = {label_at: [*chain(*options.classes.values())]} if options.classes else {}
    for feature in options.features:
        listed[source.columns([feature.name])[0]] = [*getattr(feature, "categories", ())]
    for count, row in enumerate(source.rows(listed), start=1):
        if len(spellings) < _MOST_SPELLINGS:
            spellings[row[1][label_at]] += 1
        if count <= size:
            drawn.append(row)
        elif (slot := int(chance.random() * count)) < size:
            drawn[slot] = row
    drawn.sort()
    if count > size:
        cause = f"The draft describes {size:,} of the {count:,} rows, drawn by lot."
        source.findings.append(Finding.notice("sampled", cause))

    lines, name = [line for line, _ in drawn], source.header[label_at]
    cells = list(zip(*(cells for _, cells in drawn), strict=True))
    patients, patient = _patients(source, cells, label_at, options)
    found = ColumnProfile(name, spellings)
    if patients.repeat:
        found = ColumnProfile(name, cells[label_at], owners=patients.of_row.tolist())
    require_floor(source.path, len(set(patients.of_row)))
    classes = options.classes or label_classes(source.path, found, options, source.findings)
    reader = TargetColumns(source.path, name, classes, options, strict=True)
    keep = reader.add([TextCells(cells[at]) for at in source.columns(reader.names)], lines)
    # Reading the whole test set says which rows are left out.
    targets = reader.finish([], source.separator, _decimal_marks(cells))
    require_floor(source.path, len(set(patients.of_row[keep])))
    outcome = outcome_keys(source.path, options, targets, patients.of_row[keep], source.findings)
    return Sample(
        list(compress(lines, keep)),
        [tuple(compress(column, keep.tolist())) for column in cells],
        {**outcome, "classes": classes},
        len(drawn) / count,
        patients.of_row[keep],
        patients.identifiers,
        patient,
    )


def _decimal_marks(cells: list[tuple[str, ...]]) -> Counter[str]:
    """Those that the first rows prove."""
    numbers = (parse_number(cell) for column in cells for cell in set(column[:_MARK_ROWS]))
    return Counter(each.mark for each in numbers if each and each.mark and not each.doubtful)
