import pytest
import tomlkit
from pydantic import ValidationError

from safe_tui.study.schema import TableSchema
from tests.data.samples import category, number, schema_of

FEATURES = number("age", 50, 9, range=[0, 120], missing=[999]), category("sex", "F", "M")


def test_a_schema_survives_toml_and_json_with_its_class_order():
    schema = schema_of(*FEATURES, classes={"well": [0], "ill": [1.5, True]}, subgroup="ward")
    toml = tomlkit.dumps(schema.model_dump(mode="json", exclude_none=True))
    for again in (
        TableSchema.model_validate(tomlkit.loads(toml).unwrap()),
        TableSchema.model_validate_json(schema.model_dump_json()),
    ):
        assert again == schema
        assert list(again.classes.items()) == [("well", ("0",)), ("ill", ("1.5", "true"))]
        assert again.width == 5


def test_classes_given_as_lists_are_named_after_their_labels():
    assert schema_of(*FEATURES, classes=[[3, 4], [1, 2]]).class_names == ("3 or 4", "1 or 2")


@pytest.mark.parametrize("edit", [{"ignore": "SEX"}, {"columns": ["Age"]}, {"columns": "age, y"}])
def test_an_edit_of_columns_or_ignore_takes_effect(edit):
    assert [feature.name for feature in schema_of(*FEATURES, **edit).features] == ["age"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"columns": "age,weight"}, "'weight', which has no entry under features"),
        ({"ignore": "age,sex"}, "no feature is left"),
        ({"label": "AGE"}, "cannot also be a feature"),
        ({"classes": [[0, 1], ["1.0"]]}, "label '1.0' is listed twice"),
        ({"classes": [[0], [0], [1]]}, "listed twice"),
        ({"classes": [0]}, "at least 2"),
        ({"classes": list(range(101))}, "at most 100"),
        ({"label": "y" * 201}, "at most 200"),
        ({"label": "y\x1b[2J"}, "control characters"),
        ({"features": [number("x", scale=0)]}, "greater than"),
        ({"features": [number("x", centre=float("nan"))]}, "finite"),
        ({"features": [number("x", range=[2, 1])]}, "lowest, highest"),
        ({"features": [number("x"), number("X")]}, "column 'X' is listed twice"),
        ({"features": [category("x", "a", "A ")]}, "category 'A' is listed twice"),
        ({"features": [category("x", *range(201))]}, "at most 200"),
        ({"features": [category(f"x{at}", *range(200)) for at in range(100)]}, "20,100 inputs"),
    ],
)
def test_an_inconsistent_or_oversized_schema_is_refused(edit, message):
    with pytest.raises(ValidationError, match=message):
        schema_of(*FEATURES, **edit)
