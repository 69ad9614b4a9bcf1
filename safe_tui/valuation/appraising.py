"""Completes the evidence on the values per site with what money needs: see `shares.Appraisal`."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from safe_tui.valuation import per_patient, resampling
from safe_tui.valuation.cautions import PER_SITE_ONLY
from safe_tui.valuation.evidence import MIN_PATIENTS, Z95, Estimate, Floats
from safe_tui.valuation.game import Game
from safe_tui.valuation.head_noise import HeadNoise
from safe_tui.valuation.limits import Engine, Per
from safe_tui.valuation.metrics.metric import Metric
from safe_tui.valuation.results import Assessment, Sampling, Valuation, WhyEqual, shares_of
from safe_tui.valuation.running.runner import Runner
from safe_tui.valuation.shares import Appraisal, Gains
from safe_tui.valuation.uncertainty import Replays


@dataclass(frozen=True)
class Appraiser:
    game: Game
    scorer: Metric
    per: Per
    engine: Engine
    sampling: Sampling
    runner: Runner
    noise: HeadNoise | None

    def appraise(self, found: Assessment, spread: Estimate | None) -> Appraisal:
        """`spread` is that of the gains per site over test patients, where the metric gives one."""
        scorer, seed, n = self.scorer, self.sampling.seed, len(found.sites)
        lead = Fraction(resampling.baseline_score(scorer, found.baseline) - scorer.empty)
        parts = np.full(n, 1 / n)
        by_rule: dict[Per, Gains] = {
            "site": Gains(found.valuation, [s.number() - lead / n for s in found.valuation.sites])
        }
        if self.game.patients is not None or self.game.weights is not None:
            patients = per_patient.patient_parts(self.game)
            by_rule["patient"] = self._per_patient(patients, lead)
            parts = patients if self.per == "patient" else parts
        valuation, gains = by_rule[self.per].valuation, by_rule[self.per].gains

        gain = resampling.ensemble_gain(scorer, found.baseline, seed)
        why: WhyEqual | None = None if gain.is_sure else "within-noise"
        why = why if shares_of(gains, scorer.unit) else "no-gain"
        changes: dict[str, Any] = {"valuation": valuation, "why_equal": why}
        covariance, of_values = None, None
        if scorer.players.patients_in() >= MIN_PATIENTS and gain.margin is not None:
            changes["gain_interval"] = (gain.gain - gain.margin, gain.gain + gain.margin)
            replays = Replays(scorer, parts, found.baseline, seed, self.runner.stop_if_cancelled)
            if self.per == "patient":
                of_values, covariance = replays.over_patients()
            elif not why:
                covariance = spread.covariance if spread else replays.over_patients()[1]
            if covariance is not None and not why:
                errors = np.array([site.sampling_error or 0 for site in valuation.sites])
                covariance = covariance + np.diag((errors / Z95) ** 2)
                if self.noise:
                    covariance += replays.over_noise(self.game, self.noise)
        if self.per == "patient":
            pairs = zip(
                found.sites, value_intervals(valuation, of_values, scorer.unit), strict=True
            )
            changes["sites"] = tuple(site.model_copy(update=own) for site, own in pairs)
            changes["warnings"] = (*found.warnings, PER_SITE_ONLY)
        listed = None if covariance is None else covariance.tolist()  # so that it can be saved
        return Appraisal(found.model_copy(update=changes), by_rule, listed, seed, scorer.unit)

    def _per_patient(self, parts: Floats, lead: Fraction) -> Gains:
        """The baseline's lead falls to whoever joins first, so each player bears its part."""
        is_beside = self.per != "patient"
        runner = replace(self.runner, on_progress=None, cluster=None) if is_beside else self.runner
        valuation = per_patient.solve(
            self.scorer, parts, self.engine, self.sampling, runner, is_beside=is_beside
        )
        pairs = zip(valuation.sites, parts.tolist(), strict=True)
        return Gains(valuation, [site.number() - lead * Fraction(part) for site, part in pairs])


def value_intervals(
    valuation: Valuation, covariance: Floats | None, unit: float = 1.0
) -> list[dict[str, Any]]:
    if covariance is None or not valuation.exact:
        return [dict.fromkeys(("interval", "tier", "ranks"))] * len(valuation.sites)
    return Estimate(
        np.array([site.value for site in valuation.sites]), covariance, unit
    ).intervals()
