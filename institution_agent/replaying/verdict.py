"""What a replay found about one entry."""

from safe_tui.audit.replays import Result
from safe_tui.records import Record

_MARKS: dict[Result, str] = {"follows": "follows", "differs": "DIFFERS", "unknown": "cannot tell"}


class Verdict(Record):
    entry: int
    item: str
    result: Result
    detail: str
    masked: bool = False
    """Only the site's own copy of such an item can be compared."""

    def __str__(self) -> str:
        return f"{self.entry:>6}  {self.item:<12} {_MARKS[self.result]:<12} {self.detail}"
