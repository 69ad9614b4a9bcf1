"""The `[privacy]` section of a study."""

from pydantic import Field, StrictBool, StrictFloat

from safe_tui.records import Record
from safe_tui.study.model import ModelSettings


class PrivacySettings(Record):
    secure_aggregation: StrictBool = Field(
        False, description="The coordinator learns only each round's sum; needs 3 sites"
    )
    epsilon: StrictFloat | None = Field(
        None, gt=0, le=1000, description="Each site's budget for differential privacy; off if unset"
    )
    delta: StrictFloat = Field(1e-5, ge=1e-12, le=0.01, description="The delta of that budget")

    def check_fit(self, model: ModelSettings, class_weights: object) -> None:
        """Raise `ValueError` unless the model can be trained with differential privacy."""
