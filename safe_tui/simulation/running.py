"""A whole study, through the training, head and valuation code of a real one."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from safe_tui.federation.coefficients import tensors
from safe_tui.federation.coefficients.games import Lineup, ensemble_scores
from safe_tui.federation.coefficients.tensors import Tensors
from safe_tui.federation.history.statements import Scores
from safe_tui.learning import scoring
from safe_tui.learning.heads import site_head
from safe_tui.learning.networks import first_weights
from safe_tui.simulation.rounds import play_round, require_sound
from safe_tui.simulation.scenario import Scenario
from safe_tui.simulation.steps import Step, StepStore
from safe_tui.trust.signing import sha256
from safe_tui.valuation import Assessment, Game

OnStep = Callable[[str, float, float], object]
"""Told what is under way, how much of it is done, and how much there is."""


@dataclass(frozen=True)
class Trained:
    models: dict[int, Tensors]
    """The first and the last, by round."""
    seconds: float
    steps: StepStore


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
    work_dir: Path | None = None,
    on_step: OnStep = lambda what, done, steps: None,
    **running: Any,
) -> Outcome:
    """Rounds and heads are kept under `work_dir`. `running` goes to `valuation.assess`."""
    study, trained = scenario.study, train_study(scenario, work_dir, on_step)
    final, fitted = trained.models[study.training.rounds], _fit_heads(scenario, trained, on_step)
    on_step("Scoring the heads", 0, 1)
    started = time.process_time()
    heads = {site: step.result for site, step in fitted.items()}
    lineup = Lineup(study, final, heads, scenario.rows)
    game = scoring.make_game(lineup, scenario.test)
    scored = time.process_time()
    assessment = lineup.assess(
        game,
        on_progress=lambda progress: on_step("Valuing", progress.done, progress.total),
        **{"workers": study.valuation.workers, **running},
    )
    return Outcome(
        trained=trained,
        lineup=lineup,
        game=game,
        assessment=assessment,
        head_seconds=sum(step.seconds for step in fitted.values()) + scored - started,
        value_seconds=time.process_time() - scored,
        federated=scoring.score_model(study, final, scenario.test),
        ensemble=ensemble_scores(game),
    )


def train_study(
    scenario: Scenario, work_dir: Path | None, on_step: OnStep = lambda what, done, steps: None
) -> Trained:
    study, seconds = scenario.study, 0.0
    first = model = first_weights(study)
    kept, last = StepStore.of_training(work_dir, scenario, first), study.training.rounds
    for number in range(1, last + 1):
        on_step("Training", number - 1, last)
        play = partial(play_round, study, model, scenario.sites, number)
        model, spent = kept.step(f"round-{number}", play)
        seconds += spent
    return Trained({0: first, last: model}, seconds, kept)


def _fit_heads(scenario: Scenario, trained: Trained, on_step: OnStep) -> dict[str, Step]:
    study, heads = scenario.study, dict[str, Step]()
    last, metric = study.training.rounds, study.valuation.metric
    kept = trained.steps.within(last, study.heads.model_dump(), metric, study.method)
    for site, data in scenario.sites.items():
        on_step("Fitting heads", len(heads), len(scenario.sites))
        fit = partial(site_head, study, trained.models[0], trained.models[last], data, site)
        heads[site] = kept.step(f"head-{len(heads)}", fit)
        require_sound(heads[site].result, f"the head of {site}")
    return heads
