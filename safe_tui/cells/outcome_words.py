"""The words by which people say that an outcome did or did not come about."""

import re

from safe_tui.cells.categories import truth_of

_EVENT_WORDS = dict.fromkeys(
    ("censored", "alive", "living", "no event", "event-free", "diseasefree", "disease free"), 0
) | dict.fromkeys(
    (
        *("event", "dead", "died", "death", "deceased", "relapse", "relapsed", "recurrence"),
        *("recurred", "progression", "progressed", "recurred/progressed"),
    ),
    1,
)
_CODED = re.compile(r"^[01] ?: ?")  # cBioPortal's, as in 1:DECEASED

_WELL = {
    *("well", "healthy", "normal", "benign", "control", "negative", "neg", "absent", "none"),
    *("survived", "survivor", "discharge", "discharged", "recovered", "good", "independent"),
}
_ILL = {
    *("ill", "sick", "disease", "diseased", "abnormal", "malignant", "case", "positive", "pos"),
    *("present", "cancer", "tumour", "tumor", "expired", "poor", "bad", "dependent"),
}
_NEGATED = re.compile(r"(no|not|without)[ _-]|non")


def event_of(key: str) -> int | None:
    """1 for a way to write the event, and 0 for a way to write its absence."""
    return _EVENT_WORDS.get(_CODED.sub("", key), truth_of(key))


def severity_of(key: str) -> int:
    """1 for a label that names the finding, -1 for one that names its absence, and else 0."""
    if (event := event_of(key)) is not None:
        return 2 * event - 1
    if key in _WELL or key in _ILL:
        return 1 if key in _ILL else -1
    if negated := _NEGATED.match(key):
        return -severity_of(key[negated.end() :].lstrip(" _-")[:40]) or -1
    return 0
