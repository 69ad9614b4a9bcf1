import subprocess
from importlib.metadata import version

import pytest

from safe_tui import extras
from safe_tui.errors import InputError
from tests.consortium import PROGRAMS, call, command


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_command_gives_its_version(program):
    assert call(program, "--version").stdout == f"SaFE {version('safe-tui')}\n"


def test_the_shell_completes_a_command(monkeypatch):
    monkeypatch.setenv("_SAFE_AGENT_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "safe-agent a")
    monkeypatch.setenv("COMP_CWORD", "1")
    assert subprocess.check_output(command("agent"), text=True).split() == ["approve", "accept"]


def test_a_missing_extra_gives_the_command_that_installs_it():
    with pytest.raises(InputError, match=r"python[\d.]*'? -m pip install 'safe-tui\[stats\]'"):
        extras.require("stats", "no_such_module")
