"""The regression that each outcome has."""

from typing import NamedTuple

from safe_tui.study.settings import Schema


class Family(NamedTuple):
    title: str
    measure: str
    is_ratio: bool
    reading: str


def family_of(schema: Schema) -> Family:
    return {
        "class": Family(
            "logistic regression", "odds ratio", True, "Each is adjusted for the rest."
        ),
        "number": Family(
            "linear regression", "difference", False, "Each is adjusted for the rest."
        ),
        "survival": Family(
            "Cox regression", "hazard ratio", True, "Each is adjusted for the rest."
        ),
    }[schema.outcome]
