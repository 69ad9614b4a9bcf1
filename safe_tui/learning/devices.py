"""Where a site trains."""

import os
import re

import torch

from safe_tui.errors import InputError

OVERRIDE = "SAFE_DEVICE"
CPU = torch.device("cpu")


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
    return torch.device("cuda", index)
