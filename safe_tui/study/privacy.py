"""The `[privacy]` section of a study."""

from pydantic import Field, StrictBool, StrictFloat

from safe_tui.extras import require
from safe_tui.records import Record
from safe_tui.study.defaults import RESNETS
from safe_tui.study.model import ModelSettings

LEAST_EPSILON = 0.05
"""The accountant reaches this at every delta, so no site finds out after the study is frozen."""


class PrivacySettings(Record):
    secure_aggregation: StrictBool = Field(
        False, description="The coordinator learns only each round's sum; needs 3 sites"
    )
    epsilon: StrictFloat | None = Field(
        None, gt=0, le=1000, description="Each site's budget for differential privacy; off if unset"
    )
    delta: StrictFloat = Field(1e-5, ge=1e-12, le=0.01, description="The delta of that budget")
    clip_norm: StrictFloat = Field(
        2.0, ge=0.001, le=1000, description="The longest gradient of one row, in an update"
    )
    head_share: StrictFloat = Field(
        0.5, ge=0.01, le=0.9, description="The part of the budget that goes to the heads"
    )

    def require_extra(self) -> None:
        """Raise `InputError` unless this machine can train with the study's privacy."""
        if self.epsilon is not None:
            require("privacy", "opacus")

    def check_fit(self, model: ModelSettings, class_weights: object) -> None:
        """Raise `ValueError` unless the model can be trained with differential privacy."""
        if self.epsilon is None:
            return
        if self.epsilon < LEAST_EPSILON:
            raise ValueError(
                f"privacy.epsilon: too small to calibrate noise for; use {LEAST_EPSILON} or more"
            )
        if model.kind in RESNETS and not model.freeze_backbone:
            raise ValueError(
                f"privacy.epsilon: the BatchNorm of {model.kind} mixes the rows of a batch, which "
                "differential privacy cannot cover; set model.freeze_backbone=true, "
                "or choose a model.kind without it (cnn, mlp or linear)"
            )
        if class_weights == "balanced":
            raise ValueError(
                "training.class_weights: balanced reads each site's own class counts, which "
                "privacy.epsilon does not cover; give the weights in the study, as in {ill = 5}"
            )
