import json
import signal
import subprocess
from fractions import Fraction
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from safe_tui.cli import comparison
from safe_tui.cli.main import commands
from safe_tui.errors import InputError
from tests.consortium import call, command, write_patients
from tests.learning.samples import study_of

ODD_NAME = "<b>[red]&\x1b"
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def stopped_and_resumed(tmp_path_factory):
    """One run that Ctrl-C ends once a coalition is kept, and the same command again."""
    folder = tmp_path_factory.mktemp("simulate")
    arguments = ["simulate", "--data", write_patients(folder / "rows.csv", 400, seed=0)]
    arguments += ["--split=sizes", "--sites=3", "--seed=4", "--retrain", "--json", "--workers=1"]
    arguments += ["--plot", folder / "plot.svg"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        first = subprocess.Popen(command("safe", *arguments), stderr=subprocess.PIPE, text=True)
        while not any(folder.rglob("coalition-*")):
            with pytest.raises(subprocess.TimeoutExpired):
                first.wait(0.02)
        first.send_signal(signal.SIGINT)
        return folder, first.communicate()[1], first.returncode, call("safe", *arguments)


def test_the_estimate_comes_first_and_a_stopped_run_carries_on(stopped_and_resumed):
    folder, said, code, second = stopped_and_resumed
    assert code == 130 and "Traceback" not in said
    assert said.index("Retraining 14 coalitions: about") < said.index("Stopped.")
    assert "Resuming: " in second.stderr
    assert not any((folder / "cache").rglob("*.safetensors"))


def test_the_json_keeps_the_contract(stopped_and_resumed):
    answer = json.loads(stopped_and_resumed[3].stdout)
    assert (answer["split"], answer["seed"]) == ("sizes", 4)
    assert all(answer["scores"][whose]["auroc"] > 0.8 for whose in ("federated", "ensemble"))
    for key, whose in ("valuation", "ensemble"), ("retrained", "federated"):
        found = answer[key]
        assert (found["metric"], found["exact"], found["engine"]) == ("auroc", True, "enumerate")
        assert [site["name"] for site in found["sites"]] == ["site-1", "site-2", "site-3"]
        total = float(sum(Fraction(site["fraction"]) for site in found["sites"]))
        assert total == found["total"] == pytest.approx(answer["scores"][whose]["auroc"] - 0.5)
    assert answer["retrained"].keys() == answer["valuation"].keys()
    assert sum(site["share"] for site in answer["assessment"]["sites"]) == pytest.approx(1)
    assert [each["method"] for each in answer["comparison"]] == list(comparison.METHODS)


def test_the_plot_draws_each_methods_shares_to_scale(stopped_and_resumed):
    folder, *_, second = stopped_and_resumed
    panels = ElementTree.parse(folder / "plot.svg").findall(f"{SVG}g")
    for panel, entry in zip(panels, json.loads(second.stdout)["comparison"], strict=True):
        widths = [float(each.get("width")) for each in panel if each.get("height") == "12"]
        shares = [abs(share) for share in entry["shares"] or ()]
        assert [w / sum(widths) for w in widths] == pytest.approx(
            [share / sum(shares) for share in shares], abs=1e-3
        )


def test_a_sites_name_stays_text_in_the_tables_and_the_plot(stopped_and_resumed, capsys):
    answer = json.loads(stopped_and_resumed[3].stdout.replace('"site-1"', json.dumps(ODD_NAME)))
    comparison.show(answer, study_of(2))
    shown, inert = capsys.readouterr().out, ODD_NAME.replace("\x1b", "\ufffd")
    assert inert in shown and "\x1b" not in shown
    line = next(line for line in shown.splitlines() if line.startswith("Equal split"))
    assert line.split()[2:5] == [f"{answer['comparison'][-2]['worst_share_error']:.2f}", "-", "-"]
    assert inert in ElementTree.fromstring(comparison.draw(answer)).itertext()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "No split"),
        (["--split=iid", "--plot=p.svg"], "--plot is about the retraining"),
        (["--split=iid", "--retrain", "--plot=p.png"], "cannot be written"),
        (["--split=iid", "--retrain", "--scheduler=tcp://example.invalid:1"], "unencrypted"),
        (["--split=iid", "--set=training.round=1"], "no key training.round"),
        (["--split=iid", "--set=data=1"], "is a section"),
        (["--split=sizes", "--rows=12"], "almost empty"),
    ],
)
def test_bad_input_is_refused_before_any_training(tmp_path, arguments, cause):
    data = write_patients(tmp_path / "rows.csv", 200, seed=0)
    error = CliRunner().invoke(commands, ["simulate", f"--data={data}", *arguments]).exception
    assert isinstance(error, InputError) and cause in error.cause
