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


def survival_game(seed, n_sites, rows=30, *, ties=False, skill=1.0, censoring=1.0, **rest):
    """With `ties`, many rows share a time, and risks are quarters."""
    random = np.random.default_rng(seed)
    frailty = random.normal(size=rows)
    event, end = random.exponential(np.exp(-frailty)), random.exponential(1 / censoring, rows)
    times = np.minimum(event, end)
    noise = random.normal(size=(n_sites, rows))
    risk = 1 / (1 + np.exp(-np.reshape(skill, (-1, 1)) * frailty - noise))
    if ties:
        times, risk = np.ceil(times * 3), np.round(risk * 4) / 4
    return Game(np.stack([1 - risk, risk], axis=2), event <= end, times=times, **rest)


def number_game(seed, n_sites, rows=30, *, skill=1.0, scale=1.0, centre=0.0, **rest):
    random = np.random.default_rng(seed)
    signal = random.normal(size=rows)
    targets = signal + random.normal(0, 0.7, rows)
    predictions = np.reshape(skill, (-1, 1)) * signal + random.normal(0, 0.5, (n_sites, rows))
    return Game.of_numbers(predictions * scale + centre, targets * scale + centre, **rest)
