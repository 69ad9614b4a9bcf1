"""The Mann-Whitney count of each coalition in a tile, with no sort.

The rare rows are dealt into as many buckets, by their sums. A common row is above all those in
lower buckets, and is compared with those in its own, eight at a time.
"""

import numpy as np

from safe_tui.valuation.kernels import lanes
from safe_tui.valuation.kernels.compiling import Int32s, Int64s, at, inner, kernel


@kernel
def count_leads(votes: Int32s, n_rare: int, prefix: int, bits: int) -> Int64s:
    """For each coalition: 2 for each pair in which the common row leads, and 1 for each tie.

    `votes` is (sites, rows), with the rare rows first.
    """
    n_sites, n_rows = votes.shape
    leads, sums = np.empty(1 << bits, np.int64), np.zeros(n_rows, np.int32)
    buckets, turns = np.empty(n_rows, np.int32), np.empty(n_rare, np.int32)
    starts, dealt = np.empty(n_rare + 1, np.int32), np.full(n_rare + 8, 2**31 - 1, np.int32)
    for site in range(n_sites):
        _add(sums, votes[site], prefix >> site & 1)
    for step in range(1 << bits):
        code = step ^ (step >> 1)
        if step:
            site = lanes.count_bits((step & -step) - 1)
            _add(sums, votes[site], 2 * (code >> site & 1) - 1)
        _find_buckets(sums, n_rare, buckets)
        _deal(sums, buckets, turns, starts, dealt)
        leads[code] = _place_common(sums, buckets, starts, dealt)
    return leads


@inner
def _add(sums: Int32s, votes: Int32s, times: int) -> None:
    for row in range(sums.size):
        sums[row] = np.int32(sums[row] + np.int32(times) * votes[row])


@inner
def _find_buckets(sums: Int32s, n_rare: int, buckets: Int32s) -> None:
    """Rounding may move a sum to another bucket, but never past a greater sum."""
    least, most = sums[0], sums[0]
    for row in range(n_rare):
        least, most = min(least, sums[row]), max(most, sums[row])
    scale, last = np.float32(n_rare / (most - least + 1)), np.int32(n_rare - 1)
    for row in range(sums.size):
        above = np.int32(min(max(sums[row], least), most) - least)
        buckets[row] = min(np.int32(np.float32(above) * scale), last)


@inner
def _deal(sums: Int32s, buckets: Int32s, turns: Int32s, starts: Int32s, dealt: Int32s) -> None:
    """Put the rare rows' sums in order of their buckets, and note the start of each and the end."""
    for bucket in range(starts.size):
        starts[bucket] = 0
    for row in range(turns.size):
        bucket = at(buckets[row])
        turns[row] = starts[bucket]
        starts[bucket] = turns[row] + 1
    start = 0
    for bucket in range(starts.size):
        starts[bucket], start = start, start + starts[bucket]
    for row in range(turns.size):
        dealt[at(starts[at(buckets[row])] + turns[row])] = sums[row]


@inner
def _place_common(sums: Int32s, buckets: Int32s, starts: Int32s, dealt: Int32s) -> int:
    """Reading past the end of a bucket does no harm, since all the sums there are greater."""
    total, rest, tally, n_rare = 0, 0, lanes.splat_eight(0), starts.size - 1
    for row in range(n_rare, sums.size):
        bucket = at(buckets[at(row)])
        start, end = starts[bucket], starts[bucket + at(1)]
        total += start
        tally = lanes.tally_eight(tally, dealt, start, sums[at(row)])
        if end - start > 8:
            crowd = lanes.splat_eight(0)
            for further in range(start + 8, end, 8):
                crowd = lanes.tally_eight(crowd, dealt, further, sums[at(row)])
            rest += lanes.sum_eight(crowd) + ((end - start - 1) & -8)
    # A sign is 1 short of its pair's score.
    return int(2 * total + rest + 8 * (sums.size - n_rare) + lanes.sum_eight(tally))
