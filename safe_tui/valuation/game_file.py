"""The .npz form of a game. Each array's header is checked before its data is allocated."""

import io
import math
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray

from safe_tui.errors import InputError
from safe_tui.valuation import limits

ARRAYS = (
    *("probabilities", "labels", "sites", "groups"),
    *("weights", "owners", "patient_of_row", "patients"),
    *("times", "predictions", "targets"),
)
_OF_CLASSES, _OF_NUMBERS = ("probabilities", "labels"), ("predictions", "targets")
_MAX_ARRAY_BYTES = 8 * limits.MAX_PROBABILITIES
_MAX_HEADER_BYTES = 4096
_REMEDY = (
    "Save the game with numpy.savez(path, probabilities=..., labels=...), "
    "or for numbers with predictions=... and targets=...."
)


def write(arrays: Mapping[str, ArrayLike | None]) -> bytes:
    """An archive with no clock, platform or compressor in it, so that its digest is stable."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            if array is not None:
                entry = zipfile.ZipInfo(f"{name}.npy")
                entry.create_system = 3
                with archive.open(entry, "w") as member:
                    npy.write_array(member, np.asarray(array), (1, 0), allow_pickle=False)
    return buffer.getvalue()


def read(source: bytes | IO[bytes]) -> dict[str, NDArray[Any]]:
    """The arrays of a game. Any other array in the file is left unread."""
    arrays = {}
    try:
        with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
            entries = {entry.filename.removesuffix(".npy"): entry for entry in file.infolist()}
            of_numbers = "probabilities" not in entries and not entries.keys().isdisjoint(
                _OF_NUMBERS
            )
            foreign = (*_OF_CLASSES, "times") if of_numbers else _OF_NUMBERS
            for name, entry in entries.items():
                if name in ARRAYS and name not in foreign:
                    arrays[name] = _read_array(file, entry, name)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile and NumPy's header parser raise a dozen kinds on damage
        raise InputError("The game is not an .npz file, or is damaged.", _REMEDY) from error
    if of_numbers and "times" in entries:
        raise InputError(
            "The game file has `times`, which go with probabilities and not with predictions.",
            "For survival, give `probabilities` of no event and of the event, and `labels`.",
        )
    for name in _OF_NUMBERS if of_numbers else _OF_CLASSES:
        if name not in arrays:
            raise InputError(f"The game file has no array named `{name}`.", _REMEDY)
    return arrays


def _read_array(file: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str) -> NDArray[Any]:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("zipfile cannot bound what the other methods inflate to")
    with file.open(entry) as member:
        start = io.BytesIO(member.read(_MAX_HEADER_BYTES))
        old = npy.read_magic(start) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(start)
        _check_header(name, shape, dtype)
        if start.tell() + math.prod(shape) * dtype.itemsize != entry.file_size:
            raise ValueError("the header and the archive disagree on the size")
        member.seek(0)
        array: NDArray[Any] = npy.read_array(member, allow_pickle=False)
    if dtype.kind == "U" and array.size and array.view(f"{dtype.byteorder}u4").max() > 0x10FFFF:
        raise ValueError("not Unicode")
    return array


def _check_header(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise InputError(
            f"The game's `{name}` holds pickled objects, which could run code when read.",
            "Save it as plain numbers or text, for instance with numpy.array(names, dtype=str).",
        )
    if dtype.kind not in "biufUS":
        raise InputError(f"The game's `{name}` holds neither real numbers nor text.", _REMEDY)
    if name == "probabilities":
        limits.check_shape(shape)
    elif name == "predictions":
        limits.check_shape_of_predictions(shape)
    elif len(shape) != 1 or shape[0] > limits.MAX_ROWS:
        raise InputError(
            f"The game's `{name}` has the shape {shape}.",
            "Give a flat list, with one entry per site or row.",
        )
    if math.prod(shape) * dtype.itemsize > _MAX_ARRAY_BYTES:
        raise InputError(
            f"The game's `{name}` takes over {_MAX_ARRAY_BYTES // 10**6} MB.",
            "Use fewer test rows, or a narrower type.",
        )
