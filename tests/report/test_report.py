import asyncio
import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from coordinator.home import StudyFiles
from coordinator.study import reporting
from coordinator.study.writer import LedgerWriter
from safe_tui.audit.report import AuditReport
from safe_tui.errors import InputError, SafeError
from safe_tui.report import render_report
from safe_tui.report.sections.model import network_facts
from safe_tui.report.sections.predictors import preparing
from safe_tui.study.file import build_study
from safe_tui.study.image_schema import ImageSchema
from safe_tui.valuation.results import Breakdown
from tests.consortium import PAPER, PLAIN, Consortium, running, until, write_patients
from tests.report.reading import Page, check_whole, report, rows_of, shapes

ODD_NAMES = ("<script>alert(1)</script>", "=1+a[/x]b", "esc\x1b[2J\u202e")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def own_report(study):
    files = StudyFiles(study.home.current_study().path)
    with closing(LedgerWriter(files, study.home.identity().signing_key)) as writer:
        write = reporting.plan_report(writer)
    return write()


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """The report of a sampled study with odd names, of which one site never answers."""
    folder = tmp_path_factory.mktemp("odd")
    settings = "valuation.engine=stratified", "training.quorum=2", "training.round_timeout=0.01"
    classes = 'data.classes={"<img src=x>"=["ill"], "=1+1"=["well"]}'
    study = Consortium(
        folder, PLAIN, PAPER, *settings, classes, "title=</title><b>", sites=ODD_NAMES
    )

    async def run():
        # The first site comes late, so round 1 does not ask it.
        async with study.coordinator():
            await study.enter(*ODD_NAMES[1:])
            await until(lambda: study.live.training)
            await study.enter(ODD_NAMES[0])
            await asyncio.gather(*map(study.agent, ODD_NAMES[1:]))

    asyncio.run(run())
    assert report(study.export("bundle"), folder / "report.html").exit_code == 0
    return folder / "report.html"


def test_the_report_gives_each_value_with_its_interval_and_share(finished, tmp_path):
    state, out = finished.state(), tmp_path / "report.html"
    assert report(finished.bundle, out, "--roster", state.roster_fingerprint).exit_code == 0
    page, found = Page(out.read_text()), state.ending.assessment
    for own, site in zip(found.valuation.sites, found.sites, strict=True):
        low, high = site.interval
        assert f"{site.name} {own.value:.4f} ({low:.4f} to {high:.4f})" in page.text
        share, least, most = (100 * each for each in (site.share, *site.share_interval))
        assert f"{site.name} {share:.1f} ({least:.1f} to {most:.1f}) {site.tier}" in page.text
    assert "The audit passed. The values were recomputed." in page.text
    assert {"svg", "polyline"} <= page.tags


def test_the_report_reads_as_a_paper_with_keys_and_digests_in_its_appendix(finished, tmp_path):
    out = tmp_path / "report.html"
    assert report(finished.bundle, out).exit_code == 0
    page, state = Page(out.read_text()), finished.state()
    check_whole(page, tmp_path / "report-files")
    order = "Who took part", "Patients", "The model", "How well the model does"
    assert page.headings[1:6] == [*order, "What each site contributed"]
    paper, appendix = page.text.split(" Appendix ")
    for key in (state.digest, state.ending.model, state.roster_fingerprint):
        assert key in appendix and key not in paper
    assert "trained on 210 patients at 3 sites" in paper
    # Two inputs for each number and four for the ward, 32 hidden units, and two classes.
    assert f"Parameters {9 * 32 + 33 * 2} Pretraining None" in paper and "Input size 8" in paper
    sites = rows_of(tmp_path / "report-files" / "sites.csv")
    assert [row["Training patients"] for row in sites] == ["40", "70", "100", "210"]


def test_an_auditor_gets_the_same_tables_and_figures_as_the_coordinator(finished, tmp_path):
    assert report(finished.bundle, tmp_path / "report.html").exit_code == 0
    results = finished.home.current_study().results
    check_whole(Page((results / "report.html").read_text()), results)
    files = [*(tmp_path / "report-files").glob("[!.]*")]
    assert {"sites.csv", "values.csv", "performance.csv", "shares.svg"} < {f.name for f in files}
    for file in files:
        assert file.read_bytes() == (results / file.name).read_bytes()


def test_a_bundle_of_the_first_release_gets_a_whole_report(tmp_path):
    bundle = Path(__file__).parents[1] / "releases" / "0.1.0" / "bundle"
    out = tmp_path / "report.html"
    assert report(bundle, out).exit_code == 0
    check_whole(page := Page(out.read_text()), tmp_path / "report-files")
    assert "These shares have no intervals" in page.text and "blanked" not in page.text


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_resnet_is_given_with_its_pretraining_its_input_and_its_published_size(is_frozen):
    data = {"kind": "image", "label": "y", "classes": ["a", "b"], "size": [224, 192]}
    data |= {"channels": 3, "intensity": "type", "mean": [0.5], "std": [0.25]}
    model = {"kind": "resnet18", "freeze_backbone": is_frozen}
    facts = dict(
        network_facts(build_study({"sites": ["a", "b"], "data": data, "model": model}, ""))
    )
    published = 11_689_512 - 513 * 1000  # less ImageNet's last layer
    assert facts["Parameters"].startswith(f"{published + 513 * 2:,}")
    assert ("last layer's 1,026" in facts["Parameters"]) == is_frozen
    assert "ImageNet" in facts["Pretraining"]
    assert facts["Input size"] == "Colour images of 224 x 192 pixels"


def test_volumes_are_given_with_their_spacing_and_their_window():
    data = {"label": "y", "classes": ["a", "b"], "size": [32, 64, 64], "spacing": [3, 1.5, 1.5]}
    data |= {"channels": 1, "intensity": "window", "window": [-1000, 400], "mean": 0.5, "std": 0.2}
    text = " ".join(preparing(ImageSchema(**data)))
    assert "voxels of 3 x 1.5 x 1.5 mm" in text and "to 32 x 64 x 64 voxels" in text
    assert "the window from -1,000 to 400" in text


def test_a_study_that_has_not_ended_says_so_first(finished):
    state = finished.state()
    state.ending = None
    text = Page(render_report(state, None, by_coordinator=False)).text
    assert text.index("stops before its end") < text.index("In brief")
    assert "Training began on 210 patients" in text and "share" not in text


def test_a_false_result_of_any_size_or_shape_is_still_reported_with_its_failed_audit(finished):
    state = finished.state()
    found, huge = state.ending.assessment, {"share": 1e308, "share_interval": (-1e308, 1e308)}
    sites = tuple(site.model_copy(update=huge) for site in found.sites)
    short = (Breakdown(name="north", rows=1, values=()),)
    false = found.model_copy(update={"sites": sites, "by_judge": short})
    state.ending = state.ending.model_copy(update={"assessment": false})
    text = Page(render_report(state, AuditReport(failures=["False."]), by_coordinator=False)).text
    assert text.index("The audit FAILED") < text.index("In brief")


@pytest.mark.slow
async def test_a_validated_study_names_the_round_that_it_delivered(tmp_path):
    study = Consortium(tmp_path, PLAIN, "training.validation=0.2", "training.rounds=4")
    losses = dict((await study.run()).validation_losses())
    results = study.home.current_study().results
    check_whole(page := Page((results / "report.html").read_text()), results)
    assert f"that of round {min(losses, key=losses.get)} of 4" in page.text
    assert "Of the 210, 42 served only to choose" in page.text
    assert "trained and validated on 210" in page.text and ["rounds-loss.svg"] in page.files


def test_odd_names_stay_text_in_each_table_and_figure(odd):
    check_whole(Page(odd.read_text()), folder := odd.with_name("report-files"))
    drawn = {each.text for each in shapes((folder / "shares.svg").read_text(), "text")}
    assert {ODD_NAMES[1], "esc\ufffd[2J\ufffd"} < drawn
    assert f"'{ODD_NAMES[1]}" in [row["Site"] for row in rows_of(folder / "sites.csv")]
    for row in (row for file in folder.glob("*.csv") for row in rows_of(file)):
        assert all(cell.isprintable() and cell[:1] != "=" for cell in (*row, *row.values()))
    for file in folder.glob("*.svg"):
        assert not any(each in file.read_text() for each in ("<script", "<img", "href", "\x1b"))


def test_odd_names_stay_text_and_nothing_is_loaded(odd):
    html = odd.read_text()
    page = Page(html)
    for name in (*ODD_NAMES[:2], "esc\ufffd[2J\ufffd", "<img src=x>", "=1+1", "</title><b>"):
        assert name in page.text
    assert not {"script", "img"} & page.tags
    assert page.links == {"data:,"}
    assert "url(" not in html and "\x1b" not in html


def test_sampling_absence_and_a_missing_value_are_all_named(odd):
    text = Page(odd.read_text()).text
    assert "The values are SAMPLED" in text and "Exact" not in text
    assert "The audit drew the same sample again." in text
    assert "Absent from rounds 2, 3. Gave no head." in text
    assert f"{ODD_NAMES[0]} Not valued: gave no head" in text


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_chromium_shows_and_prints_the_report_without_running_or_fetching(odd, tmp_path):
    quiet = "--disable-background-networking", "--disable-component-update", "--disable-sync"
    root = ["--no-sandbox"] if os.geteuid() == 0 else []
    pdf = tmp_path / "report.pdf"
    options = f"--user-data-dir={tmp_path}/profile", f"--print-to-pdf={pdf}"
    flags = "--headless", "--disable-gpu", "--no-first-run", "--enable-logging=stderr", "--dump-dom"
    done = subprocess.run(
        [CHROMIUM, *flags, *quiet, *root, *options, odd.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    page = Page(done.stdout)
    assert ODD_NAMES[0] in page.text and "script" not in page.tags
    assert "CONSOLE" not in done.stderr  # where a refused load or a bad SVG figure would show
    assert 4 <= pdf.read_bytes().count(b"/Type /Page\n") <= 9


def test_a_failed_audit_heads_the_report(finished, tmp_path):
    other = write_patients(tmp_path / "other.csv", 120, seed=1)
    assert report(finished.bundle, tmp_path / "report.html", "--test", other).exit_code == 1
    text = Page((tmp_path / "report.html").read_text()).text
    assert text.index("The audit FAILED") < text.index("In brief")


@pytest.mark.parametrize(
    ("options", "code", "banner", "conclusion"),
    [
        ((), 3, "The audit is incomplete.", "The audit is incomplete: nothing failed"),
        (("--history-only",), 0, "Only the history was audited.", "of the history alone passed"),
    ],
)
def test_unchecked_values_head_the_report(finished, tmp_path, options, code, banner, conclusion):
    bundle, out = finished.copy_to(tmp_path).export("plain", "plain"), tmp_path / "report.html"
    done = report(bundle, out, *options)
    text = Page(out.read_text()).text
    assert done.exit_code == code and conclusion in done.stdout and conclusion in text
    assert text.index(f"{banner} The values were NOT recomputed") < text.index("In brief")
    assert "The audit passed" not in text and "Passed" not in text


def test_a_bad_cell_is_quoted_to_the_auditor_and_in_no_report(finished, tmp_path):
    table = write_patients(tmp_path / "test.csv", 120, seed=0)
    header, first, *rest = table.read_text().splitlines()
    table.write_text("\n".join([header, "Mrs Patient" + first[first.index(",") :], *rest]))
    refusal = report(finished.bundle, tmp_path / "report.html", "--test", table).exception
    assert isinstance(refusal, InputError) and "Mrs Patient" in refusal.cause
    assert not (tmp_path / "report.html").exists()


def test_a_damaged_ledger_gets_no_report(finished, tmp_path):
    bundle = shutil.copytree(finished.bundle, tmp_path / "bundle")
    (bundle / "ledger.jsonl").write_bytes((bundle / "ledger.jsonl").read_bytes()[5:])
    assert isinstance(report(bundle, tmp_path / "report.html").exception, SafeError)
    assert not (tmp_path / "report.html").exists()


def test_a_report_is_not_written_into_the_bundle(finished):
    refusal = report(finished.bundle, finished.bundle / "report.html").exception
    assert isinstance(refusal, InputError) and "inside the bundle" in refusal.cause


def test_the_coordinators_report_says_that_its_audit_is_its_own(finished, tmp_path):
    path = own_report(finished.copy_to(tmp_path))
    text = Page(path.read_text()).text
    assert "no independent check" in text and "The values were recomputed" in text
    assert not list(path.parents[1].rglob("game.npz"))


@pytest.mark.parametrize(
    ("limit", "words"),
    [("_MOST_VOTES", "The audit is incomplete."), ("_MOST_BYTES", "No audit was run.")],
)
def test_a_large_study_says_what_its_report_did_not_check(
    finished, tmp_path, monkeypatch, limit, words
):
    monkeypatch.setattr(reporting, limit, 1)
    text = Page(own_report(finished.copy_to(tmp_path)).read_text()).text
    assert text.index(f"{words} The values were NOT recomputed") < text.index("In brief")
    assert "passed" not in text.lower()


async def test_a_failed_study_is_reported_with_its_reason(consortium):
    study = consortium()
    async with study.coordinator(), running(study.admin("abort", "<i>No funds</i>")) as abort:
        await abort
    check_whole(page := Page((path := own_report(study)).read_text()), path.parent)
    assert "how far it got. The coordinator's reason: <i>No funds</i>" in page.text
