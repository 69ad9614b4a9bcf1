"""The layers of a vision transformer, which `transformers` builds."""

import math
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
import transformers
from torch import nn

from safe_tui.models.tensors import Tensors
from safe_tui.models.vit_config import VitConfig

_RENAMED = {
    r"^(body|vit|dinov2)\.": "",
    r"^embeddings\.": "",
    r"^patch_embeddings\.projection": "patches",
    r"^(encoder\.)?layers?\.": "layer.",
    r"attention\.(attention\.query|q_proj)": "query",
    r"attention\.(attention\.key|k_proj)": "key",
    r"attention\.(attention\.value|v_proj)": "value",
    r"attention\.(output\.dense|o_proj)": "projection",
    r"intermediate\.dense|mlp\.fc1": "fc1",
    r"output\.dense|mlp\.fc2": "fc2",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
}
"""Published files and the releases of `transformers` differ in these. A study's names are fixed."""


def study_name(name: str) -> str:
    for pattern, own in _RENAMED.items():
        name = re.sub(pattern, own, name)
    return name


class Transformer(nn.Module):
    """It takes a study's inputs, grey or in colour, and normalises them as its weights expect."""

    def __init__(
        self, config: VitConfig, side: int, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        super().__init__()
        self.network = _network(config, side)
        factor = np.divide(std, config.image_std)
        offset = np.subtract(mean, config.image_mean) / config.image_std
        self._scaling = torch.tensor(np.array([factor, offset])[..., None, None], device="cpu")
        self._names = {study_name(name): f"network.{name}" for name in self.network.state_dict()}
        self.register_state_dict_post_hook(_to_study_names)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_from_study_names)  # type: ignore[no-untyped-call]

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        self._scaling = self._scaling.to(inputs.device)
        factor, offset = self._scaling.to(inputs.dtype).unbind()
        tokens: torch.Tensor = self.network(inputs * factor + offset).last_hidden_state
        return tokens[:, 0]

    def train(self, mode: bool = True) -> Self:
        # On a GPU, fused attention adds its gradients up in any order, and a replay needs one.
        is_on_gpu = next(self.parameters()).is_cuda
        self.network.set_attn_implementation("eager" if mode and is_on_gpu else "sdpa")
        return super().train(mode)


def _network(config: VitConfig, side: int) -> Any:
    keys = config.model_dump(exclude={"model_type", "image_mean", "image_std"})
    library: Any = transformers
    if not config.has_layer_scale:
        return library.ViTModel(library.ViTConfig(image_size=side, **keys), add_pooling_layer=False)
    keys["mlp_ratio"] = keys.pop("intermediate_size") // config.hidden_size
    return library.Dinov2Model(library.Dinov2Config(image_size=side, use_mask_token=False, **keys))


def _to_study_names(body: Transformer, state: dict[str, Any], prefix: str, _: object) -> None:
    for name, inner in body._names.items():
        state[prefix + name] = state.pop(prefix + inner)


def _from_study_names(body: Transformer, state: dict[str, Any], prefix: str, *_: object) -> None:
    for name, inner in body._names.items():
        state[prefix + inner] = state.pop(prefix + name)


def fitted(published: Tensors, patches: int) -> Tensors:
    """Under a study's names, with the positions resampled as `transformers` does at each call."""
    weights = {study_name(name): tensor for name, tensor in published.items()}
    positions = weights.get("position_embeddings", np.empty(0))
    if positions.ndim == 3 and len(positions) == 1 and positions.shape[1] > 1:
        old, new = math.isqrt(positions.shape[1] - 1), math.isqrt(patches)
        if old != new and positions.shape[1] == 1 + old**2:
            grid = torch.tensor(positions[:, 1:]).reshape(1, old, old, -1).permute(0, 3, 1, 2)
            grid = nn.functional.interpolate(grid, new, mode="bicubic", align_corners=False)
            rest = grid.flatten(2).transpose(1, 2).numpy()
            weights["position_embeddings"] = np.concatenate([positions[:, :1], rest], axis=1)
    return weights
