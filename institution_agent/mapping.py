"""The site's `mapping.toml`, and the copies that a replay needs. It is never logged or sent."""

from collections.abc import Iterator
from contextlib import suppress

from institution_agent.home import AgentHome, SiteFiles
from safe_tui.data.mapping.entries import NO_MAPPING, SiteMapping
from safe_tui.data.mapping.file import read_mapping
from safe_tui.errors import InputError
from safe_tui.files import write_atomically
from safe_tui.study.settings import Schema
from safe_tui.trust.signing import sha256


def site_mapping(home: AgentHome, schema: Schema) -> SiteMapping:
    return read_mapping(home.mapping_file, schema) if home.mapping_file.exists() else NO_MAPPING


def keep_copy(home: AgentHome, files: SiteFiles) -> None:
    """Of every mapping that the study's rows are read through, since a later study changes it."""
    if home.mapping_file.exists():
        text = home.mapping_file.read_bytes()
        if not (copy := files.mappings / f"{sha256(text)[:12]}.toml").exists():
            files.mappings.mkdir(exist_ok=True)
            write_atomically(copy, text)


def known_mappings(home: AgentHome, files: SiteFiles, schema: Schema) -> Iterator[SiteMapping]:
    """All that the study's rows may have been read through. A commitment tells which it was."""
    copies = sorted(files.mappings.glob("*.toml"))
    yield from (read_mapping(copy, schema) for copy in copies)
    with suppress(InputError, FileNotFoundError):  # it may be a later study's
        yield read_mapping(home.mapping_file, schema)
    yield NO_MAPPING
