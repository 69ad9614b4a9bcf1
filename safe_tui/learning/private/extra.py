"""Opacus, which only the extra `privacy` installs, and which takes seconds to import."""

import logging
from functools import cache
from importlib import import_module
from types import ModuleType

from safe_tui.extras import require


@cache
def load_opacus() -> ModuleType:
    require("privacy", "opacus")
    # It calls logging.basicConfig, which would print every later log line over the screens.
    # That call does nothing while the root logger has a handler.
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        return import_module("opacus")
    finally:
        logging.root.removeHandler(placeholder)
