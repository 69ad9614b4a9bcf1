"""Drafts a feature for each usable column of the test set, and warns of those that leak."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.tables.categories import Matcher
from safe_tui.data.tables.cells import TextCells
from safe_tui.data.tables.findings import find_stand_in, is_measured
from safe_tui.data.tables.leakage import leak, levels_of
from safe_tui.data.tables.numbers import NumberColumn, settle
from safe_tui.data.tables.parsing import Numbers
from safe_tui.data.tables.profile import FEWEST_ROWS, Kind, Profile, centre_and_scale
from safe_tui.data.tables.source import Source
from safe_tui.data.tables.wording import listing, quote
from safe_tui.errors import InputError
from safe_tui.study.schema import Feature, NumberFeature, TableWishes


@dataclass(frozen=True)
class Sample:
    """The labelled rows of a small test set, or a fair draw from a large one."""

    lines: list[int]
    cells: list[tuple[str, ...]]  # by column
    labels: NDArray[np.int64]
    classes: Mapping[str, Sequence[str]]
    share: float


def draft_features(
    source: Source, sample: Sample, places: list[int], wishes: TableWishes
) -> list[Feature]:
    """The features of the columns at `places`. Adds to the source's notices."""
    missing = dict(zip(source.columns(list(wishes.missing)), wishes.missing.values(), strict=True))
    ranges = dict(zip(source.columns(list(wishes.ranges)), wishes.ranges.values(), strict=True))
    categorical = source.columns(wishes.categorical)

    features: dict[int, Feature] = {}
    numbers: dict[int, NumberColumn] = {}
    left_out: dict[Kind, list[str]] = {}
    for at in places:
        name, codes = source.header[at], missing.get(at, ())
        profile = Profile(name, sample.cells[at], codes)
        kind = profile.kind(
            sampled_share=sample.share,
            asked_for=bool(wishes.columns),
            categorical=at in categorical,
        )
        # A range says that the column holds numbers, whatever else is in it.
        if kind is Kind.NUMBER or at in ranges:
            numbers[at] = _read_numbers(source, sample, at, codes)
        elif kind is Kind.CATEGORY:
            features[at] = category = profile.category_feature(source.notices)
            levels = Matcher(zip(category.categories), codes).match(
                TextCells(sample.cells[at]), sample.lines
            )
            _warn_of_leak(source, name, leak(levels - levels.min(), sample.labels, is_coded=True))
        else:
            left_out.setdefault(kind, []).append(name)

    for at, values in settle(numbers, source.separator, source.notices).items():
        name = source.header[at]
        unscaled = NumberFeature(
            name=name, centre=0, scale=1, range=ranges.get(at), missing=missing.get(at)
        )
        values[Numbers(unscaled, values).missing()] = np.nan
        known = values[~np.isnan(values)]
        if known.size < FEWEST_ROWS:
            left_out.setdefault(Kind.EMPTY, []).append(name)
            continue
        features[at] = number = unscaled.model_copy(update=centre_and_scale(known.tolist()))
        if (code := find_stand_in(known, number)) is not None:
            source.notices.append(
                f"{name} is {code:g} in {np.count_nonzero(known == code):,} of {values.size:,} "
                f"rows. If that means missing, draft again with data.missing.{name}={code:g}."
            )
        evidence = leak(levels_of(values), sample.labels, is_coded=not is_measured(known))
        _warn_of_leak(source, name, evidence)

    for kind, names in left_out.items():
        source.notices.append(f"Left out as {kind.value}: {listing(names, 30)}.")
    return [features[at] for at in places if at in features]


def _read_numbers(source: Source, sample: Sample, at: int, codes: Sequence[str]) -> NumberColumn:
    name = source.header[at]
    column = NumberColumn(source.path, name, missing=codes)
    try:
        column.add(TextCells(sample.cells[at]), sample.lines)
    except InputError as error:
        raise InputError(
            error.cause,
            f"Correct the cell, list it in data.missing, or add {quote(name)} to data.ignore.",
        ) from error
    return column


def _warn_of_leak(source: Source, name: str, evidence: str | None) -> None:
    if evidence:
        source.notices.append(
            f"Warning: {name} predicts the label almost alone ({evidence}). "
            "If it is recorded after the outcome, add it to data.ignore."
        )
