"""Reads the configuration of a published transformer, on the machine that drafts a study."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from safe_tui.errors import InputError
from safe_tui.extras import require
from safe_tui.models.vit_config import VitConfig
from safe_tui.records import first_fault

DINOV2_SMALL = "facebook/dinov2-small"
HUB_NAME = re.compile(r"\w[\w.-]*/(?!.*\.safetensors$)\w[\w.-]*")
CONFIG, WEIGHTS = "config.json", "model.safetensors"
SUPPORTED = (
    f"SaFE runs models of the types dinov2 and vit, up to the size base: {DINOV2_SMALL}, "
    "facebook/dinov2-base, google/vit-base-patch16-224, and others of those types. Name one on "
    f"Hugging Face, or a folder with its {CONFIG} and {WEIGHTS}."
)
_PREPROCESSOR = "preprocessor_config.json"
_MOST_BYTES = 2**23  # a configuration may list 21,000 classes
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "dinov2": {"layer_norm_eps": 1e-6, "patch_size": 14, **_IMAGENET},
    "vit": {"layer_norm_eps": 1e-12, "patch_size": 16, **dict.fromkeys(_IMAGENET, (0.5,) * 3)},
}
_FIXED = {"hidden_act": "gelu", "num_channels": 3, "use_swiglu_ffn": False}


def published_config(source: str) -> VitConfig:
    """`source` is a name on the hub, or the path of a folder or of the weights in one."""
    try:
        keys = _keys(source, CONFIG)
        if (kind := str(keys.get("model_type"))) not in _DEFAULTS:
            raise InputError(f"{source} is a model of the type {kind[:40]}.", SUPPORTED)
        if other := [name for name, due in _FIXED.items() if keys.get(name, due) != due]:
            raise InputError(f"{source} has a {other[0]} that SaFE does not build.", SUPPORTED)
        keys = {"qkv_bias": True, **_DEFAULTS[kind], **keys, **_normalisation(source)}
        if kind == "dinov2":
            keys["intermediate_size"] = int(keys["hidden_size"] * keys.get("mlp_ratio", 4))
        return VitConfig.model_validate({name: keys[name] for name in VitConfig.model_fields})
    except ValidationError as error:
        fault = first_fault(error)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        fault = "it is damaged, or lacks a size"
    raise InputError(f"The configuration of {source} cannot be used ({fault}).", SUPPORTED)


def has_config(source: str) -> bool:
    return bool(HUB_NAME.fullmatch(source)) or (_folder(source) / CONFIG).is_file()


def _folder(source: str) -> Path:
    return path.parent if (path := Path(source)).is_file() else path


def _normalisation(source: str) -> dict[str, Any]:
    keys = _keys(source, _PREPROCESSOR)
    if not keys.get("do_normalize", True):
        return {"image_mean": (0, 0, 0), "image_std": (1, 1, 1)}
    return {name: keys[name] for name in _IMAGENET if name in keys}


def _keys(source: str, name: str) -> dict[str, Any]:
    path = _download(source, name) if HUB_NAME.fullmatch(source) else _folder(source) / name
    if not path or not path.is_file():
        if name == CONFIG:
            raise InputError(f"{source} is no model: it has no {CONFIG}.", SUPPORTED)
        return {}
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError
    return {**json.loads(path.read_bytes())}


def _download(repository: str, name: str) -> Path | None:
    """None where the hub says that the model has no such file."""
    require("imaging", "huggingface_hub")
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # the client passes on its transport's errors, of many kinds
        raise InputError(
            f"{repository} is no folder here, and Hugging Face does not serve it "
            f"({type(error).__name__}).",
            SUPPORTED,
        ) from None
