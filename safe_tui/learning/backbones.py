"""Names a frozen backbone's features by all that decides their bits."""

import hashlib
import json

import numpy as np
import torch

from safe_tui.data import Images
from safe_tui.learning.machine import this_machine
from safe_tui.models import tensors
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import model_layout
from safe_tui.study.settings import Study

_DIGESTS: dict[str, str] = {}
"""Of the backbones in stored models, by the models' digests. Each round would hash one again."""


def features_digest(
    study: Study, weights: Tensors, images: Images, device: torch.device, *, is_whole: bool
) -> str:
    """`is_whole` is false for the part of a backbone that a blind head reads.

    The machine counts, since a replay makes the features again and must get the same bits.
    """
    assert study.data.kind == "image"
    parts = [
        hashlib.sha256(images.digests.data).hexdigest(),
        _backbone_digest(study, weights),
        study.model.model_dump_json(),
        (study.data.mean, study.data.std),
        is_whole or (study.method, study.training.seed),
        this_machine(str(device)).kind,
        torch.get_num_threads(),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _backbone_digest(study: Study, weights: Tensors) -> str:
    frozen = [name for name in model_layout(study) if not study.model.trains(name)]
    stored = tensors.file_with(weights, frozen)
    if stored in _DIGESTS:
        return _DIGESTS[stored]
    digest = hashlib.sha256()
    for name in sorted(weights.keys() & frozen):
        tensor = np.ascontiguousarray(weights[name])
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.data)
    if stored:
        _DIGESTS[stored] = digest.hexdigest()
    return digest.hexdigest()
