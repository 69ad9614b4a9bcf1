"""A site's privacy budget: journalled before each upload, and added up over its studies."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from institution_agent.home import AgentHome
from institution_agent.home_journal import HomeJournal, Total
from institution_agent.learner import Learner
from safe_tui.errors import InputError
from safe_tui.ledger.statements import Approval, Spent
from safe_tui.protocol.state import Round, StudyState


async def spend(
    home_journal: HomeJournal, cohort: str, learner: Learner, state: StudyState, current: Round
) -> Spent | None:
    """Charge for a round's upload. At most one is ever made, so a retry costs nothing more."""
    privacy = state.study.privacy
    if privacy.epsilon is None:
        home_journal.spend(state.digest, "all", cohort, None)
        return None
    upload = current.step.round_name(current.number)
    made = {*home_journal.uploads(state.digest), upload}
    parts = Counter(
        str(each.step.budget_part)
        for each in state.rounds.values()
        if each.step.round_name(each.number) in made
    )
    epsilon = await asyncio.to_thread(learner.spent, parts)
    home_journal.spend(state.digest, upload, cohort, (epsilon, privacy.delta))
    return Spent(epsilon=epsilon, in_all=epsilon + home_journal.total(cohort, state.digest).epsilon)


def require_same_rows(state: StudyState, approved: Approval, rows: int) -> None:
    """The noise and its accounting both rest on the row count, from the first step of training."""
    has_begun = state.members[approved.site].first_roster
    if state.study.privacy.epsilon and has_begun and rows != approved.rows:
        raise InputError(
            f"This study's privacy budget is being spent on {approved.rows:,} rows, and the data "
            "now has another number.",
            "Go back to the approved file, and keep the new one for the next study. If it is that "
            "file, finish the study with the release of SaFE that approved it.",
        )


def spent_by(home: AgentHome) -> Total:
    with closing(HomeJournal(home)) as home_journal:
        return home_journal.total(home.manifest().cohort)


def budget_lines(total: Total) -> Iterator[str]:
    if total.studies:
        studies = "1 study" if total.studies == 1 else f"{total.studies} studies"
        yield f"epsilon {total.epsilon:.3g} at delta {total.delta:.2g}, over {studies}"
        if total.uncovered:
            yield f"not covered: {total.uncovered} more without differential privacy"
