"""The values with their evidence. Every site may read this: nothing in it is about one patient."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any, Literal

from safe_tui.errors import InputError
from safe_tui.records import Record
from safe_tui.valuation.limits import Baseline
from safe_tui.valuation.results import Valuation

_TOLERANCE = 1e-9
_MAX_BUDGET = 10**15
_NO_GAIN = Fraction(1, 10**12)  # above the rounding of float metrics


class Flag(Record):
    """A reason to look at a site. It changes no value and no share."""

    kind: Literal["harmful", "marginal", "weak-alone", "near-copy", "global-copy"]
    evidence: str


class SiteAssessment(Record):
    name: str
    alone: float  # the score of its head by itself
    leave_one_out: float  # what the full ensemble loses without it
    gain: float  # its value, less an equal part of what the baseline scores
    share: float
    # These three need exact values of an accuracy or the Brier score.
    interval: tuple[float, float] | None = None  # 95%, over test rows
    tier: int | None = None  # 1 is the best
    ranks: tuple[int, int] | None = None  # the best and the worst that the test set allows
    flags: tuple[Flag, ...] = ()


class Breakdown(Record):
    """Each site's value on one class or one patient subgroup."""

    name: str | None  # None stands for all that are too small to show, together
    rows: int
    values: tuple[float, ...]


class Assessment(Record):
    valuation: Valuation
    score: float  # of the full ensemble
    baseline: Baseline
    baseline_score: float
    equal_shares: bool  # there was no gain over the baseline to share
    sites: tuple[SiteAssessment, ...]  # in the order of `valuation.sites`
    by_class: tuple[Breakdown, ...] = ()
    by_group: tuple[Breakdown, ...] = ()
    warnings: tuple[str, ...] = ()

    def split(self, budget: Decimal | str | int) -> list[Decimal]:
        """Each site's part of a sum of money. The parts add up to it, to the cent."""
        return split_budget(budget, [site.share for site in self.sites])

    def to_json(self) -> dict[str, Any]:
        """The valuation's JSON, with the evidence added to it and to each of its sites."""
        extras = self.model_dump(mode="json", exclude={"valuation"})
        answer = self.valuation.to_json()
        for site, more in zip(answer["sites"], extras.pop("sites"), strict=True):
            site.update((key, item) for key, item in more.items() if item is not None)
        return answer | extras


def differences(claimed: Valuation | Assessment, recomputed: Valuation | Assessment) -> list[str]:
    """Where two results disagree: in any digit of a rational value, or by over 1e-9 elsewhere.

    Which exact engine gave a result makes no difference.
    """
    return list(_differences(claimed.model_dump(), recomputed.model_dump(), ""))


def _differences(claimed: Any, found: Any, path: str, tolerance: float = 0.0) -> Iterator[str]:
    if isinstance(claimed, dict) and isinstance(found, dict):
        tolerance = 0.0 if found.get("fraction") else _TOLERANCE
        for key in found | claimed:
            if key != "engine" or not found.get("exact"):
                yield from _differences(
                    claimed.get(key), found.get(key), f"{path}.{key}", tolerance
                )
    elif isinstance(claimed, tuple) and isinstance(found, tuple):
        if len(claimed) != len(found):
            yield f"{path[1:]} has {len(claimed)} entries, but recomputing gives {len(found)}"
            return
        for index, (ours, theirs) in enumerate(zip(claimed, found, strict=True)):
            name = theirs.get("name", index) if isinstance(theirs, dict) else index
            yield from _differences(ours, theirs, f"{path}[{name}]", tolerance)
    elif claimed != found:
        floats = isinstance(claimed, float) and isinstance(found, float)
        if not floats or abs(claimed - found) > tolerance:
            yield f"{path[1:]} is {claimed}, but recomputing gives {found}"


def shares_of(gains: Sequence[Fraction]) -> list[Fraction] | None:
    """A negative gain gets nothing and owes nothing. None if there is no gain to share."""
    if sum(gains) <= _NO_GAIN:
        return None
    kept = [max(gain, Fraction(0)) for gain in gains]
    whole = sum(kept)
    return [gain / whole for gain in kept]


def cents_in(budget: Decimal | str | int) -> int:
    try:
        amount = Decimal(budget)
        if 0 <= amount <= _MAX_BUDGET and amount == (rounded := round(amount, 2)):
            return int(rounded * 100)
    except InvalidOperation:
        pass
    raise InputError(
        f"The budget {str(budget)!r} is not a sum of money.",
        f"Give a plain number from 0 to {_MAX_BUDGET:.0e} with up to two decimals, like 2500.50.",
    )


def split_budget(budget: Decimal | str | int, shares: Sequence[float]) -> list[Decimal]:
    """Round each part down, then give the odd cents to the largest remainders, earliest first."""
    cents, exact = cents_in(budget), [Fraction(share) for share in shares]
    whole = sum(exact)
    due = [cents * share / whole for share in exact]
    paid = [math.floor(amount) for amount in due]
    for site in sorted(range(len(due)), key=lambda s: paid[s] - due[s])[: cents - sum(paid)]:
        paid[site] += 1
    return [Decimal(amount).scaleb(-2) for amount in paid]
