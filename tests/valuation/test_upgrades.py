"""Nothing that other code compiled or computed is used after an upgrade."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import safe_tui

PACKAGE = Path(safe_tui.__file__).parent
HELPER = """
from safe_tui.valuation.kernels.compiling import helper

@helper
def factor():
    return {}
"""
KERNEL = """
from safe_tui.valuation.kernels.compiling import kernel
from safe_tui.valuation.kernels.inner import factor

@kernel
def scaled(number):
    return number * factor()
"""


@pytest.fixture
def installed(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(PACKAGE, tmp_path / "safe_tui", ignore=ignored) / "valuation"


def python(installed, script):
    folder = installed.parents[1]
    variables = {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(command, cwd=folder, env=os.environ | variables, text=True)


@pytest.mark.slow
def test_a_kernel_is_compiled_again_when_a_helper_in_another_file_changes_and_only_then(installed):
    script = """
from safe_tui.valuation.kernels.outer import scaled
print(scaled(10), "cached" if scaled.stats.cache_hits else "compiled")
"""
    (installed / "kernels" / "outer.py").write_text(KERNEL)
    (installed / "kernels" / "inner.py").write_text(HELPER.format(2))
    assert [python(installed, script) for _ in range(2)] == ["20 compiled\n", "20 cached\n"]
    (installed / "kernels" / "inner.py").write_text(HELPER.format(3))
    assert python(installed, script) == "30 compiled\n"


def test_kernels_use_no_code_of_ours_that_their_cache_does_not_watch():
    for file in (PACKAGE / "valuation" / "kernels").glob("*.py"):
        nodes = ast.walk(ast.parse(file.read_bytes()))
        for module in (node.module for node in nodes if isinstance(node, ast.ImportFrom)):
            if module.startswith("safe_tui"):
                assert module.startswith("safe_tui.valuation.kernels"), file.name


def test_shards_that_other_code_saved_are_not_resumed(installed):
    script = """
import numpy, pathlib
from safe_tui.valuation.running.runner import ShardStore
store = ShardStore(pathlib.Path("shards"), b"one job")
print(list(store.load(1)))
store.save(0, numpy.ones(3))
"""
    assert [python(installed, script) for _ in range(2)] == ["[]\n", "[0]\n"]
    with (installed / "engines" / "counting.py").open("a") as file:
        file.write("# A later release.\n")
    assert python(installed, script) == "[]\n"
