"""A whole study, through the training, head and valuation code of a real one."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from safe_tui.federation import tensors
from safe_tui.federation.games import Lineup, ensemble_scores
from safe_tui.federation.statements import Scores
from safe_tui.federation.tensors import Tensors
from safe_tui.learning import scoring
from safe_tui.learning.heads import fit_head
from safe_tui.learning.networks import first_weights
from safe_tui.simulation.checkpoints import Checkpoint, Step
from safe_tui.simulation.rounds import play_round, require_sound
from safe_tui.simulation.scenario import Scenario
from safe_tui.trust.signing import sha256
from safe_tui.valuation import Assessment, Game

OnStep = Callable[[str, int, int], object]
"""Told what is under way, how many of its steps are done, and how many it has."""


@dataclass(frozen=True)
class Trained:
    models: dict[int, Tensors]
    """By round: the first model, the last, and those that get heads."""
    seconds: float
    checkpoint: Checkpoint


@dataclass(frozen=True)
class Outcome:
    """What a networked study of the same rows would publish. Times are CPU seconds."""

    trained: Trained
    lineup: Lineup
    game: Game
    assessment: Assessment
    federated: Scores
    ensemble: Scores
    head_seconds: float
    """To fit the heads and apply them to the test set."""
    value_seconds: float

    @property
    def model_digest(self) -> str:
        return sha256(tensors.encode(self.lineup.model))


def run_study(
    scenario: Scenario,
    *,
    checkpoint: Path | None = None,
    on_step: OnStep = lambda what, done, steps: None,
    **running: Any,
) -> Outcome:
    """Rounds and heads are kept under `checkpoint`. `running` goes to `valuation.assess`."""
    study, trained = scenario.study, train_study(scenario, checkpoint, on_step)
    last = study.training.rounds
    kept = trained.checkpoint.within(
        study.heads.model_dump(), study.valuation.metric, study.valuation.method
    )
    heads: dict[str, Step] = {}
    for site, data in scenario.sites.items():
        on_step("Fitting heads", len(heads), len(scenario.sites))
        fit = partial(fit_head, study, trained.models[last], data, site, last)
        heads[site] = kept.step(f"head-{last}-{len(heads)}", fit)
        require_sound(heads[site].result, f"the head of {site}")
    on_step("Valuing", 0, 1)
    started = time.process_time()
    lineup = Lineup(
        study, trained.models[last], {s: h.result for s, h in heads.items()}, scenario.rows
    )
    game = scoring.make_game(lineup, scenario.test)
    scored = time.process_time()
    assessment = lineup.assess(game, **{"workers": study.valuation.workers, **running})
    return Outcome(
        trained=trained,
        lineup=lineup,
        game=game,
        assessment=assessment,
        head_seconds=sum(head.seconds for head in heads.values()) + scored - started,
        value_seconds=time.process_time() - scored,
        federated=scoring.score_model(study, lineup.model, scenario.test),
        ensemble=ensemble_scores(game),
    )


def train_study(
    scenario: Scenario, checkpoint: Path | None, on_step: OnStep = lambda what, done, steps: None
) -> Trained:
    study, seconds = scenario.study, 0.0
    model, last = first_weights(study), study.training.rounds
    kept, models = Checkpoint.of_training(checkpoint, scenario, model), {0: model}
    for number in range(1, last + 1):
        on_step("Training", number - 1, last)
        play = partial(play_round, study, model, scenario.sites, number)
        model, spent = kept.step(f"round-{number}", play)
        seconds += spent
        if number in (last, *study.head_rounds):
            models[number] = model
    return Trained(models, seconds, kept)
