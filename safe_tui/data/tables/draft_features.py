"""Drafts a feature for each usable column of the test set.

A feature goes to every site, so it shows no patient: each category and figure rests on `FLOOR`
of them or more, and no extreme is given.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.findings import FLOOR, Finding
from safe_tui.data.tables.categories import RARE, Matcher, truth_of
from safe_tui.data.tables.cells import TextCells
from safe_tui.data.tables.distributions import centre_and_scale, is_measured
from safe_tui.data.tables.leakage import leak, levels_of
from safe_tui.data.tables.missing import EXPORT_CODES, MISSING
from safe_tui.data.tables.number_columns import NumberColumn, settle, unreadable
from safe_tui.data.tables.parsing import Numbers
from safe_tui.data.tables.profile import Kind, Profile
from safe_tui.data.tables.source import Source
from safe_tui.data.tables.wording import listing, quote
from safe_tui.errors import InputError
from safe_tui.study.schema import CategoryFeature, Feature, NumberFeature, TableWishes


@dataclass(frozen=True)
class Sample:
    """The labelled rows of a small test set, or a fair draw from a large one."""

    lines: list[int]
    cells: list[tuple[str, ...]]  # by column
    labels: NDArray[np.int64]
    classes: Mapping[str, Sequence[str]]
    share: float
    patients: NDArray[np.intp]
    identifiers: tuple[int, ...]


def draft_features(
    source: Source, sample: Sample, places: list[int], wishes: TableWishes
) -> list[Feature]:
    """The features of the columns at `places`. Adds to the source's findings."""
    missing = dict(zip(source.columns(list(wishes.missing)), wishes.missing.values(), strict=True))
    ranges = dict(zip(source.columns(list(wishes.ranges)), wishes.ranges.values(), strict=True))
    categorical, owners = source.columns(wishes.categorical), sample.patients.tolist()

    features: dict[int, Feature] = {}
    numbers: dict[int, NumberColumn] = {}
    left_out: dict[Kind, list[str]] = {}
    leaks: dict[int, Finding | None] = {}
    for at in places:
        name, codes, cells = source.header[at], missing.get(at, ()), TextCells(sample.cells[at])
        profile = Profile(name, sample.cells[at], codes, owners)
        kind = profile.kind(
            sampled_share=sample.share,
            asked_for=bool(wishes.columns),
            categorical=at in categorical,
        )
        if at in sample.identifiers:
            left_out.setdefault(Kind.IDENTIFIER, []).append(name)
        elif kind is Kind.NUMBER or at in ranges:  # a range says so, whatever else is in it
            numbers[at] = NumberColumn(source.path, name, missing=codes, is_flag=profile.is_flag)
            numbers[at].add(cells, sample.lines)
        elif kind is Kind.CATEGORY:
            features[at] = category = _category(profile, codes, source.findings)
            levels = Matcher(zip(category.categories), codes).match(cells, sample.lines)
            leaks[at] = leak(name, levels - levels.min(), sample.labels, is_coded=True)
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
        if each.size < FLOOR:
            left_out.setdefault(Kind.EMPTY, []).append(name)
            continue
        features[at] = unscaled.model_copy(update=centre_and_scale(each))
        leaks[at] = leak(
            name, levels_of(values), sample.labels, is_coded=not is_measured(values[known])
        )

    for kind, names in left_out.items():
        cause = f"Left out as {kind.value}: {listing(names, 30)}."
        source.findings.append(Finding.notice("left-out", cause))
    source.findings += filter(None, map(leaks.get, places))
    return [features[at] for at in places if at in features]


def _category(profile: Profile, codes: Sequence[str], findings: list[Finding]) -> CategoryFeature:
    name, common = profile.name, profile.common()
    truths = list(map(truth_of, profile.counts))
    is_binary = None not in truths and set(map(truth_of, common)) == {0, 1} and not profile.numbers
    if is_binary:  # `Y` and `yes` are one category
        commonest = sorted(common, key=profile.counts.__getitem__)
        common = profile.in_order({truth_of(key): key for key in commonest}.values())
    categories = [profile.shown(key) for key in common]
    if not is_binary and len(common) < len(profile.counts):
        categories += [RARE] * (RARE not in common)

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
