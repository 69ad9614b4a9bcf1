"""The settings that suit each kind of model. A study that leaves a key out gets these."""

import math
from collections.abc import Mapping
from typing import Any

IMAGENET = "timm/resnet18.a1_in1k"
RESNETS = ("resnet18", "mc3-18")
FULL_WIDTH = 64
LARGEST_CNN_SIDE = 64
"""Beyond this, the dense layer of a `cnn` outgrows a whole ResNet."""

_BATCH_PIXELS = 2**21  # a ResNet keeps about a kilobyte for each while it trains
_CONVOLUTIONAL = {"rounds": 10, "local_epochs": 1, "weight_decay": 0.0001}
_OPTIMISERS: dict[str, dict[str, object]] = {
    "cnn": {"optimiser": "sgd", "momentum": 0.9},
    "resnet18": {"optimiser": "adam"},
    "mc3-18": {"optimiser": "adam"},
}


def with_defaults(keys: Mapping[str, Any], size: tuple[int, ...] | None) -> dict[str, Any]:
    """`size` is that of the study's images. What is malformed is left for validation to name."""
    model, training = keys.get("model", {}), keys.get("training", {})
    if not isinstance(model, Mapping) or not isinstance(training, Mapping):
        return dict(keys)
    model = {"kind": _kind_for(size), **model}
    if model["kind"] == "cnn":
        model = {"width": 32, "hidden": 512, **model}
    elif model["kind"] in RESNETS and model.get("width", FULL_WIDTH) == FULL_WIDTH:
        model = {"pretrained": IMAGENET, **model}
    if model["kind"] in ("cnn", *RESNETS):
        rows = min(32, max(2, _BATCH_PIXELS // max(1, math.prod(size or ()))))
        training = {**_CONVOLUTIONAL, **_OPTIMISERS[model["kind"]], "batch_size": rows, **training}
    if model["kind"] in ("cnn", *RESNETS) or training.get("optimiser") == "adam":
        training = {"learning_rate": _learning_rate(model, training), **training}
    return {**keys, "model": model, "training": training}


def _kind_for(size: tuple[int, ...] | None) -> str:
    if not size:
        return "mlp"
    if len(size) == 3:
        return "mc3-18"
    return "cnn" if max(size) <= LARGEST_CNN_SIDE else "resnet18"


def _learning_rate(model: Mapping[str, Any], training: Mapping[str, Any]) -> float:
    if training["optimiser"] != "adam":
        return 0.02
    is_fine_tuned = model.get("pretrained") and not model.get("freeze_backbone")
    return 0.001 if is_fine_tuned or model["kind"] == "cnn" else 0.003
