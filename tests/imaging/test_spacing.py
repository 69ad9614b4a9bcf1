"""Volumes are resampled to the study's voxel spacing, and one that is far from it is a doubt."""

import itertools
import tomllib

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image

from safe_tui.data.codebooks import draft_codebook
from safe_tui.data.images.files import read_picture
from safe_tui.data.images.load import check_images
from safe_tui.data.images.picture import Picture, UnusableError
from safe_tui.data.images.preparing import prepare
from safe_tui.errors import InputError
from safe_tui.export.image_inputs import describe_images
from safe_tui.study.codebook import codebook_text
from safe_tui.study.data_section import build_section
from tests.imaging.samples import (
    AXIAL,
    doubts,
    draft,
    notices,
    scans,
    schema_of,
    write_archive,
    write_dicom,
    write_folders,
    write_series,
)

VOLUME = np.random.default_rng(0).integers(256, size=(6, 8, 10), dtype=np.uint8)
SPACING = (2.5, 0.8, 0.5)


def write_spaced(path, volume, spacing=SPACING, directions=AXIAL, unit="mm"):
    affine = np.eye(4)
    affine[:3, :3] = (directions * [-1, -1, 1]).T * spacing
    image = nibabel.Nifti1Image(volume, affine)
    image.header.set_xyzt_units(unit, "sec")
    nibabel.save(image, path := path.with_suffix(".nii"))
    return path


def spaced_set(root, spacing, size=(8, 12, 12), count=20):
    return write_folders(root, *scans(count, size), lambda *given: write_spaced(*given, spacing))


def patch_header(path, **fields):
    content = path.read_bytes()
    header = nibabel.Nifti1Header(content[:348], check=False)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + content[348:])
    return path


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_spacing_follows_its_axis_however_a_volume_is_stored(order, tmp_path):
    stored, steps = VOLUME.transpose(order)[:, ::-1], np.take(SPACING, order)
    directions = AXIAL[list(order)] * [[1], [-1], [1]]
    series = write_series(tmp_path / "series", stored, directions, PixelSpacing=list(steps[1:]))
    for path in series.iterdir():
        file = pydicom.dcmread(path)
        file.ImagePositionPatient = list(
            np.round(np.array(file.ImagePositionPatient) * steps[0] / 2.5, 4)
        )
        file.SliceThickness = 9
        file.save_as(path)
    for path in series, write_spaced(tmp_path / "volume", stored, steps, directions):
        picture = read_picture(path)
        np.testing.assert_array_equal(picture.values[0], VOLUME)
        assert picture.spacing == SPACING


@pytest.mark.parametrize(("unit", "per_mm"), [("meter", 1e-3), ("micron", 1e3), ("unknown", 1)])
def test_a_nifti_headers_unit_is_applied(unit, per_mm, tmp_path):
    path = write_spaced(tmp_path / "a", VOLUME, np.multiply(SPACING, per_mm), unit=unit)
    assert read_picture(path).spacing == SPACING


@pytest.mark.parametrize(
    "fields",
    [
        {"pixdim": [1] * 8},
        {"pixdim": [1] * 8, "sform_code": 0},
        {"pixdim": [1, 0, 0.8, 0.5, 1, 1, 1, 1], "sform_code": 0, "qform_code": 1},
    ],
    ids=["disagreeing", "never filled in", "zero"],
)
def test_a_nifti_file_without_one_spacing_is_refused_only_for_resampling(fields, tmp_path):
    picture = read_picture(patch_header(write_spaced(tmp_path / "a", VOLUME), **fields))
    assert prepare(picture, schema_of((6, 8, 10))).shape == (1, 6, 8, 10)
    with pytest.raises(UnusableError, match="has no voxel spacing"):
        prepare(picture, schema_of((6, 8, 10), spacing=1))


@pytest.mark.parametrize("given", [{}, {"PixelSpacing": [0, 0]}, {"PixelSpacing": 1}])
def test_a_series_without_a_pixel_spacing_is_read_and_has_none(given, tmp_path):
    assert read_picture(write_series(tmp_path / "a", VOLUME, **given)).spacing is None


def test_frames_without_positions_go_by_their_stated_step(tmp_path):
    measures, group = pydicom.Dataset(), pydicom.Dataset()
    measures.update({"PixelSpacing": [0.8, 0.5], "SpacingBetweenSlices": 2.5, "SliceThickness": 5})
    group.PixelMeasuresSequence = [measures]
    path = write_dicom(tmp_path / "a.dcm", VOLUME, SharedFunctionalGroupsSequence=[group])
    assert read_picture(path).spacing == SPACING


def as_the_export_says(volume, spacing, schema):
    volume = volume.astype(np.float32) / 255
    for axis, (own, wanted, side) in enumerate(
        zip(spacing, schema.spacing, schema.size, strict=True)
    ):
        volume = np.moveaxis(volume, axis, -1)
        length = max(1, int(np.floor(volume.shape[-1] * own / wanted + 0.5)))
        lines = Image.fromarray(np.ascontiguousarray(volume.reshape(-1, volume.shape[-1])))
        lines = np.array(lines.resize((length, lines.height), Image.BILINEAR))
        start, fitted = abs(length - side) // 2, np.zeros((len(lines), side), np.float32)
        if length > side:
            fitted[:] = lines[:, start : start + side]
        else:
            fitted[:, start : start + length] = lines
        volume = np.moveaxis(fitted.reshape(*volume.shape[:-1], side), -1, axis)
    return volume


@pytest.mark.parametrize("seed", range(20))
def test_resampling_is_what_the_export_describes(seed):
    rng = np.random.default_rng(seed)
    own, wanted = (tuple(rng.choice([0.4, 1, 1, 1.7, 5], 3).tolist()) for _ in range(2))
    schema = schema_of(tuple(rng.integers(4, 14, 3).tolist()), spacing=wanted)
    inputs = prepare(Picture(VOLUME[None], (0, 255), spacing=own), schema)
    np.testing.assert_allclose(inputs[0], as_the_export_says(VOLUME, own, schema), atol=1e-5)
    described = describe_images(schema)
    assert described["spacing"] == wanted
    assert "not used" not in " ".join(described["preparation"])


def test_a_ball_keeps_its_size_and_place_whatever_the_scanner():
    schema = schema_of((24, 24, 24), spacing=2)
    for size, spacing in ((16, 80, 80), (4, 0.5, 0.5)), ((36, 50, 70), (1, 1.2, 1)):
        axes = ((np.arange(n) - (n - 1) / 2) * step for n, step in zip(size, spacing, strict=True))
        ball = sum(each**2 for each in np.meshgrid(*axes, indexing="ij")) < 14**2
        (found,) = prepare(Picture(ball[None], (0, 1), spacing=spacing), schema)
        assert found.sum() * 2**3 == pytest.approx(4 / 3 * np.pi * 14**3, rel=0.04)
        centre = (np.indices(found.shape) * found).sum(axis=(1, 2, 3)) / found.sum()
        np.testing.assert_allclose(centre, 11.5, atol=0.51)


def test_an_absurd_spacing_is_refused_before_it_takes_memory():
    with pytest.raises(UnusableError, match="has voxels of"):
        prepare(
            Picture(VOLUME[None], (0, 255), spacing=(1e9, 1, 1)), schema_of((8, 8, 8), spacing=1)
        )


def test_a_draft_and_a_codebook_cover_the_usual_volume_at_the_chosen_spacing(tmp_path):
    folder = spaced_set(tmp_path, (3, 1, 0.5))
    schema = draft_codebook(folder, {"data": {"spacing": 1.5}}).schema
    assert (schema.size, schema.spacing) == ((16, 8, 4), (1.5, 1.5, 1.5))
    assert (schema.usual_spacing, schema.field_of_view) == ((3, 1, 0.5), (24, 12, 6))
    assert build_section(tomllib.loads(codebook_text(schema, {}))["data"], "book") == schema
    assert {"spacing", "usual_spacing", "field_of_view"} <= set(schema.newer_than(1))


def test_no_spacing_is_noted_from_fewer_than_10_patients(tmp_path):
    folder = spaced_set(tmp_path, (3, 1, 0.5))
    for path in sorted(folder.glob("*/*"))[9:]:
        patch_header(path, pixdim=[1] * 8)
    schema = draft_codebook(folder, {}).schema
    assert schema.usual_spacing is schema.field_of_view is None


def test_one_far_volume_sets_no_figure(tmp_path):
    folder = spaced_set(tmp_path, (3, 1, 0.5))
    write_spaced(next(folder.glob("*/*")), scans(1, (8, 12, 12))[0][0], (77, 1, 0.5))
    assert draft_codebook(folder, {}).schema.field_of_view == (24, 12, 6)


def test_spacing_is_refused_for_arrays_and_flat_images(tmp_path):
    with pytest.raises(InputError, match="has no voxel spacing"):
        draft(write_archive(tmp_path / "a.npz", *scans(20, (8, 8, 8))), "data.spacing=1")
    with pytest.raises(ValueError, match="spacing is for volumes"):
        schema_of((12, 12), spacing=1)


@pytest.mark.parametrize(
    ("resampled", "spacing", "size", "cause"),
    [
        (False, (2, 1, 1), (8, 12, 12), None),
        (False, (1, 0.5, 0.5), (16, 24, 24), None),
        (False, (2, 2, 2), (8, 12, 12), "at least 1.5 times"),
        (False, (0.2, 0.1, 0.1), (8, 12, 12), "at least 3 times above or below"),
        (False, (8, 1, 1), (2, 12, 12), "as far apart"),
        (True, (2, 2, 2), (8, 12, 12), None),
        (True, (0.5, 0.25, 0.25), (32, 48, 48), None),
        (True, (8, 1, 1), (2, 12, 12), "as far apart"),
        (True, (0.002, 0.001, 0.001), (8, 12, 12), "mostly padding"),
    ],
)
def test_a_spacing_far_from_the_studys_is_a_doubt(resampled, spacing, size, cause, tmp_path):
    keys = {"usual_spacing": (2, 1, 1), "field_of_view": (16, 12, 12)}
    schema = schema_of((8, 12, 12), spacing=(2, 1, 1) if resampled else None, **keys)
    folder = spaced_set(tmp_path, spacing, size, count=4)
    found = doubts(check_images(folder, schema).data.findings)
    assert cause in found["other-spacing"] if cause else "other-spacing" not in found
    assert "other-spacing" not in doubts(check_images(folder, schema_of((8, 12, 12))).data.findings)


def test_arrays_are_read_with_a_notice_where_the_study_only_notes_a_spacing(tmp_path):
    archive = write_archive(tmp_path / "a.npz", *scans(4, (8, 8, 8)))
    found = check_images(archive, schema_of((8, 8, 8), field_of_view=80)).data.findings
    assert "no-spacing" in notices(found)
