"""The random draws. They follow no seed, so a bound fails by chance under once in a million."""

import random

import numpy as np
import pytest
import torch
from scipy import stats

from safe_tui.learning.private import noise as private_noise
from safe_tui.trust.draws import Draws, new_key

RARE = 1e-8


def test_noise_is_gaussian_of_the_given_size_and_never_repeats():
    told = private_noise.noised(Draws(), torch.full((200_000,), 5.0), 3).numpy()
    assert stats.kstest(told, stats.norm(5, 3).cdf).pvalue > RARE
    assert told.std() == pytest.approx(3, rel=0.01)
    assert len(np.unique(told)) > 190_000


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.9])
def test_each_row_is_sampled_on_its_own_at_the_rate(rate):
    rows, draws = 200, 4000
    chosen = np.zeros((draws, rows))
    for each in chosen:
        np.add.at(each, private_noise.sample(Draws(), rows, rate), 1)
    assert chosen.max() == 1
    low, high = stats.binom.interval(1 - RARE / rows, draws, rate)
    assert low <= chosen.sum(axis=0).min() <= chosen.sum(axis=0).max() <= high
    # A shuffle into batches of one size has the right rate, and no such spread.
    assert chosen.sum(axis=1).var() == pytest.approx(rows * rate * (1 - rate), rel=0.15)
    assert abs(np.corrcoef(chosen[:, :-1].ravel(), chosen[:, 1:].ravel())[0, 1]) < 0.01


class Stuck(Draws):
    """A stream of one byte, which no key gives."""

    def __init__(self, byte):
        self._bytes = lambda count: byte * count


def test_a_batch_may_be_far_larger_than_expected():
    assert private_noise.sample(Stuck(b"\xff"), 100, 0.01).tolist() == list(range(100))


@pytest.mark.parametrize("byte", [b"\x00", b"\xff"])
def test_the_most_extreme_bytes_give_finite_noise(byte):
    assert 10 < private_noise.noised(Stuck(byte), torch.zeros(1), 1).abs().item() < 20


def test_draws_follow_their_key_and_no_seed():
    def draw(key=None):
        torch.manual_seed(0)
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        draws = Draws(key)
        batch = private_noise.sample(draws, 500, 0.5)
        rows = private_noise.below(draws, np.full(50, 9))
        return (
            batch.tolist(),
            rows.tolist(),
            private_noise.noised(draws, torch.zeros(9), 1).tolist(),
        )

    assert all(one != other for one, other in zip(draw(), draw(), strict=True))
    assert draw(key := new_key()) == draw(key)


def test_the_stream_is_that_of_aes_256_and_goes_on_from_call_to_call():
    """A later release must draw the same, or it could not replay this one's items."""
    block = bytes.fromhex("dc95c078a2408989ad48a21492842087")  # of a zero block, under a zero key
    draws = Draws(bytes(32))
    for word in np.frombuffer(block, "<u8").tolist():
        assert draws.random(1).item() == ((word >> 12) + 0.5) / 2**52


def test_a_mean_clips_each_vector_and_has_the_noise_that_it_states():
    vectors = np.array([[0.3, 0.4], [30, -40], [np.nan, 1], [1e300, 0]])
    np.testing.assert_allclose(
        private_noise.mean(Draws(), vectors, 1, 0, 2)[0], [0.9 / 4, -0.1], 1e-6
    )
    told, error = private_noise.mean(Draws(), np.zeros((10, 20_000)), 0.5, 3, 4)
    assert error == 3 / 5 / 2
    assert told.std() == pytest.approx(error, rel=0.03)
