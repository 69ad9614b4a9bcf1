import asyncio

import pytest

from institution_agent.learner import Learner
from safe_tui.audit.auditing import audit
from safe_tui.errors import InputError
from safe_tui.homes.status import result_lines, split_budget, status_json
from safe_tui.outcomes import outcome_of
from safe_tui.outcomes.classification import ClassScores
from tests.learning.samples import study_of


@pytest.mark.parametrize(
    ("scores", "collapsed"),
    [
        ([(0.1, 0.5), (0.6, 0.8), (0.55, 0.75), (0.9, 0.95)], []),
        ([(0.9, 0.95), (0.6, 0.95), (0.9, 0.8), (0.9, 0.95)], [2, 3]),
        ([(0.5, 0.2), (0.5, 0.5), (0.5, 0.6)], [1]),
        ([(0.5, 0.5)] * 3, [3]),
        ([(0.9, None), (0.8, None), (0.5, None)], [3]),
    ],
)
def test_a_fall_is_a_collapse_and_a_slow_start_is_not(scores, collapsed):
    outcome, best, found = outcome_of(study_of(2).data), {"accuracy": 0, "auroc": 0}, []
    for number, (accuracy, auroc) in enumerate(scores, 1):
        best = {
            "accuracy": max(best["accuracy"], accuracy),
            "auroc": max(best["auroc"], auroc or 0),
        }
        now = ClassScores(accuracy=accuracy, auroc=auroc)
        found += [number] * outcome.has_collapsed(now, best, is_last=number == len(scores))
    assert found == collapsed


@pytest.mark.parametrize(
    ("setting", "wrecked"),
    [
        ("training.keep_updates=true", [3]),
        (None, [3]),
        ("training.aggregation=median", []),
        ("training.aggregation=clipped", []),
    ],
)
async def test_a_poisoned_round_is_flagged_in_every_mode_or_else_blunted(
    consortium, setting, wrecked
):
    class Poisoning(Learner):
        def answer(self, step, number, *rest):
            update = super().answer(step, number, *rest)
            if (self.site, step.name, number) == ("north", "update", 3):
                return update | {"classifier.weight": -50 * update["classifier.weight"]}
            return update

    settings = (setting, "training.keep_updates=true") if setting else ()
    study = consortium(*settings, learner=Poisoning)
    state, folder = await study.run(), study.home.current_study()
    assert status_json(study.state("south"), folder)["wrecked_rounds"] == wrecked
    assert any("collapsed in round 3" in line for line in result_lines(state, folder)) == bool(
        wrecked
    )
    assert ("collapsed in round 3" in (folder.results / "report.html").read_text()) == bool(wrecked)
    if wrecked:
        with pytest.raises(InputError, match="add --allow collapsed-round"):
            split_budget(state, "100", {"no-gain"})
    assert sum(split_budget(state, "100", {"no-gain", "collapsed-round"}).values()) == 100
    assert (state.last_average.scores.auroc > 0.8) == (not wrecked)
    report = audit(await asyncio.to_thread(study.export, "bundle"))
    assert report.ok
    assert any("of the signed updates" in line for line in report.proved) == bool(setting)
