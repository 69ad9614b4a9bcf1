"""Image sets in `.npz` files. Their arrays are unpacked to disk, and never unpickled."""

import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from safe_tui.data.images.picture import Picture, UnusableError, require_room, span_of
from safe_tui.errors import InputError
from safe_tui.findings import listing

MAX_IMAGES = 2_000_000
MAX_BYTES = 2**35  # of the images, unpacked
_MOST_LABEL_BYTES = 2**28
_LAYOUTS = (("images", "labels"), ("{}_images", "{}_labels"), ("x_{}", "y_{}"))
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, RuntimeError, TokenError
_SAVE = "Save it with numpy.savez(file, images=..., labels=...)."

Split = Literal["train", "test"]


@dataclass(frozen=True, eq=False)
class Archive:
    key: str
    images: NDArray[Any]
    labels: NDArray[Any] | None
    groups: NDArray[Any] | None

    def dimensions(self) -> int:
        """2 or 3, as far as the shape tells: no volume is thinner than 4."""
        shape = self.images.shape[1:]
        is_flat = len(shape) == 2 or (len(shape) == 3 and (shape[-1] <= 4 or shape[0] <= 3))
        return 2 if is_flat else 3

    def picture(self, row: int, dimensions: int) -> Picture:
        """`dimensions` tells a volume that is 4 wide from an image with transparency."""
        values = self.images[row]
        if values.shape[-1] != 4:
            dimensions = self.dimensions()
        if values.ndim == dimensions + 1 and values.shape[-1] in (1, 3, 4):
            values = np.moveaxis(values, -1, 0)[:3]
        elif values.ndim != dimensions + 1 or len(values) not in (1, 3):
            values = values[None]
        if values.ndim > 4:
            raise UnusableError("is neither a grey nor a colour image or volume", _SAVE)
        return Picture(values, span_of(values.dtype))


def is_archive(path: Path) -> bool:
    """A workbook is a zip file too, so the members decide."""
    try:
        with zipfile.ZipFile(path) as file:
            return any(name.endswith(".npy") for name in file.namelist())
    except (zipfile.BadZipFile, OSError, NotImplementedError, ValueError):
        return path.suffix.lower() == ".npz" and path.is_file()


def read_archive(path: Path, split: Split) -> Archive:
    """`split` chooses between the parts of a published set, where the file is one."""
    try:
        with zipfile.ZipFile(path) as file:
            names = [name.removesuffix(".npy") for name in file.namelist()]
            layouts = [(x.format(split), y.format(split)) for x, y in _LAYOUTS]
            key, labels = next((pair for pair in layouts if pair[0] in names), ("", ""))
            if not key:
                raise InputError(f"{path.name} has no 'images', only {listing(names)}.", _SAVE)
            images = _images(path, file, key)
            beside = [
                _column(path, file, name, len(images)) if name in names else None
                for name in (labels, "groups" if key == "images" else "")
            ]
            return Archive(key, images, *beside)
    except _DAMAGE:
        raise InputError(f"{path.name} is damaged, or is no .npz file.", _SAVE) from None


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_first_version = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(stream)


def _images(path: Path, file: zipfile.ZipFile, key: str) -> NDArray[Any]:
    with file.open(f"{key}.npy") as stream:
        shape, is_fortran, dtype = _header(stream)
        if dtype.kind not in "buif" or not 3 <= len(shape) <= 5 or min(shape) < 1:
            raise InputError(
                f"In {path.name}, '{key}' has the shape {shape} and the type {dtype}.",
                "Give numbers, as (images, height, width), with a depth or colours if need be.",
            )
        size = math.prod(shape) * dtype.itemsize
        if shape[0] > MAX_IMAGES or size > MAX_BYTES:
            raise InputError(
                f"{path.name} is over the limit of {MAX_IMAGES:,} images or {MAX_BYTES >> 30} GiB.",
                "Use fewer images, or save them as files.",
            )
        try:
            require_room(shape[1:])
        except UnusableError as error:
            raise InputError(f"Each image of {path.name} {error.cause}.", error.remedy) from None
        if stream.tell() + size != file.getinfo(f"{key}.npy").file_size:
            raise EOFError
        # A zip member cannot be read out of order. This copy has no name, and ends with its use.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            order: Literal["F", "C"] = "F" if is_fortran else "C"
            return np.asarray(np.memmap(copy, dtype, "r", shape=shape, order=order))


def _column(path: Path, file: zipfile.ZipFile, key: str, count: int) -> NDArray[Any]:
    with file.open(f"{key}.npy") as stream:
        shape, _, dtype = _header(stream)
        if shape not in ((count,), (count, 1)) or dtype.kind not in "buifUS":
            raise InputError(
                f"In {path.name}, '{key}' has the shape {shape} and the type {dtype}.",
                f"Give one number or one string for each of the {count:,} images.",
            )
        if count * dtype.itemsize > _MOST_LABEL_BYTES:
            raise InputError(f"In {path.name}, the texts of '{key}' are too long.", "Shorten them.")
        return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count).astype(str)


def write_array(
    stream: IO[bytes], parts: Iterable[NDArray[Any]], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> None:
    """Write an `.npy` from its rows or batches, one at a time."""
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(stream, header)
    for part in parts:
        stream.write(np.asarray(part, dtype).tobytes())
