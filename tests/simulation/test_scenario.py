from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from safe_tui.data import write_table
from safe_tui.errors import InputError
from safe_tui.simulation.running import run_study
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.study.file import chosen_keys

EXAMPLE = Path(__file__).parents[2] / "examples" / "cifar10.toml"


def pictures(count, *shape):
    """Each is of one grey, which is its number."""
    return np.broadcast_to(np.arange(count, dtype=np.uint8), (*shape, count)).T, np.arange(
        count
    ) % 2


def greys(data):
    return set(data.inputs[:].reshape(len(data.labels), -1)[:, 0].tolist())


def test_a_site_column_gives_the_largest_sites_and_is_no_feature(tmp_path):
    rows = [[site, n % 7, n % 2] for n, site in enumerate("a" * 10 + "b" * 40 + "c" * 20)]
    write_table(file := tmp_path / "all.csv", ["site", "x", "y"], rows)
    found = prepare(Source([file], "sites", sites=2, site_column="site"), {})
    assert (found.rows, len(found.test.labels)) == ({"b": 32, "c": 16}, 12)
    assert [feature.name for feature in found.study.data.features] == ["x"]


def test_a_bad_cell_is_named_by_its_line_in_the_users_own_file(tmp_path):
    rows = [["oops" if n == 57 else n / 7, n % 2] for n in range(200)]
    write_table(file := tmp_path / "mine.csv", ["x", "y"], rows)
    with pytest.raises(InputError, match=r"mine\.csv, line 59, column 'x'"):
        prepare(Source([file], "iid"), {})


@pytest.mark.parametrize("form", ["archive", "folder"])
def test_a_fifth_of_an_image_set_is_held_back_and_trained_on_by_nobody(tmp_path, form):
    images, labels = pictures(50, 8, 8)
    if form == "archive":
        np.savez(path := tmp_path / "set.npz", images=images, labels=labels)
    else:
        for n, (image, label) in enumerate(zip(images, labels, strict=True)):
            (folder := (path := tmp_path / "set") / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{n}.png")
    found = prepare(Source([path], "iid", sites=2), {})
    parts = [greys(data) for data in (*found.sites.values(), found.test)]
    assert [*map(len, parts), len(set.union(*parts))] == [20, 20, 10, 50]


def test_the_papers_cifar_study_runs_on_samples_of_a_published_set(tmp_path):
    images, labels = pictures(60, 3, 32, 32)
    parts = {"x_train": images[:40], "y_train": labels[:40], "x_test": images[40:]}
    np.savez(file := tmp_path / "cifar10.npz", **parts, y_test=labels[40:])
    keys = chosen_keys(EXAMPLE, None, ["training.rounds=1", "training.device=cpu"])
    found = prepare(Source([file], "iid", most_rows=20, most_test_rows=6), keys)
    assert (list(found.rows.values()), len(found.test.labels)) == ([4] * 5, 6)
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
