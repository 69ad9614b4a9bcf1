"""The steps of one round. Their state starts afresh with each round, and never leaves the site."""

import torch
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from safe_tui.outcomes.outcome import Outcome
from safe_tui.study.sections import TrainingSettings


class Optimiser:
    """torch's functions, since its classes import its compiler: 2 s and 70 MB for each agent."""

    def __init__(
        self,
        parameters: list[torch.Tensor],
        settings: TrainingSettings,
        outcome: Outcome | None = None,
        *,
        is_private: bool = False,
    ) -> None:
        """With an outcome, the last parameter is the bias of the last layer."""
        # DP-SGD has clipped the gradients already.
        self._longest = outcome.longest_gradient if outcome and not is_private else None
        self._spares_bias = bool(outcome and outcome.first_bias is not None)
        self._parameters, self._settings = parameters, settings
        self._parent = [each.detach().clone() for each in parameters] if settings.fedprox else []
        self._momenta: list[torch.Tensor | None] = [None] * len(parameters)
        adapted = parameters if settings.optimiser == "adam" else []
        self._means = [torch.zeros_like(each) for each in adapted]
        self._squares = [torch.zeros_like(each) for each in adapted]
        self._steps = [torch.zeros((), device=each.device) for each in adapted]

    @torch.no_grad()
    def step(self) -> None:
        settings, parameters = self._settings, self._parameters
        gradients = [each.grad for each in parameters if each.grad is not None]
        if settings.fedprox:  # the gradient of mu / 2 times the squared distance from the parent
            for gradient, now, then in zip(gradients, parameters, self._parent, strict=True):
                gradient.add_(now - then, alpha=settings.fedprox)
        if settings.optimiser == "sgd":
            if self._longest:
                torch.nn.utils.clip_grad_norm_(parameters, self._longest)
            if self._spares_bias:  # its decay would pull every prediction off the true level
                gradients[-1].sub_(parameters[-1], alpha=settings.weight_decay)
            sgd(
                parameters,
                gradients,
                self._momenta,
                lr=settings.learning_rate,
                weight_decay=settings.weight_decay,
                momentum=settings.momentum,
                dampening=0,
                nesterov=False,
                maximize=False,
            )
        else:
            adam(
                parameters,
                gradients,
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                decoupled_weight_decay=True,
                lr=settings.learning_rate,
                weight_decay=settings.weight_decay,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
