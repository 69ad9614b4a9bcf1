"""The part of the journal that outlasts a study: accepted keys, sums and spent budget."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from institution_agent.home import AgentHome
from safe_tui.database import open_database
from safe_tui.trust.signing import PublicKey

_TABLES = """
CREATE TABLE IF NOT EXISTS accepted (site TEXT PRIMARY KEY, key TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS sums (
    start TEXT NOT NULL, sites TEXT NOT NULL, secure INTEGER NOT NULL,
    PRIMARY KEY (start, sites, secure)
);
CREATE TABLE IF NOT EXISTS spending (
    study TEXT NOT NULL, upload TEXT NOT NULL, cohort TEXT NOT NULL, rows INTEGER NOT NULL,
    epsilon REAL, delta REAL, PRIMARY KEY (study, upload)
)
"""


@dataclass(frozen=True)
class Total:
    """What studies have spent on one cohort. Epsilons add up, and so do deltas."""

    epsilon: float
    delta: float
    studies: int
    uncovered: int
    """Studies without differential privacy, which no epsilon covers."""


class HomeJournal:
    def __init__(self, home: AgentHome) -> None:
        self._database = open_database(home.journal_file, _TABLES)

    def close(self) -> None:
        self._database.close()

    def accepted(self) -> dict[str, PublicKey]:
        return dict(self._database.execute("SELECT site, key FROM accepted"))

    def accept(self, keys: Mapping[str, PublicKey]) -> None:
        self._write("INSERT OR REPLACE INTO accepted VALUES (?, ?)", keys.items())

    def sums(self, start: str) -> list[tuple[str, bool]]:
        """Each sum from this starting point: the digest of its sites, and whether it was secure."""
        query = "SELECT sites, secure FROM sums WHERE start = ?"
        return self._database.execute(query, (start,)).fetchall()

    def add_sum(self, starts: Iterable[str], sites: str, *, secure: bool) -> None:
        rows = ((start, sites, secure) for start in starts)
        self._write("INSERT OR IGNORE INTO sums VALUES (?, ?, ?)", rows)

    def uploads(self, study: str) -> dict[str, int]:
        """What the study's budget was spent on, each with the site's row count at the time."""
        query = "SELECT upload, rows FROM spending WHERE study = ?"
        return dict(self._database.execute(query, (study,)))

    def spend(
        self, study: str, upload: str, cohort: str, rows: int, budget: tuple[float, float] | None
    ) -> None:
        """`budget` is the study's epsilon and delta so far, this upload included."""
        row = (study, upload, cohort, rows, *(budget or (None, None)))
        self._write("INSERT OR IGNORE INTO spending VALUES (?, ?, ?, ?, ?, ?)", [row])

    def total(self, cohort: str, but: str = "") -> Total:
        """`but` is a study to leave out."""
        query = """
            SELECT total(e), total(d), count(e), count(*) - count(e) FROM (
                SELECT max(epsilon) AS e, max(delta) AS d FROM spending
                WHERE cohort = ? AND study != ? GROUP BY study
            )
        """
        return Total(*self._database.execute(query, (cohort, but)).fetchone())

    def _write(self, change: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self._database:
            self._database.executemany(change, rows)
