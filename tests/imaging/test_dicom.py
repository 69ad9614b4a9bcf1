"""DICOM as scanners write it, which is not always as the standard has it."""

import io
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from safe_tui.data import load_dataset, load_inputs, write_table
from safe_tui.data.images import findings
from safe_tui.data.images.files import read_picture
from safe_tui.data.images.picture import UnusableError
from safe_tui.data.images.preparing import prepare
from tests.imaging.samples import (
    AXIAL,
    dicom_of,
    doubts,
    notices,
    scans,
    schema_of,
    write_dicom,
    write_folders,
    write_nifti,
    write_series,
)

IMAGE, VOLUME = scans(2, (8, 12))[0][1], scans(2, (4, 6, 8))[0][1]
UNITS = IMAGE.astype(np.int16) * 8 - 1000
WINDOW = {"intensity": "window", "window": [-1000, 1000]}


def inputs(path, like=IMAGE, **keys):
    return prepare(read_picture(path), schema_of(like.shape, **keys))[0]


def sample(name):
    return Path(get_testdata_file(name, download=False))


def saved(file, path):
    file.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("kind", [np.int16, np.uint16])
def test_equal_values_get_one_scale_with_a_sign_or_without(kind, photometric, tmp_path):
    path = write_dicom(tmp_path / "scan", IMAGE.astype(kind) * 4, photometric, 12)
    shares = IMAGE * 4.0 / 4095
    expected = 1 - shares if photometric == "MONOCHROME1" else shares
    np.testing.assert_allclose(inputs(path), expected, atol=1e-6)


def test_noise_just_below_zero_is_black_and_moves_no_scale(tmp_path):
    stored = IMAGE.astype(np.int16) * 4
    stored[0, 0] = -9
    path = write_dicom(tmp_path / "scan", stored, bits=12)
    np.testing.assert_allclose(inputs(path), stored.clip(0) / 4095, atol=1e-6)


@pytest.mark.parametrize(
    ("fill", "attributes"),
    [
        ([-2000], [("PixelPaddingValue", "SS", -2000)]),
        ([-2000], [("PixelPaddingValue", "US", 63536)]),
        ([3000], [("PixelPaddingValue", "SS", 3000)]),
        (
            [-2000, -1700, -1500],
            [("PixelPaddingValue", "SS", -2000), ("PixelPaddingRangeLimit", "SS", -1500)],
        ),
    ],
)
def test_padding_is_black_and_has_no_part_in_the_scaling(fill, attributes, tmp_path):
    stored = UNITS.copy()
    stored[0, :3] = fill
    own = np.ones(IMAGE.shape, bool)
    own[0, :3] = False
    file = dicom_of(stored, RescaleSlope=1, RescaleIntercept=10)
    for attribute in attributes:
        file.add_new(*attribute)
    path = saved(file, tmp_path / "scan")
    scaled = (stored - stored[own].min()) / np.ptp(stored[own])
    np.testing.assert_allclose(inputs(path, intensity="image"), scaled * own, atol=1e-6)
    np.testing.assert_allclose(inputs(path, **WINDOW), (stored + 1010) / 2000 * own, atol=1e-6)


def test_a_padding_value_that_is_the_images_own_black_changes_nothing(tmp_path):
    stored = np.arange(96, dtype=np.uint16).reshape(8, 12) ** 2
    (file := dicom_of(stored)).add_new("PixelPaddingValue", "US", 0)
    found = inputs(saved(file, tmp_path / "scan"), intensity="image")
    np.testing.assert_array_equal(found, stored / np.float32(95**2))


def test_a_slice_that_is_all_padding_does_not_scale_its_series(tmp_path):
    stored = VOLUME.astype(np.int16)
    stored[0] = -2000
    folder = write_series(tmp_path / "series", stored)
    for path in folder.iterdir():
        (file := pydicom.dcmread(path)).add_new("PixelPaddingValue", "SS", -2000)
        file.save_as(path)
    expected = ((stored - stored[1:].min()) / np.ptp(stored[1:])).clip(0)
    np.testing.assert_allclose(inputs(folder, VOLUME, intensity="image"), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("attributes", "slope", "intercept"),
    [
        ({"RescaleSlope": None, "RescaleIntercept": -1024}, 1, -1024),
        ({"RescaleSlope": 2, "RescaleIntercept": None}, 2, 0),
        ({"RescaleIntercept": -1024}, 1, -1024),
    ],
)
def test_an_empty_slope_is_1_and_an_empty_intercept_0(attributes, slope, intercept, tmp_path):
    picture = read_picture(write_dicom(tmp_path / "scan", IMAGE, **attributes))
    np.testing.assert_array_equal(picture.values[0], IMAGE * float(slope) + intercept)
    assert picture.flaws == (findings.EMPTY_RESCALE,)


@pytest.mark.parametrize(("implicit", "little"), [(True, True), (False, True), (False, False)])
def test_a_file_with_no_preamble_meta_or_suffix_is_read_in_its_encoding(implicit, little, tmp_path):
    file = dicom_of(UNITS)
    file.PixelData = UNITS.astype("<i2" if little else ">i2").tobytes()
    del file.file_meta
    file.save_as(path := tmp_path / "IM0001", implicit_vr=implicit, little_endian=little)
    np.testing.assert_array_equal(read_picture(path).values[0], UNITS)


def test_signed_jpeg_2000_in_a_stream_marked_as_unsigned_is_read_exactly():
    picture = read_picture(sample("J2K_pixelrep_mismatch.dcm"))
    assert (picture.values.min(), picture.values.max()) == (-2000, 1896)


def test_a_broken_stream_is_not_blamed_on_a_missing_decoder(tmp_path):
    Image.fromarray(IMAGE).save(stream := io.BytesIO(), "JPEG")
    file = dicom_of(IMAGE, PixelData=encapsulate([stream.getvalue()[:60]]))
    file.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    with pytest.raises(UnusableError, match="is damaged") as error:
        read_picture(saved(file, tmp_path / "scan"))
    assert "pip" not in error.value.remedy


@pytest.mark.skipif(bool(find_spec("libjpeg")), reason="the decoder is installed")
def test_jpeg_of_12_bits_names_the_decoder_that_reads_it():
    with pytest.raises(UnusableError, match="pip install pylibjpeg pylibjpeg-libjpeg"):
        read_picture(sample("JPGExtended.dcm"))


@pytest.mark.parametrize(
    ("bits", "words", "factor"), [(8, "u1", 1), (8, "<u2", 1), (16, "<u2", 257), (16, ">u2", 257)]
)
def test_a_palette_gives_its_colours_at_any_depth(bits, words, factor, tmp_path):
    palette = np.random.default_rng(0).integers(256, size=(3, 256))
    file = dicom_of(IMAGE, "PALETTE COLOR")
    for colour, entries in zip(("Red", "Green", "Blue"), palette, strict=True):
        table = f"{colour}PaletteColorLookupTable"
        file.add_new(f"{table}Descriptor", "US", [256, 0, bits])
        file.add_new(f"{table}Data", "OW", (entries * factor // 2 * 2).astype(words).tobytes())
    if words == ">u2":
        file.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    picture = read_picture(saved(file, tmp_path / "scan"))
    found = prepare(picture, schema_of(IMAGE.shape, channels=3))
    np.testing.assert_allclose(found, palette[:, IMAGE] / 255, atol=0.005)


@pytest.mark.parametrize(
    ("down", "across"),
    [([0, 1, 0], [1, 0, 0]), ([0, 0, -1], [1, 0, 0]), ([0, 0, -1], [0, 1, 0])],
    ids=["axial", "coronal", "sagittal"],
)
def test_a_slice_is_upright_in_all_8_orientations_as_dicom_and_as_nifti(down, across, tmp_path):
    for number in range(8):
        stored, axes = IMAGE, np.array([down, across])
        if number & 1:
            stored, axes = stored[::-1], axes * [[-1], [1]]
        if number & 2:
            stored, axes = stored[:, ::-1], axes * [[1], [-1]]
        if number & 4:
            stored, axes = stored.T, axes[::-1]
        orientation = axes[::-1].ravel().tolist()
        for path in (
            write_dicom(tmp_path / "scan", stored, ImageOrientationPatient=orientation),
            write_nifti(tmp_path / "scan", stored[None], np.array([np.cross(*axes), *axes])),
        ):
            np.testing.assert_array_equal(inputs(path), IMAGE / np.float32(255))


def test_an_orientation_of_zeros_turns_nothing(tmp_path):
    path = write_dicom(tmp_path / "scan", IMAGE, ImageOrientationPatient=[0] * 6)
    np.testing.assert_array_equal(read_picture(path).values[0], IMAGE)


@pytest.mark.parametrize("write", [write_series, write_nifti])
def test_a_tilted_gantry_is_a_doubt_and_an_oblique_scan_is_none(write, tmp_path):
    cosine, sine = np.round([np.cos(0.3), np.sin(0.3)], 6)
    tilted = np.array([AXIAL[0], [0, cosine, -sine], AXIAL[2]])
    oblique = np.array([[0, sine, cosine], *tilted[1:]])
    assert read_picture(write(tmp_path / "a", VOLUME, tilted)).flaws == (findings.TILTED_SLICES,)
    assert not read_picture(write(tmp_path / "b", VOLUME, oblique)).flaws


def test_a_siemens_mosaic_is_refused_by_name():
    with pytest.raises(UnusableError, match="Siemens mosaic"):
        read_picture(Path(nibabel.__file__).parent / "nicom" / "tests" / "data" / "0.dcm")


def test_an_object_without_pixels_is_passed_over_and_a_slice_cut_short_is_not(tmp_path):
    folder = write_folders(tmp_path / "scans", *scans(2, VOLUME.shape), write_series)
    rows = [["scans/healthy/0000", "healthy"], ["scans/lesion/0001", "lesion"]]
    write_table(table := tmp_path / "list.csv", ["path", "label"], rows)
    schema, series = schema_of(VOLUME.shape), folder / "lesion" / "0001"
    before = load_dataset(folder, schema).digest(b"")
    (state := dicom_of(IMAGE)).SOPClassUID = uid.GrayscaleSoftcopyPresentationStateStorage
    del state.PixelData, state.Rows, state.Columns
    saved(state, series / "state")
    for given in (folder, table):
        data = load_dataset(given, schema)
        assert (data.digest(b""), doubts(data.findings)) == (before, {})
        assert "lesion/0001/state" in notices(data.findings)["other-files"]
    state.SOPClassUID = uid.CTImageStorage
    saved(state, series / "state")
    with pytest.raises(UnusableError, match="has a slice, state, that is damaged"):
        read_picture(series)


@pytest.mark.parametrize(
    ("image", "attributes", "keys", "is_revised"),
    [
        (IMAGE, {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}, {}, False),
        (IMAGE, {"ImageOrientationPatient": [-1, 0, 0, 0, -1, 0]}, {}, True),
        (IMAGE.astype(np.int16), {}, {}, True),
        (IMAGE.astype(np.int16), {}, {"intensity": "image"}, False),
    ],
)
def test_an_older_model_is_stopped_at_images_that_it_was_trained_on_otherwise(
    image, attributes, keys, is_revised, tmp_path
):
    path = write_dicom(tmp_path / "scan", image, **attributes)
    found = load_inputs(path, schema_of(IMAGE.shape, **keys)).findings_for_older_model()
    assert [each.name for each in found if each.is_doubt] == ["older-model"] * is_revised
