import random
from fractions import Fraction

import numpy as np
import pytest

from safe_tui.errors import PeerError
from safe_tui.models import tensors
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.models.heads import logits
from safe_tui.outcomes import outcome_of
from tests.learning.samples import study_of


def test_the_known_answer():
    updates = [[1, 0.8, 0.5], [1.2, 0.9, 0.6], [0.9, 0.7, 0.4], [1.1, 0.85, 0.55], [1.3, 1, 0.65]]
    pairs = zip(updates, [50, 150, 100, 300, 4000], strict=True)
    mean = WEIGHTS.total(({"w": np.float32(update)}, rows) for update, rows in pairs)["w"]
    assert mean.dtype == np.float32
    np.testing.assert_allclose(mean, [1.2717391, 0.9782609, 0.6347826], rtol=0, atol=1e-7)


@pytest.mark.parametrize("seed", range(20))
def test_the_mean_is_that_of_exact_arithmetic_in_any_order(seed):
    rng = np.random.default_rng(seed)
    scale = 10.0 ** rng.integers(-8, 4)
    updates = [
        ({"w": np.float32(rng.normal(size=7) * scale)}, int(rng.integers(1, 400_000)))
        for _ in range(rng.integers(1, 40))
    ]
    weight = sum(rows for _, rows in updates) * 2**24
    exact = [
        Fraction(
            sum(rows * round(Fraction(float(u["w"][at])) * 2**24) for u, rows in updates), weight
        )
        for at in range(7)
    ]
    mean = WEIGHTS.total(updates)
    assert mean["w"].tolist() == np.float32([float(each) for each in exact]).tolist()
    random.Random(seed).shuffle(updates)
    assert tensors.encode(WEIGHTS.total(updates)) == tensors.encode(mean)


def test_the_largest_values_and_counts_that_are_allowed_do_not_overflow():
    largest = np.nextafter(np.float32(WEIGHTS.limit), np.float32(0))
    update = {"w": np.array([largest, -largest])}
    assert WEIGHTS.total([(update, 2**23), (update, 2**23 - 1)])["w"].tolist() == [
        largest,
        -largest,
    ]


def test_a_tensor_of_many_blocks_is_averaged_whole_and_a_variance_stays_positive():
    one, other = np.random.default_rng(0).random((2, 3, 20_001), np.float32) + 0.01
    mean = WEIGHTS.total([({"running_var": one.T}, 1), ({"running_var": other.T}, 3)])[
        "running_var"
    ]
    np.testing.assert_allclose(mean, (one.T + 3 * other.T) / 4, atol=2e-7)


def test_an_integer_counter_stays_an_integer_scalar():
    mean = WEIGHTS.total([({"n": np.array(10)}, 1), ({"n": np.array(21)}, 3)])["n"]
    assert (mean.dtype, mean.shape, mean) == (np.int64, (), 18)


def test_arbitrary_bytes_either_decode_or_are_refused():
    data, rng, refused = tensors.encode({"w": np.ones((2, 2), np.float32)}), random.Random(0), 0
    cases = [data.replace(b'"F32"', b'"BF16"').replace(b"[2,2]", b"[8 ]")]
    for _ in range(2000):
        at = rng.randrange(len(data))
        cases.append(data[:at] + rng.randbytes(1) + data[at + 1 :])
    for case in cases:
        try:
            tensors.decode(case)
        except PeerError:
            refused += 1
    assert 0 < refused < len(cases)


def test_a_negative_variance_is_refused_and_a_ruined_model_still_gives_probabilities():
    update = {"body.bn1.running_var": np.float32([1, -100])}
    with pytest.raises(PeerError, match="negative variance"):
        tensors.check(update, tensors.layout_of(update))
    head = {"weight": np.float32([[1], [-1]]), "bias": np.float32([0, 0])}
    found = outcome_of(study_of(2).data).predict(
        logits(head, np.array([[np.nan], [np.inf], [-np.inf]]))
    )
    assert found.tolist() == [[0.5, 0.5], [1, 0], [0, 1]]
