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
# Under differential privacy every step and every weight costs noise, so there are fewer of both.
_PRIVATE_CNN = {"width": 8, "hidden": 32}
_PRIVATE_TRAINING = {"local_epochs": 1, "batch_size": 64, "optimiser": "sgd", "momentum": 0.0}


def with_defaults(keys: Mapping[str, Any], size: tuple[int, ...] | None) -> dict[str, Any]:
    """`size` is that of the study's images. What is malformed is left for validation to name."""
    model, training = keys.get("model", {}), keys.get("training", {})
    if not isinstance(model, Mapping) or not isinstance(training, Mapping):
        return dict(keys)
    model = {"kind": _kind_for(size), **model}
    epsilon = _epsilon_in(keys)
    if model["kind"] == "cnn":
        model = {"width": 32, "hidden": 512, **(_PRIVATE_CNN if epsilon else {}), **model}
    elif model["kind"] in RESNETS and model.get("width", FULL_WIDTH) == FULL_WIDTH:
        model = {"pretrained": IMAGENET, **model}
    if epsilon:
        if model["kind"] in RESNETS and model.get("pretrained"):
            model = {"freeze_backbone": True, **model}
        training = {**_private_training(epsilon, training, size), **training}
    if model["kind"] in ("cnn", *RESNETS):
        rows = min(32, max(2, _BATCH_PIXELS // max(1, math.prod(size or ()))))
        training = {**_CONVOLUTIONAL, **_OPTIMISERS[model["kind"]], "batch_size": rows, **training}
    if model["kind"] in ("cnn", *RESNETS) or training.get("optimiser") == "adam":
        training = {"learning_rate": _learning_rate(model, training), **training}
    return {**keys, "model": model, "training": training}


def _epsilon_in(keys: Mapping[str, Any]) -> float | None:
    privacy = keys.get("privacy")
    found = privacy.get("epsilon") if isinstance(privacy, Mapping) else None
    return found if isinstance(found, int | float) and found > 0 else None


def _private_training(
    epsilon: float, training: Mapping[str, Any], size: tuple[int, ...] | None
) -> dict[str, object]:
    chosen = dict(_PRIVATE_TRAINING)
    if math.prod(size or ()) > _BATCH_PIXELS // 32:  # such inputs have a limit of their own
        del chosen["batch_size"]
    if training.get("optimiser") != "adam":
        # The less noise a step has, the longer it may be.
        chosen["learning_rate"] = round(0.1 * math.sqrt(min(max(epsilon, 0.01), 9)), 2)
    return chosen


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
