"""How many sites a study can have, and what they can be called."""

from typing import Annotated

from pydantic import AfterValidator

from safe_tui.text import slug

MOST_SITES = 100


def _site_name(name: str) -> str:
    if not name or name != name.strip():
        raise ValueError("a site's name cannot be empty, or begin or end with a space")
    if len(name) > 64 or len(slug(name)) > 230:  # it must fit in a file's name
        raise ValueError("a site's name is too long")
    return name


SiteName = Annotated[str, AfterValidator(_site_name)]
