"""A regression: a linear model that is fitted exactly, and not by FedAvg."""

from safe_tui.models.architecture import Keys, Size
from safe_tui.models.linear import Linear


class Regression(Linear):
    description = "a regression"
    formats = (2,)
    dimensions = 0
    dtype = "float64"
    is_regression = True

    @classmethod
    def data_defaults(cls) -> Keys:
        return {"missing_values": "complete-cases", "clip": False}

    @classmethod
    def training_defaults(cls, size: Size) -> Keys:
        return {"rounds": 40}  # it takes some 25 to be sure of a separation in a large study
