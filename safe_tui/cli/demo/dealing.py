"""The demo's default rows: digits that a dependency ships."""

import numpy as np

from safe_tui.simulation.dealing import Deal, by_size, hold_back

NOISY_SITE = "noisy-labels"
_DIGIT_SITES = {"north": 32, "east": 24, "south": 16, "west": 10, NOISY_SITE: 18}  # relative sizes
_WRONG_LABELS = 0.7


def deal_digits(count: int | None, rng: np.random.Generator) -> Deal:
    """scikit-learn's digits at sites of unequal size, the last with mostly wrong labels."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    table = np.column_stack([digits.data, digits.target]).astype(int).astype(str).tolist()
    sizes = _DIGIT_SITES
    if count and count != len(sizes):
        sizes = {f"site-{n}": 2 * count - n for n in range(1, count)} | {NOISY_SITE: count}
    deal = hold_back([*digits.feature_names, "digit"], by_size(table, sizes, rng), rng)
    noisy = deal.sites[NOISY_SITE]
    for row in noisy[: round(_WRONG_LABELS * len(noisy))]:
        row[-1] = str((int(row[-1]) + rng.integers(1, 10)) % 10)
    return deal
