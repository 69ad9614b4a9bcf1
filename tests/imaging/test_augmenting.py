import numpy as np
import pytest
import torch

from safe_tui.data import Dataset
from safe_tui.errors import InputError
from safe_tui.learning.augmenting import CHANGES, augmented
from safe_tui.learning.networks import first_weights
from safe_tui.learning.training import train
from safe_tui.models import tensors
from tests.imaging.samples import scans, study_of

RESNET = "model.kind=resnet18", "model.width=4"


def changed(batch, *names):
    return augmented(batch, names, np.random.default_rng(0))


def centres(images):
    rows, columns = (torch.arange(side) - (side - 1) / 2 for side in images.shape[-2:])
    total = images.sum((-1, -2))
    return torch.stack([images.sum(-1) @ rows / total, images.sum(-2) @ columns / total], -1)


@pytest.mark.parametrize(("name", "axis"), [("horizontal-flip", -1), ("vertical-flip", -2)])
def test_a_flip_mirrors_about_half_of_the_images(name, axis):
    batch = torch.randn(200, 3, 5, 7)
    found = changed(batch, name)
    same, mirrored = ((found == each).flatten(1).all(1) for each in (batch, batch.flip(axis)))
    assert (same ^ mirrored).all() and 70 < mirrored.sum() < 130


def test_moves_are_small_keep_right_angles_and_never_swap_left_and_right():
    batch = torch.zeros(300, 3, 60, 120)
    for channel, (row, column) in enumerate([(28, 58), (28, 78), (8, 58)]):
        batch[:, channel, row : row + 4, column : column + 4] = 1
    middle, right, above = centres(changed(batch, "affine")).unbind(1)
    across, up = right - middle, above - middle
    turns = torch.rad2deg(torch.atan2(across[:, 0], across[:, 1]))
    assert 9 < turns.abs().max() < 10.3
    assert 0.89 < (across.norm(dim=1) / 20).min() < 0.92 and across.norm(dim=1).max() < 22.2
    assert torch.cosine_similarity(across, up).abs().max() < 0.01
    assert 5 < middle[:, 1].abs().max() < 7.3 and middle[:, 0].abs().max() < 4.6


def test_intensity_changes_each_image_by_one_small_factor_and_offset():
    offset, above = changed(torch.tensor([0.0, 1]).expand(300, 1, 1, 2), "intensity").squeeze().T
    for change in offset, above - offset - 1:
        assert 0.09 < change.abs().max() <= 0.1 + 1e-6


def test_all_slices_of_a_volume_change_alike():
    flat = torch.randn(8, 1, 10, 10)
    found = changed(flat[:, :, None].repeat(1, 1, 4, 1, 1), *CHANGES)
    torch.testing.assert_close(found, changed(flat, *CHANGES)[:, :, None].expand_as(found))


def test_the_default_has_no_flip_and_format_1_has_nothing():
    assert study_of(*RESNET).training.augment == ("affine", "intensity")
    for setting in "training.augment=none", "model.freeze_backbone=true", "format=1":
        assert study_of(*RESNET, setting, "valuation.method=paper").training.augment == ()
    with pytest.raises(InputError, match="format 1 lacks this"):
        study_of(*RESNET, "format=1", "training.augment=affine")


@pytest.mark.parametrize("model", [RESNET, ("model.width=2", "privacy.epsilon=8")])
def test_the_seed_or_the_key_of_the_noise_repeats_it(model):
    images, labels = scans(40)
    data = Dataset(np.float32(images[:, None] / 64 - 1), labels)

    def update(names):
        study = study_of(*model, f"training.augment={names}")
        return tensors.encode(train(study, first_weights(study), data, "a", 1, key=bytes(32)))

    assert update("affine,vertical-flip") == update("affine,vertical-flip")
    assert len({update("none"), update("affine"), update("intensity")}) == 3
