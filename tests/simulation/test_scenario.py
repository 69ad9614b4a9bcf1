from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from safe_tui.data import write_table
from safe_tui.errors import InputError
from safe_tui.findings import DoubtError
from safe_tui.simulation.running import run_study
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.study.file import chosen_keys
from tests.data.cohorts import changed, cohort, repeated, rows_of

EXAMPLE = Path(__file__).parents[2] / "examples" / "cifar10.toml"


def pictures(count, *shape):
    """Each is of one grey, which is its number."""
    return np.broadcast_to(np.arange(count, dtype=np.uint8), (*shape, count)).T, np.arange(
        count
    ) % 2


def greys(data):
    return set(data.inputs[:].reshape(len(data.labels), -1)[:, 0].tolist())


def test_a_site_column_gives_the_largest_sites_and_is_no_feature(tmp_path):
    rows = [[site, n % 7, n % 2] for n, site in enumerate("a" * 50 + "b" * 200 + "c" * 100)]
    write_table(file := tmp_path / "all.csv", ["site", "x", "y"], rows)
    found = prepare(Source([file], "sites", sites=2, site_column="site"), {})
    assert (found.rows, len(found.test.labels)) == ({"b": 160, "c": 80}, 60)
    assert [feature.name for feature in found.study.data.features] == ["x"]


def test_each_sites_findings_are_shown_and_its_doubts_stop_until_they_are_allowed(tmp_path):
    files = [tmp_path / f"{name}.csv" for name in ("test", "north", "south")]
    tables = cohort(0), changed(cohort(1), "outcome", lambda _: "", slice(3)), cohort(2)
    for file, table in zip(files, tables, strict=True):
        if file.stem == "south":
            table = changed(table, "age", lambda years: 12 * years)
        write_table(file, list(table), rows_of(table)[1:])
    source, shown = Source(files[1:], "sites", test=files[0]), []
    with pytest.raises(DoubtError) as stop:
        prepare(source, {})
    assert stop.value.details[0].startswith("Doubt (other-units): south: age averages")
    prepare(source, {}, lambda *lines: shown.extend(lines), ["other-units"])
    assert "Notice (no-label): north: 3 rows left out with no label." in shown
    assert any(line.startswith("Allowed (other-units): south: age") for line in shown)


def test_copies_are_found_before_they_are_dealt_apart(tmp_path):
    header, *rows = rows_of(repeated(cohort(0), 2))
    write_table(file := tmp_path / "twice.csv", header, rows)
    with pytest.raises(DoubtError, match="copied-rows") as stop:
        prepare(Source([file], "iid"), {})
    assert "twice.csv: 20" in stop.value.details[0] and "line 2 and line 3" in stop.value.details[0]


def test_a_bad_cell_is_named_by_its_line_in_the_users_own_file(tmp_path):
    rows = [["oops" if n == 57 else n / 7, n % 2] for n in range(200)]
    write_table(file := tmp_path / "mine.csv", ["x", "y"], rows)
    with pytest.raises(InputError, match=r"mine\.csv, line 59, column 'x'"):
        prepare(Source([file], "iid"), {})


@pytest.mark.parametrize("form", ["archive", "folder"])
def test_a_fifth_of_an_image_set_is_held_back_and_trained_on_by_nobody(tmp_path, form):
    images, labels = pictures(200, 8, 8)
    if form == "archive":
        np.savez(path := tmp_path / "set.npz", images=images, labels=labels)
    else:
        for n, (image, label) in enumerate(zip(images, labels, strict=True)):
            (folder := (path := tmp_path / "set") / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{n}.png")
    found = prepare(Source([path], "iid", sites=2), {}, allowed=["blank-images"])
    parts = [greys(data) for data in (*found.sites.values(), found.test)]
    assert [*map(len, parts), len(set.union(*parts))] == [80, 80, 40, 200]


def test_the_papers_cifar_study_runs_on_samples_of_a_published_set(tmp_path):
    images, labels = pictures(60, 3, 32, 32)
    parts = {"x_train": images[:40], "y_train": labels[:40], "x_test": images[40:]}
    np.savez(file := tmp_path / "cifar10.npz", **parts, y_test=labels[40:])
    keys = chosen_keys(
        EXAMPLE, None, ["training.rounds=1", "training.device=cpu", "data.classes=[0, 1]"]
    )
    found = prepare(
        Source([file], "iid", most_rows=20, most_test_rows=10), keys, allowed=["blank-images"]
    )
    assert (list(found.rows.values()), len(found.test.labels)) == ([4] * 5, 10)
    assert max(max(greys(data)) for data in found.sites.values()) < min(greys(found.test))
    outcome = run_study(found)
    assert outcome.game.weights is None and outcome.lineup.heads["site-1"]["weight"].shape == (
        2,
        512,
    )


@pytest.mark.parametrize(
    ("files", "options", "remedy"),
    [
        (1, {"split": "sites"}, "Add --site-column"),
        (2, {"split": "iid"}, "use --split sites"),
        (1, {"split": "iid", "site_column": "x"}, "use --split sites"),
        (1, {"split": "iid", "test": Path("t.csv"), "most_test_rows": 5}, "Leave out --test-rows"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(files, options, remedy):
    with pytest.raises(InputError, match=remedy):
        Source([Path("rows.csv")] * files, **options)
