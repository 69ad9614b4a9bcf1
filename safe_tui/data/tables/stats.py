"""Reads the files of SPSS, Stata and SAS, through pyreadstat."""

import datetime
import io
import math
import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyreadstat

from safe_tui.cells.columns import Row
from safe_tui.cells.numbers import number_text
from safe_tui.cells.spellings import MISSING
from safe_tui.data.tables import limits
from safe_tui.data.tables.reading import EXPORT_AGAIN, Layout, Reading, refusing_damage
from safe_tui.errors import InputError
from safe_tui.findings import Finding, listing, quote
from safe_tui.study.schema import MAX_COLUMNS, fold, value_key

_FIRST_ROWS = 200  # few, because the search for the header reads them
_CELLS = 5_000_000  # many, because the library passes over all earlier rows to reach them
_LARGE = 100_000  # cells
_RECORD = 80  # bytes, of a SAS transport file
# As the label of a code, "None" is a grade and "-" a result.
_MISSING_LABELS = MISSING - {"", "none", "nil", "-", "--", "---"} | {
    *("don't know", "do not know", "refused", "declined", "no answer", "not applicable")
}

# The formats of dates and times that pyreadstat would leave as numbers.
_DATES = {
    "SPSS": r"MOYR|QYR|WKYR",
    "Stata": r"%-?t?d.*",
    "SAS": r"MONYY|YYMM[CDNPS]?|MMYY[CDNPS]?|YYMON|YYQR?|WORDDAT[EX]|JULIAN|NLDATE|EURDF(DD|DE)",
}
_TIMES = {"SPSS": r"(?!)", "Stata": r"%-?t[cC].*", "SAS": r"NLDATM|[EB]8601D[NXZ]|EURDFDT"}
_STATA_PERIOD = re.compile(r"%-?t([wmqh])")
_PERIODS_IN_A_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}


class StatsFile(Reading):
    """A value that the file declares missing, or tags as missing, is an empty cell."""

    def __init__(self, path: Path, data: bytes, program: str, kind: str) -> None:
        self._path, self._data, self._program = path, data, program
        self._reader = getattr(pyreadstat, f"read_{kind}")
        if kind == "xport":
            _check_transport(path, data)
        about = self._about = self._read(metadataonly=True)[1]
        limits.enforce(path, about.number_columns, MAX_COLUMNS, "columns")
        self._row_bytes = sum(max(1, width) for width in about.variable_storage_width.values())
        self._enforce(about.number_rows or 0)  # some files do not say, and are counted as they go
        self.is_large = (about.number_rows or 0) * about.number_columns > _LARGE

    def parts(self) -> Iterator[Row]:
        return self.body(Layout(1, (), (), {}))

    def body(self, layout: Layout) -> Iterator[Row]:
        names = self._about.column_names
        yield 1, [name or "" for name in names]
        spellers = [self._speller(at, layout) for at in range(len(names))]
        formats = {
            "extra_date_formats": self._formats(_DATES[self._program]),
            "extra_datetime_formats": self._formats(_TIMES[self._program]),
        }
        done, wanted = 0, _FIRST_ROWS
        while names:
            values = self._read(row_offset=done, row_limit=wanted, **formats)[0]
            count = len(values[names[0]])
            self._enforce(done + count)
            with refusing_damage(self._path, self._program):
                columns = [
                    _spelled(values.pop(name), spell)
                    for name, spell in zip(names, spellers, strict=True)
                ]
            yield from enumerate(map(list, zip(*columns, strict=True)), start=done + 2)
            done += count
            if count < wanted or done == self._about.number_rows:
                break
            wanted = _CELLS // max(len(names), self._row_bytes // 64)

    def review(self, layout: Layout, skipped: Collection[int]) -> list[Finding]:
        as_labels, as_codes, as_missing = [], [], []
        for at in sorted(layout.used):
            labels, shown = self._labels(at), self._shown_labels(at, layout)
            if any(fold(label) not in _MISSING_LABELS for label in shown.values()):
                as_labels.append(layout.names[at])
                continue
            if shown.keys() != labels.keys():
                as_codes.append(layout.names[at])
            as_missing += [f"{layout.names[at]} {code} ({quote(shown[code])})" for code in shown]
        return [
            Finding.notice("value-labels", f"{how}: {listing(which)}.")
            for how, which in (
                ("Read by their value labels", as_labels),
                ("Read as codes, not by their value labels", as_codes),
                ("Read as missing, by their value labels", as_missing),
            )
            if which
        ]

    def _read(self, **options: object) -> Any:
        with refusing_damage(self._path, self._program):
            return self._reader(io.BytesIO(self._data), output_format="dict", **options)

    def _enforce(self, rows: int) -> None:
        limits.enforce(self._path, rows, limits.MAX_ROWS, "rows")
        limits.enforce(self._path, rows * self._row_bytes, limits.MAX_BYTES, "bytes once unpacked")

    def _formats(self, pattern: str) -> list[str]:
        """Those of the file that match. Outside Stata, pyreadstat names one without its width."""
        found = {each or "" for each in self._about.original_variable_types.values()}
        if self._program != "Stata":
            found = {each.rstrip("0123456789.") for each in found}
        return [each for each in found if re.fullmatch(pattern, each)]

    def _plain_speller(self, at: int) -> Callable[[Any], str]:
        name = self._about.column_names[at]
        if period := _STATA_PERIOD.match(self._about.original_variable_types.get(name) or ""):
            return partial(_period_text, _PERIODS_IN_A_YEAR[period[1]])
        return _single_text if self._about.readstat_variable_types[name] == "float" else _text

    def _speller(self, at: int, layout: Layout) -> Callable[[Any], str]:
        plain, labels = self._plain_speller(at), self._shown_labels(at, layout)
        return lambda value: labels.get(text := plain(value), text)

    def _labels(self, at: int) -> dict[str, str]:
        labels = self._about.variable_value_labels.get(self._about.column_names[at], {})
        return {_text(code): label for code, label in labels.items()}

    def _shown_labels(self, at: int, layout: Layout) -> dict[str, str]:
        """The labels that stand in for their codes: all that a study lists, if it uses labels."""
        labels = self._labels(at)
        listed = set(map(value_key, layout.categories.get(at, ())))
        by_code = {code for code in labels if value_key(code) in listed}
        by_label = {code for code, label in labels.items() if value_key(label) in listed}
        # Labels mean the same at every site, and codes may not.
        is_drafted = layout.is_open and at not in layout.categories
        if len(by_label) > len(by_code) or (is_drafted and self._is_all_labelled(at)):
            return labels
        return {
            code: label if fold(label) in MISSING else "missing"
            for code, label in labels.items()
            if fold(label) in _MISSING_LABELS and code not in by_code
        }

    def _is_all_labelled(self, at: int) -> bool:
        """Not so a scale whose ends alone have labels."""
        labels = self._labels(at)
        return bool(labels) and set(map(_text, self._labelled_values[at] - {None})) <= {"", *labels}

    @cached_property
    def _labelled_values(self) -> dict[int, set[object]]:
        about = self._about
        names = {at: name for at, name in enumerate(about.column_names) if self._labels(at)}
        found = self._read(usecols=[*names.values()], row_limit=_CELLS // len(names))[0]
        return {at: set(found[name]) for at, name in names.items()}


def _check_transport(path: Path, data: bytes) -> None:
    """SAS's transport format has no count of rows, so the library reads whatever is there."""
    if len(data) % _RECORD:
        raise InputError(f"{path.name} is not a readable SAS file: it is cut short.", EXPORT_AGAIN)
    if data.count(b"HEADER RECORD*******MEMB") > 1:
        raise InputError(f"{path.name} holds several SAS data sets.", "Export only the study's.")


def _spelled(values: list[Any], spell: Callable[[Any], str]) -> list[str]:
    texts = {value: "" if value is None else spell(value) for value in set(values)}
    return list(map(texts.__getitem__, values))


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else number_text(value)
    return str(value)


def _single_text(value: object) -> str:
    """Stata's usual type has 32 bits, in which 2.3 is 2.299999952."""
    return _text(float(str(np.float32(value))) if isinstance(value, float) else value)


def _period_text(in_a_year: int, periods: float) -> str:
    """The first day of a week, month, quarter or half-year, which Stata counts from 1960."""
    years, rest = divmod(int(periods), in_a_year)
    if in_a_year == _PERIODS_IN_A_YEAR["w"]:
        return str(datetime.date(1960 + years, 1, 1) + datetime.timedelta(weeks=rest))
    return str(datetime.date(1960 + years, 1 + rest * 12 // in_a_year, 1))
