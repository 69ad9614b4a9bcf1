"""A study's game and its values. The coordinator and the audit share this one definition."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from safe_tui import valuation
from safe_tui.models.heads import own_head
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import Scores
from safe_tui.steps.heads import Heads
from safe_tui.study.settings import Study
from safe_tui.valuation import Assessment, Game
from safe_tui.valuation.game import Names

if TYPE_CHECKING:
    from safe_tui.data import Dataset
    from safe_tui.protocol.state import StudyState


@dataclass(frozen=True)
class Lineup:
    """The heads that play, and the model whose features they read."""

    study: Study
    model: Tensors
    heads: dict[str, Tensors]
    patients: dict[str, int]

    @classmethod
    def of(cls, state: "StudyState", load: Callable[[str], Tensors]) -> Self:
        valued = state.valued
        return cls(
            state.study,
            load(state.published[Heads(state.study).base]),
            {site: load(head.upload.plaintext) for site, head in valued.items()},
            {site: head.patients for site, head in valued.items()},
        )

    def play(self, test_set: "Dataset") -> Game:
        from safe_tui.learning.scoring import head_outputs

        outputs = head_outputs(self.study, self.model, self.heads.values(), test_set.inputs)
        return self.game(outputs, test_set.labels, test_set.groups, test_set.patient_of_row)

    def game(
        self,
        probabilities: NDArray[Any],
        labels: NDArray[Any],
        groups: Names | None,
        patient_of_row: NDArray[np.int64] | None = None,
    ) -> Game:
        rules = self.study.valuation
        return Game(
            probabilities,
            labels,
            sites=list(self.heads),
            groups=groups,
            weights=list(self.patients.values()) if self.study.votes_by_size else None,
            owners=[rules.player(site) for site in self.heads] if rules.owners else None,
            patient_of_row=patient_of_row if self.study.data.patient else None,
        )

    def assess(self, game: Game, **running: Any) -> Assessment:
        """`running` goes to `valuation.assess`, and changes how fast the answer comes, no more."""
        rules = self.study.valuation
        return valuation.assess(
            game,
            metric=rules.metric,
            partners=self.study.partners,
            baseline=rules.baseline,
            classes=self.study.data.class_names,
            heads=[head["weight"] for head in self.heads.values()],
            global_head=None if self.study.has_blind_heads else own_head(self.model)["weight"],
            samples=rules.samples,
            seed=self.study.training.seed,
            format=self.study.format,
            **{"engine": rules.engine, **running},
        )


def ensemble_scores(game: Game) -> Scores:
    varied = len(np.unique(game.labels)) > 1
    return Scores(
        accuracy=valuation.score(game, metric="accuracy"),
        auroc=valuation.score(game, metric="auroc") if varied else None,
    )
