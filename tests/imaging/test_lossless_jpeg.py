"""JPEG Lossless and JPEG-LS give the pixels of the uncompressed file, or are refused."""

import io
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gdcm
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from safe_tui.data.images import lossless_jpeg
from safe_tui.data.images.files import read_picture
from safe_tui.data.images.picture import UnusableError
from tests.imaging.samples import dicom_of, write_dicom

SHIPPED = Path(pydicom.__file__).parent / "data" / "test_files"
SYNTAXES = pytest.mark.parametrize(
    "syntax", [uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless], ids=lambda u: u.keyword
)


def pixels(dtype="uint16", bits=12, shape=(31, 45)):
    """A slope with some noise, which reaches both ends of its range."""
    low = -(2 ** (bits - 1)) if np.dtype(dtype).kind == "i" else 0
    slope = np.linspace(-9, 2**bits + 9, np.prod(shape)).reshape(shape)
    noisy = slope + np.random.default_rng(0).integers(-6, 7, shape)
    return (noisy.clip(0, 2**bits - 1).round() + low).astype(dtype)


def huffman_frame(image, bits, predictor):
    """JPEG Lossless by T.81 annex H, with a code of 5 bits for each size of difference."""
    rows, columns, samples = image.shape
    image = image.astype(int) % 2**bits
    left, above = np.roll(image, 1, axis=1), np.roll(image, 1, axis=0)
    guess = {1: left, 7: (left + above) // 2}[predictor].copy()
    guess[0], guess[:, 0] = left[0], above[:, 0]
    guess[0, 0] = 2 ** (bits - 1)
    code = ""
    for step in ((image - guess + 32767) % 65536 - 32767).ravel().tolist():
        size = abs(step).bit_length()
        code += f"{size:05b}" + (f"{(step - (step < 0)) % 2**size:0{size}b}" if size % 16 else "")
    code += "1" * (-len(code) % 8)
    segments = {
        0xC3: struct.pack(">BHHB", bits, rows, columns, samples)
        + b"".join(bytes([n, 0x11, 0]) for n in b"RGB"[:samples]),
        0xC4: bytes([0, 0, 0, 0, 0, 17, *[0] * 11, *range(17)]),
        0xDA: bytes([samples, *(e for n in b"RGB"[:samples] for e in (n, 0)), predictor, 0, 0]),
    }
    head = b"".join(struct.pack(">BBH", 255, key, len(s) + 2) + s for key, s in segments.items())
    body = int(code, 2).to_bytes(len(code) // 8).replace(b"\xff", b"\xff\0")
    return b"\xff\xd8" + head + body + b"\xff\xd9"


def compressed(path, syntax):
    file = pydicom.dcmread(path)
    if syntax == uid.JPEGLSLossless:
        file.PixelData = encoded_by_gdcm(path, syntax)
    else:
        frames = file.pixel_array.reshape(-1, file.Rows, file.Columns, file.SamplesPerPixel)
        predictor = 1 if syntax == uid.JPEGLosslessSV1 else 7
        file.PixelData = encapsulate([huffman_frame(f, file.BitsStored, predictor) for f in frames])
    file.file_meta.TransferSyntaxUID = syntax
    file.save_as(packed := path.with_name("packed.dcm"))
    return packed


def encoded_by_gdcm(path, syntax):
    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(
        gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str.__str__(syntax)))
    )
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(packed := path.with_name("packed.dcm")))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    return pydicom.dcmread(packed).PixelData


@SYNTAXES
@pytest.mark.parametrize(
    ("dtype", "bits", "photometric", "shape"),
    [
        ("uint8", 8, "MONOCHROME2", (31, 45)),
        ("uint16", 12, "MONOCHROME1", (31, 45)),
        ("uint16", 16, "MONOCHROME2", (31, 45)),
        ("int16", 12, "MONOCHROME2", (31, 45)),
        ("int16", 16, "MONOCHROME2", (31, 45)),
        ("uint8", 8, "RGB", (31, 45, 3)),
        ("uint16", 16, "RGB", (31, 45, 3)),
    ],
)
def test_the_pixels_are_the_uncompressed_files(syntax, dtype, bits, photometric, shape, tmp_path):
    plain = write_dicom(tmp_path / "plain.dcm", pixels(dtype, bits, shape), photometric, bits)
    found, expected = read_picture(compressed(plain, syntax)), read_picture(plain)
    np.testing.assert_array_equal(found.values, expected.values)
    assert found.span == expected.span


@SYNTAXES
def test_a_file_of_frames_is_a_volume(syntax, tmp_path):
    volume = pixels("uint16", 16, (5, 20, 24))
    kind = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    packed = compressed(write_dicom(tmp_path / "plain.dcm", volume, SOPClassUID=kind), syntax)
    np.testing.assert_array_equal(read_picture(packed).values[0], volume)


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"),
        ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm"),
    ],
)
def test_files_that_others_wrote_are_read_by_several_threads_at_once(name, twin):
    with ThreadPoolExecutor(2) as pool:
        for picture in pool.map(read_picture, [SHIPPED / name] * 4):
            np.testing.assert_array_equal(picture.values, read_picture(SHIPPED / twin).values)


DAMAGE = {
    "cut short": lambda frame: frame[: len(frame) // 2],
    "a gap": lambda frame: frame[: len(frame) // 2] + frame[-8:],
    "no tables": lambda frame: frame[:40] + bytes(len(frame) - 48) + frame[-8:],
}


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless])
@pytest.mark.parametrize("damage", [*DAMAGE, "other sides", "a frame short"])
def test_a_damaged_stream_is_refused_quietly(syntax, damage, tmp_path, capfd):
    file = pydicom.dcmread(compressed(write_dicom(tmp_path / "a.dcm", pixels(bits=16)), syntax))
    if damage in DAMAGE:
        (frame,) = generate_frames(file.PixelData, number_of_frames=1)
        file.PixelData = encapsulate([DAMAGE[damage](frame)])
    elif damage == "other sides":
        file.Rows, file.Columns = file.Columns, file.Rows
    else:
        file.NumberOfFrames = 2
    file.save_as(path := tmp_path / "damaged.dcm")
    capfd.readouterr()
    with pytest.raises(UnusableError, match="is damaged"):
        read_picture(path)
    assert capfd.readouterr() == ("", "")


def test_a_decoder_that_has_died_is_replaced():
    path = SHIPPED / "MR_small_jpeg_ls_lossless.dcm"
    before = read_picture(path)
    for worker in lossless_jpeg._idle:
        worker.stop()
    np.testing.assert_array_equal(read_picture(path).values, before.values)


def test_lossy_jpeg_keeps_the_pixels_that_it_has_without_gdcm(tmp_path):
    image = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)
    Image.fromarray(image).save(stream := io.BytesIO(), "JPEG")
    file = dicom_of(image, "YBR_FULL", PixelData=encapsulate([stream.getvalue()]))
    file.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    file.save_as(path := tmp_path / "lossy.dcm", enforce_file_format=True)
    expected = pydicom.pixels.pixel_array(path, decoding_plugin="pillow")
    np.testing.assert_array_equal(np.moveaxis(read_picture(path).values, 0, -1), expected)
