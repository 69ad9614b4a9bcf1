import random
import tomllib
import tracemalloc

import pytest

from safe_tui.data import write_table
from safe_tui.data.drafting import draft_study
from safe_tui.errors import InputError
from safe_tui.study.file import (
    MOST_LEVELS,
    add_site,
    chosen_keys,
    parse_toml,
    read_keys,
    read_study,
    write_study,
)
from safe_tui.study.schema import tidy
from tests.consortium import write_patients


@pytest.fixture
def draft(tmp_path):
    test = write_patients(tmp_path / "test.csv", 80, seed=0)
    return lambda *settings: (
        draft_study(test, {"sites": ["a", "b"]} | chosen_keys(None, "outcome", settings)).study
    )


def test_the_defaults_are_those_that_held_on_clinical_tables(draft):
    study = draft()
    training = study.training
    assert (study.model.kind, study.model.hidden) == ("mlp", 32)
    assert (training.learning_rate, training.weight_decay, training.batch_size) == (0.1, 0.01, 32)
    assert (training.local_epochs, training.rounds, training.quorum) == (2, 20, None)
    assert (study.heads.solver, study.heads.l1_ratio) == ("saga", 0.5)
    assert study.valuation.metric == "auroc"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_study_reads_back_the_same_however_an_editor_saves_it(draft, tmp_path, encoding):
    study = draft(
        "title=Herzstudie Zürich",
        'data.classes={well=["well"], "not well"=["ill"]}',
        'valuation.owners={trust=["a", "b"]}',
        "data.ignore=ward",
        "training.round_timeout=5",
    )
    write_study(file := tmp_path / "study.toml", study)
    file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert read_study(file) == study
    assert read_study(file).data.class_names == ("well", "not well")
    assert [feature.name for feature in study.data.features] == ["age", "marker"]


def test_set_beats_label_which_beats_the_study_file(tmp_path):
    (file := tmp_path / "keys.toml").write_text(
        'data.label = "a"\n[training]\nrounds = 2\nseed = 1'
    )
    keys = chosen_keys(file, "2024", ["training.rounds = 5", "model.kind=linear"])
    assert keys == {
        "data": {"label": "2024"},
        "training": {"rounds": 5, "seed": 1},
        "model": {"kind": "linear"},
    }


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("training.round=5", "no key training.round. Did you mean training.rounds?"),
        ("training.rounds", "is not KEY=VALUE"),
        ("training.rounds=0", "training.rounds: Input should be greater"),
        ("training.rounds=true", "training.rounds: Input should be a valid integer"),
        ("training.learning_rate=nan", "training.learning_rate"),
        ("training.quorum=3", "only 2 sites"),
        ("model.kind=forest", "one of mlp"),
        ("data.ignore=[ward]", "Quote text"),
        ("data=1", "is a section"),
        ("valuation=1", "valuation"),
        ('sites=["a", "A"]', "same name"),
        ('sites=["a"]', "at least 2"),
        ('valuation.owners={x=["nobody"]}', "no site is named nobody"),
        ('valuation.owners={a=["b"]}', "also a site"),
        ('valuation={metric="f1", engine="count"}', "cannot value f1"),
        ("format=3", "newer SaFE"),
        pytest.param("training.rounds=" + "9" * 5000, "more than 200 digits", id="long"),
        pytest.param("training.seed=0x" + "f" * 5000, "more than 200 digits", id="hex"),
        pytest.param("a." * 20_000 + "a=1", "more than 8 parts", id="deep key"),
        pytest.param("data={" + "a." * 20_000 + "a=1}", "more than 8 parts", id="deep value"),
        pytest.param("sites=" + "[" * 20_000, "nested too deeply", id="deep list"),
    ],
)
def test_a_bad_setting_is_named(draft, setting, message):
    with pytest.raises(InputError) as error:
        draft(setting)
    assert message in str(error.value)


def test_two_classes_are_drafted_with_auroc_however_rare_one_is(tmp_path):
    rows = [[n * 0.37 % 5, int(n % 10 == 0)] for n in range(200)]
    write_table(test := tmp_path / "rare.csv", ["x", "y"], rows)
    study = draft_study(test, {"sites": ["a", "b"]}).study
    assert (study.valuation.metric, study.partners) == ("auroc", 100)


def test_imbalanced_classes_are_drafted_with_balanced_accuracy_unless_a_metric_is_set(tmp_path):
    rows = [[n * 0.37 % 5, min(n % 10, 2)] for n in range(200)]
    write_table(test := tmp_path / "rare.csv", ["x", "y"], rows)
    drafted = draft_study(test, {"sites": ["a", "b"]})
    assert drafted.study.valuation.metric == "balanced-accuracy"
    assert any("from 20 to 160 rows" in each.text for each in drafted.findings)
    study = draft_study(test, {"sites": ["a", "b"], "valuation": {"metric": "accuracy"}}).study
    assert study.valuation.metric == "accuracy"


def test_set_takes_a_name_with_a_point_in_quotes_and_text_with_many_points_without():
    keys = chosen_keys(None, None, ['data.missing."bp.sys"=0', "title=a.b.c.d.e.f.g.h.i.j"])
    assert keys == {"data": {"missing": {"bp.sys": 0}}, "title": "a.b.c.d.e.f.g.h.i.j"}


@pytest.mark.parametrize("seed", range(10))
def test_any_category_comes_back_from_the_file_and_outlives_a_new_site(draft, tmp_path, seed):
    chance = random.Random(seed)
    bits = [*"ab1 .#=,[]{}\\\"'\u2013\u2265\u00e9\u20ac\U0001f600", '"""', "'''", "\\u0041", "\\n"]
    words = [tidy(f"c{at}" + "".join(chance.choices(bits, k=6))) for at in range(12)]
    study = draft()
    data = study.data.model_dump() | {
        "classes": {word: [word] for word in words[:2]},
        "features": [{"kind": "category", "name": words[2], "categories": words[3:]}],
    }
    study = study.model_copy(update={"data": type(study.data).model_validate(data)})
    write_study(file := tmp_path / "study.toml", study)
    assert read_study(file) == study
    encoding = chance.choice(["utf-8", "utf-8-sig", "utf-16"])
    file.write_text(file.read_text("utf-8"), encoding, newline=chance.choice(["\n", "\r\n"]))
    add_site(file, "c")
    assert read_study(file) == study.model_copy(update={"sites": ("a", "b", "c")})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a." * 20_000 + "a = 1", "line 2: a key has more than 8 parts"),
        ("[[ " + '"a" . ' * 20_000 + "a ]]", "line 2: a key has more than 8 parts"),
        ("rounds = -" + "9_9" * 5000, "line 2: a number has more than 200 digits"),
    ],
    ids=["key", "table", "number"],
)
def test_a_huge_key_or_number_is_refused_before_memory_is_spent(tmp_path, text, message):
    (file := tmp_path / "study.toml").write_text("format = 1")
    read_keys(file)  # what loads once is not counted
    file.write_text(f"format = 1\n{text}\n")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read_keys(file)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_only_the_parts_of_a_key_count_as_its_depth():
    chance = random.Random(0)
    dots, digits = "a." * 20, "9" * 300
    parts = ["a", "b-1", '"x.y"', "'#.'", '"\\"."', '""']
    values = [
        f'"{dots}"',
        f"'{digits}\\'",
        f'"""\n{dots}\\"""\n""{digits}"""""',
        f"'''\n{dots}''\n''''",
        "[" + "1.5, " * 20 + "]",
        f"0.{digits}",
        f'1 # "{dots}',
    ]
    for _ in range(300):
        depths = [chance.randint(1, MOST_LEVELS + 1) for _ in range(3)]
        text = "\n".join(
            chance.choice([".", " . "]).join([f"k{at}", *chance.choices(parts, k=depth - 1)])
            + f" = {chance.choice(values)}"
            for at, depth in enumerate(depths)
        )
        if max(depths) <= MOST_LEVELS:
            assert parse_toml(text, "it") == tomllib.loads(text)
        else:
            with pytest.raises(InputError, match="parts"):
                parse_toml(text, "it")
