"""Puts published or earlier weights into a study's first model, on the coordinator alone."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from safe_tui.errors import InputError, PeerError
from safe_tui.extras import require
from safe_tui.models import tensors
from safe_tui.models.architecture import BY_DIGEST, Architecture
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.models.tensors import Tensors

_BODY = "body."
_MOST_VARIANCE = WEIGHTS.limit / 64
_NEGLIGIBLE = 2**-25  # FedAvg rounds these to 0 anyway, and denormal numbers slow a CPU down
_OR_NONE = "or set model.pretrained=false, which trains any model but a vit from scratch."


def fill(weights: Tensors, architecture: Architecture) -> Tensors:
    """`weights` with the pretrained body. The classifier stays, as the classes are the study's."""
    model, filled = architecture.settings, dict(weights)
    path = model.weights_file or _download(str(model.pretrained))
    remedy = f"Name weights that fit this {model.kind}, {_OR_NONE}"
    published = architecture.published_weights(_read(path, model.stem_pool))
    for name, fresh in weights.items():
        if not name.startswith(_BODY) or fresh.dtype.kind != "f":
            continue  # BatchNorm's counters start again, and count this study's steps
        if (short := name.removeprefix(_BODY)) not in published:
            raise InputError(f"{path} has no tensor {short}.", remedy)
        given = np.where(np.abs(published[short]) < _NEGLIGIBLE, np.float32(0), published[short])
        filled[name] = _adapt(given, fresh.shape, is_stem=short == "conv1.weight")
        if filled[name].shape != fresh.shape:
            cause = f"In {path}, {short} is {given.shape}, and should be {fresh.shape}."
            raise InputError(cause, remedy)
    _limit_variances(filled)
    try:
        tensors.check(filled, tensors.layout_of(weights))
    except PeerError as error:
        raise InputError(f"{path}: {error.cause}", remedy) from None
    return filled


def _read(path: Path, stem_pool: bool) -> Tensors:
    path.stat()  # safetensors' own error for a missing file does not name it
    try:
        with safe_open(path, framework="pt") as file:
            if _pooled_in(file.metadata() or {}) not in (None, stem_pool):
                raise InputError(
                    f"The model in {path} was trained with another model.stem_pool.",
                    f"Set that to {str(not stem_pool).lower()}.",
                )
            return {name: file.get_tensor(name).float().numpy() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError):
        raise InputError(
            f"{path} is not a safetensors file.",
            "Convert it first: a .pt or .pth file is a pickle, which can run code when it is read.",
        ) from None


def _pooled_in(metadata: dict[str, str]) -> bool | None:
    """Of an earlier study's model of volumes. Its tensors do not show it."""
    with suppress(KeyError, ValueError, TypeError, AttributeError, RecursionError):
        study = json.loads(metadata[tensors.STUDY_KEY])
        if len(study["data"]["size"]) == 3:
            return bool(study["model"].get("stem_pool"))
    return None


def _download(repository: str) -> Path:
    if repository.startswith(BY_DIGEST):
        raise InputError(
            "model.pretrained holds a digest, which stands for a file in a signed study.",
            f"Give the path of that file, {_OR_NONE}",
        )
    require("imaging", "huggingface_hub")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the client passes on its transport's errors, of many kinds
        raise InputError(
            f"Cannot download {repository} from Hugging Face ({type(error).__name__}).",
            f"Fetch its model.safetensors elsewhere and set model.pretrained to it, {_OR_NONE}",
        ) from None


def _adapt(given: NDArray[Any], shape: tuple[int, ...], *, is_stem: bool) -> NDArray[Any]:
    """A kernel that answers a grey image, or a stack of equal slices, as it did the original."""
    if is_stem and given.ndim > 3 and (given.shape[1], shape[1]) == (3, 1):
        given = given.sum(axis=1, keepdims=True)
    if (given.ndim, len(shape)) == (4, 5):
        given = np.repeat(given[:, :, None], shape[2], axis=2) / np.float32(shape[2])
    return given


def _limit_variances(weights: dict[str, NDArray[Any]]) -> None:
    """Shrink the kernels whose BatchNorm has a huge variance, which leaves the output as it is.

    ImageNet's reach a third of what FedAvg can sum, and other images could take them past it.
    """
    for name in [name for name in weights if name.endswith(".running_var")]:
        norm = name.removesuffix(".running_var")
        kernel = norm.replace(".bn", ".conv").replace("downsample.1", "downsample.0") + ".weight"
        factor = np.sqrt(_MOST_VARIANCE / np.maximum(weights[name], _MOST_VARIANCE))
        weights[name] = weights[name] * factor**2
        weights[f"{norm}.running_mean"] = weights[f"{norm}.running_mean"] * factor
        weights[kernel] = np.ascontiguousarray((weights[kernel].T * factor).T)
