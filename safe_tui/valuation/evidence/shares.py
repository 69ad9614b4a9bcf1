"""From values to shares, and from shares to money."""

import math
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from fractions import Fraction

from safe_tui.errors import InputError

_MAX_BUDGET = 10**15
_NO_GAIN = Fraction(1, 10**12)  # above the rounding of float metrics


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


def split(budget: Decimal | str | int, shares: Sequence[float]) -> list[Decimal]:
    """Round each part down, then give the odd cents to the largest remainders, earliest first."""
    cents, exact = cents_in(budget), [Fraction(share) for share in shares]
    whole = sum(exact)
    due = [cents * share / whole for share in exact]
    paid = [math.floor(amount) for amount in due]
    for site in sorted(range(len(due)), key=lambda s: paid[s] - due[s])[: cents - sum(paid)]:
        paid[site] += 1
    return [Decimal(amount).scaleb(-2) for amount in paid]
