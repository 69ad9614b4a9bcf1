"""The gradient of one step of DP-SGD (Abadi et al. 2016): sample, clip each row, sum, add noise."""

import numpy as np
import torch
from torch import nn

from safe_tui.data import Dataset
from safe_tui.learning.blanks import Augment, unchanged
from safe_tui.learning.private import noise as private_noise
from safe_tui.learning.private.accounting import Schedule, load_opacus
from safe_tui.outcomes import outcome_of
from safe_tui.study.settings import Study
from safe_tui.trust.draws import Draws

_CHUNK_VALUES = 2**23  # of the rows' gradients that memory holds at once
_MOST_CHUNK_INPUTS = 2**16  # a convolution unfolds each into hundreds of values


class NoisedGradients:
    """The only way from a site's rows to its weights. What an optimiser does next costs nothing."""

    def __init__(
        self,
        study: Study,
        module: nn.Module,
        data: Dataset,
        schedule: Schedule,
        clip_norm: float,
        draws: Draws,
        augment: Augment = unchanged,
    ) -> None:
        """`augment` must treat each row by itself, so that one row still changes one gradient."""
        self._draws, self._augment = draws, augment
        # Opacus reads a convolution's input by strides that are wrong for channels-last tensors.
        module.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        self._module = load_opacus().GradSampleModule(module.train(), loss_reduction="sum")
        self._parameters = list(module.parameters())
        self._sizes = [each.numel() for each in self._parameters]
        self._device = self._parameters[0].device
        self._data, self._schedule, self._clip_norm = data, schedule, clip_norm
        self._rows = np.argsort(data.patient_of_row, kind="stable")
        self._counts = np.bincount(data.patient_of_row)
        self._starts = np.cumsum(self._counts) - self._counts
        self._outcome = outcome_of(study.data)
        # At most one, so that no row outgrows the clipping norm.
        self._weights = self._outcome.row_weights(data.labels, study.training, at_most_one=True)
        self._chunk = max(1, _CHUNK_VALUES // sum(self._sizes))
        if len(shape := data.inputs.shape) > 2:
            self._chunk = min(self._chunk, max(1, _MOST_CHUNK_INPUTS // (shape[-1] * shape[-2])))

    def fill(self) -> float:
        """Set each parameter's gradient. Returns the batch's loss, which is not private."""
        expected = self._schedule.rate * len(self._counts)
        # One row of each patient that is drawn, so that a patient adds one gradient.
        drawn = private_noise.sample(self._draws, len(self._counts), self._schedule.rate)
        places = private_noise.below(self._draws, self._counts[drawn])
        batch = self._rows[self._starts[drawn] + places]
        total, loss = torch.zeros(sum(self._sizes), dtype=torch.float64, device=self._device), 0.0
        for at in range(0, len(batch), self._chunk):
            chunk = batch[at : at + self._chunk]
            inputs = torch.from_numpy(self._augment(self._data.inputs[chunk])).to(self._device)
            labels, weights = (
                torch.from_numpy(each[chunk]).to(self._device)
                for each in (self._data.labels, self._weights)
            )
            loss += self._add_clipped(total, inputs, labels, weights)
        # An empty batch is a step like any other, and the divisor is the batch's expected size:
        # the accounting holds only while nothing tells how many patients were drawn.
        deviation = self._schedule.noise * self._clip_norm
        mean = private_noise.noised(self._draws, total, deviation) / expected
        for parameter, part in zip(self._parameters, torch.split(mean, self._sizes), strict=True):
            parameter.grad = part.view_as(parameter).clone()
        return loss / expected

    def _add_clipped(
        self, total: torch.Tensor, inputs: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor
    ) -> float:
        # torch warns about Opacus's hooks unless the inputs have a gradient too.
        inputs = inputs.contiguous().requires_grad_()
        losses = self._outcome.losses(self._module(inputs), labels)
        torch.autograd.grad(losses.sum(), inputs)
        each = torch.cat([p.grad_sample.flatten(1) for p in self._parameters], dim=1)  # type: ignore[attr-defined]
        self._module.zero_grad(set_to_none=True)
        lengths = torch.linalg.vector_norm(each, dim=1)
        # A parent can be made to overflow on one patient. That row must add nothing, not a NaN.
        each[~lengths.isfinite()] = 0
        parts = (self._clip_norm / lengths).nan_to_num(nan=0).clamp(max=1)
        # Class weights come after clipping, which would otherwise undo them.
        total += (parts * weights) @ each
        return float(losses.detach().nan_to_num(nan=0, posinf=0).double().sum())
