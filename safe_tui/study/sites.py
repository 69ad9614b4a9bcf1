"""How many sites a study can have, how many a secure sum needs, and what they can be called."""

from typing import Annotated

from pydantic import AfterValidator

from safe_tui.text import slug

MOST_SITES = 100
FEWEST_IN_SECURE_SUM = 3
"""Of two, each could subtract its own update and read the other's."""


def threshold(sites: int) -> int:
    """How many of a secure round's sites it takes to unmask the sum."""
    return 2 * sites // 3 + 1


def _site_name(name: str) -> str:
    if not name or name != name.strip():
        raise ValueError("a site's name cannot be empty, or begin or end with a space")
    if len(name) > 64 or len(slug(name)) > 230:  # it must fit in a file's name
        raise ValueError("a site's name is too long")
    return name


SiteName = Annotated[str, AfterValidator(_site_name)]
