"""What a column's name says of its content."""

import re

from safe_tui.study.schema import name_key

_PERSON = "patient|pat|pt|person|subject|subj|participant|record|chart|member|nhs"
_IDENTIFIER = re.compile(
    rf"(.* )?({_PERSON}) ?(id|identifier|no|nr|nbr|num|number|code|key|source value)"
    r"|(.* )?(patient|pat|pt|person|subject|participant|first|last|full|family|given) ?name"
    r"|(.* )?(mrn|ssn|usubjid|surname|nachname|vorname)( .*)?"
)
_PERHAPS_IDENTIFIER = re.compile(r"(p|e|u|uu)?id|name|patient|subject|(case|study) ?(id|no|number)")
_FACTS = {"sex", "gender", "geschlecht", "sexe", "sexo", "age", "alter", "dob", "birth", "born"}
_PLACE = re.compile(r"hosp|site|cent(re|er)|clinic|ward|zip|post|count(r?y)|region|city")
_CODE = re.compile(r"(.* )?(icd\w*( .*)?|drg|cpt|snomed|loinc|code|id|zip|zipcode|postcode)")
_AMOUNTS = {"n", "num", "number", "count", "total", "weight"}


def words_of(name: str) -> list[str]:
    """`PatientID` and `patient_id` have the same words."""
    return re.findall(r"\w+", name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def names_patients(name: str, values: int) -> bool:
    """A word such as `name` says so only of a column with more than a few `values`."""
    text = " ".join(words_of(name))
    return bool(_IDENTIFIER.fullmatch(text) or (values > 5 and _PERHAPS_IDENTIFIER.fullmatch(text)))


def is_person_fact(name: str) -> bool:
    return not _FACTS.isdisjoint(words_of(name))


def is_row_index(name: str) -> bool:
    """As pandas and Dask name an index that had no name."""
    return bool(re.fullmatch(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0", name))


def is_place(name: str) -> bool:
    return bool(_PLACE.search(name_key(name)))


def names_codes(name: str) -> bool:
    words = words_of(name)
    return bool(_CODE.fullmatch(" ".join(words))) and _AMOUNTS.isdisjoint(words)
