"""Harrell's count for each coalition, in one pass over its rows in order of risk."""

import numpy as np

from safe_tui.valuation.kernels.compiling import Int32s, Int64s, at, inner, kernel


@kernel
def count_concordant(keys: Int64s, row_bits: int, outlasted: Int64s, is_event: Int64s) -> Int64s:
    """For each line: 2 for each comparable pair that its event leads, and 1 for each tie.

    A key is a row's risk above its number, and each line is sorted. An event is comparable with the
    rows that outlasted more than it did. A Fenwick tree counts those among the lower risks.
    """
    n_lines, n_rows = keys.shape
    levels, mask = 0, (1 << row_bits) - 1
    for row in range(n_rows):
        levels = max(levels, outlasted[row])
    counts, tree = np.zeros(n_lines, np.int64), np.empty(levels + 2, np.int32)
    for line in range(n_lines):
        own, total, first = keys[line], 0, 0
        for node in range(tree.size):
            tree[node] = 0
        while first < n_rows:
            end = first + 1
            while end < n_rows and own[at(end)] | mask == own[at(first)] | mask:
                end += 1
            is_alone = end == first + 1  # then it ties with no other, and one count serves twice
            for place in range(first, end):
                total += _outlasting(tree, own[at(place)] & mask, outlasted, is_event) << is_alone
            for place in range(first, end):
                _enter(tree, tree.size - 1 - outlasted[at(own[at(place)] & mask)])
            for place in range(first, first if is_alone else end):
                total += _outlasting(tree, own[at(place)] & mask, outlasted, is_event)
            first = end
        counts[line] = total
    return counts


@inner
def _enter(tree: Int32s, node: int) -> None:
    while node < tree.size:
        tree[at(node)] += 1
        node += node & -node


@inner
def _outlasting(tree: Int32s, row: int, outlasted: Int64s, is_event: Int64s) -> int:
    """How many rows in the tree pair with this one."""
    total, node = 0, (tree.size - 2 - outlasted[at(row)]) * is_event[at(row)]
    while node > 0:
        total += tree[at(node)]
        node &= node - 1
    return total
