"""A judge's lie passes an offline audit, has an author, and fails a replay."""

import pytest

from institution_agent.commands.replaying import replay_site
from institution_agent.learner import Learner
from safe_tui.errors import InputError
from safe_tui.homes.status import result_lines, split_budget
from safe_tui.ledger.statements import Report
from safe_tui.report.page import render_report
from tests.consortium import seeded_keys
from tests.judges.studies import FOUR, audited, judged_study
from tests.judges.test_pooling import kinds, lying


class Lying(Learner):
    def answer(self, *given, **more):
        item = super().answer(*given, **more)
        if self.site == "south" and isinstance(item, Report):
            return item.model_copy(update={"opinion": lying(item.opinion, FOUR.index("south"))})
        return item


async def test_a_gross_lie_is_flagged_and_fails_replay(tmp_path):
    study = judged_study(tmp_path, sites=FOUR, learner=Lying)
    study.keys = {site: seeded_keys(site) for site in FOUR}
    state = await study.run()
    assert kinds(state.ending.assessment) == {"south": {"self-favouring"}}
    shown = "\n".join(result_lines(state, study.home.current_study()))
    assert "Flag on south: self-favouring" in shown and "by its peers" in shown
    with pytest.raises(InputError, match="self-favouring"):
        split_budget(state, "100")

    checked = await audited(study)
    assert not checked.failures and checked.values_checked
    page = render_report(state, checked, by_coordinator=False)
    assert "Who helps whose patients" in page and "south (self-favouring)" in page

    found = replay_site(study.agent_home("south"))
    assert (found.exit_code, found.first.item) == (1, "report")
    assert replay_site(study.agent_home("north")).exit_code == 0
