"""The validation patients stop a study and choose its model."""

import asyncio
import json
from dataclasses import replace

import numpy as np
import pytest

from safe_tui.audit.auditing import audit
from safe_tui.data import load_dataset
from safe_tui.errors import InputError, OutOfTurnError
from safe_tui.learning.networks import first_weights
from safe_tui.learning.scoring import predict
from safe_tui.models import tensors
from safe_tui.protocol import replay, rules
from safe_tui.simulation.running import trained_model
from safe_tui.steps.step import MODEL, Work
from safe_tui.steps.train import Train
from safe_tui.steps.validation import LOSS, Best, public_loss, validation_rows
from safe_tui.trust.signing import sha256
from tests.consortium import PAPER, PLAIN, SITES, Consortium, call, write_patients

OVERFITTING = (
    *("training.validation=0.25", "training.patience=2", "training.rounds=40"),
    *("training.optimiser=adam", "training.learning_rate=0.03", "training.local_epochs=8"),
)


def consortium(folder, *settings):
    data = {s: write_patients(folder / f"{s}.csv", 80, seed) for seed, s in enumerate(SITES, 1)}
    return Consortium(folder, *OVERFITTING, *settings, data=data)


@pytest.mark.parametrize(
    "settings", [(), (PLAIN, PAPER, "training.aggregation=clipped", "training.keep_updates=true")]
)
async def test_a_study_stops_early_and_delivers_its_best_round(tmp_path, settings):
    study = consortium(tmp_path, *settings)
    state = await study.run()
    losses, trained = dict(state.validation_losses()), len(state.training)
    best = min(losses, key=losses.get)
    assert list(losses) == list(range(1, trained + 1))
    assert best + 3 == trained < 40
    average = state.rounds["update", best].combined
    assert (state.ending.model, state.federated) == (average.model, average.scores)
    status = json.loads(call("agent", "status", study.agent_home("east").path, "--json").stdout)
    assert (status["best_round"], status["model_digest"]) == (best, average.model)

    sites = {site: load_dataset(study.data[site], state.study.data) for site in SITES}
    model = trained_model(state.study, first_weights(state.study), sites)
    assert sha256(tensors.encode(model)) == average.model
    own = []
    for site, data in sites.items():
        rows = validation_rows(state.study, Work(site, data, 1, {}))
        chances = predict(state.study, model, data.inputs[rows])
        own.append(-np.log(chances[np.arange(20), data.labels[rows]]).mean())
    assert losses[best] == pytest.approx(np.mean(own), rel=1e-3)

    bundle = await asyncio.to_thread(study.export, "bundle")
    assert audit(bundle, study.test).verdict == "passed"
    await asyncio.to_thread(call, "agent", "replay", study.agent_home("north").path)
    assert refused_changes(bundle) == {"averaged", "chosen"}


def refused_changes(bundle):
    """No round may stop training or go on out of turn, and no other may be chosen."""
    state, kinds = None, set()
    for entry in (bundle / "ledger.jsonl").read_bytes().splitlines():
        said = replay.decode(entry)[1]
        if said.kind in ("averaged", "chosen"):
            is_choice = said.kind == "chosen"
            change = (
                {"best_round": said.best_round + 1}
                if is_choice
                else {"stops_early": not said.stops_early or None}
            )
            with pytest.raises(OutOfTurnError, match="validation loss"):
                rules.check(state, said.model_copy(update=change))
            kinds.add(said.kind)
        state, _ = replay.advance(state, entry)
    return kinds


def test_a_validation_patient_is_whole_and_teaches_the_model_nothing(tmp_path):
    study = consortium(tmp_path).draft(*OVERFITTING).study
    data = load_dataset(tmp_path / "north.csv", study.data)
    data = replace(data, patients=np.arange(80) // 2)
    work = Work("north", data, 1, {MODEL: first_weights(study)})
    rows = validation_rows(study, work)
    assert rows.sum() == 20
    assert (rows[::2] == rows[1::2]).all()
    flipped = replace(work, data=replace(data, labels=np.where(rows, 1 - data.labels, data.labels)))
    one, other = (Train(study).make(each) for each in (work, flipped))
    assert [name for name in one if not np.array_equal(one[name], other[name])] == [LOSS]
    assert public_loss(study, one, [12, 12, 12]) is None
    assert public_loss(study, one, [12, 12, 16]) is not None


def test_a_loss_on_other_sites_is_passed_over_until_that_lasts(tmp_path):
    study, best, found = consortium(tmp_path).draft(*OVERFITTING).study, Best(), []
    rounds = (0.3, "abc"), (0.1, "ab"), (0.4, "abc"), (0.9, "ab"), (0.8, "ab"), (0.7, "ab")
    for number, (loss, sites) in enumerate((*rounds, (None, "ab"), (5, "ab")), 1):
        found.append((best := best.after(study, number, loss, sites)).round)
    assert found == [1, 1, 1, 1, 1, 6, 7, 8]


@pytest.mark.parametrize("setting", ["privacy.epsilon=8", "training.site_fraction=0.7"])
def test_validation_is_refused_where_its_loss_is_not_covered_or_comparable(tmp_path, setting):
    with pytest.raises(InputError, match=r"training\.validation"):
        consortium(tmp_path, setting)
