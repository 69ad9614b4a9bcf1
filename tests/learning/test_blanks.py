"""A blank that training never met is no risk."""

import csv
import io

import numpy as np
import pytest
from safetensors import safe_open

from safe_tui.data import load_inputs
from safe_tui.learning import blanks
from safe_tui.learning.heads import fit_head
from safe_tui.learning.networks import first_weights, random_weights
from safe_tui.learning.scoring import predict, prepare_blanks
from safe_tui.learning.training import train
from safe_tui.models import tensors
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.study.file import build_study, chosen_keys
from safe_tui.trust.signing import sha256
from tests.consortium import call
from tests.data.cohorts import changed, checked, cohort, drafted, one_of, rows_of

COLUMNS = "sex", "ward", "smoker"


def patients(seed, rows=600):
    """About one in ten is ill."""
    kinds = {"ward": one_of("A", "B", "C", p=[0.7, 0.2, 0.1]), "smoker": one_of("no", "yes")}
    table = cohort(seed, rows, **kinds)
    risk = (np.array(table["age"]) - 60) / 11 + np.equal(table["ward"], "C") - 2.7
    noise = np.random.default_rng([seed, 1]).logistic(size=rows)
    return table | {"outcome": (risk + noise > 0).astype(int).tolist()}


def filled_with(table, word, columns=COLUMNS, rows=slice(None)):
    for name in columns:
        table = changed(table, name, lambda _: word, rows)
    return table


def trained(save, start, *settings, change=lambda table: table):
    draft = drafted(save, patients(0))
    keys = {"sites": ["a", "b"], "data": draft.study.data} | chosen_keys(None, None, settings)
    study = build_study(keys, "test")
    sites = [checked(save, draft, change(patients(seed))).data for seed in (1, 2)]
    model = start(study)
    for number in range(1, study.training.rounds + 1):
        model = model | WEIGHTS.total(
            (train(study, model, data, site, number), len(data.labels))
            for site, data in zip("ab", sites, strict=True)
        )
    return study, model


def predicted(save, study, model, table, first=None):
    """The mean risk, and the doubts."""
    inputs = load_inputs(save(rows_of(table)), study.data).inputs
    found = prepare_blanks(study, model, first and sha256(tensors.encode(first)), inputs)
    return predict(study, model, inputs)[:, 1].mean(), found


@pytest.mark.parametrize("setting", ["model.kind=mlp", "model.kind=linear", "privacy.epsilon=8"])
def test_columns_that_were_never_blank_leave_the_risk_as_it_was(setting, save):
    study, model = trained(save, first_weights, setting)
    new, first = patients(3), first_weights(study)
    usual, _ = predicted(save, study, model, new, first)
    slack = 0.05 if study.privacy.epsilon else 0.02  # without the blanking, it rises by 0.1
    for word in "", "never seen":
        risk, found = predicted(save, study, model, filled_with(new, word), first)
        assert (risk, found) == (pytest.approx(usual, abs=slack), [])


@pytest.mark.parametrize("setting", ["privacy.epsilon=8", "model.freeze_backbone=true"])
def test_only_inputs_are_blanked_and_never_the_features_that_a_last_layer_reads(setting, save):
    settings = setting, "model.hidden=3", "training.rounds=1", "valuation.method=paper"
    study, model = trained(save, first_weights, *settings)
    data = checked(save, drafted(save, patients(0)), patients(1)).data
    assert fit_head(study, model, data, "a", 1)["weight"].shape == (2, 3)


def test_a_blank_that_means_something_is_still_learnt(save):
    def blank_if_ill(table):
        wards = zip(table["ward"], table["outcome"], range(600), strict=True)
        return table | {"ward": ["" if ill or n % 5 == 0 else ward for ward, ill, n in wards]}

    study, model = trained(save, first_weights, change=blank_if_ill)
    risks = [
        predicted(save, study, model, filled_with(patients(3), w, ["ward"]))[0] for w in ("", "A")
    ]
    assert risks[0] > 0.25 and risks[1] < 0.05


@pytest.mark.parametrize("kind", ["mlp", "linear"])
def test_a_model_that_was_trained_without_blanks_is_stopped_where_it_would_be_misled(
    kind, save, monkeypatch
):
    monkeypatch.setattr(blanks, "RATE", 0)  # as release 0.1.0 trained
    study, model = trained(
        save,
        random_weights,
        f"model.kind={kind}",
        change=lambda table: filled_with(table, "", ["smoker", "pulse"], slice(120)),
    )
    new = patients(3)
    usual, found = predicted(save, study, model, filled_with(new, "", ["smoker", "pulse"]))
    assert found == []
    risk, (doubt,) = predicted(save, study, model, filled_with(new, ""))
    assert risk > 1.5 * usual
    assert doubt.is_doubt and "in sex (600 rows), ward (600 rows), and" in doubt.cause
    one = filled_with(new, "Z", ["ward"], slice(1))
    assert "ward (1 row)" in predicted(save, study, model, one)[1][0].cause


def test_blanking_changes_only_whole_categories_of_a_quarter_of_the_rows(save):
    draft = drafted(save, patients(0, 4000))
    inputs, rng = draft.test_set.inputs, np.random.default_rng(0)
    blanked = blanks.Blanker(draft.study, draft.test_set, rng).apply(inputs)
    for name, flag in ("sex", 6), ("ward", 10), ("smoker", 13):
        table = filled_with(patients(0, 4000), "", [name])
        blank, rows = checked(save, draft, table).data.inputs, blanked[:, flag] == 1
        places = (blank != inputs).any(axis=0)
        assert rows.mean() == pytest.approx(0.25, abs=0.02)
        assert (blanked == np.where(rows[:, None], blank, inputs))[:, places].all()
    assert (blanked[:, :4] == inputs[:, :4]).all()


def test_predict_takes_blanks_with_todays_model_and_every_party_has_the_same_file(
    finished, tmp_path
):
    (new := tmp_path / "new.csv").write_text("age,marker,ward\n60,0,\n60,0,day\n60,0,acute\n")
    file = finished.agent_home("north").joined().results / "model.safetensors"
    rows = csv.DictReader(io.StringIO(call("safe", "predict", file, new).stdout))
    blank, low, high = (float(row["p(ill)"]) for row in rows)
    assert low < blank < high
    with safe_open(file, "numpy") as opened:
        weights, metadata = tensors.decode(file.read_bytes()), opened.metadata()
    assert {tensors.encode(weights, metadata) for _ in range(20)} == {file.read_bytes()}
