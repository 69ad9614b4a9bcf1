"""Where a network runs, and in what precision."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from safe_tui.errors import InputError
from safe_tui.study.settings import Study

OVERRIDE = "SAFE_DEVICE"
CPU = torch.device("cpu")
_FIRST_WITH_BFLOAT16 = 8  # of NVIDIA's compute capabilities


def choose_device(wish: str) -> torch.device:
    """The study's wish, unless this machine's operator has another."""
    name = os.environ.get(OVERRIDE, "").strip().lower() or wish
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::(0|[1-9]\d?))?", name)):
        raise InputError(f"{OVERRIDE} names no device.", "Set it to auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    index = int(match[1] or 0)
    if index >= torch.cuda.device_count():
        raise InputError(
            f"Training is set to run on {name}, and torch finds no such GPU here.",
            f"Install a CUDA build of torch, or set {OVERRIDE}=cpu.",
        )
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False  # it keeps 10 bits, too few for the audit's tolerance
    return torch.device("cuda", index)


def scoring_device(study: Study) -> torch.device:
    """A coordinator or an auditor need not have the GPU that the study asks of its sites."""
    return choose_device("cpu" if study.training.device == "cpu" else "auto")


def mixed_precision(device: torch.device) -> torch.autocast:
    """Products in bfloat16 on a GPU that has it. Weights and their updates stay in single."""
    is_on = device.type == "cuda" and (
        torch.cuda.get_device_capability(device)[0] >= _FIRST_WITH_BFLOAT16
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=is_on)


@contextmanager
def gpu_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(
            "The GPU's memory does not hold a batch of this study.",
            f"Free it or set {OVERRIDE}=cpu, then run the command again.",
        ) from None
