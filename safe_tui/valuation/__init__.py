"""Exact Shapley values of the sites behind an ensemble. Usable without the rest of SaFE.

game = Game(probabilities, labels)  # or Game.from_classifiers(fitted, features, labels)
for site in value(game).sites:
    print(site.name, site.value)
"""

import importlib
from typing import TYPE_CHECKING

from safe_tui.errors import InputError as InputError

if TYPE_CHECKING:
    from safe_tui.valuation.game import Game as Game
    from safe_tui.valuation.results import Assessment as Assessment
    from safe_tui.valuation.results import Cancelled as Cancelled
    from safe_tui.valuation.results import Progress as Progress
    from safe_tui.valuation.results import Valuation as Valuation
    from safe_tui.valuation.running.cluster import Cluster as Cluster
    from safe_tui.valuation.solving import assess as assess
    from safe_tui.valuation.solving import score as score
    from safe_tui.valuation.solving import value as value
else:
    # Names load on first use, so that `--help` and each worker import only what they need.
    _MODULES = {
        "Assessment": "results",
        "Cancelled": "results",
        "Cluster": "running.cluster",
        "Game": "game",
        "Progress": "results",
        "Valuation": "results",
        "assess": "solving",
        "score": "solving",
        "value": "solving",
    }
    __all__ = ["InputError", *_MODULES]

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
