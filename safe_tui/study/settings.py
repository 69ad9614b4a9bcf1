"""Every key of a study. The descriptions become the comments of `study.toml`."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, StrictFloat, StrictInt, model_validator

from safe_tui.records import Record
from safe_tui.study.schema import TableSchema
from safe_tui.text import slug
from safe_tui.valuation import limits
from safe_tui.valuation.names import DEFAULT_SAMPLES, Baseline, Engine, Metric

MOST_SITES = 100
MOST_ROWS_IN_ALL = 2**24 - 1
"""FedAvg's integer sums could overflow beyond this."""


def _site_name(name: str) -> str:
    if not name or name != name.strip():
        raise ValueError("a site's name cannot be empty, or begin or end with a space")
    if len(name) > 64 or len(slug(name)) > 230:  # it must fit in a file's name
        raise ValueError("a site's name is too long")
    return name


SiteName = Annotated[str, AfterValidator(_site_name)]


class ModelSettings(Record):
    kind: Literal["mlp", "linear"] = Field("mlp", description="mlp (one hidden layer) or linear")
    hidden: StrictInt = Field(32, ge=1, le=4096, description="Hidden units of an mlp")
    freeze_backbone: StrictBool = Field(False, description="Train and send the last layer alone")


class TrainingSettings(Record):
    rounds: StrictInt = Field(20, ge=1, le=10_000, description="Rounds of FedAvg")
    local_epochs: StrictInt = Field(
        2, ge=1, le=100, description="Passes over a site's rows a round"
    )
    batch_size: StrictInt = Field(32, ge=1, le=65_536, description="Rows in a step")
    learning_rate: StrictFloat = Field(0.1, gt=0, le=100, description="Step size")
    weight_decay: StrictFloat = Field(0.01, ge=0, le=1, description="L2 penalty on the weights")
    seed: StrictInt = Field(0, ge=0, lt=2**63, description="Fixes first weights and batch order")
    site_fraction: StrictFloat = Field(
        1.0, gt=0, le=1, description="The part of the sites that each round asks, rounded up"
    )
    quorum: StrictInt | None = Field(
        None, ge=1, description="Sites that must answer before a timeout counts; all if unset"
    )
    round_timeout: StrictFloat = Field(
        3600.0, gt=0, description="Seconds after which a round closes, once the quorum has answered"
    )
    max_rows: StrictInt = Field(
        1_000_000, ge=1, le=MOST_ROWS_IN_ALL, description="The most rows that a site may declare"
    )
    keep_updates: StrictBool = Field(
        False, description="Keep every update, so that an auditor can recompute each average"
    )


class HeadSettings(Record):
    solver: Literal["saga", "lbfgs"] = Field(
        "saga", description="saga (elastic net) or lbfgs (L2 only, and faster)"
    )
    l1_ratio: StrictFloat = Field(0.5, ge=0, le=1, description="The L1 part of saga's penalty")
    c: StrictFloat = Field(1.0, gt=0, description="Inverse strength of the penalty")
    max_iterations: StrictInt = Field(200, ge=1, le=100_000, description="The solver's limit")


class ValuationSettings(Record):
    metric: Metric = Field(
        "accuracy", description="accuracy, balanced-accuracy, auroc, brier, f1 or log-loss"
    )
    engine: Engine = Field("auto", description="auto, count, enumerate, stratified or tmc")
    baseline: Baseline = Field(
        "prevalence", description="Shares divide the gain over this: prevalence or empty"
    )
    weighting: Literal["equal", "size"] = Field(
        "equal", description="A head's vote: equal, or by its site's declared size"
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
        limits.check_possible(self.metric, self.engine, players, weighted=self.weighting == "size")


class PrivacySettings(Record):
    secure_aggregation: StrictBool = Field(False, description="Not available: must be false")

    @model_validator(mode="after")
    def _promises_nothing_more_than_is_done(self) -> Self:
        if self.secure_aggregation:
            raise ValueError("this version has no secure aggregation")
        return self


class Study(Record):
    """What the consortium agrees to before any training."""

    format: Literal[1] = Field(1, description="The version of this file's format")
    title: str = Field(
        "SaFE study", max_length=200, coerce_numbers_to_str=True, description="Shown to every site"
    )
    sites: tuple[SiteName, ...] = Field(
        min_length=2, max_length=MOST_SITES, description="The sites invited at the start"
    )
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    heads: HeadSettings = HeadSettings()
    valuation: ValuationSettings = ValuationSettings()
    privacy: PrivacySettings = PrivacySettings()
    data: TableSchema

    @model_validator(mode="after")
    def _sites_can_meet_the_rules(self) -> Self:
        if len({site.casefold() for site in self.sites}) < len(self.sites):
            raise ValueError("sites: two sites have the same name, letter case aside")
        if (self.training.quorum or 0) > len(self.sites):
            raise ValueError(f"training.quorum: there are only {len(self.sites)} sites")
        owners = self.valuation.owners or {}
        owned = [site for sites in owners.values() for site in sites]
        if strangers := set(owned).difference(self.sites):
            raise ValueError(f"valuation.owners: no site is named {min(strangers)}")
        if len(set(owned)) < len(owned):
            raise ValueError("valuation.owners: a site is listed twice")
        if clashes := set(owners).intersection(self.sites).difference(owned):
            raise ValueError(
                f"valuation.owners: {min(clashes)} is also a site that it does not own"
            )
        return self
