"""The site's side of a mapping: the columns of its file, and what each holds."""

from collections import Counter
from itertools import islice
from pathlib import Path

from safe_tui.data.images.archives import is_archive
from safe_tui.data.images.sets import open_set
from safe_tui.data.mapping.entries import SiteMapping
from safe_tui.data.mapping.likeness import OwnColumn
from safe_tui.data.mapping.vocabulary import study_columns
from safe_tui.data.tables.source import TableSource
from safe_tui.study.schema import tidy
from safe_tui.study.settings import Schema

_BATCH_CELLS = 100_000
_MOST_KINDS = 1000  # of cells, beyond which a column holds no codes


def has_columns(path: Path, schema: Schema) -> bool:
    return schema.kind == "table" or not (path.is_dir() or is_archive(path))


def read_own_columns(path: Path, schema: Schema, given: SiteMapping) -> list[OwnColumn]:
    """A folder of images or an archive has only its labels."""
    if schema.kind == "image" and not has_columns(path, schema):
        return [OwnColumn(schema.label, Counter(open_set(path, schema, len(schema.size)).labels))]
    columns = study_columns(schema)
    names = given.own_names(column.name for column in columns)
    source = TableSource(path, names)
    listed = {
        at: given.codes.get(column.name) or column.codes
        for name, column in zip(names, columns, strict=True)
        if (at := source.find(name)) is not None
    }
    found = [OwnColumn(name, Counter()) for name in source.header]
    rows = (cells for _, cells in source.rows(listed))
    while batch := list(islice(rows, 1 + _BATCH_CELLS // len(found))):
        for own, cells in zip(found, zip(*batch, strict=True), strict=True):
            if len(own.counts) < _MOST_KINDS:
                for cell, count in Counter(cells).items():
                    own.counts[tidy(cell)] += count
    return [own for own in found if own.name]
