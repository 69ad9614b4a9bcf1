"""Drafts a whole study from a test set and whatever keys the coordinator has already chosen."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from safe_tui.data.images.draft import draft_images, is_image_set
from safe_tui.data.loading import load_dataset
from safe_tui.data.tables.draft import draft_schema
from safe_tui.errors import InputError
from safe_tui.study.file import build_study
from safe_tui.study.settings import Schema, Study

_IMBALANCE = 3
"""Past this ratio between classes, always naming the largest would rank well on accuracy."""


def draft_study(test: Path, keys: Mapping[str, Any]) -> tuple[Study, tuple[str, ...]]:
    """The study, and notices for the coordinator's screen."""
    wishes = keys.get("data", {})
    if not isinstance(wishes, Mapping):
        raise InputError("`data` is a section of the study.", "Set its keys, such as data.label.")
    schema: Schema
    if is_image_set(test, wishes):
        schema, drafted = draft_images(test, wishes, keys.get("model"))
    else:
        draft = draft_schema(test, wishes)
        schema, drafted = draft.schema, list(draft.notices)
    study = build_study({**keys, "data": schema}, "The study")
    test_set = load_dataset(test, study.data, is_test_set=True)
    notices = [*drafted, *_not_said(test_set.notices, drafted)]
    counts = np.unique(test_set.labels, return_counts=True)[1]
    if (
        "metric" not in study.valuation.model_fields_set
        and counts.max() > _IMBALANCE * counts.min()
    ):
        valuation = {**keys.get("valuation", {}), "metric": "balanced-accuracy"}
        study = build_study({**keys, "data": schema, "valuation": valuation}, "The study")
        notices.append(
            f"The test set's classes range from {counts.min():,} to {counts.max():,} rows, "
            "so valuation.metric is balanced-accuracy."
        )
    if study.model.freeze_backbone and not study.model.pretrained:
        notices.append(
            "Warning: the frozen backbone is not pretrained, so its weights stay random."
        )
    return study, tuple(dict.fromkeys(notices))


def _not_said(notices: Iterable[str], drafted: Iterable[str]) -> Iterator[str]:
    """Reading repeats what drafting found, with advice that is meant for a site."""
    findings = {each.partition(". ")[0] for each in drafted}
    return (each for each in notices if each.partition(". ")[0] not in findings)
