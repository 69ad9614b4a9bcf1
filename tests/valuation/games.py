"""Seeded games for the tests."""

from fractions import Fraction

import numpy as np

from safe_tui.valuation import Game


def random_game(seed, n_sites, rows=12, classes=2, *, ties=False, skill=1.0, **rest):
    """With `ties`, probabilities are quarters, so that sums often tie and some are 0."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    lean = random.normal(skill, 1, size=(rows, 1)) * np.eye(classes)[labels]
    odds = np.exp(random.normal(size=(n_sites, rows, classes)) + lean)
    probabilities = odds / odds.sum(axis=2, keepdims=True)
    if ties:
        probabilities = random.multinomial(4, probabilities) / 4
    return Game(probabilities, labels, **rest)


def fractions(valuation):
    return [Fraction(site.fraction) for site in valuation.sites]


def values(valuation):
    return np.array([site.value for site in valuation.sites])


def long_game():
    """Enumerating this takes about a second, in worker processes. Counting it takes no time."""
    return random_game(0, 24, 1600)
