"""The table of metrics. A metric is a subclass of `metric.Metric`, and a line in `METRICS`."""

import pkgutil
from collections import UserDict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safe_tui.valuation.metrics.metric import Metric


class _LazyTable(UserDict[str, Any]):
    """Holds classes or their addresses, so that to list or check names loads no NumPy."""

    def __getitem__(self, name: str) -> "type[Metric]":
        entry = self.data[name]
        metric: type[Metric] = pkgutil.resolve_name(entry) if isinstance(entry, str) else entry
        return metric


METRICS = _LazyTable(
    {
        "accuracy": f"{__name__}.accuracy:Accuracy",
        "balanced-accuracy": f"{__name__}.accuracy:BalancedAccuracy",
        "auroc": f"{__name__}.auroc:Auroc",
        "brier": f"{__name__}.brier:Brier",
        "f1": f"{__name__}.f1:MacroF1",
        "log-loss": f"{__name__}.log_loss:LogLoss",
        "c-index": f"{__name__}.c_index:CIndex",
        "squared-error": f"{__name__}.squared_error:SquaredError",
    }
)


def metrics_for(outcome: str) -> list[str]:
    """The names of the metrics that suit a game of this outcome. The first is its default."""
    return [name for name in METRICS if METRICS[name].outcome == outcome]
