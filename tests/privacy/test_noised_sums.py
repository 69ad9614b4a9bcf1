"""The door between a site's rows and its private head."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from safe_tui.data import Dataset
from safe_tui.learning.private import noise as private_noise
from safe_tui.learning.private import sums
from safe_tui.learning.private.sums import NoisedSums
from safe_tui.trust.draws import Draws

ALL = Fraction(1)


def by_label(rows, labels):
    return np.eye(2)[labels], rows


def test_a_mean_is_over_patients_of_the_mean_of_each_ones_clipped_rows(monkeypatch):
    monkeypatch.setattr(sums, "_BLOCK_VALUES", 4)  # so that a patient spans blocks
    rows = np.float32([[3, 4], [0, 1], [30, 40], [np.nan, 1], [1, np.inf]])
    data = Dataset(rows, np.array([0, 1, 0, 0, 1]), patients=np.array([7, 2, 7, 7, 9]))
    assert_allclose(
        3 * NoisedSums(data, 0, Draws()).mean(by_label, 2.5, ALL), [[1, 4 / 3], [0, 1]], 1e-6
    )


def test_the_noise_grows_with_the_bound_and_falls_with_the_share_and_the_patients():
    door = NoisedSums(
        Dataset(np.zeros((10, 20_000), np.float32), np.zeros(10, np.int64)), 2, Draws()
    )
    found = door.mean(by_label, 3, Fraction(1, 4))
    assert found.std() == pytest.approx(1.2, rel=0.03)
    assert door.deviation(3, Fraction(1, 4)) == pytest.approx(1.2)


@pytest.mark.parametrize("share", [Fraction(1, 3) + Fraction(1, 10**30), 0, -1])
def test_a_sum_beyond_the_budget_is_refused_before_a_row_is_read(share, monkeypatch):
    door = NoisedSums(Dataset(np.ones((3, 2), np.float32), np.zeros(3, np.int64)), 1, Draws())
    door.mean(by_label, 1, Fraction(2, 3))
    monkeypatch.delattr(private_noise, "noised")
    with pytest.raises(ValueError, match="1/3 is left"):
        door.mean(None, 1, share)
