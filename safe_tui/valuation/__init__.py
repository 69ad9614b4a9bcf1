"""Exact Shapley values of the sites behind an ensemble. Usable without the rest of SaFE.

game = Game(probabilities, labels)  # or Game.from_classifiers(fitted, features, labels)
for site in value(game).sites:
    print(site.name, site.value)
"""

import importlib
from typing import TYPE_CHECKING

from safe_tui.errors import InputError

if TYPE_CHECKING:
    from safe_tui.valuation.assessing import assess
    from safe_tui.valuation.assessment import Assessment
    from safe_tui.valuation.game import Game
    from safe_tui.valuation.results import Cancelled, Progress, Valuation
    from safe_tui.valuation.running.cluster import Cluster
    from safe_tui.valuation.solving import score, value

__all__ = [
    "Assessment",
    "Cancelled",
    "Cluster",
    "Game",
    "InputError",
    "Progress",
    "Valuation",
    "assess",
    "score",
    "value",
]

# Names load on first use, so that `--help` and each worker process import only what they need.
_MODULES = {
    "Assessment": "assessment",
    "Cancelled": "results",
    "Cluster": "running.cluster",
    "Game": "game",
    "Progress": "results",
    "Valuation": "results",
    "assess": "assessing",
    "score": "solving",
    "value": "solving",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
