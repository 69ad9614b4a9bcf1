"""Credits for a pair of rows, on which a coalition scores 2 for a lead and 1 for a tie.

The subsets are listed once, as in `voting`. Rounded probabilities tie often, so a tie must cost no
second sweep. One pass finds how far each subset's pairs reach in the other list. Then each list's
weights are added up in order, and a subset looks them up twice: with its ties, and without.
"""

from typing import NamedTuple

import numpy as np

from safe_tui.valuation.kernels import lanes, voting
from safe_tui.valuation.kernels.compiling import Int32s, Int64s, at, helper, inner, kernel, variable
from safe_tui.valuation.kernels.voting import FAR, SIZES, SUM_SHIFT, Space, cells_of, size_of

Lists = tuple[int, int, int, int, int]  # as `voting.list_halves` returns them

_CHUNK = 96  # the running weights of this many subsets stay in the L1 cache


class Room(NamedTuple):
    keys: Int64s
    gaps: Int32s  # by key: the left list's place less the right's, when the sweep passed that key
    # (line, size): the weight of a list up to each place in a chunk. Line 0 is for where the run of
    # equal sums began that reaches into the chunk.
    running: Int64s
    tied: Int64s  # (place in a chunk, 2): see `_find_runs`


@helper
def _new_room(n: int) -> Room:
    stride = voting.stride_for(n)
    keys, gaps = np.empty(3 * stride, np.int64), np.empty(2 * stride, np.int32)
    return Room(
        keys, gaps, np.zeros(SIZES * (_CHUNK + 2), np.int64), np.zeros(2 * _CHUNK + 2, np.int64)
    )


@kernel
def credit_pairs(margins: Int32s, weights: Int64s) -> Int64s:
    """(pairs, sites) credits."""
    n = margins.shape[1]
    credits = np.zeros(margins.size, np.int64).reshape(margins.shape)
    room, space = _new_room(n), voting.new_space(n, weights)
    for pair in range(len(margins)):
        least, most, total = margins[pair, 0], margins[pair, 0], 0
        for site in range(n):
            margin = margins[pair, site]
            least, most, total = min(least, margin), max(most, margin), total + margin
        if least > 0 or most < 0 or least == most:
            continue
        sign = 1 if total > 0 else -1  # a pair that is mostly won counts its losses
        lists = voting.list_halves(margins[pair], sign, variable(0), room.keys, space)
        _find_gaps(room.keys, room.gaps, lists)
        _credit_sides(room, lists, space)
        voting.pay_out(space, -sign, credits[pair])
    return credits


@inner
def _find_gaps(keys: Int64s, gaps: Int32s, lists: Lists) -> None:
    """Walk the left list up and the right one down, in four stretches at once."""
    left, left_end, right, right_end, bound = lists
    keys[left_end], keys[right - 1] = FAR, -FAR
    lefts, rights, top = left_end - left, right_end - right, right_end - 1
    steps = (lefts + rights + 3) // 4
    second, third, fourth = (lefts + rights) // 4, (lefts + rights) // 2, lefts + rights - steps
    a = left
    b = voting.crossing(keys, left, lefts, top, rights, -1, bound, second)
    c = voting.crossing(keys, left, lefts, top, rights, -1, bound, third)
    d = voting.crossing(keys, left, lefts, top, rights, -1, bound, fourth)
    for gap in range(left - top, left - top + steps):
        a = _gap_step(keys, gaps, a, gap, bound)
        b = _gap_step(keys, gaps, b, gap + second, bound)
        c = _gap_step(keys, gaps, c, gap + third, bound)
        d = _gap_step(keys, gaps, d, gap + fourth, bound)


@inner
def _gap_step(keys: Int64s, gaps: Int32s, place: int, gap: int, bound: int) -> int:
    apart = (bound - keys[at(place)] - keys[at(place - gap)]) >> 63
    gaps[at(place - (gap & apart))] = gap
    return int(place + 1 + apart)


@inner
def _credit_sides(room: Room, lists: Lists, space: Space) -> None:
    """Each pair of subsets counts twice, unless it meets the limit exactly."""
    left, left_end, right, right_end, bound = lists
    keys, gaps, running, tied = room
    earned, width = space.earned, ((space.sites.size + 3) // 2 + 7) // 8 * 8
    for side in range(2):
        first_own, place = (right, right_end - 1) if side else (left, left_end - 1)
        begin, end = (left, left_end) if side else (right, right_end)
        for cell in range(2 * width):
            running[cell] = 0
        tied[0], tied[1] = FAR, 0
        for first in range(begin, end, _CHUNK):
            length = min(_CHUNK, end - first)
            _add_up(keys, first, length, space.steps, width, running)
            _find_runs(keys, first, length, bound, width, tied)
            flip, base = lanes.if_negative(side - 1), 2 - 2 * side - first
            while place >= first_own:
                reach = place + (gaps[at(place)] ^ flip) + base  # its pairs within the chunk
                if reach > length:
                    break
                key, line = keys[at(place)], (reach + 1) * width
                size, (low, high) = size_of(key), cells_of(key)
                back = tied[at(2 * reach + 1)] & lanes.if_negative(tied[at(2 * reach)] - key)
                credit = running[at(line + size)] + running[at(line + size + back)]
                earned[at(low)] += credit
                earned[at(high)] += credit
                place -= 1
            line = (length + 1) * width
            for size in range(width):
                running[at(size)] = running[at(line + tied[2 * length + 1] + size)]
                running[at(width + size)] = running[at(line + size)]
            tied[0], tied[1] = tied[2 * length], -width


@inner
def _add_up(
    keys: Int64s, first: int, length: int, steps: Int64s, width: int, running: Int64s
) -> None:
    """Fill a line of `running` after each subset of a chunk, on from line 1."""
    for sizes in range(0, width, 8):
        weight, own = lanes.load_words(running, width + sizes), SIZES * SIZES + sizes
        for offset in range(length):
            step = lanes.load_words(steps, own + size_of(keys[at(first + offset)]) * SIZES)
            weight = lanes.add_words(weight, step)
            lanes.store_words(running, (offset + 2) * width + sizes, weight)


@inner
def _find_runs(keys: Int64s, first: int, length: int, bound: int, width: int, tied: Int64s) -> None:
    """For each subset of a chunk: the key above which others tie with it, and the way back.

    That is how far before its own line of `running` the run of its equals began.
    """
    last, back = tied[0], tied[1]
    for offset in range(length):
        floor = ((bound - keys[at(first + offset)]) & -(1 << SUM_SHIFT)) - 1
        back = (back & ~lanes.if_negative(floor - last)) - width
        tied[at(2 * offset + 2)], tied[at(2 * offset + 3)], last = floor, back, floor
