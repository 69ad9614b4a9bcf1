"""What a site gained from the study, on rows that it held back. It never leaves the site."""

from collections.abc import Iterator

from safe_tui.federation.history.statements import Scores
from safe_tui.federation.narration import describe_scores
from safe_tui.records import StoredRecord


class Gain(StoredRecord):
    rows: int
    alone: Scores
    federated: Scores
    own_head: Scores | None

    def lines(self) -> Iterator[str]:
        yield f"On the {self.rows:,} rows that this site held back:"
        yield f"  Training alone   {describe_scores(self.alone)}"
        yield f"  Federated model  {describe_scores(self.federated)}"
        if self.own_head:
            yield f"  Its own head     {describe_scores(self.own_head)}"
