"""The folder beside a report loses nothing that a person put there or changed."""

from pathlib import Path

import pytest

from safe_tui.errors import InputError
from safe_tui.report import folder as folders
from safe_tui.report.folder import ReportFolder
from tests.consortium import call, write_patients
from tests.report.reading import report


@pytest.fixture
def folder(tmp_path):
    folder = ReportFolder(tmp_path / "report.html")
    folder.write({"a.csv": "first", "b.svg": "first"})
    return folder


def held(folder):
    return {p.name: p.read_text() for p in folder.path.iterdir() if not p.name.startswith(".")}


def test_an_earlier_reports_files_go_and_a_users_own_stay(folder):
    (folder.path / "notes.txt").write_text("mine")
    folder.write({"a.csv": "second", "c.csv": "second"})
    assert held(folder) == {"a.csv": "second", "c.csv": "second", "notes.txt": "mine"}


@pytest.mark.parametrize("name", ["a.csv", "b.svg", "c.csv"])
def test_a_file_that_was_edited_or_is_in_the_way_stops_the_whole_write(folder, name):
    (folder.path / name).write_text("mine")
    before = held(folder)
    with pytest.raises(InputError, match=f"{name} is not as SaFE wrote it"):
        folder.write({"a.csv": "second", "c.csv": "second"})
    assert held(folder) == before


def test_a_link_in_the_folder_is_not_taken_for_ours(folder, tmp_path):
    (folder.path / "a.csv").rename(kept := tmp_path / "kept.csv")
    (folder.path / "a.csv").symlink_to(kept)
    with pytest.raises(InputError, match="is not as SaFE wrote it"):
        folder.write({"a.csv": "second"})
    assert kept.read_text() == "first"


def test_a_write_that_is_cut_short_can_be_run_again(folder, monkeypatch):
    write, files = folders.write_atomically, {"a.csv": "second", "c.csv": "second"}

    def fill_the_disk(path, *given, **options):
        if path.name == "c.csv":
            raise OSError
        write(path, *given, **options)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(folders, "write_atomically", fill_the_disk)
        folder.write(files)
    folder.write(files)
    assert held(folder) == files


@pytest.mark.parametrize("theirs", ["report-files", "report-files/values.csv"])
def test_anothers_folder_is_refused_before_the_audit(tmp_path, theirs):
    (tmp_path / theirs).parent.mkdir(exist_ok=True)
    (tmp_path / theirs).write_text("mine")
    refusal = report(tmp_path / "no-bundle", tmp_path / "report.html").exception
    assert isinstance(refusal, InputError) and "not a folder that SaFE wrote" in refusal.cause


def test_a_failed_audit_leaves_no_table_or_figure_without_its_warning(finished, tmp_path):
    out, other = tmp_path / "report.html", write_patients(tmp_path / "other.csv", 120, seed=1)
    assert report(finished.bundle, out).exit_code == 0 and held(ReportFolder(out))
    assert report(finished.bundle, out, "--test", other).exit_code == 1
    assert not held(ReportFolder(out)) and 'class="file"' not in out.read_text()


@pytest.mark.skipif(not Path("/dev/stdout").exists(), reason="There is no /dev/stdout")
def test_a_report_into_a_pipe_is_the_page_alone(finished):
    done = call("safe", "report", finished.bundle, "--out", "/dev/stdout", "--history-only")
    assert "<svg" in done.stdout and 'class="file"' not in done.stdout
