"""A judge solves the game on its own test rows, and rounds what it finds into its opinion."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from safe_tui.valuation import evidence, per_patient, resampling
from safe_tui.valuation.game import Game
from safe_tui.valuation.head_noise import HeadNoise
from safe_tui.valuation.limits import Baseline, Engine, Per
from safe_tui.valuation.metrics.metric import Metric
from safe_tui.valuation.opinions import (
    DECIMALS,
    LEAST_WEIGHT,
    Opinion,
    Spread,
    Values,
    coarse_decimals,
)
from safe_tui.valuation.results import Sampling, Valuation
from safe_tui.valuation.running.runner import Runner
from safe_tui.valuation.solving import solve
from safe_tui.valuation.uncertainty import Replays, gains_by_row


def opinion_on(
    game: Game,
    scorer: Metric,
    runner: Runner,
    *,
    per: Per,
    engine: Engine,
    baseline: Baseline,
    sampling: Sampling,
    noise: HeadNoise | None,
) -> Opinion:
    players, seed, quiet = scorer.players, sampling.seed, replace(runner, on_progress=None)
    n, patients = len(players), per_patient.patient_parts(game)
    by_site, solution = solve(scorer, engine, sampling.samples, seed, runner)
    by_patient = per_patient.solve(
        scorer, patients, engine, sampling, runner, is_beside=per != "patient"
    )

    replays = Replays(scorer, np.full(n, 1 / n), baseline, seed)
    rows, alone_spread, joining_spread = scorer.evidence(), None, None
    if rows is not None:
        alone_spread = Spread.of(evidence.estimate(rows, rows.alone()).covariance)
    if rows is not None and by_site.exact:
        by_row = solution.by_row if rows is scorer else None
        if by_row is None:
            by_row = quiet.solve(rows.shortcut() or rows.exact_job(), str(seed)).by_row
            assert by_row is not None
        of_sites = evidence.estimate(rows, by_row).covariance
        of_gains = gains_by_row(rows, by_row, baseline).covariance
        if n > 1:
            joining_spread = Spread.of(evidence.estimate_joining(rows, by_row).covariance)
    else:
        of_sites, of_gains = replays.over_patients()
    of_patients = None
    if per == "patient":
        replays = Replays(scorer, patients, baseline, seed)
        of_patients, of_gains = replays.over_patients()

    decimals = coarse_decimals(players.patients_in())
    guesses = resampling.shuffled_scores(scorer, resampling.generator(seed, "gain"))
    others = scorer.scores(~np.eye(n, dtype=bool))
    return Opinion(
        weight=max(round(float(scorer.judge_weight()), DECIMALS), LEAST_WEIGHT),
        per_site=_values(by_site),
        per_patient=_values(by_patient),
        alone=_rounded(scorer.scores(np.eye(n, dtype=bool)), decimals),
        leave_one_out=_rounded(float(scorer.full()) - others, decimals),
        chance=round(float(guesses.mean()), decimals),
        site_spread=Spread.of(of_sites),
        patient_spread=None if of_patients is None else Spread.of(of_patients),
        gain_spread=Spread.of(of_gains),
        noise_spread=Spread.of(replays.over_noise(game, noise)) if noise else None,
        alone_spread=alone_spread,
        joining_spread=joining_spread,
    )


def _values(valuation: Valuation) -> Values:
    errors = _rounded(site.sampling_error or 0 for site in valuation.sites)
    return Values(
        engine=valuation.engine,
        values=_rounded(site.value for site in valuation.sites),
        sampling_errors=None if valuation.exact else errors,
        partners=valuation.partners,
    )


def _rounded(figures: Iterable[float], decimals: int = DECIMALS) -> tuple[float, ...]:
    return tuple(round(float(figure), decimals) + 0.0 for figure in figures)
