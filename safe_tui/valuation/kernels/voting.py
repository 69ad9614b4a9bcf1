"""Credits for one linear condition, `sum(form[i] for i in S) <= limit`, in 2^(n/2) steps.

The sites are split in two halves. Each half's subsets are listed in order of their sum, and one
sweep pairs the lists. A subset is one int64 key, so that keys add and compare as wholes:

    its sum, above the half's least  |  side  |  size  |  high bits  |  side  |  low bits

The low and the high bits of its mask, each with the side between them, name two cells in small
tables. Those collect the credit, and stay in the cache where one cell for each mask would not.

Only the subsets that can meet the limit are listed. Callers therefore ask for the rarer outcome,
a win or a loss, which leaves short lists for the rows that most sites agree on.
"""

from typing import NamedTuple

import numpy as np

from safe_tui.valuation.kernels import LIST_PADDING
from safe_tui.valuation.kernels.compiling import Int32s, Int64s, at, helper, inner, kernel
from safe_tui.valuation.kernels.lanes import add_eight

_LOW_BITS = 13  # for half of the 25 bits of a mask
_LOW_CELLS = 2 << _LOW_BITS
CELLS = _LOW_CELLS + (1 << _LOW_BITS)
SIZES = 32  # room for the sizes 0 to 25
SIZE_SHIFT = 26
SUM_SHIFT = 33  # one bit is spare, so that adding two keys carries nothing into their sum
FAR = 2**62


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
    return (1 << (n + 1) // 2) + LIST_PADDING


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
    bound = ((limit + 1) << SUM_SHIFT) - 1
    for side in range(2):
        count = (form.size + 1 - side) // 2
        source, target = side * stride + 1, 2 * stride + 1
        if count % 2:
            source, target = target, source
        # Start from the subset with the least sum. Every move from there adds to the sum.
        keys[source], length = (side * SIZES << SIZE_SHIFT) + (side << _LOW_BITS), 1
        for bit in range(count):
            if sign * form[sites[2 * bit + side]] < 0:
                keys[source] += _member(bit, space.split)
        ends = 2 * keys[source]  # what the keys of a subset and of its complement add to
        for bit in range(count):
            weight, member = sign * form[sites[2 * bit + side]], _member(bit, space.split)
            move = (abs(weight) << SUM_SHIFT) + (-member if weight < 0 else member)
            ends += move
            # A full list is symmetric, so its upper half is the mirror image of its lower.
            length = _merge(keys, source, length, move, min(bound, ends >> 1), target)
            length += _mirror(keys, target, length, ends, bound)
            source, target = target, source
        if side == 0:
            left_end = source + length
    return 1, left_end, source, source + length, bound


@helper
def _member(bit: int, split: int) -> int:
    """What a site adds to the size and the mask in a key."""
    return (1 << SIZE_SHIFT) + (1 << (bit if bit < split else _LOW_BITS + 1 + bit - split))


@inner
def count_up_to(keys: Int64s, start: int, length: int, bound: int) -> int:
    """How many keys of a sorted list are at most `bound`."""
    count = 0
    while length:
        half = length >> 1
        count += (length - half) & ((keys[at(start + count + half)] - bound - 1) >> 63)
        length = half
    return count


@inner
def crossing(
    keys: Int64s, first: int, length: int, other: int, others: int, way: int, shift: int, steps: int
) -> int:
    """Where the first list stands after some steps of a merge.

    The other list is `shift + way * key`, for the keys from `other` on in the direction `way`.
    """
    taken = max(0, steps - others)
    length = min(length, steps) - taken
    while length:
        half = length >> 1
        theirs = shift + way * keys[at(other + way * (steps - taken - half - 1))]
        taken += (length - half) & ((keys[at(first + taken + half)] - theirs - 1) >> 63)
        length = half
    return first + taken


@inner
def _merge(keys: Int64s, source: int, length: int, move: int, bound: int, target: int) -> int:
    """Merge a sorted list with its moved copy, as far as `bound`. Returns the new length."""
    keys[source + length] = FAR
    total = count_up_to(keys, source, length, bound)
    total += count_up_to(keys, source, length, bound - move)
    # In four stretches at once and without branches: each step waits only for its stretch's last.
    steps = (total + 3) // 4
    second, third, fourth = total // 4, total // 2, total - steps
    a = source
    b = crossing(keys, source, length, source, length, 1, move, second)
    c = crossing(keys, source, length, source, length, 1, move, third)
    d = crossing(keys, source, length, source, length, 1, move, fourth)
    for step in range(steps):
        a = _merge_step(keys, a, 2 * source + step, move, target + step)
        b = _merge_step(keys, b, 2 * source + second + step, move, target + second + step)
        c = _merge_step(keys, c, 2 * source + third + step, move, target + third + step)
        d = _merge_step(keys, d, 2 * source + fourth + step, move, target + fourth + step)
    return total


@inner
def _merge_step(keys: Int64s, place: int, both: int, move: int, target: int) -> int:
    """`both` is the sum of the places in the list and in its moved copy."""
    plain, moved = keys[at(place)], keys[at(both - place)] + move
    keys[at(target)] = min(plain, moved)
    return int(place + (plain < moved))


@inner
def _mirror(keys: Int64s, start: int, length: int, ends: int, bound: int) -> int:
    """Append the complements of a lower half, as far as `bound`. Returns how many."""
    count = length - count_up_to(keys, start, length, ends - bound - 1)
    middle = start + length
    for place in range(count):
        keys[at(middle + place)] = ends - keys[at(middle - 1 - place)]
    return count


@helper
def size_of(key: int) -> int:
    return (key >> SIZE_SHIFT) & (SIZES - 1)


@helper
def cells_of(key: int) -> tuple[int, int]:
    return key & (_LOW_CELLS - 1), _LOW_CELLS + ((key >> _LOW_BITS) & ((1 << _LOW_BITS) - 1))


@helper
def table_of(side: int, high: int, space: Space) -> tuple[int, int, int]:
    """Where the cells of one side's low or high bits start, their spacing, and their bits."""
    if high:
        return _LOW_CELLS + side, 2, (space.sites.size + 1) // 2 - space.split
    return side << _LOW_BITS, 1, space.split


@helper
def sweep(
    keys: Int64s, left: int, left_end: int, right: int, right_end: int, bound: int, space: Space
) -> None:
    """Credit both subsets of every pair whose keys add to at most `bound`.

    The left list is walked down and the right list up. A right subset pairs with all the left
    ones that are still to come, and a left subset with all the right ones that have passed.
    """
    earned, steps, open_ = space.earned, space.steps, space.open
    n = space.sites.size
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
        side_and_size = (key >> SIZE_SHIFT) & (2 * SIZES - 1)
        low, high = cells_of(key)
        credit = open_[side_and_size ^ SIZES]
        earned[low] += credit
        earned[high] += credit
        own, step = side_and_size & SIZES, side_and_size * SIZES
        add_eight(open_, own, steps, step)
        add_eight(open_, own + 8, steps, step + 8)
        if n > 30:
            add_eight(open_, own + 16, steps, step + 16)
            if n > 46:
                add_eight(open_, own + 24, steps, step + 24)


@helper
def pay_out(space: Space, sign: int, credits: Int64s) -> None:
    """Move the subsets' credit to their sites, halving each table one bit at a time."""
    split, earned = space.split, space.earned
    for table in range(4):
        start, spacing, bits = table_of(table // 2, table % 2, space)
        for bit in range(bits - 1, -1, -1):
            total, reach = 0, spacing << bit
            for place in range(start, start + reach, spacing):
                upper = earned[at(place + reach)]
                total += upper
                earned[at(place)] += upper
                earned[at(place + reach)] = 0
            site = 2 * (bit + table % 2 * split) + table // 2
            if site < credits.size:
                credits[space.sites[site]] += sign * total
        earned[start] = 0


@kernel
def credit_votes(margins: Int32s, thresholds: Int32s, weights: Int64s, keys: Int64s) -> Int64s:
    """(rows, limbs, sites) credits, for rows won when a coalition's margins reach the threshold.

    `weights` is (limbs, sizes). Each row must be one that some coalition wins and another loses.
    `keys` is room for three lists.
    """
    n_rows, n = margins.shape
    credits = np.zeros(margins.size * len(weights), np.int64).reshape((n_rows, len(weights), n))
    space = new_space(n, weights[0])
    steps = [new_space(n, weights[limb]).steps for limb in range(len(weights))]
    for row in range(n_rows):
        sign = 1 if margins[row].sum() > 0 else -1  # a row that is mostly won counts its losses
        limit = thresholds[row] - 1 if sign > 0 else -thresholds[row]
        left, left_end, right, right_end, bound = list_halves(
            margins[row], sign, limit, keys, space
        )
        for limb in range(len(weights)):
            own = Space(space.sites, space.split, space.earned, steps[limb], space.open)
            sweep(keys, left, left_end, right, right_end, bound, own)
            pay_out(own, -sign, credits[row, limb])
    return credits
