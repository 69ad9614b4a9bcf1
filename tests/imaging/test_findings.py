"""What stops the work on a set of images, and what must not."""

import shutil

import numpy as np
import pytest
from PIL import Image

from safe_tui.data import load_dataset, load_inputs, write_table
from safe_tui.data.images.archives import read_archive
from safe_tui.simulation.image_dealing import deal_images
from tests.imaging.samples import (
    CLASSES,
    doubts,
    draft,
    notices,
    scans,
    schema_of,
    write_archive,
    write_dicom,
    write_folders,
    write_png,
    write_series,
)
from tests.shared_data import shared

IMAGES, LABELS = scans(24)
SCHEMA = schema_of(mean=0.29, std=0.21)
MASKS = (IMAGES > 60).astype(np.uint8) * 150


@pytest.fixture
def folder(tmp_path):
    return write_folders(tmp_path / "scans", IMAGES, LABELS)


@pytest.fixture
def found(tmp_path):
    def findings(images, labels=LABELS, schema=SCHEMA):
        return load_dataset(write_archive(tmp_path / "a.npz", images, labels), schema).findings

    return findings


def path_rows():
    return [[f"scans/{CLASSES[n % 2]}/{n:04}.png", CLASSES[n % 2]] for n in range(24)]


def dealt(path):
    return deal_images([path], {}, None, 2, np.random.default_rng(0)).findings


@pytest.mark.parametrize(
    ("images", "name", "cause"),
    [
        (255 - IMAGES, "other-intensities", "2.0 deviations brighter than the study's"),
        (IMAGES.astype(np.uint16) * 16, "other-intensities", "1.3 deviations darker"),
        (IMAGES // 20 + 80, "other-intensities", "0.049 times the contrast"),
        ([*IMAGES[:21], *IMAGES[21:] // 16], "other-intensities", "3 of 24 images lay far"),
        (IMAGES[[*range(12)] * 2], "copied-rows", "12 of 24 images repeated an earlier one"),
        (IMAGES[[0, 0, 2, 2, *range(4, 24)]], "conflicting-labels", "image 1 = image 0"),
        ([*IMAGES[:23], IMAGES[0] * 0], "blank-images", "one value throughout: image 23"),
        (IMAGES[:, :6], "other-proportions", "24 of 24 images had other proportions"),
        ([*IMAGES[:12], *MASKS[12:]], "masks-as-images", "12 of 24 images had only a few values"),
    ],
)
def test_images_that_may_be_misread_are_a_doubt(images, name, cause, found):
    ((found_name, found_cause),) = doubts(found(images)).items()
    assert found_name == name
    assert cause in found_cause


@pytest.mark.parametrize(
    ("images", "names"),
    [
        (IMAGES, []),
        (MASKS, []),
        (IMAGES[:, :7], []),
        (IMAGES[[0, 1, 0, *range(3, 24)]], ["copied-rows"]),
        (np.stack([IMAGES, IMAGES, IMAGES // 2], axis=-1), ["other-colours"]),
    ],
)
def test_images_that_are_read_rightly_get_a_notice_at_most(images, names, found):
    assert [(each.name, each.is_doubt) for each in found(images)] == [(n, False) for n in names]


def test_inverted_images_of_a_mid_grey_study_and_swapped_colours_are_a_doubt(found):
    images, labels = scans(60)
    schema = schema_of(mean=0.42, std=0.21)
    assert not doubts(found(images + 15, labels, schema))
    assert "brighter" in doubts(found(225 - images, labels, schema))["other-intensities"]
    colour = np.stack([IMAGES, IMAGES // 2, IMAGES // 4], axis=-1)
    schema = schema_of(channels=3, mean=[0.29, 0.15, 0.07], std=[0.21, 0.11, 0.05])
    assert not found(colour, schema=schema)
    assert (
        "brighter in blue" in doubts(found(colour[..., ::-1], schema=schema))["other-intensities"]
    )


def test_one_dim_image_is_predicted_and_one_in_other_units_is_not(tmp_path):
    write_png(tmp_path / "dim", IMAGES[0] // 4)
    write_png(tmp_path / "deep", IMAGES[0].astype(np.uint16) * 16)
    assert not load_inputs(tmp_path / "dim.png", SCHEMA).findings
    assert [*doubts(load_inputs(tmp_path / "deep.png", SCHEMA).findings)] == ["other-intensities"]


def test_a_set_that_mixes_two_meanings_of_black_is_a_doubt(tmp_path):
    def write(path, image):
        write_dicom(path, (image - 128 * (path.name < "0005")).astype(np.int8), bits=8)

    folder = write_folders(tmp_path / "scans", IMAGES.astype(int) // 2, LABELS, write)
    cause = doubts(load_dataset(folder, schema_of(mean=0.15, std=0.1)).findings)
    assert cause["other-intensities"].startswith("5 of 24 images had black below zero")


def test_whole_series_are_a_doubt_at_a_site_of_a_flat_study_but_may_be_predicted(tmp_path):
    folder = write_folders(tmp_path / "scans", *scans(2, (10, 12, 12)), write_series)
    assert doubts(load_dataset(folder, SCHEMA).findings)["slices-as-images"].startswith("18 of 20")
    assert not load_inputs(folder, SCHEMA).findings


@pytest.mark.parametrize(
    "name", ["{}_mask.png", "{}-Seg.tif", "{}_mask_1.png", "mask_{}.png", "masks/{}.png"]
)
def test_masks_beside_their_images_are_named_and_left_out(name, folder):
    before = load_dataset(folder, SCHEMA).digest(b"")
    for row, mask in enumerate(MASKS):
        path = folder / CLASSES[row % 2] / name.format(f"{row:04}")
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(mask).save(path)
    data = load_dataset(folder, SCHEMA)
    assert (data.digest(b""), doubts(data.findings)) == (before, {})
    assert notices(data.findings)["masks"].startswith("24 masks of other images left out")
    assert len(load_inputs(folder, SCHEMA).places) == 24
    assert [*notices(dealt(folder))] == ["masks"]


def test_classes_that_are_called_mask_keep_their_images(tmp_path):
    for row, image in enumerate(IMAGES):
        (inner := tmp_path / ("mask", "no_mask")[row % 2]).mkdir(exist_ok=True)
        write_png(inner / str(row // 2), image)
    assert len(draft(tmp_path).test_set.labels) == 24


@pytest.mark.parametrize("name", ["a.webp", "more.zip", "scan.nrrd", "IM0007"])
def test_a_file_that_may_hold_images_and_is_not_read_is_a_doubt(name, folder):
    (folder / "lesion" / name).write_bytes(b"\1\2\3")
    for findings in load_dataset(folder, SCHEMA).findings, dealt(folder):
        assert f"lesion/{name}" in doubts(findings)["unread-files"]


def test_unknown_labels_are_a_doubt_above_one_in_twenty(folder, tmp_path):
    rows, table = path_rows(), tmp_path / "list.csv"
    for count, kind in (1, notices), (2, doubts):
        rows[count][1] = "unsure"
        write_table(table, ["path", "label"], rows)
        findings = load_dataset(table, SCHEMA).findings
        assert kind(findings)["unknown-labels"].startswith(f"{count} of 24 images left out")
        assert findings[0].lines == (3,)


def test_a_folder_whose_name_means_missing_is_not_left_out_in_silence(folder):
    (folder / "healthy").rename(folder / "none")
    assert "'none' (12)" in doubts(load_dataset(folder, SCHEMA).findings)["unknown-labels"]


def test_digits_stand_for_no_and_yes_at_a_site_but_never_in_a_test_set(tmp_path):
    np.savez(path := tmp_path / "a.npz", images=IMAGES, labels=["no", "yes", "0", "1"] * 6)
    schema = schema_of(classes=["no", "yes"])
    assert load_dataset(path, schema).labels.tolist() == [0, 1] * 12
    assert len(load_dataset(path, schema, is_test_set=True).labels) == 12


def test_the_findings_of_a_table_of_paths_reach_every_reader(folder, tmp_path):
    rows = [["path", "finding"], *path_rows()]
    write_table(table := tmp_path / "list.csv", rows[0], [*rows[1:], rows[0]])
    for findings in load_dataset(table, SCHEMA).findings, draft(table).findings, dealt(table):
        assert notices(findings)["label"].endswith("finding is taken for the label.")
        assert notices(findings)["skipped-lines"].endswith("Line 26 left out: the header again.")
    assert "skipped-lines" in notices(load_inputs(table, SCHEMA).findings)


def test_copies_are_found_before_they_are_dealt_to_several_sites(folder, tmp_path):
    archive = write_archive(tmp_path / "a.npz", IMAGES[[*range(12)] * 2], LABELS)
    shutil.copytree(folder / "lesion", folder / "lesion" / "again")
    assert doubts(dealt(archive))["copied-rows"].startswith("a.npz: 12 of 24 images repeated")
    assert doubts(dealt(folder))["copied-rows"].startswith("scans: 12 of 36 images repeated")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "mnist/mnist",
        "cifar10/cifar10_subset",
        "medmnist/pneumoniamnist",
        "medmnist/retinamnist",
        "medmnist/vesselmnist3d",
    ],
)
def test_published_sets_raise_no_doubt_even_as_small_sites_or_single_images(name, tmp_path):
    path, part = shared(f"data/{name}.npz"), tmp_path / "part.npz"
    drafted, rng = draft(path), np.random.default_rng(0)
    assert not doubts(drafted.findings)
    archive, schema = read_archive(path, "train"), drafted.study.data
    for label in np.unique(archive.labels):
        for count in (1, 10, 20, 50):
            rows = rng.choice(np.flatnonzero(archive.labels == label), count, replace=False)
            np.savez(part, images=archive.images[rows], labels=archive.labels[rows])
            assert not doubts(load_dataset(part, schema).findings)
            assert not doubts(load_inputs(part, schema).findings)


def test_ordinary_images_that_are_named_like_masks_are_read(folder):
    for row, image in enumerate(IMAGES):
        Image.fromarray(image[::-1]).save(folder / CLASSES[row % 2] / f"{row:04}_seg2.png")
    assert len(load_dataset(folder, SCHEMA).labels) == 48
