from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from safe_tui.data import Dataset
from safe_tui.errors import InputError
from safe_tui.simulation import Split
from safe_tui.simulation.splits import split
from tests.learning.samples import study_of

MADE_UP = [name for name in get_args(Split) if name != "sites"]
MNIST = [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949]


def dealt(counts, name, sites=5, seed=0):
    """Each site's rows of the pool, its labels, and the true labels of the pool."""
    labels = np.repeat(np.arange(len(counts)), counts)
    pool = Dataset(np.arange(len(labels), dtype=np.float32)[:, None], labels)
    found = split(
        pool,
        study_of(len(counts)).data,
        name,
        [*map(str, range(sites))],
        np.random.default_rng(seed),
    )
    rows = [each.inputs[:, 0].astype(int) for each in found.values()]
    return rows, [each.labels for each in found.values()], labels


def counted(counts, name, sites=5):
    return np.array([np.bincount(y, minlength=len(counts)) for y in dealt(counts, name, sites)[1]])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, 90), min_size=2, max_size=7).filter(sum),
    st.sampled_from(MADE_UP),
    st.integers(2, 7),
)
def test_every_row_goes_to_one_site_or_the_split_is_refused(counts, name, sites):
    try:
        rows, labels, truth = dealt(counts, name, sites)
    except InputError:
        assert min(counts) < 60
        return
    used = np.concatenate(rows)
    assert len(set(used)) == len(used) and min(map(len, rows)) >= 2
    assert name == "label-skew" or len(used) == sum(counts)
    assert name in ("noise", "mixed") or np.array_equal(np.concatenate(labels), truth[used])


def test_iid_sites_have_the_same_size_and_mix():
    table = counted(MNIST, "iid")
    assert set(table.sum(axis=1)) == {12_000} and np.ptp(table, axis=0).max() <= 1


@pytest.mark.parametrize(
    ("counts", "own", "uses_all"),
    [
        (MNIST, [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]], True),
        (MNIST, [[0, 1], [2, 3]], False),
        ([486, 128, 206, 194, 66], [[0, 1], [2, 3], [4, 0], [1, 2]], True),
        ([1214, 3494], [[0], [1], [0], [1], [0]], True),
    ],
)
def test_label_skew_gives_a_site_95_percent_of_its_rows_from_its_own_classes(counts, own, uses_all):
    table = counted(counts, "label-skew", len(own))
    parts = [site[classes].sum() / site.sum() for site, classes in zip(table, own, strict=True)]
    assert_allclose(parts, 0.95, atol=0.01)
    assert (table.sum() == sum(counts)) == uses_all


def test_a_ramp_raises_the_majority_label_and_lowers_the_others():
    assert counted([30, 100, 20], "ramp", 4).T.tolist() == [
        [12, 9, 6, 3],
        [10, 20, 30, 40],
        [8, 6, 4, 2],
    ]


def test_sizes_run_from_3_to_50_percent():
    assert counted([500, 500], "sizes").sum(axis=1).tolist() == [30, 70, 150, 250, 500]


@pytest.mark.parametrize("name", ["noise", "mixed"])
def test_wrong_labels_run_from_none_to_60_percent(name):
    rows, labels, truth = dealt(MNIST, name)
    wrong = [np.mean(truth[at] != own) for at, own in zip(rows, labels, strict=True)]
    assert_allclose(wrong if name == "noise" else sorted(wrong), np.linspace(0, 0.6, 5), atol=1e-3)


@pytest.mark.parametrize("name", ["dirichlet", "mixed"])
def test_a_drawn_split_is_uneven_and_follows_its_seed(name):
    first, again, other = (dealt(MNIST, name, seed=seed) for seed in (1, 1, 2))
    assert all(map(np.array_equal, first[0], again[0]))
    assert not all(map(np.array_equal, first[0], other[0]))
    mixes = [np.bincount(first[2][rows], minlength=10) / len(rows) for rows in first[0]]
    assert np.ptp(mixes, axis=0).max() > 0.2
