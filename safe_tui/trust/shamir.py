"""Shamir's secret sharing (1979), over the integers modulo 2^255 - 19."""

import math
import secrets
from collections.abc import Iterable, Mapping
from functools import lru_cache

PRIME = 2**255 - 19


def split(secret: int, threshold: int, points: Iterable[int]) -> dict[int, int]:
    """A share for each point above 0. Fewer than `threshold` of them say nothing of the secret."""
    coefficients = [*(secrets.randbelow(PRIME) for _ in range(threshold - 1)), secret]
    shares = {}
    for point in points:
        share = 0
        for coefficient in coefficients:
            share = share * point + coefficient
        shares[point] = share % PRIME
    return shares


def combine(shares: Mapping[int, int]) -> int:
    pairs = zip(_lagrange_weights(tuple(shares)), shares.values(), strict=True)
    return sum(weight * share for weight, share in pairs) % PRIME


@lru_cache(1)  # a round recovers every secret from the same points
def _lagrange_weights(points: tuple[int, ...]) -> list[int]:
    return [
        math.prod(other for other in points if other != point)
        * pow(math.prod(other - point for other in points if other != point), -1, PRIME)
        for point in points
    ]
