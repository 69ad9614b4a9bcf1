"""A real study's ledger, cut at some entry, and then what may not come next."""

import pytest

from safe_tui.errors import NewerFormatError, OutOfTurnError, PeerError
from safe_tui.ledger import statements
from safe_tui.ledger.statements import PAYLOAD_TYPE, BySite, Closed
from safe_tui.protocol import replay
from safe_tui.trust.signing import Envelope


@pytest.fixture(scope="module")
def entries(finished):
    return (finished.bundle / "ledger.jsonl").read_bytes().splitlines()


def state_after(entries):
    state = None
    for entry in entries:
        state, _ = replay.advance(state, entry)
    return state


def first(entries, kind):
    return next(at for at, entry in enumerate(entries) if replay.decode(entry)[1].kind == kind)


def test_no_entry_can_be_entered_a_second_time_at_any_later_point(entries):
    state = replay.begin(entries[0])
    for at, entry in enumerate(entries[1:], 1):
        replay.record(state, replay.admit(state, entry))
        for earlier in entries[: at + 1]:
            with pytest.raises(PeerError):
                replay.admit(state, earlier)
    assert state.phase == "finished"


def test_no_entry_can_be_left_out(entries):
    for at in range(1, len(entries) - 1):
        with pytest.raises(PeerError):
            state_after(entries[:at] + entries[at + 1 :])


@pytest.mark.parametrize(
    ("kind", "change", "fault"),
    [
        ("enrolled", {"site": "stranger"}, "was not invited"),
        ("approval", {"rows": 1_000_001}, "declares more than"),
        ("approval", {"number": 2}, "out of sequence"),
        ("approval", {"commitment": None}, "no commitment"),
        ("approval", {"patients": None}, "declares no patients"),
        ("approval", {"patients": 10**6}, "more than it has rows"),
        ("head", {"spent": None}, "does not declare an epsilon"),
        ("roster", {"seats": ()}, "not who has approved"),
        ("opened", {"asked": ("north", "east")}, "does not ask south"),
        ("opened", {"round": 2}, "that are due"),
        ("opened", {"stage": "update"}, "that are due"),
        ("opened", {"parent": "0" * 64}, "that are due"),
        ("update", {"round": 2}, "round 2 is not open"),
        ("update", {"kind": "head"}, "round of heads is not open"),
        ("closed", {"stage": "tally"}, "no tally is asked for"),
        ("opened", {"stage": "tally"}, "that are due"),
        ("update", {"parent": "0" * 64}, "another parent"),
        ("closed", {"absent": ("north",)}, "misnames the absent"),
        ("averaged", {"round": 2}, "no round is due to be averaged"),
        ("finished", {"model": "0" * 64}, "another model"),
    ],
)
def test_a_well_signed_statement_that_breaks_a_rule_is_refused(
    finished, entries, kind, change, fault
):
    at = first(entries, kind)
    statement = replay.decode(entries[at])[1]
    home = finished.agent_home(statement.site) if isinstance(statement, BySite) else finished.home
    entry = statements.sign(statement.model_copy(update=change), home.identity().signing_key)
    with pytest.raises(OutOfTurnError, match=fault):
        replay.admit(state_after(entries[:at]), entry)


def test_a_round_cannot_close_below_its_quorum(finished, entries):
    state = state_after(entries[: first(entries, "closed") - 1])
    closed = Closed(time=0, study=state.digest, stage="head", round=1, absent=state.awaited)
    with pytest.raises(OutOfTurnError, match=f"fewer than 3 sites answered; {state.awaited[0]}"):
        replay.admit(state, statements.sign(closed, finished.home.identity().signing_key))


def test_neither_side_can_sign_for_the_other(finished, entries):
    coordinator = finished.home.identity().signing_key
    site = finished.agent_home("north").identity().signing_key
    for kind, key in (("update", coordinator), ("closed", site)):
        at = first(entries, kind)
        with pytest.raises(PeerError, match="did not sign"):
            replay.admit(
                state_after(entries[:at]), statements.sign(replay.decode(entries[at])[1], key)
            )


def test_a_statement_that_two_parsers_could_read_differently_is_refused(finished, entries):
    envelope, _ = replay.decode(entries[first(entries, "approval")])
    payload = envelope.payload.replace(b'"rows":', b'"rows":1,"rows":')
    entry = Envelope.sign(PAYLOAD_TYPE, payload, finished.home.identity().signing_key)
    with pytest.raises(PeerError, match="one key twice"):
        replay.decode(entry.encode())


def test_a_study_of_a_newer_format_is_refused_as_such(finished, entries):
    payload = replay.decode(entries[0])[0].payload.replace(b'"format":2', b'"format":3', 1)
    entry = Envelope.sign(PAYLOAD_TYPE, payload, finished.home.identity().signing_key)
    with pytest.raises(NewerFormatError):
        replay.begin(entry.encode())
