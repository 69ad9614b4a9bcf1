"""Commands and `status` meet a service that they cannot see, and outlive those that were killed."""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest

from coordinator.home import CoordinatorProgress
from safe_tui.errors import InputError
from tests.consortium import call, command, until

CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


@pytest.fixture
def container():
    """What to put before a command so that it sees no other process."""
    if not shutil.which("unshare") or subprocess.run([*CONTAINER, "true"]).returncode:
        pytest.skip("This user cannot make a namespace of process ids")
    return CONTAINER


@contextmanager
def started(arguments):
    """A process that is killed at the end of the block."""
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def sql(home, statement, *values):
    with closing(sqlite3.connect(home.path / "commands.db")) as database, database:
        return database.execute(statement, values).fetchall()


def queued(home):
    return [json.loads(text)["name"] for (text,) in sql(home, "SELECT command FROM commands")]


async def test_a_withdrawal_reaches_an_agent_in_a_container(consortium, container):
    study = consortium()
    home = study.agent_home("north")
    async with study.coordinator():
        await study.enter(*study.sites)
        with started([*container, *command("agent", "run", home.path)]):
            await until(home.progress_file.exists)
            status = await asyncio.to_thread(call, "agent", "status", home.path, "--json")
            done = await asyncio.to_thread(call, "agent", "withdraw", home.path)
            await until(lambda: study.live.members["north"].left)
    assert json.loads(status.stdout)["running"] is True
    assert "The running agent sends it" in done.stdout


async def test_a_status_in_a_container_sees_the_service(consortium, container):
    study = consortium()
    status = [*container, *command("coordinator", "status", study.home.path, "--json")]
    async with study.coordinator():
        answer = await asyncio.to_thread(subprocess.check_output, status)
    assert json.loads(answer)["running"] is True


async def test_a_service_that_was_killed_is_not_running(consortium):
    home = consortium().home
    with started(command("coordinator", "run", home.path)):
        await until(lambda: CoordinatorProgress.of(home))
    assert home.progress_file.exists() and CoordinatorProgress.of(home) is None


async def test_the_command_of_a_sender_that_was_killed_never_takes_effect(consortium):
    study = consortium()
    await study.admin("resume")  # which makes the queue
    with study.home.lock(), started(command("coordinator", "pause", study.home.path)):
        await until(lambda: queued(study.home) == ["pause"])
    async with study.coordinator():
        await until(lambda: not queued(study.home))
    assert not study.home.manifest().paused
    assert not list(study.home.path.glob("sender-*"))


async def test_a_command_left_under_a_process_id_that_is_in_use_again_is_dropped(consortium):
    study = consortium()
    await study.admin("resume")
    left = os.getpid(), '{"name":"pause","arguments":[]}'
    sql(study.home, "INSERT INTO commands (sender, command) VALUES (?, ?)", *left)
    async with study.coordinator():
        await study.admin("invite", "west")
    assert (study.home.manifest().paused, queued(study.home)) == (False, [])


async def test_a_sender_is_told_if_its_command_was_dropped(consortium):
    study = consortium()
    await study.admin("resume")
    with study.home.lock():
        pause = asyncio.create_task(study.admin("pause"))
        await until(lambda: queued(study.home))
        sql(study.home, "DELETE FROM commands")
        with pytest.raises(InputError, match="did not carry it out"):
            await pause
