"""The regression that each outcome has."""

from safe_tui.regression.cox import Cox
from safe_tui.regression.family import Family
from safe_tui.regression.least_squares import LeastSquares
from safe_tui.regression.logistic import Logistic
from safe_tui.study.settings import Schema

FAMILIES: dict[str, type[Family]] = {"class": Logistic, "number": LeastSquares, "survival": Cox}


def family_of(schema: Schema) -> Family:
    assert schema.kind == "table"
    return FAMILIES[schema.outcome](schema)
