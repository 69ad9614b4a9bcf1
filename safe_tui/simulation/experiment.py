"""One simulation from start to end, and its answer as JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safe_tui.data.report import class_counts
from safe_tui.simulation.comparing import compare
from safe_tui.simulation.estimating import Pace
from safe_tui.simulation.retraining import Retraining
from safe_tui.simulation.running import OnStep, Outcome, run_study
from safe_tui.simulation.scenario import Notice, Scenario
from safe_tui.text import counted, duration
from safe_tui.valuation import Cluster


@dataclass(frozen=True)
class Experiment:
    scenario: Scenario
    retrain: bool = False
    floor: bool = True
    """Retrain once more, with the next seed."""
    workers: int | None = None
    cluster: Cluster | None = None
    work_dir: Path | None = None
    keep: bool = True
    """Leave the finished steps in place at the end."""
    notice: Notice = lambda *lines: None
    on_step: OnStep = lambda what, done, steps: None

    def run(self) -> dict[str, Any]:
        scenario, seed = self.scenario, self.scenario.study.training.seed
        scenario.study.privacy.require_extra()
        scenario.blank_scorer()  # now, and not after the training
        seeds = (seed, (seed + 1) % 2**63) if self.floor else (seed,)
        retraining = Retraining(scenario, seeds, self.work_dir) if self.retrain else None
        self._estimate(retraining)
        # First, so that a cluster that cannot be reached costs no time.
        retrained = retraining.run(self.workers, self.cluster, self.on_step) if retraining else []
        outcome = self._study(scenario)
        answer = _describe(scenario, outcome)
        if retrained:
            paper = outcome
            if scenario.study.method != "paper":
                paper = self._study(
                    scenario.changed("valuation", method="paper", weighting="equal")
                )
            answer["retrained"] = retrained[0].valuation.to_json()
            answer["comparison"] = compare(scenario, outcome, paper, retrained)
            answer["seconds"]["retraining"] = sum(retrained[0].seconds)
        if not self.keep:
            for each in (outcome.trained.steps, *(retraining.trainings if retraining else ())):
                each.discard()
        return answer

    def _study(self, scenario: Scenario) -> Outcome:
        running = {"workers": self.workers} if self.workers else {}
        return run_study(scenario, work_dir=self.work_dir, on_step=self.on_step, **running)

    def _estimate(self, retraining: Retraining | None) -> None:
        pace, rows = Pace.of(self.scenario), self.scenario.rows
        rounds = counted(self.scenario.study.training.rounds, "round")
        heads = ", and again for the heads" if self.scenario.study.method == "distilled" else ""
        self.notice(
            f"{len(rows)} sites with {sum(rows.values()):,} rows, {rounds}: "
            f"about {_about(pace.training)} of training on one core{heads}."
        )
        if not retraining:
            return
        total, left = len(retraining.shards), len(retraining.shards) - len(retraining.done)
        if left < total:
            self.notice(f"Resuming: {total - left:,} of {total:,} coalitions are already done.")
        if left:
            seconds = retraining.part_left() * pace.training + left * pace.scoring
            lanes = retraining.lanes(self.workers)
            where = f", or {_about(seconds / lanes)} on {lanes}" if lanes > 1 else ""
            self.notice(
                f"Retraining {counted(left, 'coalition')}: about {_about(seconds)} on one core"
                f"{', shared among the workers of the cluster' if self.cluster else where}."
            )


def _about(seconds: float) -> str:
    return duration(max(seconds, 1))


def _describe(scenario: Scenario, outcome: Outcome) -> dict[str, Any]:
    study = scenario.study
    return {
        "seed": study.training.seed,
        "rounds": study.training.rounds,
        "method": study.method,
        "sites": [
            {
                "name": site,
                "rows": len(data.labels),
                "classes": class_counts(data.labels, study.data.class_names),
            }
            for site, data in scenario.sites.items()
        ],
        "test_rows": len(scenario.test.labels),
        "model_digest": outcome.model_digest,
        "scores": {
            "federated": outcome.federated.model_dump(),
            "ensemble": outcome.ensemble.model_dump(),
        },
        "valuation": outcome.assessment.valuation.to_json(),
        "assessment": outcome.assessment.to_json(),
        "seconds": {
            "training": outcome.trained.seconds,
            "heads": outcome.head_seconds,
            "valuation": outcome.value_seconds,
        },
    }
