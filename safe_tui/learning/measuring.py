"""Applies a model to test rows, and has the study's outcome say how good it is."""

from typing import Any

import numpy as np

from safe_tui.data import Dataset
from safe_tui.learning.scoring import predict_to_score
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.outcomes.evaluation import Evaluation
from safe_tui.outcomes.outcome import Output, Sample
from safe_tui.outcomes.performance import Figures, Performance
from safe_tui.study.settings import Study
from safe_tui.study.subgroups import named_subgroups
from safe_tui.valuation.singling_out import singles_out


def sample_of(study: Study, model: Tensors, test: Dataset) -> Sample:
    return Sample(predict_to_score(study, model, test), test.labels, test.patient_of_row)


def central_performance(study: Study, model: Tensors, test: Dataset) -> Performance | None:
    """On the coordinator's test set."""
    return performance_of(study, predict_to_score(study, model, test), test)


def performance_of(study: Study, output: Output, test: Dataset) -> Performance | None:
    groups, sample = test.groups, Sample(output, test.labels, test.patient_of_row)
    subgroups = {} if groups is None else {str(name): groups == name for name in np.unique(groups)}
    return _evaluation(study).of_test_set(sample, subgroups)


def judge_figures(study: Study, model: Tensors, test: Dataset) -> Figures | None:
    """For a judge's own report."""
    sample = _judge_sample(study, model, test)
    return _evaluation(study).of_judge(sample) if sample else None


def judge_totals(study: Study, model: Tensors, test: Dataset) -> Tensors | None:
    """For the judges' sum."""
    sample, flags = _judge_sample(study, model, test), named_subgroups(study.data)
    subgroups = {name: test.inputs[:][:, at] == 1 for name, at in flags.items()}
    return _evaluation(study).totals(sample, subgroups) if sample else None


def _evaluation(study: Study) -> Evaluation[Any]:
    return outcome_of(study.data).evaluation(study.report)


def _judge_sample(study: Study, model: Tensors, test: Dataset) -> Sample | None:
    """The coordinator chooses the model, and could aim it at a few patients."""
    sample = sample_of(study, model, test)
    return None if singles_out(sample.output, sample.patients) else sample
