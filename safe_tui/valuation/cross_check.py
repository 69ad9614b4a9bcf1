"""Sets each judge's word on itself beside what the other judges say of it.

Leaving a judge's word on itself out is no cure for a lie: its patients are part of the test rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from safe_tui.valuation.evidence import Floats
from safe_tui.valuation.limits import Per
from safe_tui.valuation.opinions import Panel
from safe_tui.valuation.results import Flag

_SURE_Z = 3.0  # stricter than 95%, because every judge is tested
_UNSEEN_DISPERSION = 1.5  # one peer cannot show how far hospitals differ, and they do


@dataclass(frozen=True)
class CrossCheck:
    judge: str
    player: int
    peers: float
    """Its value by its peers' reports."""
    leads: tuple[float, float]
    """How far it is above the average head: by its own report, and by its peers'."""
    is_above: bool
    """Whether its word on itself is surely above its peers'."""

    def flag(self) -> Flag:
        evidence = (
            f"As a judge, {self.judge} puts its own head at {self.leads[0]:+.4f} from the average "
            f"head, and the other judges put it at {self.leads[1]:+.4f}. Its patients may differ "
            "from theirs; a replay can tell."
        )
        return Flag(kind="self-favouring", evidence=evidence)


def cross_checks(
    panel: Panel, player_of: Mapping[str, int], per: Per, parts: Floats
) -> Iterator[CrossCheck]:
    """`player_of` gives the place under which a judge is valued. Judges of one owner are no peers.

    `parts` is each player's chance of joining first. A judge could widen its own errors to escape,
    so only its peers' reports set the bar.
    """
    opinions, weights = panel.opinions.values(), panel.weights
    said = np.array([opinion.under(per).values for opinion in opinions])
    own = np.array([player_of.get(judge, -1) for judge in panel.opinions])
    # Where a judge's patients are easier to predict, all its values are higher. Leads are not.
    lead = np.eye(len(parts)) - parts[:, None]
    leads = said @ lead.T
    spreads = [(lead @ each.spread(per).covariance() @ lead.T).diagonal() for each in opinions]
    variances = weights[:, None] * np.array(spreads) + 1e-10
    checked = [at for at, player in enumerate(own) if player >= 0 and (own != player).any()]

    def over_peers(figures: Floats, at: int) -> float:
        return float(np.average(figures[:, own[at]], weights=weights * (own != own[at])))

    excess = {at: leads[at, own[at]] - over_peers(leads, at) for at in checked}
    for at in checked:
        peers = own != own[at]
        variance = over_peers(variances, at) * (1 / weights[at] + 1 / weights[peers].sum())
        variance *= _dispersion(leads[peers], variances[peers], weights[peers])
        # A head suits its own hospital best, and how much shows in the other judges' reports.
        others = [each for other, each in excess.items() if peers[other]]
        usual = max(float(np.median(others)), 0) if len(others) > 1 else 0
        yield CrossCheck(
            judge=list(panel.opinions)[at],
            player=int(own[at]),
            peers=over_peers(said, at),
            leads=(float(leads[at, own[at]]), over_peers(leads, at)),
            is_above=bool(excess[at] - usual > _SURE_Z * np.sqrt(variance)),
        )


def _dispersion(leads: Floats, variances: Floats, weights: Floats) -> float:
    """How many times more the judges differ than their test patients' luck explains."""
    if len(leads) < 2:
        return _UNSEEN_DISPERSION
    apart = leads - np.average(leads, axis=0, weights=weights)
    expected = variances.mean(axis=0).sum() * (len(leads) - 1)
    return max(float(weights @ np.square(apart).sum(axis=1) / expected), 1)
