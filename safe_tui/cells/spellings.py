"""The usual spellings of missing values, dates and column names, as `fold` leaves them."""

import re
from collections import Counter

from safe_tui.study.schema import name_key

MISSING_WORDS = frozenset(
    {
        *("", "?", "??", ".", "..", "-", "--", "---", "\\n"),
        *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "+nan", "-nan", "nat", "#n/a", "#nv"),
        *("null", "(null)", "<null>", "#null!", "none", "nil"),
        *("missing", "unknown", "not available", "not recorded", "(blank)"),
    }
)
"""Fixed for good: a test set's digest depends on them. New spellings go below."""

EXPORT_CODES = frozenset(
    {
        # REDCap's, which are HL7's null flavours
        *("ni", "unk", "nask", "asku", "nav", "navu", "msk"),
        # TCGA's and cBioPortal's
        *("[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "[not reported]"),
        *("'--", "not reported"),
    }
)
"""In a test set's categories these count only where the study lists them, as a draft does."""

ALSO_WORDS = frozenset({"ni", "nav", "msk"})
"""These codes are also real names, such as that of a specialty. Where common, they are kept."""

MISSING = MISSING_WORDS | EXPORT_CODES
_WORD = r"[^\W\d_]{3,10}\.?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_SHORT_MONTH = r"(jan|feb|m[aä]r|mrz|apr|ma[yi]|ju[nl]|aug|sept?|o[ck]t|nov|de[cz])\.?"
_TIME = r"\d{1,2}:\d\d.*"
_MONTH_AND_YEAR = re.compile(r"([^\W\d_]{3})[-/ ](\d\d|\d{4})")

DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{1,4}}|(19|20)\d\d[-/]\d\d|\d\d?/(19|20)\d\d"
    rf"|\d\d?(st|nd|rd|th|\.)?[-/ ]?{_WORD}[-/, ]*\d{{2,4}}|{_MONTH}[-/ ](\d\d?\w*,? )?\d{{2,4}}"
    rf"|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01]))([t ,]+{_TIME})?|{_TIME}"
)
"""Loose, so it is only for a column that is nearly all dates."""

SPREADSHEET_DATE = re.compile(
    rf"((19|20)\d\d-\d\d-\d\d|\d\d?([-/.])\d\d?\3(19|20)\d\d|\d\d?/\d\d?/\d\d)([t ]{_TIME})?"
    rf"|\d\d?[-. ]+{_SHORT_MONTH}([- ]\d\d(\d\d)?)?|{_SHORT_MONTH}[- ]\d\d"
)
"""What a spreadsheet makes of a band such as `1-3`."""
_PERSON = "patient|pat|pt|person|subject|subj|participant|record|chart|member|nhs"
_IDENTIFIER = re.compile(
    rf"(.* )?({_PERSON}) ?(id|identifier|no|nr|nbr|num|number|code|key|source value)"
    r"|(.* )?(patient|pat|pt|person|subject|participant|first|last|full|family|given) ?name"
    r"|(.* )?(mrn|ssn|usubjid|surname|nachname|vorname)( .*)?"
)
_PATIENT_ID = re.compile(
    r"(.* )?(patient|pat|pt|person|subject|subj|participant|nhs) ?"
    r"(id|identifier|no|nr|nbr|num|number|code|key|source value)"
    r"|(.* )?(mrn|usubjid)( .*)?|patient|subject"
)
_PERHAPS_IDENTIFIER = re.compile(r"(p|e|u|uu)?id|name|patient|subject|(case|study) ?(id|no|number)")
_FACTS = {"sex", "gender", "geschlecht", "sexe", "sexo", "age", "alter", "dob", "birth", "born"}
_PLACE = re.compile(r"hosp|site|cent(re|er)|clinic|ward|zip|post|count(r?y)|region|city")
_TIME_NAME = re.compile(r"date|datum|time|day|week|month|quarter|year")
_CODE = re.compile(r"(.* )?(icd\w*( .*)?|drg|cpt|snomed|loinc|code|id|zip|zipcode|postcode)")
_UNITS = "time|days?|weeks?|months?|years?|yrs?|duration"
_ENDS = "death|died|dead|event|relapse|recurrence|progression|failure|censor\\w*|last \\w+"
_FOLLOW_UP = re.compile(
    rf"(.* )?(follow ?up|fu|fup|surv|survival|os|dfs|pfs|rfs|dss|efs|dfi|pfi|{_ENDS}) ?({_UNITS})"
    rf"( .*)?|(.* )?({_UNITS}) ?((to|until|till|of) )?(follow ?up|fu|surv\w*|os|{_ENDS})( .*)?"
    r"|(.* )?(follow ?up|survival)|fu|tte|lenfol|stime|rfstime|dtime|rtime"
)
_BARE_TIME = re.compile(rf"t[a-z]?|aval|surv|os|dfs|pfs|rfs|({_UNITS})( (in )?({_UNITS}))?")
_EVENT = re.compile(
    r"e|d|delta|os|dfs|pfs|rfs|dss|(vital |os |dfs |pfs |survival )?status|fstat|fustat|cnsr|cens"
    r"|(.* )?(event|death|died|dead|deceased|mortality|censor(ed|ing)?|relapsed?|recurrence)( .*)?"
)
_CENSORING = re.compile(r"(.* )?(cnsr|cens|censor(ed|ing)?|alive|living|survived|survivor)( .*)?")
_AMOUNTS = {"n", "num", "number", "count", "total", "weight"}


def are_months(counts: Counter[str]) -> bool:
    """Months in any language: up to twelve short words, each before a year."""
    matches = {key: match for key in counts if (match := _MONTH_AND_YEAR.fullmatch(key))}
    months = {match[1] for match in matches.values()}
    return sum(counts[key] for key in matches) >= 0.9 * counts.total() and 8 <= len(months) <= 12


def words_of(name: str) -> list[str]:
    """`PatientID` and `patient_id` have the same words."""
    return re.findall(r"\w+", name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def names_patients(name: str, values: int) -> bool:
    """A word such as `name` says so only of a column with more than a few `values`."""
    text = " ".join(words_of(name))
    return bool(_IDENTIFIER.fullmatch(text) or (values > 5 and _PERHAPS_IDENTIFIER.fullmatch(text)))


def is_patient_id(name: str) -> bool:
    """Unlike `id` or `record_id`, which may number the rows, and a name, which patients share."""
    return bool(_PATIENT_ID.fullmatch(" ".join(words_of(name))))


def is_person_name(name: str) -> bool:
    return any(word.endswith("name") for word in words_of(name))


def is_person_fact(name: str) -> bool:
    return not _FACTS.isdisjoint(words_of(name))


def is_row_index(name: str) -> bool:
    """As pandas and Dask name an index that had no name."""
    return bool(re.fullmatch(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0", name))


def is_place(name: str) -> bool:
    return bool(_PLACE.search(name_key(name)))


def is_time(name: str) -> bool:
    return bool(_TIME_NAME.search(name_key(name)))


def names_follow_up(name: str) -> bool:
    """As `os_months` and `days to death` do."""
    return bool(_FOLLOW_UP.fullmatch(" ".join(words_of(name))))


def is_bare_time(name: str) -> bool:
    """Such as `T` or `days`, which only an event beside it makes a follow-up time."""
    return bool(_BARE_TIME.fullmatch(" ".join(words_of(name))))


def names_event(name: str) -> bool:
    return bool(_EVENT.fullmatch(" ".join(words_of(name)))) and not names_follow_up(name)


def names_censoring(name: str) -> bool:
    return bool(_CENSORING.fullmatch(" ".join(words_of(name))))


def names_codes(name: str) -> bool:
    words = words_of(name)
    return bool(_CODE.fullmatch(" ".join(words))) and _AMOUNTS.isdisjoint(words)
