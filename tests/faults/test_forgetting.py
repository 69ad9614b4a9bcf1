"""The secrets of secure aggregation that an agent gives up are in no file of its home."""

import sqlite3
import subprocess
from contextlib import closing

from institution_agent.journal import Journal
from tests.consortium import PAPER


def secrets_of(party):
    shares = (share for pair in party.held.values() for share in pair)
    return {party.cipher_key, party.mask_key, party.seed, *shares} - {"0" * 64}


def on_disk(home, secrets):
    """Read by another process, since closing a file here would free SQLite's locks on it."""
    patterns = [f"-e{each}" for each in secrets]
    found = subprocess.run(["grep", "-rlF", *patterns, home.path], capture_output=True, text=True)
    assert found.returncode in (0, 1)
    return found.stdout.splitlines()


async def test_secrets_leave_the_disk_as_soon_as_the_agent_gives_them_up(consortium):
    study = consortium("training.rounds=2", PAPER)
    home, known, kept, left = study.agent_home("north"), set(), [], []

    async def watching(call):
        """Each stage is journalled before its call, and the head's follows the last."""
        if call.site == "north" and (call.stage or call.sealed):
            with closing(Journal(home.joined())) as journal:
                known.update(in_use := secrets_of(journal.party()))
            kept.extend(on_disk(home, in_use) if in_use else ())
            left.extend(on_disk(home, known - in_use) if known - in_use else ())
        return await call.send()

    study.network = watching
    await study.run()
    assert len(known) == 2 * (3 + 2 * 3) and kept
    assert (left, on_disk(home, known)) == ([], [])


async def test_secrets_that_were_left_in_freed_pages_go_at_the_studys_end(consortium):
    study, secret = consortium("training.rounds=1"), "5ec2e7" * 10
    await study.run()
    home = study.agent_home("north")
    with closing(sqlite3.connect(home.joined().journal)) as database, database:
        database.execute("PRAGMA secure_delete = OFF")
        (state,) = database.execute("SELECT state FROM party").fetchone()
        for text in (secret * 1000, state):
            database.execute("REPLACE INTO party VALUES (1, ?)", (text,))
            database.commit()
    assert on_disk(home, [secret])
    async with study.coordinator():
        await study.agent("north")
    assert not on_disk(home, [secret])
