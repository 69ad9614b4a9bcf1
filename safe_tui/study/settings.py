"""Every key of a study. The descriptions become the comments of `study.toml`."""

from collections.abc import Callable, Mapping
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from safe_tui.records import Record
from safe_tui.study.defaults import with_defaults
from safe_tui.study.image_schema import ImageSchema
from safe_tui.study.model import ModelSettings
from safe_tui.study.privacy import PrivacySettings
from safe_tui.study.schema import MAX_CLASSES, Name, TableSchema
from safe_tui.study.sites import FEWEST_IN_SECURE_SUM, MOST_SITES, SiteName, threshold
from safe_tui.study.valuing import HeadSettings, ValuationSettings

MOST_ROWS_IN_ALL = 2**24 - 1
"""FedAvg's integer sums could overflow beyond this."""
MOST_BATCH_VALUES = 2**26

Schema = TableSchema | ImageSchema
_ClassWeights = Annotated[
    dict[Name, Annotated[StrictFloat, Field(gt=0, le=1000)]], Field(max_length=MAX_CLASSES)
]


class TrainingSettings(Record):
    rounds: StrictInt = Field(20, ge=1, le=10_000, description="Rounds of FedAvg")
    local_epochs: StrictInt = Field(
        2, ge=1, le=100, description="Passes over a site's rows a round"
    )
    batch_size: StrictInt = Field(32, ge=1, le=65_536, description="Rows in a step")
    optimiser: Literal["sgd", "adam"] = Field("sgd", description="sgd, or adam (AdamW)")
    learning_rate: StrictFloat = Field(0.1, gt=0, le=100, description="Step size")
    momentum: StrictFloat = Field(0.0, ge=0, lt=1, description="Momentum of sgd")
    weight_decay: StrictFloat = Field(0.01, ge=0, le=1, description="L2 penalty on the weights")
    class_weights: Literal["equal", "balanced"] | _ClassWeights = Field(
        "equal", description="equal, balanced by each site's own counts, or as in {ill = 5}"
    )
    fedprox: StrictFloat = Field(
        0.0, ge=0, le=100, description="FedProx's mu: the pull towards the round's global model"
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="auto, cpu or cuda; a site overrides it with SAFE_DEVICE"
    )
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
    aggregation: Literal["mean", "clipped", "median"] = Field(
        "mean", description="mean (FedAvg); against poisoning, clipped or median"
    )
    max_step: StrictFloat | None = Field(
        None, gt=0, description="The longest step of a site when clipped; the median one if unset"
    )
    keep_updates: StrictBool = Field(
        False, description="Keep every update, so that an auditor can recompute each average"
    )

    @field_validator("class_weights", mode="wrap")
    @classmethod
    def _name_every_form(cls, weights: object, read: Callable[[object], object]) -> object:
        try:
            return read(weights)
        except ValidationError:
            raise ValueError(
                "must be equal, balanced, or each class's weight (over 0, up to 1000): {ill = 5}"
            ) from None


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
    data: Schema

    @property
    def method(self) -> Literal["distilled", "paper"]:
        """How the heads are made."""
        if self.valuation.method != "auto":
            return self.valuation.method
        return "distilled" if self.privacy.epsilon is None else "paper"

    @property
    def votes_by_size(self) -> bool:
        weighting = self.valuation.weighting
        return self.method == "distilled" if weighting == "auto" else weighting == "size"

    def against_secure_aggregation(self) -> str | None:
        """Why this study cannot use it, if so."""
        if len(self.sites) < FEWEST_IN_SECURE_SUM:
            return f"it needs at least {FEWEST_IN_SECURE_SUM} sites"
        if self.training.aggregation != "mean":
            return f"training.aggregation = {self.training.aggregation} must read each update"
        return "training.keep_updates keeps each update" if self.training.keep_updates else None

    def quorum_of(self, asked: int, *, secure: bool) -> int:
        """How many of the sites that are asked must answer."""
        agreed = min(self.training.quorum or asked, asked)
        return max(agreed, threshold(asked), FEWEST_IN_SECURE_SUM) if secure else agreed

    @model_validator(mode="before")
    @classmethod
    def _suit_the_model(cls, keys: object) -> object:
        if not isinstance(keys, Mapping):
            return keys
        data = keys.get("data")
        size = data.get("size") if isinstance(data, Mapping) else getattr(data, "size", None)
        is_sound = isinstance(size, list | tuple) and all(isinstance(n, int) for n in size)
        return with_defaults(keys, tuple(size or ()) if is_sound else None)

    @field_validator("data", mode="before")
    @classmethod
    def _read_by_kind(cls, data: object) -> Schema:
        """Chosen here, so that a fault is named once, and by the key that the file has."""
        kind = data.get("kind") if isinstance(data, Mapping) else getattr(data, "kind", None)
        if kind not in (None, "table", "image"):
            raise ValueError('kind must be "table" or "image"')
        return (ImageSchema if kind == "image" else TableSchema).model_validate(data)

    @model_validator(mode="after")
    def _training_fits_the_data(self) -> Self:
        data, training = self.data, self.training
        self.model.check_fit(data)
        if isinstance(data, ImageSchema) and training.batch_size * data.width > MOST_BATCH_VALUES:
            most = MOST_BATCH_VALUES // data.width
            raise ValueError(f"training.batch_size: at this data.size, the limit is {most:,}")
        if isinstance(weights := training.class_weights, dict) and (
            strangers := set(weights).difference(data.classes)
        ):
            raise ValueError(f"training.class_weights: no class is named {min(strangers)}")
        return self

    @model_validator(mode="after")
    def _privacy_can_be_kept(self) -> Self:
        self.privacy.check_fit(self.model, self.training.class_weights)
        if self.privacy.epsilon is not None and self.method == "distilled":
            raise ValueError(
                "valuation.method: a distilled head learns from a model that privacy.epsilon "
                "does not cover; use auto or paper"
            )
        if self.privacy.secure_aggregation and (obstacle := self.against_secure_aggregation()):
            raise ValueError(f"privacy.secure_aggregation: {obstacle}")
        return self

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
