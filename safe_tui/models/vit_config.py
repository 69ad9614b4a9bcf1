"""What a study says of a vision transformer: a listed family and bounded sizes, and no code."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, model_validator

from safe_tui.records import Record

_MOST_WEIGHTS = 200_000_000  # a model's file is at most 1 GiB
_Colours = Annotated[
    tuple[Annotated[float, Field(ge=0, le=1)], ...], Field(min_length=3, max_length=3)
]


class VitConfig(Record):
    """The names are those of a published `config.json` and `preprocessor_config.json`."""

    model_type: Literal["dinov2", "vit"]
    hidden_size: StrictInt = Field(ge=1, le=1024)
    num_hidden_layers: StrictInt = Field(ge=1, le=24)
    num_attention_heads: StrictInt = Field(ge=1, le=16)
    intermediate_size: StrictInt = Field(ge=1, le=4096)
    patch_size: StrictInt = Field(ge=2, le=32)
    layer_norm_eps: StrictFloat = Field(gt=0, le=0.001)
    qkv_bias: StrictBool
    image_mean: _Colours
    image_std: _Colours

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size must be a multiple of num_attention_heads")
        if self.has_layer_scale and self.intermediate_size % self.hidden_size:
            raise ValueError("intermediate_size must be a multiple of hidden_size")
        each = 4 * self.hidden_size**2 + 2 * self.hidden_size * self.intermediate_size
        if self.num_hidden_layers * each > _MOST_WEIGHTS:
            raise ValueError(f"its layers have over {_MOST_WEIGHTS:,} weights")
        if min(self.image_std) < 0.001:
            raise ValueError("image_std must be 0.001 or more")
        return self

    @property
    def has_layer_scale(self) -> bool:
        return self.model_type == "dinov2"

    @property
    def family(self) -> str:
        return "DINOv2" if self.has_layer_scale else "ViT"
