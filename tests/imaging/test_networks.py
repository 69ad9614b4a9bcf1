import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from safe_tui.data import Dataset
from safe_tui.errors import InputError
from safe_tui.learning import scoring
from safe_tui.learning.devices import choose_device
from safe_tui.learning.networks import (
    features,
    first_weights,
    load_network,
    random_weights,
)
from safe_tui.learning.training import train
from safe_tui.models import tensors
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.models.resnet import IMAGENET
from safe_tui.outcomes import model_layout, outcome_of
from safe_tui.valuation import Game
from tests.imaging.samples import scans, study_of

SMALL = "model.kind=resnet18", "model.width=4"
FORMAT_1 = "format=1", "valuation.method=paper"
VOLUME = (4, 12, 12)


def data_of(count, seed=0, size=(12, 12)):
    images, labels = scans(count, size, seed)
    return Dataset(np.float32(images[:, None] / 64 - 1), labels)


def size_of(study):
    return sum(each.numel() for each in load_network(study, random_weights(study)).parameters())


def test_the_networks_have_their_published_numbers_of_weights():
    assert size_of(study_of(size=(28, 28), classes=list(range(10)))) == 1_663_370
    last = 2 * 513  # in place of the last layer for ImageNet's 1,000 classes, or Kinetics' 400
    assert size_of(study_of("model.kind=resnet18", channels=3)) == 11_689_512 - 1000 * 513 + last
    assert size_of(study_of(size=VOLUME, channels=3)) == 11_695_440 - 400 * 513 + last


@pytest.mark.parametrize("kind", ["linear", "mlp", "cnn", "resnet18", "mc3-18"])
def test_the_layout_that_a_site_is_shown_is_that_of_the_network(kind):
    size = (5, 9, 14)[kind != "mc3-18" :]
    study = study_of(f"model.kind={kind}", "model.width=3", "model.hidden=7", size=size, channels=3)
    assert model_layout(study) == tensors.layout_of(random_weights(study))


@pytest.mark.slow
def test_the_imagenet_weights_give_the_features_of_monais_resnet():
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    monai = pytest.importorskip("monai.networks.nets")
    try:
        published = load_file(hf_hub_download(IMAGENET, "model.safetensors"))
    except Exception as error:
        pytest.skip(f"cannot download {IMAGENET}: {error}")
    reference = monai.resnet18(
        spatial_dims=2, num_classes=1000, bias_downsample=False, conv1_t_stride=2
    )
    reference.load_state_dict(published)
    reference.fc = None
    grey = data_of(2, size=(64, 64)).inputs
    expected = reference.eval()(torch.tensor(grey.repeat(3, axis=1))).detach()
    for channels in (1, 3):
        study = study_of("model.kind=resnet18", size=(64, 64), channels=channels)
        weights = first_weights(study)
        found = features(study, weights, grey.repeat(channels, axis=1))
        np.testing.assert_allclose(found, expected, atol=1e-3)
    assert max(tensor.max() for tensor in weights.values()) < WEIGHTS.limit / 60


@pytest.fixture
def trained(tmp_path):
    """A small ResNet whose BatchNorm has moved, and the setting that starts a study from it."""
    study = study_of(*SMALL)
    weights = train(study, first_weights(study), data_of(40), "a", 1)
    save_file(weights, tmp_path / "earlier.safetensors")
    return weights, f"model.pretrained={tmp_path / 'earlier.safetensors'}"


@pytest.mark.parametrize("format", [1, 2])
def test_inflated_weights_see_in_equal_slices_what_the_flat_ones_see_in_one(trained, format):
    weights, setting = trained
    flat = load_network(study_of(*SMALL), weights).eval().body
    if format == 1:  # which had no pooling, and whose models must predict as they did
        flat.maxpool = torch.nn.Identity()
    settings = "model.width=4", setting, f"format={format}", "valuation.method=paper"
    study = study_of(*settings, size=(11, 12, 12))
    deep = load_network(study, first_weights(study)).eval().body
    image = torch.tensor(data_of(2).inputs)
    # Five kernels look across slices, so the padding reaches five slices in.
    middle = deep[:-2](image[:, :, None].expand(-1, -1, 11, -1, -1))[:, :, 5]
    torch.testing.assert_close(middle, flat[:-2](image), atol=1e-4, rtol=1e-4)


def test_weights_that_do_not_fit_or_are_pickled_are_refused(trained, tmp_path):
    torch.save({}, tmp_path / "weights.pth")
    for settings, message in (
        ((trained[1], "model.width=8"), r"conv1.weight is \(4, 1, 7, 7\), and should be \(8,"),
        ((trained[1], "model.kind=cnn"), "has no tensor 0.weight"),
        ((f"model.pretrained={tmp_path / 'weights.pth'}",), "not a safetensors file"),
        (("model.pretrained=sha256:00",), "holds a digest"),
    ):
        with pytest.raises(InputError, match=message):
            first_weights(study_of(*SMALL, *settings))


def test_a_frozen_backbone_sends_the_last_layer_trained_on_features_that_do_not_move(trained):
    study = study_of(
        *SMALL,
        trained[1],
        "model.freeze_backbone=true",
        "training.optimiser=sgd",
        "training.local_epochs=3",
        "training.batch_size=50",
    )
    parent, data = first_weights(study), data_of(30, seed=1)
    network = load_network(study, parent).eval()
    optimiser = torch.optim.SGD(network.classifier.parameters(), lr=0.02, weight_decay=1e-4)
    for _ in range(3):
        optimiser.zero_grad()
        logits = network(torch.tensor(data.inputs))
        torch.nn.functional.cross_entropy(logits, torch.tensor(data.labels)).backward()
        optimiser.step()
    update = train(study, parent, data, "a", 1)
    assert update.keys() == {"classifier.weight", "classifier.bias"}
    for name, tensor in update.items():
        np.testing.assert_allclose(tensor, network.weights()[name], atol=1e-5)
        assert np.abs(tensor - parent[name]).max() > 1e-4


def test_batchnorms_figures_and_counters_are_averaged_by_rows():
    study, rows = study_of(*SMALL, "training.batch_size=8"), (16, 72)
    parent = first_weights(study)
    updates = [train(study, parent, data_of(count, seed=count), "a", 1) for count in rows]
    mean = WEIGHTS.total(zip(updates, rows, strict=True))
    tensors.check(mean, tensors.layout_of(parent))
    for name in (name for name in parent if "running" in name):
        each = [update[name] for update in updates]
        assert not np.allclose(*each)
        np.testing.assert_allclose(mean[name], np.average(each, 0, rows), rtol=1e-6, atol=1e-7)
    assert [update["body.bn1.num_batches_tracked"] for update in updates] == [2, 9]
    assert mean["body.bn1.num_batches_tracked"] == (2 * 16 + 9 * 72) // 88


@pytest.mark.parametrize(("rows", "batch"), [(33, 32), (1, 32), (3, 2)])
def test_a_batch_of_one_does_not_stop_a_resnet(rows, batch):
    study = study_of(*SMALL, f"training.batch_size={batch}")
    parent = first_weights(study)
    update = train(study, parent, data_of(rows), "a", 1)
    tensors.check(update, tensors.layout_of(parent))
    assert not np.array_equal(update["classifier.bias"], parent["classifier.bias"])


@pytest.mark.parametrize("spread", [1, 1e-6])
def test_scores_of_format_1_are_those_in_double_precision_even_among_near_ties(spread):
    study, data = study_of("model.width=4", "model.hidden=16", *FORMAT_1), data_of(300)
    data = Dataset(data.inputs[:1] + data.inputs * np.float32(spread), data.labels)
    model = first_weights(study)
    model["classifier.weight"] *= 30
    model["classifier.bias"] -= np.log(scoring.predict(study, model, data.inputs)).mean(axis=0)
    exact = Game(scoring.predict(study, model, data.inputs)[None], data.labels)
    assert scoring.score_model(study, model, data) == outcome_of(study.data).ensemble_scores(exact)


def test_a_site_can_override_the_studys_device(monkeypatch):
    monkeypatch.setenv("SAFE_DEVICE", "CPU")
    assert choose_device("cuda") == torch.device("cpu")
    for name, message in ("cuda:99", "no such GPU"), ("gpu", "names no device"):
        monkeypatch.setenv("SAFE_DEVICE", name)
        with pytest.raises(InputError, match=message):
            choose_device("cpu")
    monkeypatch.delenv("SAFE_DEVICE")
    assert choose_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")
