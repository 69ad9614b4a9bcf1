"""Scores of a tile: the 2^bits coalitions that share their high bits, `prefix`, with each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.kernels import LANE_BITS, LANES, LOG_BLOCK_ROWS, lanes
from safe_tui.valuation.kernels.compiling import Int32s, Int64s, at, helper, kernel, variable

Floats = NDArray[np.float64]

_BLOCK_RIVALS = 96  # their tables take 24 kB, and stay in the L1 cache


@helper
def _subset_sums(numbers: NDArray[Any], first: int, start: Any, sums: NDArray[Any]) -> None:
    """Fill `sums`: `start` plus each subset of the numbers from `first` on."""
    sums[0], filled = start, 1
    while filled < sums.size:
        number = numbers[first] if first < numbers.size else 0
        for subset in range(filled):
            sums[at(filled + subset)] = sums[at(subset)] + number
        first, filled = first + 1, 2 * filled


@helper
def _sum_of(numbers: NDArray[Any], coalition: int) -> Any:
    total = 0
    for site in range(numbers.size):
        total += numbers[site] * (coalition >> site & 1)
    return total


@kernel
def count_wins(
    margins: Int32s, thresholds: Int32s, starts: Int64s, prefix: int, bits: int, wins: Int32s
) -> None:
    """Add the rows that each coalition wins to `wins`, which holds at least 64 counts.

    A lane stands for the coalition's low six bits, and a Gray code walks the bits above them.
    Rows come in order of their number of rivals.
    """
    n_rows, row = starts.size - 1, 0
    room = max(_BLOCK_RIVALS, starts[n_rows] - starts[max(0, n_rows - 1)])
    padded = room + -room % LANES
    low_sums, needs = np.empty((room, LANES), np.int32), np.zeros(padded, np.int32)
    flips = np.zeros((max(bits, LANE_BITS), 2, padded), np.int32)  # as a site leaves, and joins
    while row < n_rows:
        first, rivals, rows = starts[row], starts[row + 1] - starts[row], 0
        while row < n_rows and starts[row + 1] - starts[row] == rivals:
            if (rows + 1) * rivals > room:
                break
            row, rows = row + 1, rows + 1
        lines = rows * rivals
        for line in range(lines):
            margin = margins[first + line]
            _subset_sums(margin, variable(0), variable(0), low_sums[line])
            needs[line] = thresholds[first + line] - _sum_of(margin, prefix)
            for site in range(LANE_BITS, bits):
                flips[site, 0, line], flips[site, 1, line] = margin[site], -margin[site]
        for step in range(wins.size // LANES):
            code = step ^ (step >> 1)
            if step:
                bit = lanes.count_bits((step & -step) - 1)
                flip = (2 * (LANE_BITS + bit) + (code >> bit & 1)) * padded
                for line in range(0, lines, LANES):
                    lanes.add_to(needs, line, lanes.load(flips, flip + line))
            won = lanes.splat(rows)  # each loss adds its mask, which is -1
            if rivals == 1:
                for line in range(lines):
                    won = lanes.add(won, _loses(low_sums, needs, line))
            else:
                for start in range(0, lines, rivals):
                    lost = _loses(low_sums, needs, start)
                    for line in range(start + 1, start + rivals):
                        lost = lanes.either(lost, _loses(low_sums, needs, line))
                    won = lanes.add(won, lost)
            lanes.add_to(wins, code * LANES, won)


@helper
def _loses(low_sums: Int32s, needs: Int32s, line: int) -> Any:
    return lanes.above(lanes.splat(needs[at(line)]), lanes.load(low_sums, line * LANES))


@kernel
def sum_logs(truth: Floats, floors: Floats, prefix: int) -> Floats:
    """For each coalition, the sum over rows of log(max(its votes for the truth, its floor)).

    `truth` is (rows, sites) in whole blocks, and `floors` is (2^bits / 64, 64). Logs are slow, so
    the sums are multiplied, and the product's exponent is moved aside after each block.
    """
    steps = len(floors)
    products, exponents = np.ones((steps, LANES)), np.zeros((steps, LANES), np.int64)
    words = products.view(np.int64)
    low_sums, high_sums = np.empty((LOG_BLOCK_ROWS, LANES)), np.empty((LOG_BLOCK_ROWS, steps))
    for first in range(0, len(truth), LOG_BLOCK_ROWS):
        for row in range(LOG_BLOCK_ROWS):
            votes = truth[first + row]
            _subset_sums(votes, variable(0), 0.0, low_sums[row])
            _subset_sums(votes, variable(LANE_BITS), _sum_of(votes, prefix), high_sums[row])
        for step in range(steps):
            for row in range(0, LOG_BLOCK_ROWS, 2):
                one, other = high_sums[row, step], high_sums[row + 1, step]
                for lane in range(LANES):
                    floor = floors[step, lane]
                    ones, others = low_sums[row, lane] + one, low_sums[row + 1, lane] + other
                    products[step, lane] *= (ones if ones > floor else floor) * (
                        others if others > floor else floor
                    )
            for lane in range(LANES):
                exponent = (words[step, lane] >> 52) - 1023
                exponents[step, lane] += exponent
                words[step, lane] -= exponent << 52
    for step in range(steps):
        for lane in range(LANES):
            products[step, lane] = np.log(products[step, lane]) + exponents[step, lane] * np.log(2)
    return products


@kernel
def fold(scores: NDArray[Any], prefix: int, bits: int, totals: NDArray[Any]) -> None:
    """Add each score to `totals[site, size]`, for its coalition's size and each of its sites."""
    split, base = (bits + 1) // 2, lanes.count_bits(prefix)
    by_low = np.zeros((1 << split, bits + 1), totals.dtype)
    by_high = np.zeros((1 << split, bits + 1), totals.dtype)
    for high in range(1 << (bits - split)):
        for low in range(1 << split):
            coalition = (high << split) + low
            score, size = scores[at(coalition)], at(lanes.count_bits(coalition))
            by_low[at(low), size] += score
            by_high[at(high), size] += score
    for site in range(len(totals)):
        for half in range(1 << split):
            table, member = by_low, half >> site & 1
            if site >= split:
                table, member = by_high, (prefix | half << split) >> site & 1
            for size in range(bits + 1 if member else 0):
                totals[site, base + size] += table[half, size]
