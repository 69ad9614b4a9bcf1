"""A round of a study, with none of its messages."""

from collections.abc import Mapping

from safe_tui.data import Dataset
from safe_tui.errors import PeerError, SafeError
from safe_tui.federation.coefficients import aggregation, tensors
from safe_tui.federation.coefficients.tensors import Tensors
from safe_tui.learning.training import train
from safe_tui.study.seeds import sampled_sites
from safe_tui.study.settings import Study


class DivergedError(SafeError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"Training has diverged: {what} holds values that a coordinator would refuse.",
            "Check the data's units, or lower training.learning_rate.",
        )


def play_round(study: Study, parent: Tensors, sites: Mapping[str, Dataset], number: int) -> Tensors:
    """The next model, had only these sites been on the roster."""
    updates = []
    for site in sampled_sites(study, tuple(sites), number):
        update = train(study, parent, sites[site], site, number)
        require_sound(update, f"the update of {site} in round {number}")
        updates.append((update, len(sites[site].labels)))
    return aggregation.next_model(study, parent, updates)


def require_sound(upload: Tensors, what: str) -> None:
    try:
        tensors.check(upload, tensors.layout_of(upload))
    except PeerError:
        raise DivergedError(what) from None
