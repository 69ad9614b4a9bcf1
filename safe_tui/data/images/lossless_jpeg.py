"""JPEG Lossless and JPEG-LS, which GDCM decodes.

On a damaged stream GDCM may abort, or make up pixels and only print a warning. So it runs in
processes of its own, which are kept for the next file until one fails.
"""

import atexit
import io
import pickle
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels.utils import as_pixel_options

SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)

_PROGRAM = Path(__file__).with_name("lossless_jpeg_worker.py")
_FRAME_MARKERS = b"\xff\xc3", b"\xff\xf7"  # of JPEG Lossless, and of JPEG-LS
_END_MARKER = b"\xff\xd9"
_LEAST_SECONDS, _BYTES_A_SECOND = 120, 100_000  # far slower than any sound file


class _Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def decode(self, syntax: str, stream: bytes, options: dict[str, Any]) -> NDArray[Any]:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        watch = threading.Timer(_LEAST_SECONDS + len(stream) / _BYTES_A_SECOND, self._process.kill)
        watch.start()
        try:
            pickle.dump((syntax, stream, options), requests)
            requests.flush()
            reply = replies.read(int.from_bytes(replies.read(8)))
            pixels: NDArray[Any] = np.load(io.BytesIO(reply), allow_pickle=False)
            return pixels
        except (OSError, EOFError):
            raise ValueError("the decoder gave up") from None
        finally:
            watch.cancel()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


_idle: list[_Worker] = []


def decode(file: pydicom.Dataset) -> NDArray[Any]:
    """As `pixel_array`. Raises ValueError for a damaged stream. Threads may call it."""
    options = as_pixel_options(file)
    frames = generate_frames(
        file.PixelData,
        number_of_frames=options["number_of_frames"],
        extended_offsets=options.get("extended_offsets"),
    )
    shapes = [_shape_of(frame) for frame in frames]
    if shapes != [(file.Rows, file.Columns, file.SamplesPerPixel)] * options["number_of_frames"]:
        raise ValueError("the stream and the header describe other images")
    worker = _take_worker()
    try:
        pixels = worker.decode(str(file.file_meta.TransferSyntaxUID), file.PixelData, options)
    except BaseException:
        worker.stop()
        raise
    _idle.append(worker)
    return pixels


def _shape_of(frame: bytes) -> tuple[int, ...] | None:
    """The rows, columns and samples that a frame declares, if it is whole."""
    if not frame.rstrip(b"\0\xff").endswith(_END_MARKER):
        return None
    at = 2
    while frame[at : at + 1] == b"\xff" and at + 10 < len(frame):
        if frame[at : at + 2] in _FRAME_MARKERS:
            return struct.unpack_from(">HHB", frame, at + 5)
        is_fill = frame[at + 1] == 0xFF
        at += 1 if is_fill else 2 + int.from_bytes(frame[at + 2 : at + 4])
    return None


def _take_worker() -> _Worker:
    with suppress(IndexError):
        while not (worker := _idle.pop()).is_alive:
            worker.stop()
        return worker
    return _Worker()


@atexit.register
def _stop_workers() -> None:
    while _idle:
        _idle.pop().stop()
