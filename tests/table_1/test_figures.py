"""Table 1 gives the pooled patients' real figures, and no count of a few of them."""

import itertools
import statistics
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from institution_agent.learner import Learner
from safe_tui.data import Dataset, load_dataset, write_table
from safe_tui.ledger.statements import MOST_ENTRY_BYTES
from safe_tui.models import tensors
from safe_tui.steps import moments, plan
from safe_tui.steps.describe import Describe, against_table_1
from safe_tui.steps.step import Work
from safe_tui.steps.table_1 import Column, Table, suppressed
from safe_tui.study.schema import MAX_COLUMNS, MAX_WIDTH, NumberFeature
from safe_tui.study.settings import Study

X = {"kind": "number", "name": "x", "centre": 0, "scale": 1}
WARD = {"kind": "category", "name": "ward", "categories": ["a", "b", "c"]}


def study_of(*features, patient=None, **sections):
    data = {"label": "y", "classes": ["0", "1"], "features": features, "patient": patient}
    keys = {"sites": ["a", "b", "c"], "report": {"table_1": True}, "data": data}
    return Study.model_validate(keys | sections)


def read(folder, study, header, rows):
    write_table(folder / "site.csv", header, [list(map(str, row)) for row in rows])
    return load_dataset(folder / "site.csv", study.data)


def summed(study, sites):
    step = Describe(study)
    items = [(step.make(Work("", data, 1, {})), len(data.labels)) for data in sites]
    for item, _ in items:
        tensors.check(item, step.layout, step.scale)
    return step.total({}, items)


def table_of(study, sites):
    sizes = sum(data.patient_count for data in sites), sum(len(data.labels) for data in sites)
    return Describe(study).table(summed(study, sites), *sizes)


def column_of(folder, values, **feature):
    """Of these values, dealt to three sites in turn."""
    study, rows = study_of(X | feature), [(value, 0) for value in values]
    sites = [read(folder, study, ["x", "y"], rows[at::3]) for at in range(3)]
    return table_of(study, sites).columns[0]


@cache
def tables_that_look_alike(cells, patients):
    """Every way to divide the patients, by what is published of it."""
    alike = defaultdict(list)
    for counts in itertools.product(range(patients + 1), repeat=cells - 1):
        if (last := patients - sum(counts)) >= 0:
            alike[suppressed((*counts, last))].append((*counts, last))
    return alike


@pytest.mark.parametrize(
    ("cells", "patients"), [(2, 20), (2, 200), (3, 21), (3, 31), (3, 75), (4, 42), (4, 55), (5, 32)]
)
def test_a_reader_who_knows_the_rule_and_the_total_learns_only_that_a_count_is_small(
    cells, patients
):
    for shown, alike in tables_that_look_alike(cells, patients).items():
        assert not any(0 < count < 10 for count in shown if count is not None)
        assert None not in shown or all(any(0 < n < 10 for n in each) for each in alike)
        for possible in map(set, zip(*alike, strict=True)):
            assert possible.isdisjoint(range(1, 10)) or possible >= set(range(1, 10))


def mostly(usual, *others):
    """A few of each other value among many of the usual one, so that cells lie around 10."""
    counts = st.tuples(st.integers(20, 70), *[st.integers(0, 14) | st.just(0)] * len(others))
    return counts.map(lambda each: np.repeat(np.array([usual, *others], object), each).tolist())


@settings(max_examples=150, deadline=None)
@given(
    mostly("", 0, 1) | mostly(0, 1, "") | mostly(0, 1, 2, "") | mostly(3, 1, 2, 4, 5, ""),
    mostly("a", "b", "c", "", "unlisted"),
    mostly(0, 1),
    st.randoms(use_true_random=False),
)
def test_no_figure_rests_on_fewer_than_10_patients_however_many_rows_they_have(
    tmp_path_factory, xs, wards, labels, random
):
    count, folder = max(map(len, (xs, wards, labels))), tmp_path_factory.getbasetemp()
    xs, wards, labels = (each + each[:1] * (count - len(each)) for each in (xs, wards, labels))
    patients = list(zip(range(count), xs, wards, labels, strict=True))
    study, sites = study_of(X, WARD, patient="id"), []
    for at in range(3):
        rows = [row for row in patients[at::3] for _ in range(random.choice([1, 1, 12]))]
        sites.append(read(folder, study, ["id", "x", "ward", "y"], rows))
    table = table_of(study, sites)
    x, ward = table.columns

    known = [value for value in xs if value != ""]
    is_flag = set(known) <= {0, 1} and len(known) >= 10
    listed = [wards.count(each) for each in "abc"]
    for shown, true in (
        (table.outcomes, [labels.count(0), labels.count(1)]),
        (ward.counts, [*listed, count - sum(listed)]),
        (x.counts, [*([xs.count(0), xs.count(1)] if is_flag else [len(known)]), xs.count("")]),
    ):
        withheld = [n for n, cell in zip(true, shown, strict=True) if cell is None]
        assert all(cell in (None, n) for n, cell in zip(true, shown, strict=True))
        assert not any(0 < cell < 10 for cell in shown if cell is not None)
        assert bool(withheld) == any(0 < n < 10 for n in true)
        assert not withheld or (len(withheld) > 1 and sum(withheld) >= 20)
    commonest = sorted(Counter(known).values(), reverse=True)
    if x.mean is not None:
        assert not is_flag and sum(commonest[1:]) >= 10
        assert x.mean == pytest.approx(statistics.mean(known), abs=0.51 * 10**-x.decimals)
    if x.deviation is not None:
        assert sum(commonest[2:]) >= 10
        assert x.deviation == pytest.approx(statistics.stdev(known), rel=0.051)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0] * 91 + [1] * 9, Column(counts=(None, None, None))),
        ([0] * 90 + [1] * 10, Column(counts=(90, 10, 0))),
        ([2] * 91 + [3] * 9, Column(counts=(100, 0))),
        ([2] * 90 + [3] * 10, Column(counts=(100, 0), mean=2.1, decimals=2)),
        ([0] * 51 + [1] * 40 + [2] * 9, Column(counts=(100, 0), mean=0.58, decimals=2)),
        (
            [0] * 50 + [1] * 40 + [2] * 10,
            Column(counts=(100, 0), mean=0.6, deviation=0.67, decimals=2),
        ),
        ([*np.linspace(-2, 2, 99), 870], Column(counts=(100, 0))),
        ([*np.linspace(-2, 2, 80), *[1e99] * 20], Column(counts=(100, 0))),
        ([*np.linspace(-2, 2, 9), *[""] * 91], Column(counts=(None, None))),
        ([""] * 100, Column(counts=(0, 100))),
    ],
)
def test_a_mean_or_deviation_that_is_a_small_count_in_disguise_is_withheld(
    tmp_path, values, expected
):
    assert column_of(tmp_path, values) == expected


@pytest.mark.parametrize("feature", [{"centre": 0.12, "scale": 0.33}, {"scale": 0.01}])
def test_a_column_of_0_and_1_is_counted_however_it_is_scaled(tmp_path, feature):
    assert column_of(tmp_path, [0] * 70 + [1] * 30, **feature).counts == (70, 30, 0)


def test_means_are_of_the_values_as_written_and_not_of_the_clipped_inputs(tmp_path):
    values = np.random.default_rng(0).lognormal(3, 1.3, 900).round(1)
    feature = {"centre": 20, "scale": 15, "missing": ["9999"], "range": [0, 5000]}
    found = column_of(tmp_path, [*values, *[9999] * 10, *[-1] * 10], **feature)
    assert values.mean() - values.clip(max=20 + 5 * 15).mean() > 10
    assert found == Column(
        counts=(900, 20), mean=round(values.mean()), deviation=round(values.std(ddof=1))
    )


def test_the_commitment_covers_a_clipped_value_only_where_table_1_reads_it(tmp_path):
    def digest(study, trained, held):
        data = read(tmp_path, study, ["x", "y"], [(1, 0), (trained, 1), (held, 1)])
        return Learner(study, "a", data.take(np.array([0, 1])), None).digest(b"")

    study, without = study_of(X), study_of(X, report={})
    assert digest(study, 70, 0) != digest(study, 80, 0)
    assert digest(study, 70, 0) == digest(study, 70, 90)
    assert digest(without, 70, 0) == digest(without, 80, 0)


@pytest.mark.parametrize("rows", [100, 1_000_000])
@pytest.mark.parametrize(
    ("mean", "deviation"), [(0.3, 1), (2e-6, 1e-6), (1.7e9, 1e6), (-4e11, 9e10)]
)
def test_the_sum_keeps_its_precision_at_any_size_and_in_any_units(rows, mean, deviation):
    values = np.random.default_rng(rows).normal(mean, deviation, rows)
    values = values.clip(mean - 4 * deviation, mean + 4 * deviation)
    feature, parts = NumberFeature(**X), np.array_split(values, [10, 40])
    items = [
        {"t": np.array(moments.Tally.of(feature, each, 0)), "m": np.array(moments.moments_of(each))}
        for each in parts
    ]
    for item in items:
        tensors.check(item, tensors.layout_of(item), Describe.scale)
    total = Describe.scale.total(zip(items, map(len, parts), strict=True))
    tally = moments.Tally(*total["t"].tolist())
    found = moments.number_column(feature, rows, tally, total["m"].tolist())
    assert found.mean == round(float(values.mean()), found.decimals)
    assert found.deviation == float(f"{values.std(ddof=1):.2g}")


@pytest.mark.parametrize(
    ("name", "at", "change"),
    [
        ("patients", 0, 1),
        ("rows", 0, -1),
        ("outcomes", 0, 5),
        ("outcomes", slice(None), [500, -500]),
        ("categories", 1, 1),
        ("tallies", (0, 0), -1),
        ("tallies", (0, 0), 1000),
        ("moments", (0, 0, 2), 1),  # a mean whose square is above the mean square
        ("moments", (0, 1, 2), 1),  # squares that no unclipped values reach
        ("moments", (0, 0, 1), -100 * 2**32),  # a mean below the column's range
    ],
)
def test_a_sum_that_no_patients_could_give_is_not_published(tmp_path, name, at, change):
    study = study_of(X | {"range": [0, 9]}, WARD)
    rows = [(n % 4 * (n % 3 == 0), "abc"[n % 3], n % 2) for n in range(120)]
    total = summed(study, [read(tmp_path, study, ["x", "ward", "y"], rows)])
    assert Describe(study).table(total, 120, 120).columns[0].deviation
    total[name][at] += change
    assert Describe(study).table(total, 120, 120) is None


def test_fewer_than_10_patients_in_all_give_no_table():
    sites = [Dataset(np.zeros((3, 2), np.float32), np.zeros(3, np.int64))] * 3
    assert table_of(study_of(X), sites) is None


@pytest.mark.parametrize("outcomes", [(91, 9), (91, None), (50, 40), (101, None)])
def test_a_table_with_a_small_count_is_no_statement(outcomes):
    with pytest.raises(ValidationError, match="under 10"):
        Table(patients=100, rows=100, outcomes=outcomes, columns=())


def test_the_largest_table_fits_in_a_ledger_entry():
    width, each = MAX_WIDTH // MAX_COLUMNS, 2**22
    column = Column(counts=(each,) * width, mean=-1 / 3e100, deviation=1 / 3e100, decimals=-200)
    size = each * width
    table = Table(patients=size, rows=size, outcomes=(0, size), columns=(column,) * MAX_COLUMNS)
    assert len(table.model_dump_json()) < MOST_ENTRY_BYTES / 8


@pytest.mark.parametrize(
    ("privacy", "training", "suits"),
    [
        ({}, {}, True),
        ({"secure_aggregation": False}, {}, False),
        ({"epsilon": 8.0}, {}, False),
        ({}, {"quorum": 3}, False),
        ({}, {"site_fraction": 0.9}, False),
    ],
)
def test_table_1_suits_a_study_that_sums_all_sites_in_secret(privacy, training, suits):
    study = study_of(X, privacy={"secure_aggregation": True} | privacy, training=training)
    assert (against_table_1(study) is None) is suits


def test_the_step_follows_the_blind_heads_where_the_study_asks_for_it():
    assert [step.name for step in plan(study_of(X))] == ["head", "description", "update"]
    assert [step.name for step in plan(study_of(X, report={}))] == ["head", "update"]
