"""Drafts a codebook from a site's own table or images, or from a REDCap data dictionary."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safe_tui.data.drafting import data_keys, draft_section
from safe_tui.data.images.archives import is_archive
from safe_tui.data.tables.draft_redcap import draft_from_dictionary
from safe_tui.data.tables.redcap import is_dictionary
from safe_tui.files import write_atomically
from safe_tui.findings import Finding
from safe_tui.study.codebook import codebook_text
from safe_tui.study.settings import Schema


@dataclass(frozen=True)
class CodebookDraft:
    schema: Schema
    text: str
    findings: tuple[Finding, ...]
    """The caller stops at their doubts."""


def draft_codebook(path: Path, keys: Mapping[str, Any]) -> CodebookDraft:
    """`keys` are a study's. Those of `data` count, and for images `model.kind`."""
    schema: Schema
    notes: dict[str, str] = {}
    if path.is_file() and not is_archive(path) and is_dictionary(path):
        draft, notes = draft_from_dictionary(path, data_keys(keys))
        schema, findings = draft.schema, draft.findings
    else:
        schema, _, findings = draft_section(path, keys, "train")
    if schema.kind == "table":  # the features say it all, and these two would overrule an edit
        schema = schema.model_copy(update={"columns": None, "ignore": None})
    return CodebookDraft(schema, codebook_text(schema, notes), findings)


def write_codebook(path: Path, out: Path, keys: Mapping[str, Any]) -> CodebookDraft:
    """For a folder of SaFE's own, since it replaces `out`, and does not stop at a doubt."""
    draft = draft_codebook(path, keys)
    write_atomically(out, draft.text.encode(), durable=False)
    return draft
