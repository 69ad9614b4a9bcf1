"""Drafts a whole study from a test set or a codebook, and the keys that are already chosen."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.dataset import Dataset
from safe_tui.data.images.archives import Split
from safe_tui.data.images.draft import draft_images, is_image_set
from safe_tui.data.loading import load_dataset
from safe_tui.data.tables.draft import draft_schema
from safe_tui.data.tables.far_values import is_measured
from safe_tui.errors import InputError
from safe_tui.findings import FLOOR, Doubt, Finding, quote
from safe_tui.study.codebook import judged_section
from safe_tui.study.data_section import build_section
from safe_tui.study.file import build_draft
from safe_tui.study.schema import TableSchema
from safe_tui.study.settings import Schema, Study
from safe_tui.text import counted

_IMBALANCE = 3
"""Past this ratio between classes, always naming the largest would rank well on accuracy."""
_HIGHEST_THRESHOLD = 0.9  # the last of one digit
_CHOOSE_THRESHOLD = (
    "Sensitivity and specificity are given at that risk. Before the study starts, set it to the "
    "risk from which a clinician would act."
)

_LEVELS = 16
_FEWEST_ROWS, _MOST_ROWS = 20, 20_000


@dataclass(frozen=True)
class StudyDraft:
    study: Study
    test_set: Dataset
    findings: tuple[Finding, ...]
    """Those of drafting and of reading the test set. The caller stops at their doubts."""


@dataclass(frozen=True)
class JudgedDraft:
    study: Study
    findings: tuple[Finding, ...]


def draft_study(test: Path, keys: Mapping[str, Any]) -> StudyDraft:
    schema, test_set, found = draft_section(test, keys, "test")
    findings, keys = [*found, *_small_classes(test_set)], {**keys, "data": schema}
    study = build_draft(keys, "The study")
    if "metric" not in study.valuation.model_fields_set:
        metric, notices = _drafted_metric(schema, test_set)
        keys = _with_default(keys, "valuation", "metric", metric)
        findings += notices
    if _lacks_threshold(study) and (threshold := _drafted_threshold(test_set)):
        keys = _with_default(keys, "report", "threshold", threshold)
        cause = (
            f"The test set's share of {quote(schema.class_names[1])} is far from a half, so "
            f"report.threshold is {threshold:g}, which is about that share."
        )
        findings.append(Finding.notice("threshold", cause, _CHOOSE_THRESHOLD))
    study = build_draft(keys, "The study")
    return StudyDraft(study, test_set, (*findings, *_about_the_model(study)))


def draft_judged_study(keys: Mapping[str, Any]) -> JudgedDraft:
    """`keys` have a codebook's for `data`. The sites judge, unless the keys say otherwise."""
    schema = judged_section(data_keys(keys), "The study")
    metric = "auroc" if len(schema.classes) == 2 else "accuracy"
    keys = _with_default({**keys, "data": schema}, "valuation", "metric", metric)
    study = build_draft(_with_default(keys, "valuation", "judges", "sites"), "The study")
    findings = [*_about_the_model(study)]
    if _lacks_threshold(study):
        cause = (
            f"report.threshold is {study.report.threshold:g}, since a codebook does not say how "
            f"common {quote(schema.class_names[1])} is."
        )
        findings.append(Finding.notice("threshold", cause, _CHOOSE_THRESHOLD))
    return JudgedDraft(study, tuple(findings))


def data_keys(keys: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(options := keys.get("data", {}), Mapping):
        raise InputError("`data` is a section of the study.", "Set its keys, such as data.label.")
    return options


def draft_section(
    path: Path, keys: Mapping[str, Any], part: Split
) -> tuple[Schema, Dataset, tuple[Finding, ...]]:
    """The `[data]` section, the rows as it reads them, and the findings of both.

    A section that is complete, as a codebook is, is only checked against the rows.
    `part` chooses between those of a published image set.
    """
    options = data_keys(keys)
    is_images, complete = is_image_set(path, options), None
    with suppress(InputError):
        complete = build_section({"kind": "image" if is_images else "table", **options}, "")
        options = {"patient": None, "split": None, **options}
    schema: Schema
    if is_images:
        schema, findings = draft_images(path, options, keys.get("model"), part)
    else:
        draft = draft_schema(path, options)
        schema, findings = draft.schema, list(draft.findings)
    schema = complete or schema
    if part == "test" or is_images:
        rows = load_dataset(path, schema, is_test_set=part == "test")
    else:  # a table that set the study's figures is checked as a test set is, with all its rows
        rows = load_dataset(path, schema.model_copy(update={"split": None}), is_test_set=True)
        if schema.split:
            load_dataset(path, schema)  # raises if the site could not be divided by that column
    findings += rows.findings
    if schema.kind == "table":
        findings += leaks(schema, rows)
    return schema, rows, tuple(dict.fromkeys(findings))


def _with_default(keys: Mapping[str, Any], section: str, key: str, value: object) -> dict[str, Any]:
    """A section that is malformed is left for validation to name."""
    given = keys.get(section, {})
    return {**keys, section: {key: value, **given} if isinstance(given, Mapping) else given}


def _about_the_model(study: Study) -> Iterator[Finding]:
    if study.model.freeze_backbone and not study.model.pretrained:
        cause = "The frozen backbone is not pretrained, so its weights stay random."
        yield Finding.notice("random-backbone", cause)


def _lacks_threshold(study: Study) -> bool:
    return len(study.data.classes) == 2 and "threshold" not in study.report.model_fields_set


def _drafted_threshold(test_set: Dataset) -> float | None:
    """Few patients reach a risk of a half where the outcome is rare, however good the model."""
    counts = np.bincount(test_set.labels, minlength=2)
    if not 0 < _IMBALANCE * counts.min() < counts.max():
        return None
    return min(float(f"{counts[1] / counts.sum():.1g}"), _HIGHEST_THRESHOLD)


def _small_classes(test_set: Dataset) -> Iterator[Finding]:
    """A draft names none, but a coordinator can list one."""
    if (fewest := np.unique(test_set.one_label_each(), return_counts=True)[1].min()) < FLOOR:
        yield Finding.doubt(
            Doubt.SMALL_TEST_CLASS,
            f"A class has only {counted(int(fewest), 'test patient')}. The scores, which every "
            "site reads, would show that count and how well those few are predicted.",
            f"Give a test set with {FLOOR} patients in each class, or join classes in "
            "data.classes.",
        )


def _drafted_metric(schema: Schema, test_set: Dataset) -> tuple[str, list[Finding]]:
    # Accuracy mostly rewards a site for having the test set's prevalence.
    if len(schema.classes) == 2:
        return "auroc", []
    counts = np.unique(test_set.labels, return_counts=True)[1]
    if counts.max() <= _IMBALANCE * counts.min():
        return "accuracy", []
    cause = (
        f"The test set's classes range from {counts.min():,} to {counts.max():,} rows, "
        "so valuation.metric is balanced-accuracy."
    )
    return "balanced-accuracy", [Finding.notice("metric", cause)]


def leaks(schema: TableSchema, test_set: Dataset) -> Iterator[Finding]:
    """The columns that give the label away, as one recorded after the outcome does."""
    # A patient's further rows would agree with the first, whatever the column.
    rows = test_set.one_row_each()[:: 1 + test_set.patient_count // _MOST_ROWS]
    inputs, labels, at = test_set.inputs[rows], test_set.labels[rows], 0
    for feature in schema.features:
        own = inputs[:, at : (at := at + feature.width)]
        if feature.kind == "category":
            levels, is_coded = np.where(own.any(axis=1), 1 + own.argmax(axis=1), 0), True
        else:
            values = np.where(own[:, 1], np.nan, own[:, 0].astype(np.float64))
            levels, is_coded = _levels_of(values), not is_measured(values[own[:, 1] == 0])
        if found := _leak(feature.name, levels, labels, is_coded=is_coded):
            yield found


def _levels_of(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Numbers as a few ordered levels. Level 0 is missing, which can give a label away too."""
    known = values[~np.isnan(values)]
    edges = np.unique(known)
    if edges.size > _LEVELS:
        edges = np.unique(np.quantile(known, np.arange(_LEVELS) / _LEVELS, method="lower"))
    return np.where(np.isnan(values), 0, np.searchsorted(edges, values, side="right"))


def _leak(
    name: str, levels: NDArray[np.integer], labels: NDArray[np.int64], *, is_coded: bool
) -> Finding | None:
    """That a column predicts the label almost alone. Weaker evidence is a notice."""
    if labels.size < _FEWEST_ROWS:
        return None
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    table = np.zeros((int(levels.max()) + 1, sizes.size))
    np.add.at(table, (levels, labels), 1)

    # Guess each row's class from the other rows of its level, with classes weighted equally.
    shares = table / sizes
    recalls = [
        table[(table[:, k] - 1) / size > np.delete(shares, k, axis=1).max(axis=1), k].sum() / size
        for k, size in enumerate(sizes)
        if sizes.size > 1 and size > 1
    ]
    if recalls and (accuracy := float(np.mean(recalls))) >= 0.9:
        # A good test, such as a tumour's size, is a measurement that reaches 90%.
        sure = 1 if labels.size < 30 else 0.9 if is_coded else 0.96
        evidence = f"its balanced accuracy is {accuracy:.0%}"
        return _finding(name, evidence, is_sure=accuracy >= sure)

    # A death settles the outcome of those who died, and says little of the others. The tail of
    # a measurement can be as pure without being a leak, so only codes are judged in this way.
    rows, commonest = table.sum(axis=1), table.max(axis=1)
    by_chance = commonest * np.log10(sizes[table.argmax(axis=1)] / labels.size)
    for is_sure, chance in (True, -9), (False, -6):
        settled = (commonest >= 0.995 * rows) & (by_chance < chance)
        if is_coded and (share := rows[settled].sum() / labels.size) >= 0.05:
            return _finding(name, f"it settles the class of {share:.0%} of the rows", is_sure)
    return None


def _finding(name: str, evidence: str, is_sure: bool) -> Finding:
    return Finding.doubt(
        Doubt.OUTCOME_LEAK,
        f"{name} predicts the label almost alone ({evidence}).",
        "If it is recorded after the outcome, add it to data.ignore.",
        only_if=is_sure,
    )
