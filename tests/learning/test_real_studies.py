"""What the settings and the form of a file do to a whole study over gRPC."""

import asyncio
import csv
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from coordinator import protocol
from institution_agent.commands import consent, joining
from institution_agent.commands.checking import check_site
from institution_agent.commands.sent import account
from institution_agent.gain import Gain
from institution_agent.learner import Learner
from safe_tui.data import load_dataset, write_table
from safe_tui.learning.networks import first_weights
from safe_tui.learning.scoring import predict
from safe_tui.learning.training import train
from safe_tui.models import tensors
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.study.seeds import sampled_sites
from safe_tui.trust.signing import sha256
from tests.consortium import PAPER, PLAIN, SITES
from tests.data.samples import FORMS
from tests.shared_data import shared

CLINICS = ("cleveland", "hungarian", "switzerland", "va")


def model_digest(study, data):
    """FedAvg without the services, on the sites that each round samples."""
    model = first_weights(study)
    for number in range(1, study.training.rounds + 1):
        model = WEIGHTS.total(
            (train(study, model, data[site], site, number), len(data[site].labels))
            for site in sampled_sites(study, tuple(data), number)
        )
    return sha256(tensors.encode(model))


@pytest.mark.slow
async def test_the_heart_files_give_the_same_model_however_they_are_saved(consortium, tmp_path):
    clean = {name: shared(f"data/heart-disease/{name}.csv") for name in CLINICS}
    tables = {name: list(csv.reader(file.read_text().splitlines())) for name, file in clean.items()}
    write_table(
        test := tmp_path / "test.csv",
        tables["va"][0],
        [row for rows in tables.values() for row in rows[1::5]],
    )

    def saved(name, write):
        content = write(tables[name])
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    mixed = zip(CLINICS, ("Windows-1252", "UTF-16", "xlsx with titles", "Parquet"), strict=True)
    data = {name: saved(name, FORMS[form]) for name, form in mixed}
    settings = "data.classes=[[0], [1, 2, 3, 4]]", "training.rounds=1", "training.local_epochs=1"
    settings += ("data.missing.chol=0",)
    state = await consortium(*settings, sites=CLINICS, test=test, data=data, label="num").run()
    study = state.study
    assert state.model == model_digest(
        study, {n: load_dataset(clean[n], study.data) for n in clean}
    )
    for form, write in FORMS.items():
        again = {name: load_dataset(saved(name, write), study.data) for name in CLINICS}
        assert model_digest(study, again) == state.model, form


async def test_sampled_sites_train_on_what_they_do_not_hold_back_and_see_their_gain(consortium):
    study = consortium(PLAIN, PAPER, "training.site_fraction=0.5", "training.rounds=6")
    async with study.coordinator(farewell=60) as coordinator:
        await study.enter(*SITES[:2])
        home, file = study.agent_home("east"), study.data_of("east")
        state, _ = await joining.join(home, study.home.invite_file("east"), file, hold_back=0.3)
        await joining.join(home, None, file)
        assert home.manifest().hold_back == 0.3
        await asyncio.to_thread(consent.approve, home, state.digest, "exact-uploads")
        await asyncio.gather(coordinator, *map(study.agent, SITES))
    state = study.state()
    agreed = state.study
    data = {site: load_dataset(study.data[site], agreed.data) for site in SITES}
    east = Learner.split(agreed, "east", data["east"], 0.3)
    assert state.model == model_digest(agreed, data | {"east": east.data})
    updates = [each for site in SITES for each in account(study.agent_home(site)).sent]
    assert sum(each.kind == "update" for each in updates) == 6 * 2
    assert state.valued["east"].rows == 70
    assert "The row count: 70 (30 more are held back)" in " ".join(check_site(home).preview)

    files = home.joined()
    alone, final = first_weights(agreed), files.tensors.load(state.model)
    for number in range(1, 7):
        alone = train(agreed, alone, east.data, "east", number)
    head = files.tensors.load(state.valued["east"].upload.plaintext)
    own = {**final, "classifier.weight": head["weight"], "classifier.bias": head["bias"]}
    gain, held = Gain.load(files.gain), east.held_back
    for scores, model in (gain.alone, alone), (gain.federated, final), (gain.own_head, own):
        said = predict(agreed, model, held.inputs)
        assert scores.auroc == pytest.approx(roc_auc_score(held.labels, said[:, 1]))
        assert scores.accuracy == pytest.approx(np.mean(said.argmax(axis=1) == held.labels))
    assert not study.agent_home("north").joined().gain.exists()

    study.draft()
    async with study.coordinator():
        await joining.join(home, None, file)
        assert home.joined() != files and home.manifest().hold_back == 0.3
        await joining.join(home, None, file, hold_back=0)
        assert home.manifest().hold_back == 0


def test_the_heads_wait_for_an_online_site_that_is_still_training_alone(finished):
    state = finished.state()
    state.rounds = {("head", 1): state.rounds["head", 1]}
    del state.latest.answers["east"]
    state.ending = state.latest.closed = None
    study = state.study.model_copy(
        update={"training": state.study.training.model_copy(update={"quorum": 2})}
    )

    def closes(method, timeouts, online):
        rules = study.valuation.model_copy(update={"method": method})
        agreed = study.model_copy(update={"valuation": rules})
        now = replace(state, frozen=state.frozen.model_copy(update={"study": agreed}))
        now.latest.step.study = agreed
        return bool(protocol.next_action(now, 0, timeouts * study.training.round_timeout, online))

    assert closes("private", 1, SITES) and closes("distilled", 1, SITES[:2])
    assert not closes("distilled", 3.9, SITES) and closes("distilled", 4, SITES)
