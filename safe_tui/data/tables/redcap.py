"""Reads a REDCap data dictionary, as the columns that a raw export of its project has."""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from safe_tui.cells.numbers import parse_number
from safe_tui.cells.spellings import names_patients
from safe_tui.data.tables.source import TableSource
from safe_tui.errors import InputError
from safe_tui.findings import quote
from safe_tui.study.schema import code_key, fold, tidy

# As the project's download heads each column, and as the API does.
_HEADINGS = {
    "name": ("Variable / Field Name", "field_name"),
    "form": ("Form Name", "form_name"),
    "type": ("Field Type", "field_type"),
    "label": ("Field Label", "field_label"),
    "choices": ("Choices, Calculations, OR Slider Labels", "select_choices_or_calculations"),
    "validation": (
        "Text Validation Type OR Show Slider Number",
        "text_validation_type_or_show_slider_number",
    ),
    "min": ("Text Validation Min", "text_validation_min"),
    "max": ("Text Validation Max", "text_validation_max"),
    "identifier": ("Identifier?", "identifier"),
}
_TYPES = (
    *("text", "notes", "calc", "slider", "dropdown", "radio", "checkbox"),
    *("yesno", "truefalse", "file", "descriptive", "sql"),
)
_ANSWERS = {"yesno": ("No", "Yes"), "truefalse": ("False", "True")}
_NAME = re.compile(r"[a-z][a-z0-9_]{0,99}", re.ASCII | re.IGNORECASE)
_NUMERIC = re.compile(r"int(eger)?|float|number(_\w+)?")
_BETWEEN_CHOICES = re.compile(r"\||\\n|[\r\n]")
_TAG = re.compile(r"</?[a-z][^<>]*>", re.IGNORECASE)


class Kind(Enum):
    """The values are the words of the notice that a column is left out."""

    NUMBER = "numbers"
    FLAG = "answers of 0 and 1"
    CHOICE = "choices"
    DATE = "dates or times"
    TEXT = "free text, files or look-ups"


@dataclass(frozen=True)
class Column:
    name: str
    field: str
    """Differs from `name` for a checkbox, which has a column for each choice."""
    form: str
    label: str
    kind: Kind
    is_identifier: bool
    choices: Mapping[str, str]
    """Each code's label."""
    limits: tuple[float, float] | None = None
    is_whole: bool = False
    is_record_id: bool = False
    fault: InputError | None = None
    """It matters only if the study uses the column."""


def is_dictionary(path: Path) -> bool:
    try:
        return {"name", "type"} <= _places(_open(path)).keys()
    except InputError:  # the reader of tables, which knows the study's columns, says why
        return False


def read_dictionary(path: Path) -> list[Column]:
    source = _open(path)
    places = _places(source)
    if absent := [names[0] for key, names in _HEADINGS.items() if key not in places]:
        raise InputError(
            f"{path.name} is a REDCap data dictionary without the column {quote(absent[0])}.",
            "Download the dictionary again, and keep all its columns.",
        )
    columns: list[Column] = []
    lines: dict[str, int] = {}
    for line, cells in source.rows():
        row = {key: cells[at].strip() for key, at in places.items()}
        name, where = tidy(row["name"]), f"{path.name}, line {line}"
        if not _NAME.fullmatch(name):
            raise InputError(
                f"{where}: {quote(name)} is not the name of a REDCap field.",
                "Give a name of letters, digits and underscores, or delete the row.",
            )
        if (first := lines.setdefault(name.lower(), line)) != line:
            raise InputError(f"{where}: {name} is on line {first} too.", "Delete one of the rows.")
        columns += _columns(row | {"name": name}, f"{where}: {name}", source.separator)
        if len(lines) == 1 and fold(row["type"]) == "text":  # REDCap's rule for the first field
            columns[0] = replace(columns[0], is_record_id=True)
    if not columns:
        raise InputError(f"{path.name} has no field that holds data.", "Give the whole dictionary.")
    return columns


def _open(path: Path) -> TableSource:
    return TableSource(path, [name for names in _HEADINGS.values() for name in names])


def _places(source: TableSource) -> dict[str, int]:
    def letters(heading: str) -> str:  # R turns the other characters into points
        return re.sub(r"[^a-z]", "", fold(heading))

    keys = {letters(name): key for key, names in _HEADINGS.items() for name in names}
    return {
        keys[found]: at for at, found in enumerate(map(letters, source.header)) if found in keys
    }


def _columns(row: Mapping[str, str], where: str, separator: str | None) -> Iterator[Column]:
    name, kind, validation = row["name"], fold(row["type"]), fold(row["validation"])
    is_marked = fold(row["identifier"]) not in ("", "n", "no", "0", "false")
    is_identifier = is_marked or names_patients(name, 0)
    plain = Column(name, name, row["form"], _text(row["label"]), Kind.TEXT, is_identifier, {})
    if kind not in _TYPES:
        cause = f"{where} has the field type {quote(row['type'])}, which REDCap lacks."
        yield replace(plain, fault=InputError(cause, f"Write one of: {', '.join(_TYPES)}."))
    elif kind in _ANSWERS:
        yield replace(plain, kind=Kind.FLAG, choices=dict(zip("01", _ANSWERS[kind], strict=True)))
    elif kind in ("dropdown", "radio", "checkbox"):
        try:
            listed = replace(plain, kind=Kind.CHOICE, choices=_choices(row["choices"], where))
        except InputError as fault:
            yield replace(plain, fault=fault)
        else:
            yield from _boxes(listed) if kind == "checkbox" else [listed]
    elif kind in ("calc", "slider") or (kind == "text" and _NUMERIC.fullmatch(validation)):
        ends = ("0", "100") if kind == "slider" else ("", "")  # a slider's own defaults
        low, high = (
            _limit(row["min"] or ends[0], separator),
            _limit(row["max"] or ends[1], separator),
        )
        limits = (low, high) if low is not None and high is not None and low < high else None
        is_whole = kind == "slider" or validation.startswith("int")
        yield replace(plain, kind=Kind.NUMBER, limits=limits, is_whole=is_whole)
    elif kind != "descriptive":  # which is only shown on a form
        yield replace(plain, kind=Kind.DATE) if validation.startswith(("date", "time")) else plain


def _boxes(field: Column) -> Iterator[Column]:
    for code, label in field.choices.items():
        yield replace(
            field,
            name=f"{field.name}___{re.sub(r'[^a-z0-9]', '_', code.lower())}",
            label=f"{field.label}: {label}",
            kind=Kind.FLAG,
            choices={"0": "Unchecked", "1": "Checked"},
        )


def _choices(cell: str, where: str) -> dict[str, str]:
    remedy = "Write the choices as REDCap does: 1, Yes | 2, No."
    choices: dict[str, str] = {}
    seen = set()
    for choice in filter(str.strip, _BETWEEN_CHOICES.split(cell)):
        code, comma, label = choice.partition(",")
        code = tidy(code)
        if not comma or not re.fullmatch(r"[\w.+-]{1,90}", code):
            raise InputError(f"{where} has the choice {quote(choice)}, with no code.", remedy)
        if code_key(code) in seen:
            raise InputError(f"{where} has the code {quote(code)} twice.", "Give it to one choice.")
        seen.add(code_key(code))
        choices[code] = _text(label)
    if not choices:
        raise InputError(f"{where} has no choices.", remedy)
    return choices


def _limit(cell: str, separator: str | None) -> float | None:
    """None for a limit that is another field's value, or that could be 1.5 or 1,500."""
    number = parse_number(cell)
    if not number or (number.doubtful and (number.mark, separator) != (".", ",")):
        return None
    return number.value


def _text(label: str) -> str:
    return tidy(html.unescape(_TAG.sub(" ", label)))
