"""Measures a finished model on the rows of a hospital that may have had no part in its study."""

from dataclasses import replace

import numpy as np

from safe_tui.data import Dataset
from safe_tui.learning.measuring import central_performance
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes.performance import Performance
from safe_tui.study.settings import Study
from safe_tui.study.subgroups import named_subgroups


def outside_performance(study: Study, model: Tensors, rows: Dataset) -> Performance | None:
    """By subgroup too, where the study's column of subgroups is one of its categories."""
    if flags := named_subgroups(study.data):
        chosen = rows.inputs[:][:, [*flags.values()]]
        places = np.where(chosen.any(axis=1), chosen.argmax(axis=1), len(flags) - 1)
        rows = replace(rows, groups=np.array([*flags])[places])
    return central_performance(study, model, rows)
