"""Drafts a whole study from a test set and whatever keys the coordinator has already chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from safe_tui.data.dataset import Dataset
from safe_tui.data.images.draft import draft_images, is_image_set
from safe_tui.data.loading import load_dataset
from safe_tui.data.tables.draft import REPEATED_PATIENTS, draft_schema
from safe_tui.data.tables.leakage import leaks
from safe_tui.errors import InputError
from safe_tui.findings import Doubt, Finding
from safe_tui.study.file import build_study
from safe_tui.study.settings import Schema, Study

_IMBALANCE = 3
"""Past this ratio between classes, always naming the largest would rank well on accuracy."""


@dataclass(frozen=True)
class StudyDraft:
    study: Study
    test_set: Dataset
    findings: tuple[Finding, ...]
    """Those of drafting and of reading the test set. The caller stops at their doubts."""


def draft_study(test: Path, keys: Mapping[str, Any]) -> StudyDraft:
    options = keys.get("data", {})
    if not isinstance(options, Mapping):
        raise InputError("`data` is a section of the study.", "Set its keys, such as data.label.")
    schema: Schema
    if is_image_set(test, options):
        schema, findings = draft_images(test, options, keys.get("model"))
    else:
        draft = draft_schema(test, options)
        schema, findings = draft.schema, list(draft.findings)
    study = build_study({**keys, "data": schema}, "The study")
    test_set = load_dataset(test, study.data, is_test_set=True)
    # Where an identifier shows whose rows they are, the draft has said so, and counted each once.
    has_patients = any(each.name == REPEATED_PATIENTS for each in findings)
    findings += (f for f in test_set.findings if not (has_patients and f.name == Doubt.COPIED_ROWS))
    if schema.kind == "table":
        findings += leaks(schema, test_set)
    counts = np.unique(test_set.labels, return_counts=True)[1]
    if (
        "metric" not in study.valuation.model_fields_set
        and counts.max() > _IMBALANCE * counts.min()
    ):
        valuation = {**keys.get("valuation", {}), "metric": "balanced-accuracy"}
        study = build_study({**keys, "data": schema, "valuation": valuation}, "The study")
        cause = (
            f"The test set's classes range from {counts.min():,} to {counts.max():,} rows, "
            "so valuation.metric is balanced-accuracy."
        )
        findings.append(Finding.notice("metric", cause))
    if study.model.freeze_backbone and not study.model.pretrained:
        cause = "The frozen backbone is not pretrained, so its weights stay random."
        findings.append(Finding.notice("random-backbone", cause))
    return StudyDraft(study, test_set, tuple(dict.fromkeys(findings)))
