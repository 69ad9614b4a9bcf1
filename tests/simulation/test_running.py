import pytest

from institution_agent.commands import joining
from safe_tui.errors import SafeError
from safe_tui.simulation import running
from safe_tui.simulation.running import run_study
from safe_tui.simulation.scenario import Scenario, Source, prepare
from safe_tui.study.file import chosen_keys
from tests.consortium import DISTILLED
from tests.learning.samples import rows_of
from tests.simulation import samples


def scenario_of(*settings):
    return samples.scenario_of(DISTILLED, *settings)


@pytest.mark.parametrize(
    "settings",
    [
        ["privacy.secure_aggregation=true", DISTILLED],
        ["valuation.method=paper", "training.site_fraction=0.6", "training.aggregation=clipped"],
        ["privacy.secure_aggregation=false", "valuation.metric=balanced-accuracy", DISTILLED],
    ],
)
async def test_a_simulation_gives_the_model_and_values_of_the_networked_study(consortium, settings):
    real = consortium(*settings)
    async with real.coordinator():  # a simulation leaves out the rows that equal a test row too
        for site in real.sites:
            home, invite = real.agent_home(site), real.home.invite_file(site)
            await joining.join(home, invite, real.data_of(site), gave=real.test)
    state = await real.run(invite=False)
    source = Source([real.data_of(site) for site in real.sites], "sites", test=real.test)
    found = run_study(
        prepare(source, chosen_keys(None, "outcome", ["training.rounds=3", *settings]))
    )
    assert found.lineup.study == state.study
    assert found.model_digest == state.ending.model
    assert found.assessment == state.ending.assessment
    assert (found.federated, found.ensemble) == (state.last_average.scores, state.ending.ensemble)


@pytest.fixture
def played(monkeypatch):
    """The numbers of the rounds that were trained, and not read from the work folder."""
    numbers, total = [], running._total

    def play(step, inputs, sites, number, judges):
        numbers.append(number)
        return total(step, inputs, sites, number, judges)

    monkeypatch.setattr(running, "_total", play)
    return numbers


def test_a_longer_study_carries_on_from_a_shorter_one_and_redoes_a_damaged_round(tmp_path, played):
    run_study(scenario_of("training.rounds=3"), work_dir=tmp_path)
    next(tmp_path.rglob("round-2.*")).write_bytes(b"cut short")
    longer = scenario_of("training.rounds=4")
    resumed = run_study(longer, work_dir=tmp_path)
    assert played == [1, 2, 3, 2, 4]
    fresh = run_study(longer)
    assert (resumed.model_digest, resumed.assessment) == (fresh.model_digest, fresh.assessment)


def test_a_checkpoint_is_never_taken_for_that_of_other_rows_or_settings(tmp_path):
    usual = scenario_of()
    others = [
        usual,
        Scenario(usual.study, {**usual.sites, "c": rows_of([2, 1] * 4, seed=7)}, usual.test),
        *map(scenario_of, ("training.seed=1", "training.fedprox=1.0", "valuation.method=paper")),
        scenario_of("valuation.method=paper", "heads.inverse_penalty=0.01"),
        scenario_of("valuation.metric=brier"),
        scenario_of("training.site_fraction=0.3"),
        scenario_of("training.site_fraction=0.3", "privacy.secure_aggregation=true"),
    ]
    for each in others:
        kept, fresh = run_study(each, work_dir=tmp_path), run_study(each)
        assert kept.game.to_bytes() == fresh.game.to_bytes()


def test_an_update_that_a_coordinator_would_refuse_stops_the_simulation():
    with pytest.raises(SafeError, match="diverged: the update of a in round"):
        run_study(samples.scenario_of("training.learning_rate=100", "training.weight_decay=1"))
