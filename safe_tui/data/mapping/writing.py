"""A suggestion as the text of a mapping's file."""

import json
from collections.abc import Iterator

from safe_tui.data.mapping.file import STAMP
from safe_tui.data.mapping.suggesting import Link, Suggestion
from safe_tui.data.mapping.vocabulary import StudyColumn, fingerprint
from safe_tui.findings import listing
from safe_tui.study.settings import Schema


def toml_lines(suggestion: Suggestion, schema: Schema) -> Iterator[str]:
    """An open link is a comment, so that saving the text applies none of them."""
    yield "# This site's names and codes are on the left, and the study's on the right."
    yield '# On the right, "" means missing.'
    if suggestion.count("open"):
        yield "# An entry behind a # is yours to settle: complete it, and take the # away."
    yield f'{STAMP} = "{fingerprint(schema)}"'
    if names := [each.name for each in suggestion.columns if each.name.state != "same"]:
        yield from ("", "[columns]", *map(_entry, names))
    for each in suggestion.columns:
        if codes := [link for link in each.codes if link.state != "same"]:
            title = f"[codes.{_quoted(each.column.name)}]  # the study has {expected(each.column)}"
            yield from ("", title, *map(_entry, codes))


def expected(column: StudyColumn) -> str:
    if column.codes:
        named = (f"{c} ({name})" if (name := column.class_of(c)) else c for c in column.codes)
        # A flag's mean is all that the study says of which answer is 1, and a half says nothing.
        mean = column.figures[0] if column.figures else 0.5
        return listing(named, 12) + f", with a mean of about {mean:g}" * (mean != 0.5)
    if column.figures:
        return f"numbers around {column.figures[0]:g}"
    return "the patients' ids" if column.role == "patient" else "the images' paths"


def _entry(link: Link) -> str:
    line = f"{_quoted(link.own)} = {_quoted(link.study)}"
    if link.state == "open":
        return f"# {line}" + (f"  # {link.reason}" if link.reason else "")
    return line + (f"  # guessed: {link.reason}" if link.state == "guessed" else "")


def _quoted(text: str | None) -> str:
    """With escapes for all that a terminal would act on, so that the printed text can be saved."""
    if text is None:
        return '"..."'
    spelt = json.dumps(text, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in spelt)
