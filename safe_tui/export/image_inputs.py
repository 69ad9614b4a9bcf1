"""The part of a graph that normalises images, and the words for what comes before it."""

from typing import Any

import numpy as np

from safe_tui.export.graph import FLOAT, Graph
from safe_tui.study.image_schema import ImageSchema, sides

_READ = (
    "Read the pixels. Turn a photograph by its EXIF orientation, and drop any transparency. Give "
    "DICOM the modality's units, invert MONOCHROME1, and apply a palette but no display window. "
    "Apply a NIfTI file's slope and intercept."
)
_TURN = (
    "Where DICOM or NIfTI gives an orientation, swap and flip the axes, without resampling: slices "
    "from the feet up, rows from the front, and columns from the patient's right. A single coronal "
    "or sagittal slice has the head at the top."
)
_SCALE = {
    "type": (
        "Map the ends of the file's bit depth to 0 and 1, as by dividing 8 bits by 255. Fractions "
        "from 0 to 1 stay as they are."
    ),
    "image": "Map each image's lowest value to 0 and its highest to 1, over all its channels.",
    "window": "Map {0!r} to 0 and {1!r} to 1, and clip what lies beyond.",
}
_COLOUR = {
    1: "Make colour grey: 0.299 red + 0.587 green + 0.114 blue.",
    3: "Order the channels red, green, blue. Repeat a grey image in all three.",
}
_STRETCH = (
    "one axis after another and without rounding. Interpolate linearly between the pixels' "
    "centres, with a kernel that widens when it shrinks. Pillow's BILINEAR on an image of mode F "
    "does that, as does torch's interpolate with antialias=True."
)
_RESIZE = f"Voxel spacing is not used. Stretch it to {{}}, with no cropping, {_STRETCH}"
_RESAMPLE = (
    "Take the file's voxel spacing in millimetres, to 5 significant digits, along the axes as they "
    "now are. In DICOM that is PixelSpacing and the mean step between the slices' planes, or "
    "SpacingBetweenSlices where they have no positions. In NIfTI it is the length of each of the "
    "sform's columns, or else pixdim, in the header's unit. A side of n voxels becomes "
    "max(1, floor(n * its spacing / the study's + 0.5)) voxels, where the study's is {}. "
    f"Stretch it to those sides, {_STRETCH}"
)
_CROP = (
    "Crop it, or pad it with 0, to {}. Along each axis, half of the difference, rounded down, is "
    "cut or added at the start, and the rest at the end."
)


def encode_images(graph: Graph, schema: ImageSchema) -> str:
    by_channel = (-1, *[1] * len(schema.size))
    mean, std = (np.array(e, np.float32).reshape(by_channel) for e in (schema.mean, schema.std))
    return graph.add("Div", graph.add("Sub", graph.input("image", FLOAT, *schema.shape), mean), std)


def describe_images(schema: ImageSchema) -> dict[str, Any]:
    axes = ", ".join(("slices", "height", "width")[-len(schema.size) :])
    return {
        "inputs": (
            f"image: float32 from 0 to 1, as (rows, channels, {axes}). The graph itself subtracts "
            "the mean and divides by the deviation."
        ),
        **schema.model_dump(
            include={"size", "spacing", "channels", "intensity", "window", "mean", "std"}
        ),
        "preparation": [
            _READ,
            _TURN,
            _SCALE[schema.intensity].format(*schema.window or ()),
            _COLOUR[schema.channels],
            *_sizing(schema),
        ],
    }


def _sizing(schema: ImageSchema) -> list[str]:
    if not schema.spacing:
        return [_RESIZE.format(sides(schema.size))]
    return [_RESAMPLE.format(list(schema.spacing)), _CROP.format(sides(schema.size))]
