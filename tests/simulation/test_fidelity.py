import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance

from safe_tui.simulation.comparing import Fidelity


@pytest.mark.parametrize("seed", range(10))
def test_the_figures_are_those_of_scipy_also_with_ties(seed):
    ours, truth = np.random.default_rng(seed).integers(1, 5, (2, 8)).tolist()
    found = Fidelity.of(ours, truth)
    assert found.pearson == pytest.approx(stats.pearsonr(ours, truth).statistic)
    assert found.spearman == pytest.approx(stats.spearmanr(ours, truth).statistic)
    assert found.cosine == pytest.approx(1 - distance.cosine(ours, truth))


def test_the_share_error_is_the_largest_gap_in_points_whatever_the_scale():
    assert Fidelity.of([2, 3, 5], [0.1, 0.25, 0.15]).worst_share_error == pytest.approx(20)


def test_what_is_undefined_is_none():
    equal, lost = Fidelity.of([0.1] * 3, [1, 2, 3]), Fidelity.of([-1, 0, 1], [1, 2, 3])
    assert (equal.pearson, equal.spearman) == (None, None)
    assert (lost.shares, lost.worst_share_error, lost.spearman) == (None, None, pytest.approx(1))
