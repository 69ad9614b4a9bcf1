"""Deals rows out to sites, and holds back a fifth of each for the test set."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from safe_tui.data import Table, read_table, write_table
from safe_tui.data.tables.patients import copied_rows, value_codes
from safe_tui.errors import InputError
from safe_tui.findings import Finding
from safe_tui.study.schema import name_key, tidy, value_key
from safe_tui.text import slug

Rows = list[list[str]]
DEFAULT_SITES = 5
_FEWEST_ROWS = 2

NOISY_SITE = "noisy-labels"
_DIGIT_SITES = {"north": 32, "east": 24, "south": 16, "west": 10, NOISY_SITE: 18}  # relative sizes
_WRONG_LABELS = 0.7


@dataclass(frozen=True)
class Deal:
    header: Sequence[str]
    sites: dict[str, Rows]
    test: Rows
    findings: Sequence[Finding] = field(default=(), kw_only=True)
    """Of the files that were dealt out, which the dealt rows no longer show."""

    def write(self, folder: Path) -> tuple[Path, dict[str, Path]]:
        """The test set's file, and each site's."""
        (folder / "sites").mkdir(mode=0o700, parents=True)
        files = {
            site: self.write_part(folder / "sites" / slug(site), rows)
            for site, rows in self.sites.items()
        }
        return self.write_part(folder / "test", self.test), files

    def write_part(self, stem: Path, rows: Rows) -> Path:
        path = stem.with_name(f"{stem.name}.csv")
        write_table(path, self.header, rows)
        return path


def deal_files(
    files: Sequence[Path],
    label: str | None,
    site_column: str | None,
    count: int | None,
    rng: np.random.Generator,
    *,
    with_test: bool = True,
) -> Deal:
    tables = [read_table(file, [name for name in (label, site_column) if name]) for file in files]
    header, sites = share_out(tables, site_column, count, rng)
    deal = hold_back(header, sites, rng) if with_test else Deal(header, sites, [])
    return replace(deal, findings=[each for table in tables for each in _findings(table)])


def _findings(table: Table) -> list[Finding]:
    # Once dealt, the copies of a row lie at several sites and in the test set.
    columns = [value_codes(cells) for cells in zip(*table.rows, strict=True)]
    found = *table.findings, *copied_rows(columns, table.lines)
    return [each.about(table.path.name) for each in found]


def share_out(
    tables: Sequence[Table], site_column: str | None, count: int | None, rng: np.random.Generator
) -> tuple[Sequence[str], dict[str, Rows]]:
    """The header, and each site's rows."""
    if len(tables) > 1:
        if site_column or count not in (None, len(tables)):
            raise InputError(
                "With several --data files, each file is one site.",
                "Leave out --site-column and --sites, or give one file.",
            )
        return _one_file_each(tables)
    if site_column:
        return _by_column(tables[0], site_column, count)
    sizes = {f"site-{n + 1}": 1 for n in range(count or DEFAULT_SITES)}
    if len(tables[0].rows) < _FEWEST_ROWS * len(sizes):
        raise InputError(f"{len(sizes)} sites would have too few rows.", "Ask for fewer --sites.")
    return tables[0].header, by_size(tables[0].rows, sizes, rng)


def _one_file_each(tables: Sequence[Table]) -> tuple[list[str], dict[str, Rows]]:
    """The sites' rows, in the columns that all of the files have."""
    common = set.intersection(*({name_key(name) for name in table.header} for table in tables))
    header = [name for name in tables[0].header if name_key(name) in common]
    if len(header) < 2:
        raise InputError("The files have no columns in common.", "Give each the same header.")
    names = [Path(table.path.name.removesuffix(".gz")).stem for table in tables]
    if len({name.casefold() for name in names}) < len(names):
        names = [f"{name}-{n}" for n, name in enumerate(names, 1)]
    sites = {}
    for name, table in zip(names, tables, strict=True):
        order = [table.column(column) for column in header]
        sites[name] = [[row[index] for index in order] for row in table.rows]
    return header, sites


def _by_column(table: Table, column: str, count: int | None) -> tuple[list[str], dict[str, Rows]]:
    """The largest sites that a column names. The column itself is no feature, so it goes."""
    at = table.column(column)
    groups: dict[str, Rows] = defaultdict(list)
    names: dict[str, str] = {}
    for row in table.rows:
        if key := value_key(row[at]):
            names.setdefault(key, tidy(row[at]))
            groups[key].append(row[:at] + row[at + 1 :])
    if count and count > len(groups):
        raise InputError(f"'{column}' names only {len(groups)} sites.", "Lower --sites.")
    largest = sorted(groups, key=lambda key: -len(groups[key]))[:count]
    header = [*table.header[:at], *table.header[at + 1 :]]
    return header, {names[key]: groups[key] for key in largest}


def by_size(rows: Rows, sizes: dict[str, int], rng: np.random.Generator) -> dict[str, Rows]:
    ends = np.cumsum(list(sizes.values())) * len(rows) // sum(sizes.values())
    parts = np.split(rng.permutation(len(rows)), ends[:-1])
    return {site: [rows[n] for n in part] for site, part in zip(sizes, parts, strict=True)}


def hold_back(header: Sequence[str], sites: dict[str, Rows], rng: np.random.Generator) -> Deal:
    deal = Deal(header, {}, [])
    for site, rows in sites.items():
        if len(rows) < _FEWEST_ROWS:
            raise InputError(f"Site {site} would have too few rows.", "Ask for fewer --sites.")
        shuffled = [rows[n] for n in rng.permutation(len(rows))]
        held = round(len(rows) / 5)
        deal.test.extend(shuffled[:held])
        deal.sites[site] = shuffled[held:]
    return deal


def seeded_by(keys: Mapping[str, object]) -> np.random.Generator:
    """By the study's seed. One that is malformed is left for drafting to name."""
    training = keys.get("training")
    seed = training.get("seed") if isinstance(training, dict) else None
    return np.random.default_rng(abs(seed) if isinstance(seed, int) else 0)


def deal_digits(count: int | None, rng: np.random.Generator) -> Deal:
    """scikit-learn's digits at sites of unequal size, the last with mostly wrong labels."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    table = np.column_stack([digits.data, digits.target]).astype(int).astype(str).tolist()
    sizes = _DIGIT_SITES
    if count and count != len(sizes):
        sizes = {f"site-{n}": 2 * count - n for n in range(1, count)} | {NOISY_SITE: count}
    deal = hold_back([*digits.feature_names, "digit"], by_size(table, sizes, rng), rng)
    noisy = deal.sites[NOISY_SITE]
    for row in noisy[: round(_WRONG_LABELS * len(noisy))]:
        row[-1] = str((int(row[-1]) + rng.integers(1, 10)) % 10)
    return deal
