"""Compares a volume's size in the patient with the study's."""

import numpy as np

from safe_tui.data.images.picture import Flaw, Picture
from safe_tui.findings import TOLERATED, Doubt
from safe_tui.study.image_schema import ImageSchema

_OTHER_SCALE = 1.5  # patients differ too, so this counts only in most of a set
_FAR = 3
_UNITS = "Check the spacing and its unit in the files' headers."
_RESAMPLE = f"{_UNITS} Crop them to data.field_of_view, or have the study set data.spacing."

_COARSE = Flaw(
    Doubt.OTHER_SPACING,
    f"had voxels at least {_FAR} times as far apart as the study's, along some axis",
    f"{_UNITS} Export the series with the thinnest slices.",
)
_SMALL = Flaw(
    Doubt.OTHER_SPACING,
    "filled a third of the study's field of view or less, along some axis, and are mostly padding",
    f"{_UNITS} Export the whole series.",
)
_RESCALED = Flaw(
    Doubt.OTHER_SPACING,
    f"had a spacing at least {_OTHER_SCALE} times above or below the study's, once stretched to "
    "its size",
    _RESAMPLE,
)
_FAR_RESCALED = Flaw(
    Doubt.OTHER_SPACING,
    f"had a spacing at least {_FAR} times above or below the study's, once stretched to its size",
    _RESAMPLE,
)
_CROPPED = Flaw(
    "cropped-volumes",
    "lost over half of their length along some axis, since the study reads only their middle",
)
_UNMEASURED = Flaw(
    "no-spacing", "had no voxel spacing, so their scale was not compared with the study's"
)

TOLERATED_SHARES = {_COARSE: TOLERATED, _SMALL: TOLERATED, _FAR_RESCALED: TOLERATED, _RESCALED: 0.5}
"""Up to this share of a set, a flaw is only a notice."""


def spacing_flaws(picture: Picture, schema: ImageSchema) -> list[Flaw]:
    if not (schema.spacing or schema.usual_spacing or schema.field_of_view):
        return []
    if not picture.spacing:
        return [_UNMEASURED]
    spacing, usual_view = np.array(picture.spacing), schema.field_of_view
    view = spacing * picture.size
    # Detail is missed only where the model would read it, and the study's own volumes have it.
    coarsest = [each for each in (schema.spacing, schema.usual_spacing) if each]
    checks = {}
    if schema.spacing:
        kept = np.multiply(schema.spacing, schema.size)
        checks[_SMALL] = (_FAR * view <= np.minimum(kept, usual_view or kept)).any()
        checks[_CROPPED] = (view > 2 * kept).any()
    elif usual_view:
        coarsest.append(tuple(np.divide(usual_view, schema.size)))
        stretch = np.maximum(view / usual_view, usual_view / view).max()
        checks[_FAR_RESCALED] = stretch >= _FAR
        checks[_RESCALED] = _OTHER_SCALE <= stretch < _FAR
    if (schema.spacing or schema.usual_spacing) and not checks.get(_FAR_RESCALED):
        checks[_COARSE] = (spacing >= _FAR * np.max(coarsest, axis=0)).any()
    return [flaw for flaw, holds in checks.items() if holds]
