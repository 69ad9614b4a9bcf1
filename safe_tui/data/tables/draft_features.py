"""Drafts a feature for each usable column of a table.

A feature goes to every site, so it shows no patient: each category and figure rests on `FLOOR`
of them or more, and no extreme is given.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_UP, Context

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.categories import RARE, other_answer, truth_of
from safe_tui.cells.columns import TextCells
from safe_tui.cells.profile import ColumnKind, ColumnProfile
from safe_tui.cells.spellings import EXPORT_CODES, MISSING
from safe_tui.data.tables.far_values import Values, far_cluster, missing_codes, without_outliers
from safe_tui.data.tables.number_columns import NumberColumn, settle, unreadable
from safe_tui.data.tables.parsing import Numbers
from safe_tui.data.tables.source import TableSource
from safe_tui.errors import InputError
from safe_tui.findings import FLOOR, Finding, listing, quote
from safe_tui.study.schema import (
    MAX_MAGNITUDE,
    CategoryFeature,
    Feature,
    NumberFeature,
    TableOptions,
)


@dataclass(frozen=True)
class Sample:
    """The labelled rows of a small table, or a fair draw from a large one."""

    lines: list[int]
    cells: list[tuple[str, ...]]  # by column
    outcome: Mapping[str, object]
    """The keys that say what is predicted, with the classes."""
    share: float
    patients: NDArray[np.intp]
    identifiers: tuple[int, ...]
    patient: str | None


def draft_features(
    source: TableSource, sample: Sample, places: list[int], options: TableOptions
) -> list[Feature]:
    """The features of the columns at `places`. Adds to the source's findings."""
    missing = dict(
        zip(source.columns(list(options.missing)), options.missing.values(), strict=True)
    )
    ranges = dict(zip(source.columns(list(options.ranges)), options.ranges.values(), strict=True))
    categorical, owners = source.columns(options.categorical), sample.patients.tolist()

    features: dict[int, Feature] = {}
    numbers: dict[int, NumberColumn] = {}
    left_out: dict[ColumnKind, list[str]] = {}
    for at in places:
        name, codes, cells = source.header[at], missing.get(at, ()), TextCells(sample.cells[at])
        profile = ColumnProfile(name, sample.cells[at], codes, owners)
        kind = profile.kind(
            sampled_share=sample.share,
            asked_for=bool(options.columns),
            categorical=at in categorical,
        )
        if at in sample.identifiers:
            left_out.setdefault(ColumnKind.IDENTIFIER, []).append(name)
        elif kind is ColumnKind.NUMBER or at in ranges:  # a range says so, whatever else is in it
            numbers[at] = NumberColumn(source.path, name, missing=codes, is_flag=profile.is_flag)
            numbers[at].add(cells, sample.lines)
        elif kind is ColumnKind.CATEGORY:
            features[at] = _category(profile, codes, source.findings)
        else:
            left_out.setdefault(kind, []).append(name)

    if error := unreadable(source.path, numbers.values()):
        raise InputError(
            error.cause,
            "Correct each cell, or list it in data.missing. "
            "A column of codes goes in data.categorical, and one to leave out in data.ignore.",
        )
    for at, values in settle(numbers, source.separator, source.findings).items():
        name = source.header[at]
        unscaled = NumberFeature(
            name=name, centre=0, scale=1, range=ranges.get(at), missing=missing.get(at)
        )
        values[Numbers(unscaled, values).missing()] = np.nan
        known = ~np.isnan(values)
        each = values[known][np.unique(sample.patients[known], return_index=True)[1]]
        if not can_be_described(each):
            left_out.setdefault(ColumnKind.EMPTY, []).append(name)
            continue
        features[at] = unscaled.model_copy(update=centre_and_scale(each))

    for kind, names in left_out.items():
        cause = f"Left out as {kind.value}: {listing(names, 30)}."
        source.findings.append(Finding.notice("left-out", cause))
    return [features[at] for at in places if at in features]


def _category(
    profile: ColumnProfile, codes: Sequence[str], findings: list[Finding]
) -> CategoryFeature:
    name, common = profile.name, profile.common()
    categories = [profile.shown(key) for key in common]
    named = set(common)
    if not profile.numbers and None not in map(truth_of, common):
        # `Y` and `yes` are one category. Both answers are listed, since that shows no patient.
        usual = max(common, key=profile.counts.__getitem__)
        pair = {usual: profile.shown(usual), (other := other_answer(usual)): other}
        if pair[usual] != usual:
            pair[other] = other.upper() if pair[usual].isupper() else other.capitalize()
        categories = sorted(pair.values(), key=str.lower)
        named = {key for key in profile.words if truth_of(key) is not None}
    if named != profile.counts.keys() and RARE not in common:
        categories.append(RARE)

    def notice(kind: str, cause: str, remedy: str = "") -> None:
        findings.append(Finding.notice(kind, f"{name}: {cause}.", remedy))

    if "na" in profile.missing:
        cause = f"{quote(profile.spelling['na'])} is read as missing"
        notice("missing-word", cause, "If it is a category, add it to the column's categories.")
    for key in MISSING.intersection(common):
        cause = f"{quote(profile.spelling[key])} is read as a category"
        notice("missing-word", cause, "If it means missing, take it out of the categories.")
    if profile.numbers and 2 * len(profile.words) < len(profile.counts):
        notice("codes", "its numbers are read as codes, each a category")
    exported = [profile.shown(key) for key in profile.missing if key in EXPORT_CODES]
    return CategoryFeature(
        name=name, categories=tuple(categories), missing=(*codes, *exported) or None
    )


def can_be_described(values: Values) -> bool:
    """Not so a few patients in two small groups, whom a mean would count."""
    commonest = np.unique(values, return_counts=True)[1].max(initial=0)
    return bool(max(commonest, values.size - commonest) >= FLOOR)


def centre_and_scale(values: Values) -> dict[str, float]:
    """Of one value for each patient, such that no few patients can set them.

    Both are rounded at the second digit of the scale.
    """
    if can_be_described(rest := values[~np.isin(values, missing_codes(values))]):
        values = rest
    cluster = far_cluster(values)
    if cluster and can_be_described(rest := values[~cluster.holds(values)]):
        values = rest
    distinct, counts = np.unique(values, return_counts=True)
    if values.size - counts.max() < FLOOR:
        values = distinct[[counts.argmax()]]  # a mean would count the few who differ
    values = without_outliers(values)
    mean = math.fsum(values) / values.size
    spread = math.sqrt(math.fsum((values - mean) ** 2) / values.size)
    if values.min() == values.max():
        spread = max(1.0, abs(mean) / 10)
    elif not (values % 1).any():
        spread = max(spread, 0.5)  # a rare flag or count must not become a huge input
    scale = float(f"{max(spread, 1 / MAX_MAGNITUDE):.2g}")
    decimals = 1 - math.floor(math.log10(scale))
    if 0 < np.sort(np.unique(values, return_counts=True)[1])[:-2].sum() < FLOOR:
        # With the centre, a fine scale could be solved for the count of a rare third value.
        scale = float(Context(prec=1, rounding=ROUND_UP).create_decimal(repr(scale)))
    return {"centre": round(mean, decimals) + 0.0, "scale": scale}
