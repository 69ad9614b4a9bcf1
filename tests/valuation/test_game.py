import hashlib
import io
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from safe_tui.errors import InputError
from safe_tui.valuation import Game, score, value
from safe_tui.valuation.metrics import METRICS
from tests.valuation.games import random_game

HALVES = np.full((2, 3, 2), 0.5)
LABELS = [0, 1, 1]


def changed(place, number):
    probabilities = HALVES.copy()
    probabilities[place] = number
    return probabilities


def npz(save=np.savez, **arrays):
    buffer = io.BytesIO()
    save(buffer, **arrays)
    return buffer.getvalue()


def full_game():
    names = {"sites": ["a[/x]b", "Zürich"], "groups": ["f", "m", ""], "owners": ["x", "x"]}
    return Game(HALVES.astype(np.float32), LABELS, weights=[1, 3], **names)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"probabilities": changed((1, 2, 0), np.nan)}, r"probabilities\[1, 2\] hold NaN"),
        ({"probabilities": changed((0, 1, 1), np.inf)}, "NaN or infinity"),
        ({"probabilities": changed((0, 1), [-0.5, 1.5])}, "not between 0 and 1"),
        ({"probabilities": changed((0, 1, 1), 0.6)}, "do not sum to 1"),
        ({"probabilities": HALVES[0]}, "the shape"),
        ({"probabilities": HALVES[:0]}, "number of sites"),
        ({"probabilities": HALVES[:, :0], "labels": []}, "number of rows"),
        ({"probabilities": np.ones((2, 3, 1))}, "number of classes"),
        ({"probabilities": np.broadcast_to(0.5, (900, 900_000, 2))}, "number of probabilities"),
        ({"probabilities": [[[0.5, 0.5]], [[1.0]]]}, "not an array of numbers"),
        ({"probabilities": HALVES.astype(complex)}, "not an array of numbers"),
        ({"labels": [0, 1, 2]}, r"labels\[2\]"),
        ({"labels": [0, -1, 1]}, r"labels\[1\]"),
        ({"labels": [0.5, 1, 1]}, r"labels\[0\]"),
        ({"labels": [0, 1]}, "the shape"),
        ({"labels": ["a", "b", "a"]}, "not an array of numbers"),
        ({"sites": ["a", "a"]}, "repeated"),
        ({"sites": "ab"}, "the shape"),
        ({"sites": ["a", "b" * 201]}, "characters long"),
        ({"sites": ["a", "\ud800"]}, "not valid text"),
        ({"groups": ["a"]}, "the shape"),
        ({"owners": ["a", ""]}, "no name"),
        ({"weights": [1, 0]}, "positive"),
        ({"weights": [1, np.nan]}, "positive"),
        ({"weights": [1e-300, 1e300]}, "times another"),
    ],
)
def test_a_faulty_game_is_refused_by_name(fault, message):
    with pytest.raises(InputError, match=message):
        Game(**{"probabilities": HALVES, "labels": LABELS, **fault})


def test_a_game_does_not_change_with_the_array_that_it_was_made_from():
    probabilities = HALVES.copy()
    game = Game(probabilities, LABELS)
    probabilities[:] = np.nan
    assert (game.probabilities == 0.5).all()


def test_a_game_survives_its_bytes_and_numpy_reads_them():
    data = full_game().to_bytes()
    again = Game.from_bytes(data)
    assert again.to_bytes() == data
    assert (again.sites, again.groups) == (("a[/x]b", "Zürich"), ("f", "m", ""))
    assert np.load(io.BytesIO(data))["weights"].tolist() == [1, 3]


def test_a_games_bytes_depend_on_neither_clock_nor_memory_layout():
    plain = Game(HALVES, LABELS).to_bytes()
    odd = Game(np.asfortranarray(HALVES.astype(">f8")), np.array(LABELS, np.uint8)).to_bytes()
    assert hashlib.sha256(odd).digest() == hashlib.sha256(plain).digest()
    entries = zipfile.ZipFile(io.BytesIO(plain)).infolist()
    assert {entry.date_time for entry in entries} == {(1980, 1, 1, 0, 0, 0)}


def test_pickled_objects_are_refused_without_being_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    data = npz(probabilities=HALVES, labels=LABELS, sites=np.array([Trap(), Trap()]))
    with pytest.raises(InputError, match="pickled"):
        Game.from_bytes(data)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "shape", "kind", "message"),
    [
        ("probabilities", (10**6, 10**6, 10**6), "<f8", "number of sites"),
        ("probabilities", (40, 10**6, 2), "<f8", "damaged"),
        ("labels", (10**12,), "<i8", "the shape"),
        ("sites", (1000,), "<U99999999", "takes over"),
    ],
)
def test_a_header_that_claims_a_huge_array_is_refused_unread(name, shape, kind, message):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive, archive.open(f"{name}.npy", "w") as member:
        header = {"descr": kind, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match=message):
        Game.from_bytes(buffer.getvalue())


def damaged_archives(data, random):
    for _ in range(250):
        damaged = bytearray(data[: random.integers(len(data))] if random.random() < 0.1 else data)
        for place in random.integers(len(data), size=random.integers(1, 4)):
            damaged[place : place + 1] = random.bytes(1)
        yield bytes(damaged)


def damaged_arrays(data, random):
    """Damage under a valid checksum, so that it reaches NumPy's parser and the game's checks."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for name, member in members.items():
        for damaged in damaged_archives(member, random):
            buffer = io.BytesIO()
            with zipfile.ZipFile(buffer, "w") as archive:
                for other, content in (members | {name: damaged}).items():
                    archive.writestr(other, content)
            yield buffer.getvalue()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("damage", [damaged_archives, damaged_arrays])
def test_damaged_bytes_give_a_game_or_a_refusal(damage):
    arrays = dict(np.load(io.BytesIO(full_game().to_bytes())))
    refusals = 0
    for data in damage(npz(np.savez_compressed, **arrays), np.random.default_rng(0)):
        try:
            Game.from_bytes(data)
        except InputError:
            refusals += 1
    assert refusals > 125


@pytest.mark.parametrize("name", ["absent.npz", ".", "labels-only.npz"])
def test_a_path_that_holds_no_game_is_refused(tmp_path, name):
    (tmp_path / "labels-only.npz").write_bytes(npz(labels=LABELS))
    with pytest.raises(InputError):
        Game.load(tmp_path / name)


def test_fitted_classifiers_are_valued_as_their_soft_vote():
    features, numbers = load_iris(return_X_y=True)
    labels = np.array(["setosa", "versicolor", "virginica"])[numbers]
    members = [("linear", LogisticRegression(max_iter=500)), ("bayes", GaussianNB())]
    vote = VotingClassifier(members, voting="soft").fit(features[::2], labels[::2])
    fitted = [model.fit(features[::2], labels[::2]) for _, model in members]
    result = value(Game.from_classifiers(fitted, features[1::2], labels[1::2]))
    assert result.total == pytest.approx(vote.score(features[1::2], labels[1::2]))


def test_a_classifier_gives_nothing_to_a_class_that_it_never_saw():
    features, labels = load_iris(return_X_y=True)
    partial = GaussianNB().fit(features[50:], labels[50:])
    game = Game.from_classifiers([partial], features, labels, sites=["north"])
    assert (game.probabilities[0, :, 0] == 0).all()
    assert score(game, ["north"]) == partial.score(features, labels)


def test_classifiers_that_cannot_play_are_refused():
    features, labels = load_iris(return_X_y=True)
    with pytest.raises(InputError, match="fitted"):
        Game.from_classifiers([GaussianNB()], features, labels)
    with pytest.raises(InputError, match="test labels"):
        Game.from_classifiers([GaussianNB().fit(features, labels)], features, labels.astype(str))


@pytest.mark.parametrize(
    ("metric", "engine", "most"),
    [
        ("accuracy", "count", 50),
        ("auroc", "count", 42),
        ("accuracy", "enumerate", 40),
        ("f1", "enumerate", 36),
        ("f1", "count", 0),
        ("auroc", "auto", 100),
        ("brier", "auto", 1000),
    ],
)
def test_an_engine_is_refused_one_site_past_its_reach(metric, engine, most):
    if most:
        METRICS[metric].check_reach(engine, most)
    with pytest.raises(InputError, match=engine):
        METRICS[metric].check_reach(engine, most + 1)


@pytest.mark.parametrize(
    "choice",
    [{"metric": "recall"}, {"engine": "guess"}, {"workers": 0}, {"samples": 1}, {"seed": -1}],
)
def test_an_impossible_choice_is_refused(choice):
    with pytest.raises(InputError):
        value(random_game(0, 2), **choice)


def test_scoring_a_site_that_is_not_in_the_game_is_refused():
    with pytest.raises(InputError, match="north"):
        score(random_game(0, 2), ["north"])


def test_a_small_game_is_assessed_without_any_heavy_import():
    program = (
        "import sys, safe_tui.valuation as v, safe_tui.cli.main\n"
        "assert 'numpy' not in sys.modules\n"
        "[getattr(v, name) for name in v.__all__]\n"
        "from tests.valuation.games import random_game\n"
        "for metric in v.metrics.metrics_for('class'):\n"
        "    v.assess(random_game(0, 5, 360, 10), metric=metric)\n"
        "print({'numba', 'torch', 'sklearn', 'dask', 'distributed'} & set(sys.modules))"
    )
    root = os.path.commonpath([__file__, sys.modules["safe_tui"].__file__])
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root) == b"set()\n"
