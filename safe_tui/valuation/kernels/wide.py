"""`voting.credit_votes` in one sweep, where a site's credit needs two limbs.

What one subset earns still fits a word, unless it holds nearly none or nearly all of its half. So
it is cut into limbs only as it is paid. Those five extreme sizes keep the low limb of their weight
in their own place in `open`, and the high limb in one of the places that no size uses.
"""

import numpy as np

from safe_tui.valuation.kernels import LIMB_BITS, voting
from safe_tui.valuation.kernels.compiling import Int32s, Int64s, at, helper, inner, kernel
from safe_tui.valuation.kernels.lanes import add_eight
from safe_tui.valuation.kernels.voting import SIZE_SHIFT, SIZES, Space

_FIRST_SPARE, _ALWAYS_ZERO = 26, SIZES - 1


@kernel
def credit_wide_votes(margins: Int32s, thresholds: Int32s, limbs: Int64s, keys: Int64s) -> Int64s:
    """(rows, 2, sites) credits, from (2, sizes) weights."""
    n_rows, n = margins.shape
    credits = np.zeros(2 * margins.size, np.int64).reshape((n_rows, 2, n))
    low, own = voting.new_space(n, limbs[0]), voting.new_space(n, limbs[1])
    high = Space(low.sites, low.split, own.earned, own.steps, own.open)
    spares = _join_steps(low.steps, high.steps, (n + 1) // 2)
    for row in range(n_rows):
        sign, limit = voting.rarer_outcome(margins[row], thresholds[row])
        lists = voting.list_halves(margins[row], sign, limit, keys, low)
        _sweep(keys, lists, spares, low, high.earned)
        voting.pay_out(low, -sign, credits[row, 0])
        voting.pay_out(high, -sign, credits[row, 1])
    return credits


@helper
def _join_steps(steps: Int64s, high: Int64s, half: int) -> Int64s:
    """Put the high limb into `steps`. Returns the spare place for each side and size."""
    spares, spare = np.zeros(2 * SIZES, np.int64), _FIRST_SPARE
    for line in range(0, steps.size, SIZES):
        steps[line + _ALWAYS_ZERO] = 0
    for size in range(half + 1):
        is_extreme = size < 2 or size >= half - 2
        spares[size] = spare if is_extreme else _ALWAYS_ZERO
        spares[SIZES + size] = SIZES + spares[size]
        for line in range(0, steps.size, SIZES):
            if is_extreme:
                steps[line + spare] = high[line + size]
            else:
                steps[line + size] += high[line + size] << LIMB_BITS
        spare += is_extreme
    return spares


@inner
def _sweep(
    keys: Int64s, lists: tuple[int, int, int, int, int], spares: Int64s, space: Space, upper: Int64s
) -> None:
    left, left_end, right, right_end, bound = lists
    lower, steps, open_ = space.earned, space.steps, space.open
    voting.open_left(keys, left, left_end, steps, open_)
    place = left_end - 1
    while place >= left:
        ours, theirs = keys[at(place)], keys[at(right)]
        pairs = ((ours + theirs - bound - 1) & (right - right_end)) >> 63
        key = ours ^ ((ours ^ theirs) & pairs)
        place, right = place - 1 - pairs, right - pairs
        side_and_size = (key >> SIZE_SHIFT) & (2 * SIZES - 1)
        credit = open_[at(side_and_size ^ SIZES)]
        high = (credit >> LIMB_BITS) + open_[at(spares[at(side_and_size ^ SIZES)])]
        for cell in voting.cells_of(key):
            lower[at(cell)] += credit & ((1 << LIMB_BITS) - 1)
            upper[at(cell)] += high
        own, step = side_and_size & SIZES, side_and_size * SIZES
        for sizes in range(0, SIZES, 8):
            add_eight(open_, own + sizes, steps, step + sizes)
