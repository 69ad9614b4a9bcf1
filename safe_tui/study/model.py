"""The `[model]` section of a study."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictInt, field_validator

from safe_tui.records import Record
from safe_tui.study.defaults import FULL_WIDTH, IMAGENET, RESNETS
from safe_tui.study.image_schema import ImageSchema
from safe_tui.study.schema import MAX_WIDTH, TableSchema

MOST_DENSE_WEIGHTS = 100_000_000
BY_DIGEST = "sha256:"
"""How a signed study names a file of weights, whose path is the coordinator's own business."""
_ON_THE_HUB = re.compile(r"timm/resnet18\.(?!safetensors$)\w+")


class ModelSettings(Record):
    kind: Literal["mlp", "linear", "cnn", "resnet18", "mc3-18"] = Field(
        "mlp", description="mlp or linear; for images also cnn or resnet18; for volumes mc3-18"
    )
    hidden: StrictInt = Field(32, ge=1, le=4096, description="Hidden units of an mlp or a cnn")
    width: StrictInt = Field(
        FULL_WIDTH, ge=1, le=128, description="Channels of the first stage of convolutions"
    )
    pretrained: Literal[False] | Annotated[str, Field(max_length=4096)] = Field(
        False, description=f"false, {IMAGENET}, or a safetensors file of the coordinator's"
    )
    freeze_backbone: StrictBool = Field(False, description="Train and send the last layer alone")

    @field_validator("pretrained", mode="before")
    @classmethod
    def _true_is_imagenet(cls, source: object) -> object:
        if not isinstance(source, bool | str) or source == "":
            raise ValueError(f"must be false, {IMAGENET}, or the path of a safetensors file")
        return IMAGENET if source is True else False if source == "none" else source

    @property
    def weights_file(self) -> Path | None:
        """The pretrained weights, where they are named by a path."""
        source = self.pretrained
        if not source or _ON_THE_HUB.fullmatch(source) or source.startswith(BY_DIGEST):
            return None
        return Path(source)

    def check_fit(self, data: TableSchema | ImageSchema) -> None:
        """Raise `ValueError` unless this model can be built for the data, at a bounded size."""
        size = data.size if isinstance(data, ImageSchema) else ()
        needed = {"cnn": 2, "resnet18": 2, "mc3-18": 3}.get(self.kind)
        if needed and needed != len(size):
            what = {0: "a table", 2: "flat images", 3: "volumes"}
            raise ValueError(
                f"model.kind: {self.kind} reads {what[needed]}, and the data is {what[len(size)]}"
            )
        if not needed and data.width > MAX_WIDTH:
            raise ValueError(f"data.size: model.kind {self.kind} reads up to {MAX_WIDTH:,} inputs")
        if self.kind == "cnn" and self.dense_inputs(size) * self.hidden > MOST_DENSE_WEIGHTS:
            raise ValueError(
                f"data.size: the cnn would have over {MOST_DENSE_WEIGHTS:,} weights; "
                "use smaller images, or resnet18"
            )
        is_imagenet = _ON_THE_HUB.fullmatch(self.pretrained or "")
        if is_imagenet and (self.kind not in RESNETS or self.width != FULL_WIDTH):
            raise ValueError(
                f"model.pretrained: these weights fit resnet18 and mc3-18 at width {FULL_WIDTH}; "
                "set it to false to train from scratch"
            )

    def dense_inputs(self, size: tuple[int, ...]) -> int:
        """What reaches a cnn's dense layer, after two poolings."""
        return 2 * self.width * (size[0] // 4) * (size[1] // 4)
