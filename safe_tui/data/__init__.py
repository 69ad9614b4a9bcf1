"""Files to arrays, and the drafting of a study's schema from data.

Errors and findings may quote a cell or name a file, so they are for the operator's screen alone.
"""

from safe_tui.data.dataset import Dataset, Rows
from safe_tui.data.images.store import Images
from safe_tui.data.loading import check_data, load_dataset, load_inputs
from safe_tui.data.tables.draft import draft_schema
from safe_tui.data.tables.load import check_table
from safe_tui.data.tables.table import Table, read_table, write_table

__all__ = [
    "Dataset",
    "Images",
    "Rows",
    "Table",
    "check_data",
    "check_table",
    "draft_schema",
    "load_dataset",
    "load_inputs",
    "read_table",
    "write_table",
]
