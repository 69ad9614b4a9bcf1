"""Both pure protocols under seeded schedules that drop, delay and repeat messages, and crash.

Signatures, sealing and sockets are left out, so that thousands of studies take seconds. What is
durable is each ledger, the journals and the stored tensors; everything else dies in a crash.
"""

import random
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from coordinator import protocol as coordinator
from institution_agent import protocol as agent
from institution_agent.journal import Item
from safe_tui.errors import OutOfTurnError
from safe_tui.federation import fedavg, replay, rules, tensors
from safe_tui.federation import statements as said
from safe_tui.federation.state import Member, StudyState
from safe_tui.trust.signing import sha256
from safe_tui.valuation import Game, assess

DIGEST = "d" * 64
STAMP = {"time": 0, "study": DIGEST}
SCORES = said.Scores(accuracy=0, auroc=0)


class CrashError(Exception):
    pass


@cache
def values_of(heads):
    ill = np.array([np.random.default_rng(int(digest, 16)).random(8) for _, digest in heads])
    return assess(Game(np.stack([1 - ill, ill], -1), [0, 1] * 4, sites=[site for site, _ in heads]))


def state_of(frozen, ledger):
    state = StudyState(frozen, DIGEST, {site: Member() for site in frozen.study.sites})
    for statement in ledger:
        replay.record(state, replay.Admitted(statement, b""))
    return state


class World:
    def __init__(self, frozen, seed, unkindness):
        self.frozen, self.rng, self.unkindness = frozen, random.Random(seed), unkindness
        self.messages, self.ledger, self.mishaps = [], [], Counter()
        self.store = {frozen.first_model: {"w": np.float32([0, 1])}}
        self.state, self.waited = state_of(frozen, []), 0
        self.sites = [Site(self, name, rows) for rows, name in enumerate(frozen.study.sites, 5)]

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

    def enter(self, statement):
        rules.check(self.state, statement)
        self.write(self.ledger.append, statement)
        replay.record(self.state, replay.Admitted(statement, b""))

    def put(self, content):
        self.write(self.store.__setitem__, digest := sha256(tensors.encode(content)), content)
        return digest

    def step(self):
        self.waited += 1
        match step := coordinator.next_step(self.state, 0, self.waited, self.frozen.study.sites):
            case None:
                pass
            case coordinator.Average(closed):
                answers = closed.counted.values()
                model = self.put(
                    fedavg.average((self.store[a.upload.plaintext], a.rows) for a in answers)
                )
                self.enter(
                    said.Averaged(**STAMP, round=closed.opened.round, model=model, scores=SCORES)
                )
            case coordinator.Value():
                heads = tuple((site, a.upload.plaintext) for site, a in self.state.valued.items())
                result = {"games": [DIGEST], "ensemble": SCORES, "assessment": values_of(heads)}
                self.enter(said.Finished(**STAMP, model=self.state.model, **result))
            case _:
                self.enter(step)
                self.waited = 0

    def on_statement(self, site, item, content):
        if not self.state.members[site.name].key:
            self.enter(said.Enrolled(**STAMP, site=site.name, key=sha256(site.name.encode())))
        try:
            rules.check(self.state, item.statement)
        except OutOfTurnError:
            self.post(site, site.on_reply, item.id, "refused", self.ledger[:])
            return
        if content:
            self.put(content)
        self.enter(item.statement)
        self.post(site, site.on_reply, item.id, "receipted", [])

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
        self.journal = [self.item(0, said.Approval(**STAMP, site=name, rows=rows, number=1))]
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
        match agent.next_task(self.state, self.name, unrecorded, approved=True):
            case agent.Conclude():
                self.concluded = True
            case agent.Drop(item):
                self.settle(item.id, "dropped")
            case agent.Deliver(item):
                world.post(world, world.on_statement, self, item, self.contents.get(item.id))
            case agent.Answer(opened):
                pull = np.float32([ord(self.name[0]), opened.round + (opened.stage == "head")])
                content = {"w": (world.store[opened.parent]["w"] + pull) / np.float32(3)}
                world.write(self.contents.__setitem__, len(self.journal), content)
                upload = said.Upload(
                    **STAMP | {"site": self.name, "kind": opened.stage, "round": opened.round},
                    parent=opened.parent,
                    plaintext=sha256(tensors.encode(content)),
                    sealed=DIGEST,
                    sealed_bytes=1,
                )
                world.write(self.journal.append, self.item(len(self.journal), upload))
            case None:
                world.post(world, world.on_sync, self)

    def on_reply(self, number, status, entries):
        self.on_entries(entries)
        self.settle(number, status)

    def on_entries(self, entries):
        if new := entries[len(self.ledger) :]:
            self.world.write(self.ledger.extend, new)
            for statement in new:
                replay.record(self.state, replay.Admitted(statement, b""))
            self.record()


def frozen_with(finished, **rules):
    frozen = finished.state().frozen
    training = frozen.study.training.model_copy(update={"rounds": 2, **rules})
    return frozen.model_copy(
        update={"study": frozen.study.model_copy(update={"training": training})}
    )


def facts(ledger):
    return Counter(statement.model_dump_json() for statement in ledger)


def test_every_schedule_ends_as_the_unbroken_one_with_each_fact_once(finished):
    frozen, mishaps = frozen_with(finished, round_timeout=1.0), Counter()
    unbroken = World(frozen, 0, unkindness=0)
    ending = unbroken.run().ending
    assert set(facts(unbroken.ledger).values()) == {1}
    for seed in range(2000):
        world = World(frozen, seed, unkindness=0.03 * (1 + seed % 5))
        assert world.run().ending == ending, seed
        assert facts(world.ledger) == facts(unbroken.ledger), seed
        assert all(site.ledger == world.ledger and len(site.journal) == 4 for site in world.sites)
        mishaps += world.mishaps
    assert len(mishaps) == 4 and min(mishaps.values()) > 2000


def test_with_a_quorum_every_schedule_finishes_and_accounts_for_every_site(finished):
    frozen, absences = frozen_with(finished, quorum=2, round_timeout=3.0), 0
    for seed in range(500):
        world = World(frozen, seed, unkindness=0.1)
        state = world.run()
        assert (state.phase, set(facts(world.ledger).values())) == ("finished", {1}), seed
        for each in (*state.rounds, state.heads):
            assert len(each.counted) >= 2
            assert sorted([*each.counted, *each.closed.absent]) == sorted(each.opened.asked)
            absences += len(each.closed.absent)
    assert absences > 100
