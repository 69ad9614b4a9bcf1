"""Times the check of a large table, and shows how its cost grows with the rows.

    python benchmarks/tables.py [--rows N] [--form csv|semicolons|gzip|parquet]

Each check runs in a new process, so its time includes start-up and its peak memory is its own.
"""

import argparse
import gzip
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from safe_tui.data import check_table, draft_schema
from safe_tui.study.schema import TableSchema

COLUMNS = 50
BLOCK_ROWS = 10_000
TARGET_ROWS, TARGET_SECONDS, TARGET_BYTES = 1_000_000, 30, 2e9


def block(rng: np.random.Generator) -> str:
    """Rows of 24 decimals, 15 whole numbers, 10 categories and a label; 5% of cells are empty."""
    words = np.array(["never", "former", "current", "Type II", "Zürich\u2013Nord"])
    columns = [
        *(rng.normal(100, 30, BLOCK_ROWS).round(1 + index % 4) for index in range(24)),
        *(rng.integers(0, 300, BLOCK_ROWS) for _ in range(15)),
        *(rng.choice(words, BLOCK_ROWS) for _ in range(10)),
    ]
    cells = [
        np.where(rng.random(BLOCK_ROWS) < 0.05, "", column.astype(str)).tolist()
        for column in columns
    ]
    cells.append(rng.choice(["no", "yes"], BLOCK_ROWS).tolist())
    return "".join(",".join(row) + "\n" for row in zip(*cells, strict=True))


def write(path: Path, rows: int, form: str) -> None:
    rng = np.random.default_rng(0)
    table = str.maketrans(",.", ";,") if form == "semicolons" else {}
    # Making rows takes longer than reading them, so ten blocks are written in turn.
    blocks = [block(rng).translate(table).encode() for _ in range(min(10, rows // BLOCK_ROWS))]
    with gzip.open(path, "wb", compresslevel=1) if form == "gzip" else path.open("wb") as file:
        names = [*(f"x{index}" for index in range(COLUMNS - 1)), "label"]
        file.write(",".join(names).translate(table).encode() + b"\n")
        for index in range(rows // BLOCK_ROWS):
            file.write(blocks[index % len(blocks)])
    if form == "parquet":
        import pyarrow.csv
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.csv.read_csv(path), path)


def check(table: Path, schema: Path) -> None:
    report = check_table(table, TableSchema.model_validate_json(schema.read_bytes()))
    print(report.rows, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


def measure(folder: Path, rows: int, form: str) -> tuple[float, int]:
    table = folder / "table"
    # A child starts with its parent's peak memory, so the parent must stay small.
    run("--write", table, "--rows", rows, "--form", form)
    start = time.perf_counter()
    counted, peak = map(int, run("--check", table, folder / "schema.json").split())
    seconds = time.perf_counter() - start
    if counted != rows:
        sys.exit(f"The check counted {counted:,} of {rows:,} rows.")
    size = table.stat().st_size / 1e6
    print(
        f"{rows:>9,} x {COLUMNS} {form}, {size:.0f} MB: {seconds:.1f} s, {peak / 1e6:.0f} MB peak"
    )
    return seconds, peak


def run(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, __file__, *map(str, arguments)], text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=TARGET_ROWS, help="a multiple of 100,000")
    parser.add_argument("--form", choices=["csv", "semicolons", "gzip", "parquet"], default="csv")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--check", type=Path, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        return write(options.write, options.rows, options.form)
    if options.check:
        return check(*options.check)
    if options.rows <= 0 or options.rows % (10 * BLOCK_ROWS):
        parser.error("--rows must be a multiple of 100,000")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run("--write", folder / "test.csv", "--rows", BLOCK_ROWS)
        schema = draft_schema(folder / "test.csv", {}).schema
        (folder / "schema.json").write_text(schema.model_dump_json())
        tenth, _ = measure(folder, options.rows // 10, options.form)
        seconds, peak = measure(folder, options.rows, options.form)
    print(f"Ten times the rows took {seconds / tenth:.1f} times as long.")
    if options.rows <= TARGET_ROWS and (seconds >= TARGET_SECONDS or peak >= TARGET_BYTES):
        sys.exit(f"Missed the target of {TARGET_SECONDS} s and {TARGET_BYTES / 1e9:.0f} GB.")
    return None


if __name__ == "__main__":
    main()
