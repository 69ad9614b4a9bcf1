import pytest

from safe_tui.data import write_table
from safe_tui.data.drafting import draft_study
from safe_tui.errors import InputError
from safe_tui.study.file import chosen_keys, read_study, write_study
from tests.consortium import write_patients


@pytest.fixture
def draft(tmp_path):
    test = write_patients(tmp_path / "test.csv", 80, seed=0)
    return lambda *settings: draft_study(
        test, {"sites": ["a", "b"]} | chosen_keys(None, "outcome", settings)
    )[0]


def test_the_defaults_are_those_that_held_on_clinical_tables(draft):
    study = draft()
    training = study.training
    assert (study.model.kind, study.model.hidden) == ("mlp", 32)
    assert (training.learning_rate, training.weight_decay, training.batch_size) == (0.1, 0.01, 32)
    assert (training.local_epochs, training.rounds, training.quorum) == (2, 20, None)
    assert (study.heads.solver, study.heads.l1_ratio) == ("saga", 0.5)
    assert study.valuation.metric == "accuracy"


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
        ("model.kind=forest", "'mlp'"),
        ("data.ignore=[ward]", "Quote text"),
        ("data=1", "is a section"),
        ("valuation=1", "valuation"),
        ('sites=["a", "A"]', "same name"),
        ('sites=["a"]', "at least 2"),
        ('valuation.owners={x=["nobody"]}', "no site is named nobody"),
        ('valuation.owners={a=["b"]}', "also a site"),
        ('valuation={metric="f1", engine="count"}', "cannot value f1"),
        ("format=2", "newer SaFE"),
    ],
)
def test_a_bad_setting_is_named(draft, setting, message):
    with pytest.raises(InputError) as error:
        draft(setting)
    assert message in str(error.value)


def test_imbalanced_classes_are_drafted_with_balanced_accuracy_unless_a_metric_is_set(tmp_path):
    rows = [[n * 0.37 % 5, int(n % 10 == 0)] for n in range(200)]
    write_table(test := tmp_path / "rare.csv", ["x", "y"], rows)
    study, notices = draft_study(test, {"sites": ["a", "b"]})
    assert study.valuation.metric == "balanced-accuracy"
    assert "from 20 to 180 rows" in notices[-1]
    study, _ = draft_study(test, {"sites": ["a", "b"], "valuation": {"metric": "accuracy"}})
    assert study.valuation.metric == "accuracy"
