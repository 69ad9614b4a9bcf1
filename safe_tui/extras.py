"""The libraries that only an extra installs."""

import shlex
import sys
from importlib.util import find_spec
from typing import Literal

from safe_tui.errors import InputError


def require(
    extra: Literal["cluster", "export", "imaging", "stats"], *modules: str, needed_by: str = "This"
) -> None:
    if absent := [name for name in modules if not find_spec(name)]:
        raise InputError(
            f"{needed_by} needs {absent[0]}, which is not installed.",
            f"Install it with: {shlex.quote(sys.executable)} -m pip install 'safe-tui[{extra}]'",
        )
