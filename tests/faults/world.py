"""Both pure protocols under seeded schedules that drop, delay and repeat messages, and crash.

The ledger's signatures, sealing and sockets are left out, so that thousands of studies take
seconds. What is durable is each ledger, the journals, the closed steps of a secure round and the
stored tensors; everything else dies in a crash.
"""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from coordinator import protocol as coordinator
from institution_agent import protocol as agent
from institution_agent.journal import Item
from safe_tui.errors import OutOfTurnError
from safe_tui.ledger.statements import Approval, Averaged, Enrolled, Finished, Masked, Upload
from safe_tui.models import tensors
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.outcomes import Scores
from safe_tui.protocol import replay, rules
from safe_tui.protocol.secure import messages, sums
from safe_tui.protocol.secure.board import Board
from safe_tui.protocol.secure.party import Party
from safe_tui.protocol.state import Member, StudyState
from safe_tui.steps import plan
from safe_tui.trust.signing import SigningKey, sha256
from safe_tui.valuation import Game, assess

DIGEST = "d" * 64
STAMP = {"time": 0, "study": DIGEST}
SCORES = Scores(accuracy=0, auroc=0)


class CrashError(Exception):
    pass


@cache
def key_of(site):
    return SigningKey(sha256(site.encode()))


@cache
def values_of(heads):
    ill = np.array([np.random.default_rng(int(digest, 16)).random(8) for _, digest in heads])
    return assess(Game(np.stack([1 - ill, ill], -1), [0, 1] * 4, sites=[site for site, _ in heads]))


def trained(parent, site, opened):
    pull = np.float32([ord(site[0]), opened.round + (opened.stage == "head")])
    return {"w": (parent["w"] + pull) / np.float32(3)}


def state_of(frozen, ledger):
    state = StudyState(
        frozen, DIGEST, {site: Member() for site in frozen.study.sites}, plan(frozen.study)
    )
    for statement in ledger:
        replay.record(state, replay.Admitted(statement, b""))
    return state


class World:
    def __init__(self, frozen, seed, unkindness):
        self.frozen, self.rng, self.unkindness = frozen, random.Random(seed), unkindness
        self.messages, self.ledger, self.mishaps = [], [], Counter()
        self.store = {frozen.first_model: {"w": np.float32([0, 1])}}
        self.state, self.waited = state_of(frozen, []), 0
        self.closed_steps, self.last_board, self.revealed = {}, None, []
        self.sites = [Site(self, name, rows) for rows, name in enumerate(frozen.study.sites, 5)]
        self.keys = {site.name: site.key.public for site in self.sites}

    def strikes(self, mishap):
        struck = self.rng.random() < self.unkindness
        self.mishaps[mishap] += struck
        return struck

    def write(self, change, *arguments):
        if self.strikes("crash before a write"):
            raise CrashError
        change(*arguments)
        if self.strikes("crash after a write"):
            raise CrashError

    def post(self, receiver, handle, *arguments):
        copies = 0 if self.strikes("drop") else 1 + self.strikes("duplicate")
        self.messages += [(receiver, handle, arguments)] * copies

    def run(self):
        for _ in range(100_000):
            if all(site.concluded for site in self.sites):
                return self.state
            if self.messages and self.rng.random() < 0.65:  # any of them: so delayed and reordered
                actor, act, arguments = self.messages.pop(self.rng.randrange(len(self.messages)))
            else:
                actor = self.rng.choice([self, *self.sites])
                act, arguments = actor.step, ()
            try:
                act(*arguments)
            except CrashError:
                actor.restart()
        pytest.fail("the study is stuck")

    def restart(self):
        self.state, self.waited = state_of(self.frozen, self.ledger), 0
        self.last_board = None

    @property
    def board(self):
        current = self.state.secure_round
        if current and not (self.last_board and self.last_board.round is current):
            self.last_board = Board(current, self.closed_steps.get(current.opened))
        return current and self.last_board

    def enter(self, statement):
        rules.check(self.state, statement)
        self.write(self.ledger.append, statement)
        replay.record(self.state, replay.Admitted(statement, b""))

    def put(self, content):
        self.write(self.store.__setitem__, digest := sha256(tensors.encode(content)), content)
        return digest

    def step(self):
        self.waited += 1
        board, online = self.board, self.frozen.study.sites
        match step := coordinator.next_action(self.state, 0, self.waited, online, board):
            case None:
                pass
            case coordinator.CloseStage(name):
                closed = {**board.closed, name: board.posted(name)}
                self.write(self.closed_steps.__setitem__, board.round.opened, closed)
                board.close(name)
                self.waited = 0
            case coordinator.Combine(closed):
                updates = [
                    (self.store[a.upload.plaintext], a.rows) for a in closed.counted.values()
                ]
                if board:
                    uploads, rows = zip(*updates, strict=True)
                    layout = tensors.layout_of(self.store[closed.opened.parent])
                    mean = sums.unmasked(
                        uploads, WEIGHTS, sum(rows), board.leftover_masks(), layout
                    )
                model = self.put(mean if board else WEIGHTS.total(updates))
                self.enter(Averaged(**STAMP, round=closed.opened.round, model=model, scores=SCORES))
            case coordinator.Value():
                heads = tuple((site, a.upload.plaintext) for site, a in self.state.valued.items())
                result = {"games": [DIGEST], "ensemble": SCORES, "assessment": values_of(heads)}
                self.enter(Finished(**STAMP, model=self.state.model, **result))
            case _:
                self.enter(step)
                self.waited = 0

    def on_statement(self, site, item, content):
        if not self.state.members[site.name].key:
            self.enter(Enrolled(**STAMP, site=site.name, key=key_of(site.name).public))
        try:
            rules.check(self.state, item.statement)
        except OutOfTurnError:
            self.post(site, site.on_reply, item.id, "refused", self.ledger[:])
            return
        if content:
            self.put(content)
        self.enter(item.statement)
        self.post(site, site.on_reply, item.id, "receipted", [])

    def on_exchange(self, site, party):
        board, outcome = self.board, "over"
        with suppress(OutOfTurnError):
            if board and board.post(site.name, party.message) not in board.closed:
                return
            if board and party.step == "shares":
                outcome = board.shares_for(site.name)
            elif board:
                outcome = board.closed[party.step]
        self.post(site, site.on_exchanged, party, board and board.attempt, outcome)

    def on_sync(self, site):
        self.post(site, site.on_entries, self.ledger[:])


class Site:
    def __init__(self, world, name, rows):
        self.world, self.name, self.ledger, self.contents, self.concluded = (
            world,
            name,
            [],
            {},
            False,
        )
        self.rows, self.key, self.party, self.updates = rows, key_of(name), None, {}
        self.journal = [self.item(0, Approval(**STAMP, site=name, rows=rows, number=1))]
        self.state = state_of(world.frozen, [])

    def item(self, number, statement):
        return Item(number, b"", statement, {}, None, "queued", None, None, None)

    def restart(self):
        self.state = state_of(self.world.frozen, self.ledger)
        self.record()

    def record(self):
        recorded = {id(statement) for statement in self.ledger}
        for item in self.journal:
            if id(item.statement) in recorded:
                self.journal[item.id] = replace(item, status="recorded")

    def settle(self, number, status):
        if (item := self.journal[number]).status == "queued":
            self.world.write(self.journal.__setitem__, number, replace(item, status=status))

    def step(self):
        world, unrecorded = (
            self.world,
            [i for i in self.journal if i.status not in ("recorded", "dropped")],
        )
        masking = agent.Masking(self.party, len(self.state.training) in self.updates, world.keys)
        match agent.next_task(self.state, self.name, unrecorded, masking, approved=True):
            case agent.Conclude():
                self.concluded = True
            case agent.Drop(item):
                self.settle(item.id, "dropped")
            case agent.Deliver(item):
                world.post(world, world.on_statement, self, item, self.contents.get(item.id))
            case agent.Answer(current):
                opened = current.opened
                content = trained(world.store[opened.parent], self.name, opened)
                if self.state.secure_round:
                    world.write(self.updates.__setitem__, opened.round, content)
                else:
                    self.queue(opened, content)
            case agent.Mask(current):
                opened, attempt = current.opened, current.attempt
                content = self.party.mask(attempt, self.updates[opened.round], WEIGHTS, self.rows)
                self.queue(opened, content, Masked(attempt=opened.attempt, rows=self.rows))
            case agent.Exchange(current):
                if not self.party or not self.party.is_in(current.attempt):
                    self.save(Party.begin(current.attempt, self.name, self.key))
                elif self.party.step == "update":
                    self.save(self.party.confirm(current.attempt, tuple(current.counted), self.key))
                else:
                    world.post(world, world.on_exchange, self, self.party)
            case None:
                world.post(world, world.on_sync, self)

    def queue(self, opened, content, masked=None):
        self.world.write(self.contents.__setitem__, len(self.journal), content)
        upload = Upload(
            **STAMP | {"site": self.name, "kind": opened.stage, "round": opened.round},
            parent=opened.parent,
            plaintext=sha256(tensors.encode(content)),
            sealed=DIGEST,
            sealed_bytes=1,
            masked=masked,
        )
        self.world.write(self.journal.append, self.item(len(self.journal), upload))

    def save(self, party):
        self.world.write(setattr, self, "party", party)

    def on_exchanged(self, party, attempt, outcome):
        if party is not self.party:
            return
        if outcome == "over" or party.step == "reveal":
            self.save(party.finish())
        elif party.step == "keys":
            self.save(party.deal(attempt, outcome, self.key))
        elif party.step == "shares":
            self.save(party.receive(attempt, outcome))
        else:
            revealing = party.reveal(attempt, outcome, self.key)
            self.world.revealed.append(messages.read(revealing.message, attempt))
            self.save(revealing)

    def on_reply(self, number, status, entries):
        self.on_entries(entries)
        self.settle(number, status)

    def on_entries(self, entries):
        if new := entries[len(self.ledger) :]:
            self.world.write(self.ledger.extend, new)
            for statement in new:
                replay.record(self.state, replay.Admitted(statement, b""))
            self.record()
