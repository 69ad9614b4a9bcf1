"""Lists and intervals as a sentence has them."""

from collections.abc import Iterable

from safe_tui.text import listing

MOST_NAMES = 40


def joined(names: Iterable[str], most: int = MOST_NAMES) -> str:
    """As in "a, b and c"."""
    names = list(names)
    if not 1 < len(names) <= most:
        return listing(names, most)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def with_interval(figure: float, ends: tuple[float, float] | None, form: str) -> str:
    return f"{figure:{form}}" + (f" ({ends[0]:{form}} to {ends[1]:{form}})" if ends else "")
