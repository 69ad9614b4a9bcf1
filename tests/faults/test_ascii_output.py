"""Names and paths beyond ASCII, in a locale that has nothing else."""

import asyncio
import os
import subprocess
import sys

import numpy as np
import pytest

from safe_tui.text import spreadsheet_cell
from tests.consortium import Consortium, command

LOCALES = {
    "ascii-streams": {"PYTHONIOENCODING": "ascii"},
    "c-locale": {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
}


@pytest.fixture(params=LOCALES)
def run(request):
    def in_ascii(arguments, code=0):
        done = subprocess.run(
            arguments, capture_output=True, env=os.environ | LOCALES[request.param]
        )
        assert done.returncode == code and b"Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    return in_ascii


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("ascii") / "Genève").mkdir()
    study = Consortium(folder, "training.rounds=1", sites=("Zürich", "Zärich"))
    asyncio.run(study.run())
    return study


def test_status_spells_out_names_paths_and_signs_on_both_sides(run, study):
    for side, home in ("coordinator", study.home), ("agent", study.agent_home("Zürich")):
        shown = run(command(side, "status", home.path)).decode("ascii")
        for words in (r"Z\xfcrich", r"Z\xe4rich", r"Gen\xe8ve", " +/- 0."):
            assert words in shown


def test_no_log_line_is_lost(run, study):
    assert rb"Z\xfcrich  +0." in run(command("coordinator", "run", study.home.path))


def test_a_table_keeps_its_names_apart_and_its_columns_straight(run, tmp_path):
    probabilities = np.array([[[0.9, 0.1], [0.2, 0.8]]] * 3, np.float32)
    sites = ["Zürich", "Zärich", "Bern"]
    np.savez(tmp_path / "game.npz", probabilities=probabilities, labels=[0, 1], sites=sites)
    lines = run(command("safe", "value", tmp_path / "game.npz")).decode("ascii").splitlines()
    rows = {line.split()[0]: line.index("0.333333") for line in lines if "0.333333" in line}
    assert set(rows) == {r"Z\xfcrich", r"Z\xe4rich", "Bern"} and len(set(rows.values())) == 1


def test_a_unit_has_the_homes_true_path(run, study):
    unit = run(command("coordinator", "unit", study.home.path, "--user=safe"))
    assert f'ReadWritePaths="{study.home.path}"'.encode() in unit


@pytest.mark.parametrize("run", ["c-locale"], indirect=True)
def test_a_path_that_the_locale_cannot_hold_is_refused_with_the_remedy(run, study, tmp_path):
    export = command("coordinator", "export", study.home.path, study.folder / "bundle")
    assert b"PYTHONUTF8=1" in run(export, code=2)
    draft = Consortium(tmp_path, test=study.test)
    assert b"PYTHONUTF8=1" in run(command("coordinator", "run", draft.home.path), code=2)


def test_csv_is_utf8(run):
    script = r"from safe_tui.cli.shell import print_csv; print_csv([['b\xe9nin', 1]])"
    assert run([sys.executable, "-c", script]) == "bénin,1\n".encode()


@pytest.mark.parametrize("text", ["-1", "+1", "-0.5", "-.5", "-1e-3", "1-2", "well"])
def test_a_number_stays_a_number_in_a_spreadsheet(text):
    assert spreadsheet_cell(text) == text


@pytest.mark.parametrize("text", ["-1+1", "-1/3", "=1", " =1", "@A1", "+A1", "-", "-e1", "-inf"])
def test_a_formula_stays_inert(text):
    assert spreadsheet_cell(text) == f"'{text}"
