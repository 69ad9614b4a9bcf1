"""The site's own computing: updates, the head, and what it gained. It runs off the event loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from institution_agent.gain import Gain
from safe_tui.data import Dataset
from safe_tui.federation.coefficients.heads import with_head
from safe_tui.federation.coefficients.tensors import Tensors
from safe_tui.federation.history import statements as said
from safe_tui.study.privacy import PrivacySettings
from safe_tui.study.seeds import seed_for
from safe_tui.study.settings import Study

OnStep = Callable[[int, int, float], None]


def held_rows(rows: int, hold_back: float) -> int:
    return min(round(hold_back * rows), rows - 1)


@dataclass(frozen=True)
class Learner:
    """torch loads on first use, so that `join` and `approve` start quickly."""

    study: Study
    site: str
    data: Dataset
    """The rows that are trained on."""
    held_back: Dataset | None
    first: Tensors | None = None
    """The study's first model, which a distilled head needs."""

    @classmethod
    def split(cls, study: Study, site: str, data: Dataset, hold_back: float) -> Self:
        held = held_rows(len(data.labels), hold_back)
        if not held:
            return cls(study, site, data, None)
        order = np.random.default_rng(seed_for(study, "hold back", site, 0)).permutation(
            len(data.labels)
        )
        return cls(study, site, data.take(np.sort(order[held:])), data.take(np.sort(order[:held])))

    def answer(self, opened: said.Opened, parent: Tensors, on_step: OnStep) -> Tensors:
        if opened.stage == "update":
            from safe_tui.learning.training import train

            return train(self.study, parent, self.data, self.site, opened.round, on_step)
        from safe_tui.learning.heads import site_head

        return site_head(self.study, self.first, parent, self.data, self.site, on_step)

    def spent(self, updates: int, heads: bool) -> float:
        from safe_tui.learning.private.accounting import spent

        return spent(self.study, len(self.data.labels), updates, heads)

    def gain(self, first: Tensors, final: Tensors, head: Tensors | None, on_step: OnStep) -> Gain:
        """Train alone for as long as the study did, and score that and the study's models."""
        from safe_tui.learning.distilling import train_alone
        from safe_tui.learning.scoring import score_model

        assert self.held_back
        # This model never leaves, so it needs no noise.
        exact = self.study.model_copy(update={"privacy": PrivacySettings()})
        alone = train_alone(exact, first, self.data, self.site, on_step)
        own = with_head(final, head) if head else None
        return Gain(
            rows=len(self.held_back.labels),
            alone=score_model(self.study, alone, self.held_back),
            federated=score_model(self.study, final, self.held_back),
            own_head=score_model(self.study, own, self.held_back) if own else None,
        )
