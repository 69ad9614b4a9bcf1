"""Credits for rows that are won only by beating several rival classes at once.

The first condition sorts and shortens the two lists of subsets, as in `voting`. Each further one
gives every subset a coordinate, and a pair counts when its coordinates add to at most 0 in each.
A cell is a run of the left list and a run of the right. It is cut on one coordinate until its
bounding boxes decide all of them, which leaves a sweep, or until it is small enough for bit sets.
"""

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.kernels import LANES, lanes, voting
from safe_tui.valuation.kernels.compiling import Int32s, Int64s, at, helper, kernel, variable
from safe_tui.valuation.kernels.voting import SIZES, Space, cells_of, size_of

_LEAF = 128  # below about this many pairs per subset, bit sets beat another cut
_CUTS_PER_AXIS = 33  # each cut halves a range of int32


@kernel
def credit_contests(margins: Int32s, thresholds: Int32s, starts: Int64s, weights: Int64s) -> Int64s:
    """(rows, sites) credits. A row's rivals run from its start to the next, strongest first."""
    n, n_rows = margins.shape[1], starts.size - 1
    credits = np.zeros(n_rows * n, np.int64).reshape((n_rows, n))
    keys, space = np.empty(5 * voting.stride_for(n), np.int64), voting.new_space(n, weights)
    for row in range(n_rows):
        first, end = starts[row], starts[row + 1]
        # A row that is mostly lost counts its wins. Another counts its losses, by the first
        # rival that each is lost to: the weaker that rival, the shorter the lists.
        sign = 1 if margins[first].sum() > 0 else -1
        for lead in range(first, end if sign > 0 else first + 1):
            limit = thresholds[lead] - 1 if sign > 0 else -thresholds[lead]
            cell = voting.list_halves(margins[lead], sign, limit, keys, space)
            beaten, beaten_end = (first, lead) if sign > 0 else (first + 1, end)
            axes = np.empty((1 + beaten_end - beaten, voting.CELLS), np.int32)
            _fill_axis(axes[0], margins[lead], sign, limit, space)
            for rival in range(beaten, beaten_end):
                limit = -thresholds[rival]
                _fill_axis(axes[1 + rival - beaten], margins[rival], variable(-1), limit, space)
            keys = _credit_cells(keys, cell, axes, space)
            voting.pay_out(space, -sign, credits[row])
    return credits


@helper
def _fill_axis(axis: Int32s, form: Int32s, sign: int, limit: int, space: Space) -> None:
    """Tables from which two look-ups give a subset's coordinate for `sign * form <= limit`."""
    for table in range(4):
        start, spacing, bits = voting.table_of(table // 2, table % 2, space)
        axis[start] = 0 if table else -limit
        for bit in range(bits):
            site = 2 * (bit + table % 2 * space.split) + table // 2
            weight = sign * form[space.sites[site]] if site < form.size else 0
            for place in range(start, start + (spacing << bit), spacing):
                axis[at(place + (spacing << bit))] = axis[at(place)] + weight


@helper
def _coordinate(axis: Int32s, key: int) -> int:
    low, high = cells_of(key)
    return int(axis[low] + axis[high])


@helper
def _credit_cells(
    keys: Int64s, whole: tuple[int, int, int, int, int], axes: Int32s, space: Space
) -> Int64s:
    """Credit the pairs that meet every condition. Returns `keys`, which may have had to grow."""
    left, left_end, right, right_end, bound = whole
    stride = voting.stride_for(space.sites.size)
    scratch, no_ceiling = 2 * stride, variable(2**31)
    cells = [(left, left_end, right, right_end, 3 * stride)]  # last: where free keys begin
    undecided = np.ones((2 * _CUTS_PER_AXIS * len(axes), len(axes)), np.bool_)  # by cell
    block, by_size = np.zeros((len(axes), LANES), np.int32), np.zeros(SIZES, np.int64)
    while cells:
        left, left_end, right, right_end, free = cells.pop()
        live, cut, pivot, widest = undecided[len(cells)], 0, 0, -1
        for index in range(1, len(axes)):
            if not live[index] or left == left_end or right == right_end:
                continue
            axis = axes[index]
            least, most, left_end = _keep(keys, left, left_end, axis, no_ceiling)
            low, high, right_end = _keep(keys, right, right_end, axis, -least)
            if most + high <= 0:
                live[index] = False
                continue
            if most + low > 0:
                _, most, left_end = _keep(keys, left, left_end, axis, -low)
            lower = max(least, -high)
            if most - lower > widest:
                cut, pivot, widest = index, (lower + most) // 2, most - lower
        if left == left_end or right == right_end:
            continue
        while left < left_end and keys[left_end - 1] + keys[right] > bound:
            left_end -= 1
        while right < right_end and keys[left] + keys[right_end - 1] > bound:
            right_end -= 1
        lefts, rights = left_end - left, right_end - right
        if not lefts or not rights:
            continue
        if not cut:
            voting.sweep(keys, left, left_end, right, right_end, bound, space)
        elif lefts * rights <= _LEAF * (lefts + rights):
            ours, theirs = (left, left_end), (right, right_end)
            _credit_by_bits(keys, ours, theirs, axes, live, block, by_size, space)
            _credit_by_bits(keys, theirs, ours, axes, live, block, by_size, space)
        else:
            # Low with low always meets this condition, and high with high never does.
            axis = axes[cut]
            left_high = _partition(keys, left, left_end, axis, pivot, scratch)
            right_high = _partition(keys, right, right_end, axis, -pivot, scratch)
            middle = free + left_high - left
            end = middle + right_high - right
            if end >= keys.size:
                grown = np.empty(2 * end, np.int64)
                _copy(keys, 0, free, grown, 0)
                keys = grown
            _copy(keys, left, left_high, keys, free)
            _copy(keys, right, right_high, keys, middle)
            for index in range(len(axes)):
                undecided[len(cells) + 1, index] = live[index]
                undecided[len(cells) + 2, index] = live[index] and index != cut
            cells.append((left, left_high, right_high, right_end, free))
            cells.append((left_high, left_end, right, right_high, free))
            cells.append((free, middle, middle, end, end))
    return keys


@helper
def _copy(source: Int64s, start: int, end: int, target: Int64s, to: int) -> None:
    for offset in range(end - start):
        target[at(to + offset)] = source[at(start + offset)]


@helper
def _keep(keys: Int64s, start: int, end: int, axis: Int32s, ceiling: int) -> tuple[int, int, int]:
    """Keep the subsets at or below a ceiling. Returns bounds on their coordinates, and the end."""
    least, most, kept = 2**31, -(2**31), start
    for place in range(start, end):
        key = keys[at(place)]
        coordinate = _coordinate(axis, key)
        least, most = min(least, coordinate), max(most, coordinate)
        keys[at(kept)] = key
        kept += coordinate <= ceiling
    return least, min(most, ceiling), kept


@helper
def _partition(keys: Int64s, start: int, end: int, axis: Int32s, pivot: int, spare: int) -> int:
    """Put the subsets at or below the pivot first, in order. Returns where the others begin."""
    low, high = start, spare
    for place in range(start, end):
        key = keys[at(place)]
        is_low = _coordinate(axis, key) <= pivot
        keys[at(low)] = keys[at(high)] = key
        low, high = low + is_low, high + 1 - is_low
    _copy(keys, spare, high, keys, low)
    return low


@helper
def _credit_by_bits(
    keys: Int64s,
    ours: tuple[int, int],
    theirs: tuple[int, int],
    axes: Int32s,
    live: NDArray[np.bool_],
    block: Int32s,
    by_size: Int64s,
    space: Space,
) -> None:
    """Credit each of our subsets for its pairs, found among 64 of theirs at a time."""
    earned, steps = space.earned, space.steps
    for start in range(theirs[0], theirs[1], LANES):
        smallest, largest = SIZES, 0
        for lane in range(min(LANES, theirs[1] - start)):
            key = keys[at(start + lane)]
            smallest, largest = min(smallest, size_of(key)), max(largest, size_of(key))
            by_size[at(size_of(key))] |= 1 << lane
            low, high = cells_of(key)
            for index in range(len(axes)):
                block[index, lane] = axes[index, low] + axes[index, high]
        for place in range(ours[0], ours[1]):
            key = keys[at(place)]
            low, high = cells_of(key)
            pairs = -1
            for index in range(len(axes)):
                if live[index]:
                    room = lanes.splat(1 - axes[index, low] - axes[index, high])
                    pairs &= lanes.bits(lanes.above(room, lanes.load(block, index * LANES)))
                    if not pairs:
                        break
            if pairs:
                credit, weights = 0, (SIZES + size_of(key)) * SIZES
                for size in range(smallest, largest + 1):
                    credit += (
                        lanes.count_bits(pairs & by_size[at(size)]) * steps[at(weights + size)]
                    )
                earned[low] += credit
                earned[high] += credit
            elif (
                not lanes.bits(
                    lanes.above(lanes.splat(1 - axes[0, low] - axes[0, high]), lanes.load(block, 0))
                )
                & 1
            ):
                break  # both lists are in order of the first coordinate
        for size in range(smallest, largest + 1):
            by_size[size] = 0
