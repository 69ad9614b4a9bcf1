"""One step of training. On a GPU, a run of equal steps is recorded once and then replayed."""

import threading
from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import nn

from safe_tui.learning.devices import mixed_precision
from safe_tui.learning.optimisers import Optimiser

Loss = Callable[[torch.Tensor], torch.Tensor]
"""Of a batch, from its logits."""

_WARM_UP = 2  # steps that make the optimiser's state and choose the kernels
_WORTH_RECORDING = 12
_RECORDING = threading.Lock()  # CUDA allows a process one at a time


class Stepper:
    def __init__(self, module: nn.Module, optimiser: Optimiser, *, reads_images: bool) -> None:
        self.module, self.optimiser, self._reads_images = module, optimiser, reads_images
        self._shape, self._alike = torch.Size(), 0
        self._recorded: _Recorded | None = None

    def step(self, inputs: torch.Tensor, loss_of: Loss, alike_to_come: int) -> torch.Tensor:
        """Gives the loss, which is left on the device so that nothing waits for it."""
        if inputs.shape != self._shape:
            self._shape, self._alike, self._recorded = inputs.shape, 0, None
            self.module.train(len(inputs) > 1)  # BatchNorm finds no variance in one row
        is_ripe = self._alike == _WARM_UP and alike_to_come >= _WORTH_RECORDING
        if is_ripe and inputs.is_cuda and self._reads_images:
            self._recorded = _Recorded(self, inputs)
        self._alike += 1
        if self._recorded:
            return self._recorded.step(inputs, loss_of)
        self.module.zero_grad()
        (loss := loss_of(self.forward(inputs))).backward()  # type: ignore[no-untyped-call]
        self.optimiser.step()
        return loss.detach()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        with mixed_precision(inputs.device) if self._reads_images else nullcontext():
            logits: torch.Tensor = self.module(inputs)
        return logits.float()


class _Recorded:
    """CUDA graphs. Python takes longer to launch a step's kernels than a GPU takes to run them.

    The loss lies between the two, so an outcome need not write one that can be recorded.
    """

    def __init__(self, stepper: Stepper, like: torch.Tensor) -> None:
        self._inputs = torch.empty_like(like)
        self._forward, self._backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        stepper.module.zero_grad()
        with _RECORDING, torch.cuda.device(like.device):
            stream, mode = torch.cuda.Stream(), "thread_local"  # type: ignore[no-untyped-call]
            with torch.cuda.graph(self._forward, None, stream, mode):
                logits = stepper.forward(self._inputs)
            self._logits, self._slopes = logits.detach(), torch.empty_like(logits)
            with torch.cuda.graph(self._backward, self._forward.pool(), stream, mode):
                logits.backward(self._slopes)  # type: ignore[no-untyped-call]
                stepper.optimiser.step()

    def step(self, inputs: torch.Tensor, loss_of: Loss) -> torch.Tensor:
        self._inputs.copy_(inputs)
        self._forward.replay()
        loss = loss_of(logits := self._logits.clone().requires_grad_())
        self._slopes.copy_(torch.autograd.grad(loss, logits)[0])
        self._backward.replay()
        return loss.detach()
