import itertools
import struct
import zlib
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import torch
from PIL import Image
from pydicom.data import get_testdata_file
from pydicom.uid import RLELossless

from safe_tui.data.images import bitmaps, findings
from safe_tui.data.images.files import read_picture
from safe_tui.data.images.picture import UnusableError
from safe_tui.data.images.preparing import prepare, resize
from tests.imaging.samples import (
    AXIAL,
    dicom_of,
    scans,
    schema_of,
    write_dicom,
    write_nifti,
    write_series,
)

IMAGE, VOLUME = scans(2, (8, 12))[0][1], scans(2, (4, 6, 8))[0][1]
DEEP = IMAGE.astype(np.uint16) * 257


def inputs(path, like=IMAGE, **keys):
    return prepare(read_picture(path), schema_of(like.shape, **keys))


def bitmap(image, form, mode=None, **options):
    picture = Image.fromarray(image)
    return lambda path: (picture.convert(mode) if mode else picture).save(path, form, **options)


def run_length(path):
    (file := dicom_of(IMAGE)).compress(RLELossless)
    file.save_as(path, enforce_file_format=True)


def white_is_zero(path):
    Image.fromarray(65535 - DEEP).save(path, "TIFF")
    entry = struct.pack("<HHI", 262, 3, 1)
    path.write_bytes(path.read_bytes().replace(entry + b"\1\0", entry + b"\0\0"))


SAME_IMAGE = {
    "PNG": bitmap(IMAGE, "PNG"),
    "16-bit PNG": bitmap(DEEP, "PNG"),
    **{f"PNG as {mode}": bitmap(IMAGE, "PNG", mode) for mode in ("RGB", "RGBA", "LA", "P")},
    "TIFF": bitmap(IMAGE, "TIFF", compression="tiff_lzw"),
    "16-bit TIFF": bitmap(DEEP, "TIFF"),
    "big-endian TIFF": bitmap(DEEP.astype(">u2"), "TIFF"),
    "TIFF where white is 0": white_is_zero,
    "TIFF of fractions": bitmap(IMAGE / np.float32(255), "TIFF"),
    "TIFF with a thumbnail": bitmap(
        IMAGE, "TIFF", save_all=True, append_images=[Image.new("L", (3, 2))]
    ),
    "DICOM": lambda path: write_dicom(path, IMAGE),
    "16-bit DICOM": lambda path: write_dicom(path, DEEP),
    "signed DICOM": lambda path: write_dicom(path, (DEEP - 32768.0).astype(np.int16)),
    "MONOCHROME1": lambda path: write_dicom(path, 255 - IMAGE, "MONOCHROME1"),
    "colour DICOM": lambda path: write_dicom(path, np.dstack([IMAGE] * 3), "RGB"),
    "compressed DICOM": run_length,
}


@pytest.mark.parametrize("form", SAME_IMAGE)
def test_an_image_gives_the_same_inputs_in_any_format_under_any_name(form, tmp_path):
    SAME_IMAGE[form](path := tmp_path / "scan")
    np.testing.assert_array_equal(inputs(path)[0], IMAGE / np.float32(255))


@pytest.mark.parametrize("form", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, np.fliplr), (3, lambda a: np.rot90(a, 2)), (6, np.rot90), (8, lambda a: np.rot90(a, -1))],
)
def test_a_photograph_is_turned_upright_by_its_exif_data(form, orientation, stored, tmp_path):
    (exif := Image.Exif())[0x0112] = orientation
    options = {"quality": 100} if form == "JPEG" else {}
    Image.fromarray(stored(IMAGE)).save(tmp_path / "scan", form, exif=exif, **options)
    np.testing.assert_allclose(inputs(tmp_path / "scan")[0], IMAGE / 255, atol=0.01)


def test_colours_keep_their_order_and_become_grey_as_pillow_makes_them(tmp_path):
    colour = np.dstack(scans(3, IMAGE.shape)[0])
    (picture := Image.fromarray(colour)).save(path := tmp_path / "scan.png")
    scaling = {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.25, 1]}
    expected = (colour / 255 - scaling["mean"]) / scaling["std"]
    np.testing.assert_allclose(
        inputs(path, channels=3, **scaling), expected.transpose(2, 0, 1), atol=1e-6
    )
    np.testing.assert_allclose(inputs(path)[0] * 255, np.asarray(picture.convert("L")), atol=0.51)


def test_ct_is_windowed_in_hounsfield_units_however_the_scanner_stores_them(tmp_path):
    units = IMAGE.astype(np.int16) * 8 - 1000
    stored = ((units + 1024) // 2).astype(np.uint16)
    files = (
        write_dicom(tmp_path / "a", units),
        write_dicom(tmp_path / "b", stored, bits=12, RescaleSlope=2, RescaleIntercept=-1024),
        write_dicom(
            tmp_path / "c", 4095 - stored, "MONOCHROME1", 12, RescaleSlope=2, RescaleIntercept=-1024
        ),
    )
    for file in files:
        found = inputs(file, intensity="window", window=[-200, 300])[0]
        np.testing.assert_allclose(found, ((units + 200) / 500).clip(0, 1), atol=1e-6)


def test_a_scanners_own_ct_file_reads_as_air_to_bone():
    picture = read_picture(Path(get_testdata_file("CT_small.dcm", download=False)))
    assert picture.is_ct
    assert (picture.values.min(), picture.values.max()) == (-896, 1167)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_volume_is_the_same_in_all_48_orientations_as_nifti_and_as_a_series(order, tmp_path):
    for number, signs in enumerate(itertools.product((1, -1), repeat=3)):
        stored = VOLUME.transpose(order)[:: signs[0], :: signs[1], :: signs[2]]
        directions = AXIAL[list(order)] * np.array(signs)[:, None]
        for write in (write_nifti, write_series):
            path = write(tmp_path / str(number), stored, directions)
            np.testing.assert_array_equal(read_picture(path).values[0], VOLUME)


def test_the_slope_of_a_nifti_file_is_applied(tmp_path):
    image = nibabel.load(write_nifti(tmp_path / "plain", VOLUME))
    image = nibabel.Nifti2Image(VOLUME[..., None], image.affine)
    image.header.set_slope_inter(4, -500)
    nibabel.save(image, tmp_path / "scaled.nii")
    np.testing.assert_array_equal(
        read_picture(tmp_path / "scaled.nii").values[0], VOLUME * 4.0 - 500
    )


def test_enhanced_dicom_takes_each_frames_place_and_rescale_from_its_groups(tmp_path):
    def group(**sequences):
        items = {name: [pydicom.Dataset()] for name in sequences}
        for name, attributes in sequences.items():
            items[name][0].update(attributes)
        (whole := pydicom.Dataset()).update(items)
        return whole

    shared = group(
        PlaneOrientationSequence={"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]},
        PixelValueTransformationSequence={"RescaleSlope": 1, "RescaleIntercept": -1024},
    )
    own = [group(PlanePositionSequence={"ImagePositionPatient": [0, 0, -z]}) for z in range(4)]
    path = write_dicom(
        tmp_path / "scan",
        VOLUME[::-1],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=own,
    )
    np.testing.assert_array_equal(read_picture(path).values[0], VOLUME - 1024.0)


def test_the_pages_of_a_tiff_and_numbered_slices_stack_in_order(tmp_path):
    first, *rest = map(Image.fromarray, VOLUME)
    first.save(tmp_path / "stack.tif", save_all=True, append_images=rest)
    (folder := tmp_path / "series").mkdir()
    for number, name in enumerate("dbca"):
        write_dicom(folder / name, VOLUME[number], InstanceNumber=number + 8)
    for path in (tmp_path / "stack.tif", folder):
        np.testing.assert_array_equal(read_picture(path).values[0], VOLUME)
    assert read_picture(folder).flaws == (findings.NO_POSITIONS,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"SeriesInstanceUID": "1.2.3"}, "holds 2 series"),
        ({"ImageOrientationPatient": [0, 1, 0, 0, 0, 1]}, "several planes"),
        ({"ImagePositionPatient": [-7, -7, -7]}, "several slices in one place"),
        ({"Rows": 3}, "several sizes"),
        ({"PixelData": b"\0\0"}, "has a slice, IM0001, that is damaged"),
    ],
)
def test_a_series_that_is_not_one_volume_is_refused(change, message, tmp_path):
    folder = write_series(tmp_path / "series", VOLUME)
    (file := pydicom.dcmread(folder / "IM0001")).update(change)
    file.save_as(folder / "IM0001")
    with pytest.raises(UnusableError, match=message):
        read_picture(folder)


def test_a_missing_slice_is_noticed(tmp_path):
    folder = write_series(tmp_path / "series", VOLUME)
    assert not read_picture(folder).flaws
    (folder / "IM0001").unlink()
    assert read_picture(folder).flaws == (findings.UNEVEN_SLICES,)


def test_pages_that_are_no_thumbnails_are_not_dropped_in_silence(tmp_path):
    small, large = Image.new("L", (3, 2)), Image.fromarray(IMAGE)
    large.save(tmp_path / "sound.tif", save_all=True, append_images=[small])
    small.save(tmp_path / "a.tif", save_all=True, append_images=[large])
    large.save(tmp_path / "b.png", save_all=True, append_images=[Image.fromarray(255 - IMAGE)])
    assert not read_picture(tmp_path / "sound.tif").flaws
    for name in ("a.tif", "b.png"):
        assert read_picture(tmp_path / name).flaws == (bitmaps.UNREAD_PAGES,)


def test_a_size_over_the_limit_is_refused_from_the_header_alone(tmp_path):
    Image.fromarray(IMAGE).save(png := tmp_path / "a.png")
    data, header = png.read_bytes(), b"IHDR" + struct.pack(">II5B", 9000, 9000, 8, 0, 0, 0, 0)
    png.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    (nifti := nibabel.Nifti1Header()).set_data_shape((1000, 1000, 1000))
    (tmp_path / "c.nii").write_bytes(nifti.binaryblock + bytes(4))
    for path in (
        png,
        write_dicom(tmp_path / "b", IMAGE, Rows=9000, Columns=9000),
        tmp_path / "c.nii",
    ):
        with pytest.raises(UnusableError, match="over the limit"):
            read_picture(path)


@pytest.mark.parametrize(
    ("volume", "message"),
    [
        (np.stack([VOLUME] * 2, axis=-1), "several values for each voxel"),
        (np.where(VOLUME > 9, np.float32(0.5), np.nan), "NaN"),
        (VOLUME * np.float32(3), "no bit depth"),
        (VOLUME[:1], "is a flat image"),
    ],
)
def test_a_volume_that_the_study_cannot_read_says_why(volume, message, tmp_path):
    with pytest.raises(UnusableError, match=message):
        inputs(write_nifti(tmp_path / "scan", volume), VOLUME)


@pytest.mark.parametrize("form", ["PNG", "16-bit TIFF", "DICOM", "compressed DICOM", "NIfTI"])
def test_a_file_with_random_damage_is_read_or_refused_in_silence(form, tmp_path, capfd):
    path, rng = tmp_path / "scan.nii", np.random.default_rng(0)
    if form == "NIfTI":
        nibabel.save(nibabel.Nifti1Image(IMAGE, np.eye(4)), path)
    else:
        SAME_IMAGE[form](path)
    whole, refused = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(60):
        damaged = whole[: rng.integers(len(whole)) if rng.random() < 0.3 else None].copy()
        damaged[rng.random(len(damaged)) < 0.01] = rng.integers(256)
        path.write_bytes(damaged.tobytes())
        try:
            assert np.isfinite(inputs(path, intensity="image")).all()
        except UnusableError:
            refused += 1
    assert refused > 10
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("seed", range(20))
def test_resizing_equals_torchs_antialiased_interpolation_along_each_axis(seed):
    rng = np.random.default_rng(seed)
    old, new = rng.integers(1, 60, (2, 2 + seed % 2)).tolist()
    image = rng.random((3, *old), np.float32)
    expected = torch.tensor(image).double()
    for axis, length in enumerate(new, 1):
        lines = expected.movedim(axis, -1)
        flat = lines.reshape(-1, 1, 1, lines.shape[-1])
        flat = torch.nn.functional.interpolate(flat, (1, length), mode="bilinear", antialias=True)
        expected = flat.reshape(*lines.shape[:-1], length).movedim(-1, axis)
    np.testing.assert_allclose(resize(image, tuple(new)), expected, atol=1e-6)
