"""Sites that drop out, a coordinator that lies, and sites that send nonsense."""

import itertools
import json
import random
from dataclasses import replace

import numpy as np
import pytest

from safe_tui.errors import AccessError, OutOfTurnError, PeerError
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.protocol.secure import messages, sums
from safe_tui.protocol.secure.board import Board
from safe_tui.protocol.secure.party import Party
from safe_tui.trust import masking, shamir
from safe_tui.trust.signing import Envelope, SigningKey
from tests.privacy.sitting import STEPS, Sitting, looks_uniform


def stripped(upload, masks):
    words = {name: tensor.copy() for name, tensor in upload.items()}
    masking.Masks((key, not added) for key, added in masks).apply(words["w"])
    return words


@pytest.mark.parametrize("steps", list(itertools.combinations_with_replacement(STEPS, 2)))
def test_two_of_seven_may_drop_at_any_steps_and_the_sum_is_the_survivors(steps):
    sitting = Sitting()
    drops = dict(zip(("site-1", "site-5"), steps, strict=True))
    sitting.play(drops=drops)
    uploaded = [s for s in sitting.sites if drops.get(s, "reveal") in ("confirmation", "reveal")]
    np.testing.assert_array_equal(sitting.mean(), sitting.plain_mean(uploaded))


@pytest.mark.parametrize("step", STEPS[:-1])
def test_with_fewer_than_the_threshold_no_site_takes_the_next_step(step):
    with pytest.raises(PeerError, match="too few sites"):
        Sitting().play(drops=dict.fromkeys(("site-0", "site-1", "site-2"), step))


def test_a_board_rebuilt_from_its_closed_steps_gives_the_same_sum():
    sitting = Sitting().play(drops={"site-2": "update"})
    mean = sitting.mean()
    sitting.board = Board(sitting.round, sitting.board.closed)
    np.testing.assert_array_equal(sitting.mean(), mean)


def test_an_upload_is_still_noise_once_its_own_mask_is_revealed():
    sitting = Sitting().play()
    party, upload = sitting.parties["site-0"], sitting.uploads["site-0"]
    own = (sums.own_mask(sitting.attempt, party.seed), True)
    assert (own[0], False) in sitting.board.leftover_masks()
    assert looks_uniform(upload) and looks_uniform(stripped(upload, [own]))
    assert not looks_uniform(sums.masked(sitting.updates["site-0"], WEIGHTS, 10, []))


def test_calling_a_site_dropped_whose_upload_came_does_not_open_that_upload():
    sitting = Sitting().play("update")
    del sitting.round.counted["site-0"]
    for step in ("confirmation", "reveal"):
        for site in sitting.round.counted:
            sitting.answer(site, step)
        sitting.board.close(step)
    np.testing.assert_array_equal(sitting.mean(), sitting.plain_mean(sitting.sites[1:]))
    attempt, victim = sitting.attempt, sitting.parties["site-0"]
    reveals = [messages.read(each, attempt) for each in sitting.board.closed["reveal"]]
    assert not any("site-0" in each.seeds for each in reveals)
    shares = {attempt.point(each.site): int(each.mask_keys["site-0"], 16) for each in reveals}
    others = {site: keys.mask for site, keys in victim.peers.items() if site != "site-0"}
    pairs = sums.pair_masks(attempt, "site-0", masking.element(shamir.combine(shares)), others)
    left = stripped(sitting.uploads["site-0"], pairs)
    assert looks_uniform(left)
    # Only the seed, which nobody revealed, was missing.
    bare = stripped(left, [(sums.own_mask(attempt, victim.seed), True)])
    due = sums.masked(sitting.updates["site-0"], WEIGHTS, sitting.rows["site-0"], [])
    np.testing.assert_array_equal(bare["w"], due["w"])


@pytest.mark.parametrize("deceived", range(1, 7))
def test_telling_two_stories_of_who_dropped_never_yields_both_kinds_of_share(deceived):
    sitting = Sitting().play("update")
    attempt, revealed = sitting.attempt, []
    stories = {s: sitting.sites[n >= 7 - deceived :] for n, s in enumerate(sitting.sites)}
    told = {s: sitting.parties[s].confirm(attempt, stories[s], sitting.keys[s]) for s in stories}
    for site, party in told.items():
        with pytest.raises(PeerError, match="was told of another"):
            party.reveal(attempt, [each.message for each in told.values()], sitting.keys[site])
        alike = [each.message for s, each in told.items() if stories[s] == stories[site]]
        if len(alike) < attempt.threshold:
            with pytest.raises(PeerError, match="too few sites confirmed"):
                party.reveal(attempt, alike, sitting.keys[site])
        else:
            message = party.reveal(attempt, alike, sitting.keys[site]).message
            revealed.append(messages.read(message, attempt))
    seeds = {site for each in revealed for site in each.seeds}
    assert seeds.isdisjoint(site for each in revealed for site in each.mask_keys)
    assert bool(revealed) == (deceived not in (3, 4))


def test_a_site_takes_no_step_twice():
    sitting = Sitting().play()
    attempt, key, closed = sitting.attempt, sitting.keys["site-3"], sitting.board.closed
    for party in (sitting.parties["site-3"], sitting.parties["site-3"].finish()):
        for step, arguments in (
            (party.deal, (closed["keys"], key)),
            (party.receive, (sitting.board.shares_for("site-3"),)),
            (party.mask, (sitting.updates["site-3"], WEIGHTS, 1)),
            (party.confirm, (sitting.sites[1:], key)),
            (party.reveal, (closed["confirmation"], key)),
        ):
            with pytest.raises(PeerError, match="out of turn"):
                step(attempt, *arguments)


@pytest.mark.parametrize("change", [{"parent": "f" * 64}, {"roster": "another"}])
def test_confirmations_of_another_parent_or_roster_do_not_count(change):
    sitting = Sitting().play("confirmation")
    attempt, (*true, last) = sitting.attempt, sitting.board.closed["confirmation"]
    other = messages.read(last, attempt).model_copy(update=change)
    shown = [*true, messages.sign(other, sitting.keys[other.site])]
    with pytest.raises(PeerError, match="was told of another"):
        sitting.parties["site-0"].reveal(attempt, shown, sitting.keys["site-0"])


def test_one_confirmation_shown_many_times_is_not_a_threshold():
    sitting = Sitting().play("confirmation")
    party = sitting.parties["site-0"]
    with pytest.raises(PeerError, match="repeated"):
        party.reveal(sitting.attempt, [party.message] * 5, sitting.keys["site-0"])


def test_a_site_deals_no_shares_to_keys_that_the_coordinator_made_or_replayed():
    sitting = Sitting().play("keys")
    attempt, (*true, _) = sitting.attempt, sitting.board.closed["keys"]
    earlier = replace(attempt, opened=attempt.opened.model_copy(update={"attempt": 2}))
    for false, fault in (
        (Party.begin(attempt, "site-6", SigningKey()), "not signed by a site"),
        (Party.begin(attempt, "invented", SigningKey()), "not signed by a site"),
        (Party.begin(earlier, "site-6", sitting.keys["site-6"]), "another round"),
    ):
        with pytest.raises(PeerError, match=fault):
            sitting.parties["site-0"].deal(attempt, [*true, false.message], sitting.keys["site-0"])


def test_shares_that_are_swapped_reflected_or_withheld_are_refused():
    sitting = Sitting().play("shares")
    party, true = sitting.parties["site-0"], sitting.board.shares_for("site-0")
    for shown, fault in (
        (true | {"site-1": true["site-2"]}, "site-1 do not open"),
        (true | {"site-1": sitting.board.shares_for("site-1")["site-0"]}, "site-1 do not open"),
        (true | {"site-1": b""}, "site-1 do not open"),
        (true | {"invented": true["site-1"]}, "stranger"),
        ({site: true[site] for site in sitting.sites[1:4]}, "too few"),
    ):
        with pytest.raises(PeerError, match=fault):
            party.receive(sitting.attempt, shown)


def test_a_site_confirms_no_survivor_that_it_did_not_mask_with():
    sitting = Sitting().play("update", {"site-6": "shares"})
    with pytest.raises(PeerError, match="dealt this site no shares"):
        sitting.parties["site-0"].confirm(sitting.attempt, sitting.sites, sitting.keys["site-0"])


def test_the_board_refuses_what_would_stop_the_other_sites():
    sitting = Sitting()
    board, first, key = sitting.board, sitting.parties["site-0"].message, sitting.keys["site-1"]
    board.post("site-0", first)
    own = messages.read(sitting.parties["site-1"].message, sitting.attempt)
    with pytest.raises(AccessError):
        board.post("site-1", first)
    for mask in ("00" * 32, own.cipher, messages.read(first, sitting.attempt).mask):
        with pytest.raises(PeerError):
            board.post("site-1", messages.sign(own.model_copy(update={"mask": mask}), key))
    sitting.play("keys", {"site-6": "keys"})
    with pytest.raises(OutOfTurnError):
        board.post("site-6", sitting.parties["site-6"].message)
    nothing = messages.Shares(**sitting.attempt.stamp, site="site-1", sealed={})
    with pytest.raises(PeerError, match="does not fit"):
        board.post("site-1", messages.sign(nothing, key))


def test_any_signed_nonsense_is_read_or_refused_with_a_peer_error():
    sitting, rng, refused = Sitting().play(), random.Random(0), 0
    valid = [each[0] for each in sitting.board.closed.values()]
    for _ in range(400):
        fields = json.loads(Envelope.decode(rng.choice(valid), messages.PAYLOAD_TYPE).payload)
        fields[rng.choice([*fields])] = rng.choice([None, -1, 1, "", "keys", [], {}, {"a": "b"}])
        payload = json.dumps(fields).encode()
        signed = Envelope.sign(messages.PAYLOAD_TYPE, payload, sitting.keys["site-0"]).encode()
        try:
            assert messages.read(signed, sitting.attempt).site == "site-0"
        except PeerError:
            refused += 1
    assert 300 < refused < 400


def test_the_largest_consortium_fits_the_limit_on_a_message():
    sealed = {f"{n:02}" + "\x01" * 62: "0" * 184 for n in range(99)}
    message = messages.Shares(study="d" * 64, round=1, attempt=1, site="a", sealed=sealed)
    assert len(messages.sign(message, SigningKey())) < messages.MOST_BYTES
