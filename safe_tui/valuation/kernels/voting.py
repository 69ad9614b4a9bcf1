"""Credits for one linear condition, `sum(form[i] for i in S) <= limit`, in 2^(n/2) steps.

The sites are split in two halves. Each half's subsets are listed in order of their sum, and one
sweep pairs the lists. A subset is one int64 key, so that keys add and compare as wholes:

    its sum, above the half's least  |  side  |  size  |  high cell  |  low cell

A cell is a place in one of four small tables, by side and by the low or the high bits of the
subset's mask. The tables collect the credit, and stay in the cache where one per mask would not.

Only the subsets that can meet the limit are listed. Callers therefore ask for the rarer outcome,
a win or a loss, which leaves short lists for the rows that most sites agree on.
"""

from typing import NamedTuple

import numpy as np

from safe_tui.valuation.kernels.compiling import Int32s, Int64s, at, helper, kernel
from safe_tui.valuation.kernels.lanes import add_eight

TABLE_BITS = 11  # for half of the 21 bits of a mask
CELLS = 4 << TABLE_BITS
SIZES = 32  # room for the sizes 0 to 21
_HIGH_SHIFT, _SIZE_SHIFT = 13, 26
_SUM_SHIFT = 33  # one bit is spare, so that adding two keys carries nothing into their sum
_FAR = 2**62


class Space(NamedTuple):
    """Working memory. Side 0 is the left half of the sites, and side 1 the right."""

    sites: Int64s  # site number 2 * bit + side is that bit of that side's masks
    split: int  # how many bits of a mask are its low ones
    earned: Int64s  # by cell
    steps: Int64s  # (side, size, other size): what a subset adds to `open`
    open: Int64s  # (side, other size): the weight of this side's subsets that now pair up


@helper
def new_space(n: int, weights: Int64s) -> Space:
    split = ((n + 1) // 2 + 1) // 2
    steps = np.zeros(2 * SIZES * SIZES, np.int64)
    for size in range(SIZES):
        for other in range(min(SIZES, n + 1 - size)):
            steps[size * SIZES + other] = -weights[size + other]
            steps[(SIZES + size) * SIZES + other] = weights[size + other]
    sites, earned = np.zeros(n, np.int64), np.zeros(CELLS, np.int64)
    return Space(sites, split, earned, steps, np.zeros(2 * SIZES, np.int64))


@helper
def stride_for(n: int) -> int:
    """The room for one list, with its sentinels."""
    return (1 << (n + 1) // 2) + 8


@helper
def list_halves(
    form: Int32s, sign: int, limit: int, keys: Int64s, space: Space
) -> tuple[int, int, int, int, int]:
    """List the subsets for `sign * form`. Returns both lists' bounds, and the limit on a pair.

    The lists take the first two strides of `keys`, and the third is scratch.
    """
    sites, stride = space.sites, stride_for(form.size)
    for site in range(form.size):
        limit -= min(0, sign * form[site])
        place = site  # heaviest first, which keeps the lists short until the last merges
        while place and abs(form[sites[place - 1]]) < abs(form[site]):
            sites[place] = sites[place - 1]
            place -= 1
        sites[place] = site
    bound = ((limit + 1) << _SUM_SHIFT) - 1
    for side in range(2):
        count = (form.size + 1 - side) // 2
        source, target = side * stride + 1, 2 * stride + 1
        if count % 2:
            source, target = target, source
        # Start from the subset with the least sum. Every move from there adds to the sum.
        low, high = 2 * side << TABLE_BITS, (2 * side + 1) << TABLE_BITS
        keys[source], length = (side * SIZES << _SIZE_SHIFT) + (high << _HIGH_SHIFT) + low, 1
        for bit in range(count):
            if sign * form[sites[2 * bit + side]] < 0:
                keys[source] += _member(bit, space.split)
        for bit in range(count):
            weight, member = sign * form[sites[2 * bit + side]], _member(bit, space.split)
            move = (abs(weight) << _SUM_SHIFT) + (-member if weight < 0 else member)
            length = _merge(keys, source, length, move, bound, target)
            source, target = target, source
        if side == 0:
            left_end = source + length
    return 1, left_end, source, source + length, bound


@helper
def _member(bit: int, split: int) -> int:
    """What a site adds to the size and the mask in a key."""
    return (1 << _SIZE_SHIFT) + (1 << (bit if bit < split else _HIGH_SHIFT + bit - split))


@helper
def _merge(keys: Int64s, source: int, length: int, move: int, bound: int, target: int) -> int:
    """Merge a sorted list with its moved copy, as far as `bound`. Returns the new length."""
    keys[source - 1], keys[source + length] = -_FAR, _FAR
    moved, beyond = 0, length
    while moved < beyond:
        middle = (moved + beyond) // 2
        if keys[source + middle] + move <= bound:
            moved = middle + 1
        else:
            beyond = middle
    # From both ends at once and without branches: each step waits only for its own end's last.
    front, moved_front = source, source
    back, moved_back = source + length - 1, source + moved - 1
    for place in range((length + moved + 1) // 2):
        plain, shifted = keys[at(front)], keys[at(moved_front)] + move
        keys[at(target + place)] = min(plain, shifted)
        took = (shifted - plain) >> 63
        front, moved_front = front + 1 + took, moved_front - took
        plain, shifted = keys[at(back)], keys[at(moved_back)] + move
        keys[at(target + length + moved - 1 - place)] = max(plain, shifted)
        took = (plain - shifted) >> 63
        back, moved_back = back - 1 - took, moved_back + took
    return length + moved


@helper
def size_of(key: int) -> int:
    return (key >> _SIZE_SHIFT) & (SIZES - 1)


@helper
def cells_of(key: int) -> tuple[int, int]:
    return key & (CELLS - 1), (key >> _HIGH_SHIFT) & (CELLS - 1)


@helper
def sweep(
    keys: Int64s, left: int, left_end: int, right: int, right_end: int, bound: int, space: Space
) -> None:
    """Credit both subsets of every pair whose keys add to at most `bound`.

    The left list is walked down and the right list up. A right subset pairs with all the left
    ones that are still to come, and a left subset with all the right ones that have passed.
    """
    earned, steps, open_ = space.earned, space.steps, space.open
    wide = space.sites.size > 30
    for size in range(2 * SIZES):
        open_[size] = 0
    for place in range(left, left_end):
        open_[at(SIZES + size_of(keys[at(place)]))] += 1  # borrowed, to count by size
    for size in range(SIZES):
        for other in range(SIZES if open_[SIZES + size] else 0):
            open_[other] -= open_[SIZES + size] * steps[size * SIZES + other]
        open_[SIZES + size] = 0
    place = left_end - 1
    while place >= left:
        ours, theirs = keys[at(place)], keys[at(right)]
        pairs = ((ours + theirs - bound - 1) & (right - right_end)) >> 63
        key = ours ^ ((ours ^ theirs) & pairs)
        place, right = place - 1 - pairs, right - pairs
        side_and_size = (key >> _SIZE_SHIFT) & (2 * SIZES - 1)
        low, high = cells_of(key)
        credit = open_[side_and_size ^ SIZES]
        earned[low] += credit
        earned[high] += credit
        own, step = side_and_size & SIZES, side_and_size * SIZES
        add_eight(open_, own, steps, step)
        add_eight(open_, own + 8, steps, step + 8)
        if wide:
            add_eight(open_, own + 16, steps, step + 16)


@helper
def pay_out(space: Space, sign: int, credits: Int64s) -> None:
    """Move the subsets' credit to their sites, halving each table one bit at a time."""
    split, earned = space.split, space.earned
    for table in range(4):
        start = table << TABLE_BITS
        for bit in range(split - 1, -1, -1):
            total = 0
            for place in range(start, start + (1 << bit)):
                upper = earned[at(place + (1 << bit))]
                total += upper
                earned[at(place)] += upper
                earned[at(place + (1 << bit))] = 0
            site = 2 * (bit + table % 2 * split) + table // 2
            if site < credits.size:
                credits[space.sites[site]] += sign * total
        earned[start] = 0


@kernel
def credit_votes(margins: Int32s, thresholds: Int32s, weights: Int64s) -> Int64s:
    """(rows, sites) credits, for rows won when a coalition's margins reach the threshold.

    Each row must be one that some coalition wins and some coalition loses.
    """
    n = margins.shape[1]
    credits = np.zeros(margins.size, np.int64).reshape(margins.shape)
    keys, space = np.empty(3 * stride_for(n), np.int64), new_space(n, weights)
    for row in range(len(margins)):
        sign = 1 if margins[row].sum() > 0 else -1  # a row that is mostly won counts its losses
        limit = thresholds[row] - 1 if sign > 0 else -thresholds[row]
        left, left_end, right, right_end, bound = list_halves(
            margins[row], sign, limit, keys, space
        )
        sweep(keys, left, left_end, right, right_end, bound, space)
        pay_out(space, -sign, credits[row])
    return credits
