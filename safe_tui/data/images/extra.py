"""The libraries that only the `imaging` extra installs."""

from importlib.util import find_spec

from safe_tui.errors import InputError


def require_imaging(*modules: str) -> None:
    if absent := [name for name in modules if not find_spec(name)]:
        raise InputError(
            f"This study needs {absent[0]}, which is not installed.",
            "Install it with: pip install 'safe-tui[imaging]'",
        )
