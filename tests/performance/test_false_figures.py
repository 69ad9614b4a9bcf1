"""Whatever a site signs or adds to the sum, the figures can still be pooled and shown."""

import numpy as np
import pytest
from pydantic import ValidationError

from safe_tui.homes.performance import Overview
from safe_tui.outcomes import outcome_of
from safe_tui.outcomes.outcome import Sample
from safe_tui.steps.measures import Measures, pool_directly
from tests.learning import samples
from tests.performance.test_figures import drawn

EXTREMES = 0.0, 5e-324, 1e-200, 1e-20, 1.0, 1e3, 1e20, 1e150, -1e150


@pytest.fixture(
    params=[None, samples.NUMBER, samples.SURVIVAL], ids=["class", "number", "survival"]
)
def judge(request):
    if request.param:
        study = samples.study_with(request.param)
        rows = samples.rows_for(study, 200)
        sample = Sample(samples.truth_for(study, rows.inputs), rows.labels, np.arange(200))
    else:
        study, sample = samples.study_of(2), drawn(200, seed=0)
    evaluation = outcome_of(study.data).evaluation(study.report)
    total = Measures.scale.total([(evaluation.totals(sample, {}), 1)])
    return study, total, evaluation.of_judge(sample)


def shown(study, total, reported):
    found = pool_directly(study, total, reported, 200)
    if found.performance:
        assert outcome_of(study.data).evaluation(study.report).fits(found.performance)
        outcome_of(study.data).scores_in(found.performance.overall)
    overview = Overview.on_rows(study, found.performance)
    assert "nan" not in "".join([*overview.status_lines(), overview.calibration_csv()])
    return found


def test_no_false_report_stops_the_pooling(judge):
    (study, total, honest), rng, tried = judge, np.random.default_rng(0), 0
    nothing = {name: np.zeros_like(each) for name, each in total.items()}
    reals = [name for name, each in honest if isinstance(each, float | tuple)]
    for _ in range(400):
        keys = dict(honest)
        for name in rng.choice(reals, 2):
            keys[name] = rng.choice(EXTREMES, np.shape(keys[name])).tolist()
        try:
            false, tried = type(honest)(**keys), tried + 1
        except ValidationError:
            continue
        shown(study, total, [false])
        assert shown(study, nothing, [false]).withheld
    assert tried > 30


def test_no_one_false_word_of_a_sum_stops_the_pooling(judge):
    (study, total, honest), rng = judge, np.random.default_rng(1)
    assert not shown(study, total, [honest]).withheld
    withheld = set()
    for name in [*total] * 12:
        false = total[name].copy()
        false.flat[rng.integers(min(false.size, 12))] = rng.choice([0, 2**-16, 1, 2**46, -(2**46)])
        withheld.add(shown(study, total | {name: false}, [honest][: rng.integers(2)]).withheld)
    assert withheld >= {None, "inconsistent"}
