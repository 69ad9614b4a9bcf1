"""A site has a part in at most one secure sum of a step from each start, in all its studies.

Training is deterministic, so two sums from one model give a site's update by subtraction. A plain
round's average is such a sum too, and a site cannot know who will be in it.
"""

from institution_agent.home_journal import HomeJournal
from safe_tui.errors import SafeError
from safe_tui.protocol.state import Round, StudyState
from safe_tui.steps import SummedStep
from safe_tui.trust.signing import canonical_json, sha256

_PLAIN = "plain"
"""Plain sums may differ from each other, since they hide nothing."""


class SecondSumError(SafeError):
    def __init__(self) -> None:
        super().__init__(
            "This site has already had a part in another sum from this same model or seed. "
            "The difference of the two could reveal an update, so the agent has stopped.",
            "If this is a new study, ask the coordinator for one with a new training.seed. "
            "If not, tell the other sites.",
        )


def require_first(
    home_journal: HomeJournal, state: StudyState, current: Round, *, record: bool
) -> None:
    """Of a secure round that has closed, or a plain one that is open."""
    if not isinstance(current.step, SummedStep):
        return
    tag, sites = current.step.tag(), _PLAIN
    if attempt := current.attempt:
        rows = {attempt.seats[site]: each.rows for site, each in current.counted.items()}
        sites = sha256(canonical_json(rows))
    # The same weights can be saved under another digest, so the seed is remembered too.
    seed = f"seed {state.study.training.seed}, round {current.number}"
    starts = tag + current.opened.parent, tag + seed
    if any(home_journal.sum_from(start) not in (None, sites) for start in starts):
        raise SecondSumError
    if record:
        home_journal.add_sum(starts, sites)
