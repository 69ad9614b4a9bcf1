"""A site's privacy budget: journalled before each upload, and added up over its studies."""

import asyncio
from collections.abc import Iterator
from contextlib import closing

from institution_agent.home import AgentHome
from institution_agent.home_journal import HomeJournal, Total
from institution_agent.learner import Learner
from safe_tui.errors import InputError
from safe_tui.federation.history import statements as said
from safe_tui.federation.history.state import StudyState

_HEADS = "heads"


async def spend(
    home_journal: HomeJournal, cohort: str, learner: Learner, opened: said.Opened
) -> said.Spent | None:
    """Charge for a round's upload. At most one is ever made, so a retry costs nothing more."""
    privacy = learner.study.privacy
    if privacy.epsilon is None:
        home_journal.spend(opened.study, "all", cohort, None)
        return None
    upload = _HEADS if opened.stage == "head" else str(opened.round)
    made = {*home_journal.uploads(opened.study), upload}
    epsilon = await asyncio.to_thread(learner.spent, len(made - {_HEADS}), _HEADS in made)
    home_journal.spend(opened.study, upload, cohort, (epsilon, privacy.delta))
    return said.Spent(
        epsilon=epsilon, in_all=epsilon + home_journal.total(cohort, opened.study).epsilon
    )


def require_same_rows(state: StudyState, approved: said.Approval, rows: int) -> None:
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
