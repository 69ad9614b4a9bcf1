"""How much of the training each site took part in. That scales its gain."""

from fractions import Fraction

from safe_tui.protocol.state import StudyState


def part_of(state: StudyState, site: str) -> Fraction:
    """The part of the closed rounds that it answered, of all but those whose draw passed it over.

    So a round from before it joined counts against it, and a site that was never drawn has 1.
    """
    due = [each for each in state.training if each.closed and site not in each.passed_over]
    return Fraction(sum(site in each.counted for each in due), len(due)) if due else Fraction(1)


def took_part(state: StudyState) -> dict[str, float]:
    """By the name under which each site is valued.

    An owner has the mean over its sites' patients, so a small site cannot stand in for a large one.
    """
    teams: dict[str, dict[str, int]] = {}
    for site, head in state.valued.items():
        teams.setdefault(state.study.valuation.player(site), {})[site] = head.patients
    return {
        player: float(
            sum(part_of(state, s) * size for s, size in team.items()) / sum(team.values())
        )
        for player, team in teams.items()
    }
