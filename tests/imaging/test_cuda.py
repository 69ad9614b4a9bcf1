"""What only a GPU shows. These tests skip without one."""

import asyncio

import numpy as np
import pytest
import torch

from institution_agent.commands.replaying import replay_site
from safe_tui.audit.auditing import audit
from safe_tui.data import Dataset
from safe_tui.learning import scoring
from safe_tui.learning.networks import first_weights
from safe_tui.learning.training import train
from safe_tui.models import tensors
from safe_tui.models.heads import own_head
from safe_tui.study.file import build_draft, chosen_keys
from tests.consortium import JUDGED, SITES
from tests.imaging.samples import scans, schema_of, write_archive, write_vit

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

RESNET = "model.kind=resnet18", "model.width=16"
VIT = "model.kind=vit", "model.pretrained={vit}"
TUNED = *VIT, "model.freeze_backbone=false", "training.learning_rate=0.001"
SURVIVAL = {"outcome": "survival", "time": "days", "horizons": [5, 10], "classes": ["0", "1"]}
CASES = {
    "resnet": ((*RESNET, "training.augment=affine,intensity,horizontal-flip"), (96, 96), {}),
    "cnn": (("model.kind=cnn", "training.fedprox=0.1"), (28, 28), {}),
    "vit": (TUNED, (64, 64), {}),
    "volumes": (("model.width=8", "model.stem_pool=true"), (6, 32, 32), {}),
    "survival": (("model.kind=cnn",), (28, 28), SURVIVAL),
}


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return write_vit(tmp_path_factory.mktemp("vit"), hidden_size=64, initializer_range=0.05)


def case_of(name, vit, *more):
    settings, size, outcome = CASES[name]
    keys = chosen_keys(None, None, [each.format(vit=vit) for each in (*settings, *more)])
    study = build_draft({"sites": ["a", "b"], "data": schema_of(size, **outcome)} | keys, "test")
    images, labels = scans(1010, size)
    targets = np.column_stack([12.0 - 9 * labels, labels]) if outcome else labels
    return study, Dataset(np.float32(images[:, None] / 64 - 1), targets)


@pytest.mark.parametrize("name", CASES)
def test_training_learns_and_gives_the_same_bits_each_time(name, vit):
    study, data = case_of(name, vit, "training.local_epochs=3")
    updates = [train(study, first_weights(study), data, "a", 1) for _ in range(2)]
    assert len(set(map(tensors.encode, updates))) == 1
    scores = scoring.score_model(study, updates[0], data).model_dump()
    assert (scores.get("auroc") or scores["c_index"]) > 0.9


@pytest.mark.parametrize("name", CASES)
def test_logits_are_the_cpus_well_within_the_audits_tolerance(name, vit, monkeypatch):
    study, data = case_of(name, vit)
    model, found = train(study, first_weights(study), data, "a", 1), []
    for device in "cuda", "cpu":
        monkeypatch.setenv("SAFE_DEVICE", device)
        found += scoring._logits(study, model, [own_head(model)], data.inputs[:200])
    print(f"{name}: the largest gap is", gap := np.abs(found[0] - found[1]).max())
    assert 0 < gap < scoring.LOGIT_TOLERANCE / 10


def test_private_training_repeats_from_its_key(vit):
    study, data = case_of("cnn", vit, "privacy.epsilon=8", "training.augment=affine")
    updates = (train(study, first_weights(study), data, "a", 1, key=bytes(32)) for _ in range(2))
    assert len(set(map(tensors.encode, updates))) == 1


@pytest.mark.parametrize(
    "settings", [RESNET, VIT, (*TUNED, JUDGED)], ids=["resnet", "vit", "judged"]
)
async def test_a_study_on_a_gpu_replays_there_and_passes_the_audit_on_a_cpu(
    settings, vit, consortium, tmp_path, monkeypatch
):
    test, *own = (
        write_archive(tmp_path / f"{n}.npz", *scans(640, (96, 96), seed=n)) for n in range(4)
    )
    settings = "training.device=cuda", *(each.format(vit=vit) for each in settings)
    study = consortium(*settings, test=test, data=dict(zip(SITES, own, strict=True)), label=None)
    state = await study.run()
    assert state.study.is_judged or state.last_average.scores.auroc > 0.9
    assert replay_site(study.agent_home("north")).result == "follows"
    bundle = await asyncio.to_thread(study.export, "bundle")

    monkeypatch.setenv("SAFE_DEVICE", "cpu")
    report = audit(bundle, None if state.study.is_judged else test)
    assert report.ok and (state.study.is_judged or report.game_checked), report.failures
    assert replay_site(study.agent_home("north")).result == "unknown"


async def test_a_study_on_a_table_runs_on_a_gpu_and_replays(consortium):
    study = consortium("training.device=cuda")
    assert (await study.run()).last_average.scores.auroc > 0.8
    assert replay_site(study.agent_home("north")).result == "follows"
