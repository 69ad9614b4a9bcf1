"""A site has a part in at most one secure sum from each starting point, in all its studies.

Training is deterministic, so two sums from one model give a site's update by subtraction. A plain
round's average is such a sum too.
"""

from institution_agent.home_journal import HomeJournal
from safe_tui.errors import SafeError
from safe_tui.federation.history.state import Round, StudyState
from safe_tui.trust.envelope import canonical_json
from safe_tui.trust.signing import sha256


class SecondSumError(SafeError):
    def __init__(self) -> None:
        super().__init__(
            "This site has already had a part in a sum of other sites or rows from this same model "
            "or seed. The difference of the two could reveal an update, so the agent has stopped.",
            "If this is a new study, ask the coordinator for one with a new training.seed. "
            "If not, tell the other sites.",
        )


def require_first(
    home_journal: HomeJournal, state: StudyState, current: Round, *, record: bool
) -> None:
    """Of a secure round that has closed, or a plain one that is open."""
    secure, opened = bool(current.attempt), current.opened
    if current.attempt:
        rows = {current.attempt.seats[site]: each.rows for site, each in current.counted.items()}
    else:
        rows = {state.members[s].seated or s: state.members[s].rows or 0 for s in opened.asked}
    sites = sha256(canonical_json(rows))
    # The same weights can be saved under another digest, so the seed is remembered too.
    starts = opened.parent, f"seed {state.study.training.seed}, round {opened.round}"
    for start in starts:
        if any(other != sites and (secure or was) for other, was in home_journal.sums(start)):
            raise SecondSumError
    if record:
        home_journal.add_sum(starts, sites, secure=secure)
