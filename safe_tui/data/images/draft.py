"""Drafts the `[data]` section of a study from the coordinator's test images."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from safe_tui.data.classes import draft_classes
from safe_tui.data.findings import Finding
from safe_tui.data.images.archives import is_archive
from safe_tui.data.images.files import is_image
from safe_tui.data.images.load import labelled_rows, refuse_unusable
from safe_tui.data.images.path_tables import lists_images
from safe_tui.data.images.picture import Picture, UnusableError
from safe_tui.data.images.preparing import in_dimensions, is_grey, prepare
from safe_tui.data.images.sets import ImageSet, open_set
from safe_tui.data.tables.profile import Profile
from safe_tui.errors import InputError
from safe_tui.records import first_fault
from safe_tui.study.defaults import LARGEST_CNN_SIDE
from safe_tui.study.image_schema import MIN_SIDE, ImageSchema, ImageWishes

_SAMPLE = 200
_LARGEST_SIDE = {2: 224, 3: 64}
_DIMENSIONS = {"cnn": 2, "resnet18": 2, "mc3-18": 3}
_CT_WINDOW = (-1000.0, 1000.0)  # from air to bone, in Hounsfield units
_SCALES = {
    "type": "from black to white by their bit depth",
    "image": "each from its darkest to its brightest value",
    "window": "through data.window",
}


@dataclass(frozen=True)
class _Look:
    size: tuple[int, ...]
    is_grey: bool
    is_ct: bool
    brightest: float
    """Its brightest pixel, where its bit depth has 1 for white. Infinite if it has no white."""


def is_image_set(path: Path, wishes: Mapping[str, object]) -> bool:
    if "kind" in wishes:
        if wishes["kind"] not in ("table", "image"):
            raise InputError('data.kind must be "table" or "image".', "Correct that setting.")
        return wishes["kind"] == "image"
    if path.is_dir() or is_archive(path) or is_image(path):
        return True
    if wishes.keys() & {"columns", "ignore", "features"}:
        return False
    named = [str(wishes[key]) for key in ("label", "subgroup") if key in wishes]
    return "path" in wishes or lists_images(path, named)


def read_wishes(keys: Mapping[str, object]) -> ImageWishes:
    if strangers := keys.keys() - ImageWishes.model_fields.keys():
        raise InputError(
            f"A study on images has no key data.{min(strangers)}.",
            f"Its data section has: {', '.join(ImageWishes.model_fields)}.",
        )
    try:
        return ImageWishes.model_validate(keys)
    except ValidationError as error:
        raise _unusable(error) from None


def chosen_dimensions(wishes: ImageWishes, model: object) -> int | None:
    """2 or 3, where `data.size` or the study's `[model]` section says which."""
    if wishes.size and len(wishes.size) > 1:
        return len(wishes.size)
    return _DIMENSIONS.get(_kind_of(model))


def draft_images(
    path: Path, keys: Mapping[str, object], model: object
) -> tuple[ImageSchema, list[Finding]]:
    """Complete `keys`, a partial `[data]` section, for the partial `[model]` section."""
    try:
        return _draft(path, read_wishes(keys), model)
    except ValidationError as error:
        raise _unusable(error) from None


def _unusable(error: ValidationError) -> InputError:
    cause = f"The study's data section cannot be used for images: {first_fault(error)}."
    return InputError(cause, "Correct that setting.")


def _kind_of(model: object) -> str:
    return str(model.get("kind")) if isinstance(model, Mapping) else ""


def _draft(path: Path, wishes: ImageWishes, model: object) -> tuple[ImageSchema, list[Finding]]:
    found = open_set(path, wishes, chosen_dimensions(wishes, model), split="test")
    findings: list[Finding] = []
    classes = wishes.classes or draft_classes(
        path, Profile(found.label_column, Counter(found.labels)), findings
    )
    rows, labels = labelled_rows(found, classes)
    sample = rows[:: -(-len(rows) // _SAMPLE)]
    looks = [_look(picture, found.dimensions) for picture in _pictures(found, sample)]
    keys = {
        "label": found.label_column,
        "classes": classes,
        "channels": 1 if all(look.is_grey for look in looks) else 3,
        **_intensity(wishes, looks),
        **wishes.model_dump(exclude_none=True),
        "size": _size(wishes, looks, _kind_of(model)),
    }
    plain = ImageSchema.model_validate({**keys, "mean": 0, "std": 1})
    schema = ImageSchema.model_validate({**_scaling(found, sample, plain), **keys})
    notices = [f"The study reads {schema.summary}, scaled {_SCALES[schema.intensity]}."]
    if found.lines:
        notices.append(f'To learn from the other columns of {path.name}, set data.kind="table".')
    if absent := [name for code, name in enumerate(classes) if code not in labels]:
        notices.append(f"Warning: no test image has the class {', '.join(absent)}.")
    return schema, [*findings, *(Finding.notice("images", each) for each in notices)]


def _pictures(
    found: ImageSet, rows: NDArray[np.int64], schema: ImageSchema | None = None
) -> Iterator[Picture]:
    """As they are, or else prepared for a schema."""
    faults = {}
    for row in rows.tolist():
        try:
            picture = found.read(row)
            in_dimensions(picture, found.dimensions)
            yield Picture(prepare(picture, schema), None) if schema else picture
        except UnusableError as error:
            faults[row] = UnusableError(error.cause, error.remedy)
    refuse_unusable(found, faults)


def _look(picture: Picture, dimensions: int) -> _Look:
    values = in_dimensions(picture, dimensions)
    (black, white), darkest, brightest = picture.span or (0, 1), values.min(), values.max()
    if darkest < black or brightest > white:
        brightest = np.inf
    level = 1.0 if (black, white) == (0, 255) else float(brightest) / (white or 1)
    return _Look(values.shape[1:], is_grey(values), picture.is_ct, level)


def _intensity(wishes: ImageWishes, looks: list[_Look]) -> dict[str, object]:
    is_ct = all(look.is_ct for look in looks)
    if wishes.window or (is_ct and wishes.intensity in (None, "window")):
        return {"intensity": "window", "window": _CT_WINDOW}
    # A scanner's 12 bits in a file of 16 leave white far beyond any pixel.
    fills_depth = 1 / 8 < max(look.brightest for look in looks) <= 1
    return {"intensity": "type" if fills_depth else "image"}


def _size(wishes: ImageWishes, looks: list[_Look], model: str) -> tuple[int, ...]:
    typical = np.median([look.size for look in looks], axis=0)
    if wishes.size:
        return wishes.size * (len(typical) // len(wishes.size))
    if len(typical) == 3:  # slices are often few and thick, so each side has its own bound
        return tuple(int(side) for side in typical.clip(MIN_SIDE, _LARGEST_SIDE[3]))
    largest = LARGEST_CNN_SIDE if model in ("cnn", "mlp", "linear") else _LARGEST_SIDE[2]
    return tuple(max(MIN_SIDE, round(side * min(1, largest / typical.max()))) for side in typical)


def _scaling(found: ImageSet, rows: NDArray[np.int64], plain: ImageSchema) -> dict[str, object]:
    """Each channel's mean and deviation, to two digits, since every site reads them."""
    sums = np.zeros((2, plain.channels))
    for picture in _pictures(found, rows, plain):
        pixels = picture.values.reshape(plain.channels, -1).astype(np.float64)
        sums += pixels.mean(axis=1), np.square(pixels).mean(axis=1)
    mean, square = sums / len(rows)
    std = np.sqrt(np.maximum(square - mean**2, 0.01**2))
    return {"mean": mean.round(2).tolist(), "std": std.round(2).tolist()}
