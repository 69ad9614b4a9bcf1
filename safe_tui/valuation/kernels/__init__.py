"""The compiled loops. Only these modules import numba, and the engines import them when run.

Kernels check no bounds: their callers in `engines` build every array. The cache of compiled code
is keyed on the files of this folder, so all that a kernel calls or reads must be defined here.
"""

import hashlib
from functools import cache
from pathlib import Path

# The engines size their arrays by these, and may not load numba to learn them.
LANE_BITS = 6
LANES = 2**LANE_BITS
LIST_PADDING = 8  # room for the sentinels of a list of subsets
LOG_BLOCK_ROWS = 16  # a product of this many sums cannot leave the range of float64


@cache
def source_digest(subpackage: str = "") -> str:
    """Names the code of valuation, or of one folder in it, so that no other's files are used."""
    digest = hashlib.sha256()
    for file in sorted((Path(__file__).parents[1] / subpackage).rglob("*.py")):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
