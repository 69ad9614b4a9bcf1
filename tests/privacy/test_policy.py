import asyncio

import pytest

from institution_agent.commands import consent
from institution_agent.commands.checking import check_site
from institution_agent.commands.sent import account
from institution_agent.privacy.policy import Policy, PolicyError
from safe_tui.errors import InputError
from tests.consortium import PLAIN, SITES, TRAINING_FIRST, call, until, write_patients


def purposes(home):
    return [each.kind for each in account(home).sent]


@pytest.mark.parametrize(
    ("settings", "forbids", "allows"),
    [
        ([], "min_rows = 41", "min_rows = 40"),
        ([], "min_class_rows = 21", "min_class_rows = 10"),
        ([], "min_other_sites = 3", "min_other_sites = 2"),
        ([PLAIN, "training.quorum=2"], "min_other_sites = 2", "min_other_sites = 1"),
        ([PLAIN, "training.site_fraction=0.3"], "min_other_sites = 1", "min_other_sites = 0"),
        ([PLAIN], "require_secure_aggregation = true", "require_secure_aggregation = false"),
        ([], "max_epsilon = 100", "format = 1"),
        (["privacy.epsilon=4"], "max_epsilon = 3.9", "max_epsilon = 4"),
        (
            ["privacy.epsilon=4", "privacy.delta=0.001"],
            "max_delta = 1e-4\nmax_epsilon = 4",
            "max_delta = 1e-3\nmax_epsilon = 4",
        ),
    ],
)
async def test_the_agent_names_the_rule_that_a_study_breaks_and_sends_nothing(
    consortium, settings, forbids, allows
):
    study, rule = consortium(*settings), f"by its rule {forbids.split()[0]}:"
    home = study.agent_home("north")
    async with study.coordinator():
        state, _ = await study.join("north")
        home.policy_file.write_text(forbids)
        with pytest.raises(PolicyError, match=rule):
            await asyncio.to_thread(consent.approve, home, state.digest, "exact-uploads")
        assert any(rule in line for line in check_site(home).obstacles)
        assert (purposes(home), study.live.members["north"].rows) == (["enrolment"], None)
        home.policy_file.write_text(allows)
        await asyncio.to_thread(consent.approve, home, state.digest, "exact-uploads")
        assert study.live.members["north"].rows == 40


async def test_fewer_than_ten_rows_are_refused_by_default_already_at_join(consortium, tmp_path):
    study, few = consortium(), write_patients(tmp_path / "few.csv", 9, seed=1)
    home, invite = study.agent_home("north"), study.home.invite_file("north")
    async with study.coordinator():
        arguments = "join", home.path, "--invite", invite, "--data", few
        refused = await asyncio.to_thread(call, "agent", *arguments, code=2)
    assert "min_rows: there are fewer than 10" in " ".join(refused.stderr.split())
    assert Policy.read(home.policy_file) == Policy()


async def test_a_policy_put_in_place_before_join_is_kept(consortium):
    study = consortium()
    home = study.agent_home("north")
    home.path.mkdir(parents=True)
    home.policy_file.write_bytes("min_rows = 500\r\n".encode("utf-16"))
    async with study.coordinator():
        with pytest.raises(PolicyError, match="fewer than 500"):
            await study.enter("north")


async def test_join_refuses_a_policy_that_was_cut_short_and_replaces_one_that_is_deleted(
    consortium,
):
    study = consortium()
    home, invite = study.agent_home("north"), study.home.invite_file("north")
    home.path.mkdir(parents=True)
    home.policy_file.touch()
    arguments = "join", home.path, "--invite", invite, "--data", study.data_of("north")
    async with study.coordinator():
        refused = await asyncio.to_thread(call, "agent", *arguments, code=2)
        assert "holds no setting" in " ".join(refused.stderr.split())
        home.policy_file.unlink()
        await asyncio.to_thread(call, "agent", *arguments)
    assert "min_rows = 10" in home.policy_file.read_text()


async def test_a_sum_that_shrinks_below_the_floor_stops_the_site_but_lets_it_withdraw(consortium):
    sites = (*SITES, "west")
    study = consortium(*TRAINING_FIRST, sites=sites)
    home = study.agent_home("north")
    async with study.coordinator():
        await study.join("north")
        home.policy_file.write_text("min_other_sites = 3")
        await study.enter(*sites)
        await study.admin("revoke", "west")
        await until(lambda: study.live.training and len(study.live.training[0].opened.asked) == 3)
        with pytest.raises(PolicyError, match="may hold only 2 other"):
            await study.agent("north")
        await asyncio.to_thread(consent.withdraw, home)
    assert purposes(home) == ["enrolment", "approval", "withdrawal"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MIN_ROWS = 50", "Did you mean min_rows"),
        ("max_epsilom = 1", "Did you mean max_epsilon"),
        ("[policy]\nmin_rows = 50", "has no key policy"),
        ('require_secure_aggregation = "yes"', "require_secure_aggregation: .* boolean"),
        ("max_epsilon = 0,5", "not valid TOML"),
        ("min_rows =\xa050", "line 1, column 11.*no-break spaces"),
        ("max_epsilon = nan", "max_epsilon"),
        ("format = 2", "newer SaFE"),
        ("", "holds no setting.*delete it and run `safe-agent join`"),
        ("\ufeff\r\n", "holds no setting"),
        ("# This site's own limits. No study can", "holds no setting"),
    ],
)
def test_a_policy_that_is_mistyped_is_never_taken_for_a_weaker_one(tmp_path, text, message):
    (file := tmp_path / "policy.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Policy.read(file)
