"""The ledger of a real study whose sites judge, and the reports that may not enter it."""

import asyncio
import json

import pytest

from coordinator.home import StudyFiles
from coordinator.study.valuing import judged_result
from safe_tui.errors import AccessError, OutOfTurnError, PeerError
from safe_tui.homes.status import status_json, status_lines
from safe_tui.ledger import statements
from safe_tui.ledger.statements import PAYLOAD_TYPE, Closed, Reported
from safe_tui.protocol import replay
from safe_tui.report import render_report
from safe_tui.trust.signing import Envelope
from tests.consortium import SITES, running, until
from tests.judges.studies import FOUR, holding_reports, judged_study
from tests.protocol.test_rules import first, state_after


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """West is no judge."""
    folder = tmp_path_factory.mktemp("judged")
    study = judged_study(folder, "report.table_1=true", sites=FOUR, small=("west",))
    asyncio.run(study.run())
    return study


@pytest.fixture(scope="module")
def entries(study):
    return (study.export("bundle") / "ledger.jsonl").read_bytes().splitlines()


def forged(study, entry, change, signer=None):
    """The entry with `change` made to its JSON, and signed by the party that it names."""
    said = json.loads(replay.decode(entry)[0].payload)
    change(said)
    is_by_site = said["kind"] in ("report", "approval")
    home = signer or (study.agent_home(said["site"]) if is_by_site else study.home)
    key = home.identity().signing_key
    return Envelope.sign(PAYLOAD_TYPE, json.dumps(said).encode(), key).encode()


def setting(path, value):
    def change(said):
        *parents, last = path.split(".")
        for parent in parents:
            said = said[parent]
        said[last] = value

    return change


def every_list(remake):
    """Of the opinion."""

    def change(said):
        for key, part in said.items():
            if isinstance(part, dict):
                change(part)
            elif isinstance(part, list):
                said[key] = remake(part)

    return lambda said: change(said["report"]["opinion"])


def test_no_entry_can_be_entered_twice_or_left_out(entries):
    state = replay.begin(entries[0])
    for at, entry in enumerate(entries[1:], 1):
        replay.record(state, replay.admit(state, entry))
        for earlier in entries[: at + 1]:
            with pytest.raises(PeerError):
                replay.admit(state, earlier)
    for at in range(1, len(entries) - 2):  # a study may finish without the sum of its measures
        with pytest.raises(PeerError):
            state_after(entries[:at] + entries[at + 1 :])


@pytest.mark.parametrize(
    ("kind", "change", "fault"),
    [
        ("report", every_list(lambda each: each[:-1]), "does not value each head"),
        ("report", every_list(lambda each: [*each, 0]), "does not value each head"),
        ("report", every_list(lambda each: []), "does not value each head"),
        ("report", setting("report.opinion.weight", 61), "more weight than it has test rows"),
        ("report", setting("site", "west"), "west was not asked"),
        ("report", setting("parent", "0" * 64), "another parent model"),
        ("report", setting("round", 2), "is not open"),
        ("approval", setting("judges", {"rows": 9, "patients": 9}), "cannot judge"),
        ("approval", setting("judges", {"rows": 20, "patients": 30}), "cannot judge"),
        ("measured", setting("classes", [10**6, 10**6]), "its classes are not those"),
        ("finished", setting("games", ["0" * 64]), "the judges hold the games"),
    ],
)
def test_a_well_signed_statement_that_breaks_a_rule_is_refused(study, entries, kind, change, fault):
    at = first(entries, kind)
    with pytest.raises(OutOfTurnError, match=fault):
        replay.admit(state_after(entries[:at]), forged(study, entries[at], change))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("report.opinion.per_site.values", [0.1]),
        ("report.opinion.gain_spread.own", [0.1] * 5),
        ("report.opinion.alone", [float("nan")] * 4),
        ("report.opinion.alone", [1e300] * 4),
        ("report.opinion.weight", 0),
        ("report.opinion.per_site.engine", "stratified"),
        ("report.performance.class_rows", [3, 57]),
        ("report.labels", [0, 1]),
        ("report", None),
        ("kind", "update"),
    ],
)
def test_a_malformed_report_is_refused(study, entries, path, value):
    entry = entries[first(entries, "report")]
    with pytest.raises(PeerError, match="form of any known kind"):
        replay.decode(forged(study, entry, setting(path, value)))


def test_a_judge_reports_once_in_its_own_name_and_while_the_round_is_open(study, entries):
    at = first(entries, "report")
    other = forged(study, entries[at], setting("report.opinion.chance", 0.25))
    assert replay.admit(state_after(entries[:at]), other)
    for size, fault in ((at + 1, "already answered"), (at - 1, "not open"), (at + 4, "not open")):
        with pytest.raises(OutOfTurnError, match=fault):
            replay.admit(state_after(entries[:size]), other)
    for signer in (study.home, study.agent_home("west")):
        with pytest.raises(PeerError, match="did not sign"):
            replay.admit(state_after(entries[:at]), forged(study, other, dict, signer))


def test_a_judge_cannot_change_its_weight_once_judging_has_begun(study, entries):
    def larger(said):
        said.update(site="north", number=2, judges={"rows": 600, "patients": 600})

    approval = forged(study, entries[first(entries, "approval")], larger)
    with pytest.raises(OutOfTurnError, match="judging has begun"):
        replay.admit(state_after(entries[: first(entries, "report")]), approval)


def test_the_coordinator_cannot_pass_over_a_judge(study, entries):
    at = first(entries, "report")
    opened = forged(study, entries[at - 1], setting("asked", ["north", "south"]))
    with pytest.raises(OutOfTurnError, match="does not ask east"):
        replay.admit(state_after(entries[: at - 1]), opened)
    state, key = state_after(entries[: at + 2]), study.home.identity().signing_key
    closed = Closed(time=0, study=state.digest, stage="report", round=1, absent=state.awaited)
    with pytest.raises(OutOfTurnError, match="fewer than 3 sites answered"):
        replay.admit(state, statements.sign(closed, key))
    with pytest.raises(OutOfTurnError, match="not over yet"):
        replay.admit(state, entries[-1])


@pytest.mark.parametrize("liars", [1, 3])
@pytest.mark.parametrize(
    "change",
    [
        every_list(lambda each: [100] * len(each)),
        every_list(lambda each: [-100] * len(each)),
        every_list(lambda each: [0] * len(each)),
        every_list(lambda each: [100, -100, 1e-300, 0]),
        setting("report.opinion.alone_spread", None),
        setting("report.opinion.joining_spread", None),
        setting(
            "report.opinion.per_site",
            {"engine": "stratified", "values": [0.1] * 4, "sampling_errors": [-1] * 4},
        ),
        setting("report.performance", None),
    ],
)
def test_an_absurd_report_that_the_rules_let_in_cannot_stop_the_result(
    study, entries, change, liars
):
    at, files = first(entries, "report"), StudyFiles(study.home.current_study().path)
    lies = [forged(study, entry, change) for entry in entries[at : at + liars]]
    state = state_after([*entries[:at], *lies, *entries[at + liars : -1]])
    result = judged_result(files, state)
    replay.advance(state, statements.sign(result, study.home.identity().signing_key))
    shares = [site.share for site in state.ending.assessment.sites]
    assert sum(shares) == pytest.approx(1) and min(shares) >= 0
    json.dumps(status_json(state, files), allow_nan=False)
    assert "nan" not in " ".join(status_lines(state, files)).split()
    assert "Who helps whose patients" in render_report(state, None, by_coordinator=True)


async def test_the_coordinator_serves_heads_to_judges_alone_and_takes_no_other_report(tmp_path):
    study = judged_study(tmp_path, small=("east",))
    study.network = holding_reports("north")
    async with study.coordinator():
        await study.enter(*SITES)
        agents = asyncio.gather(study.agent("north"), study.agent("south"))
        async with running(study.agent("east")):
            await until(lambda: study.live.reports)
        reported, state = study.live.judging.answers["south"].statement, study.live
        assert isinstance(reported, Reported)
        async with study.by_hand("east") as (site, link):
            with pytest.raises(AccessError, match="no such file"):
                await link.download(state.frozen.id, state.valued["north"].upload.plaintext, 2**20)
            for name, fault in (("east", "was not asked"), ("north", "only its own")):
                entry = site.sign(reported.model_copy(update={"site": name}))
                with pytest.raises(PeerError, match=fault):
                    await link.hand_in(state.frozen.id, entry)
        study.network.go_on.set()
        await asyncio.gather(agents, study.agent("east"))
    assert list(study.state().reports) == ["north", "south"]
