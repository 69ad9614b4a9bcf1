"""The `[heads]` and `[valuation]` sections of a study."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, StrictFloat, StrictInt

from safe_tui.records import OneOf, Record
from safe_tui.study.sites import MOST_SITES, SiteName
from safe_tui.valuation import limits
from safe_tui.valuation.limits import DEFAULT_SAMPLES, Baseline, Engine
from safe_tui.valuation.metrics import METRICS


class HeadSettings(Record):
    """Of the paper's heads. A distilled head has no settings."""

    solver: Literal["saga", "lbfgs"] = Field(
        "saga", description="For method paper: saga (elastic net), or lbfgs (L2 only, and faster)"
    )
    l1_ratio: StrictFloat = Field(0.5, ge=0, le=1, description="The L1 part of saga's penalty")
    inverse_penalty: StrictFloat = Field(1.0, gt=0, description="Inverse strength of the penalty")
    max_iterations: StrictInt = Field(200, ge=1, le=100_000, description="The solver's limit")


class ValuationSettings(Record):
    method: Literal["auto", "distilled", "paper"] = Field(
        "auto", description="distilled or paper; auto is distilled, unless privacy.epsilon is set"
    )
    metric: Annotated[str, OneOf(METRICS)] = Field(
        "accuracy", description="accuracy, balanced-accuracy, auroc, brier, f1 or log-loss"
    )
    engine: Engine = Field("auto", description="auto, count, enumerate, stratified or tmc")
    baseline: Baseline = Field(
        "prevalence", description="Shares divide the gain over this: prevalence or empty"
    )
    weighting: Literal["auto", "equal", "size"] = Field(
        "auto", description="A head's vote: equal, or by declared size; auto is size if distilled"
    )
    samples: StrictInt = Field(
        DEFAULT_SAMPLES,
        ge=limits.MIN_SAMPLES,
        le=limits.MAX_SAMPLES,
        description="Coalitions to score, where values are sampled",
    )
    workers: StrictInt | None = Field(
        None, ge=1, le=limits.MAX_WORKERS, description="Processes; as many as pay off if unset"
    )
    owners: dict[SiteName, tuple[SiteName, ...]] | None = Field(
        None, max_length=MOST_SITES, description='Sites that play as one: {trust = ["a", "b"]}'
    )

    def player(self, site: str) -> str:
        """The name under which a site is valued: its owner's, or its own."""
        return next((owner for owner, own in (self.owners or {}).items() if site in own), site)

    def check_reach(self, sites: Iterable[str]) -> None:
        """Raise `InputError` unless the engine can value these sites under the metric."""
        players = len({self.player(site) for site in sites})
        METRICS[self.metric].check_reach(self.engine, players, weighted=self.weighting != "equal")
