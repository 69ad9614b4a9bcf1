"""Parses TOML within bounds that no setting needs to pass."""

import re
import tomllib
from typing import Any

from safe_tui.errors import InputError

MOST_LEVELS = 8
_MOST_DIGITS = 200  # as long as the name of a column may be

# Closing quotes are optional, so that a text that lacks them is still scanned only once.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*",
    re.DOTALL,
)
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:[\w \t-]*+\.){{{MOST_LEVELS}}}", re.MULTILINE)
_LONG_NUMBER = re.compile(rf"(?<![\w.])\d\w{{{_MOST_DIGITS}}}")


def parse_toml(text: str, source: str) -> dict[str, Any]:
    """Raises TOMLDecodeError for what is not TOML, and InputError for what is out of bounds."""
    # The parser's memory grows with the square of a key's parts, so they are counted first.
    bare = _STRING_OR_COMMENT.sub(lambda found: "_" + "\n" * found[0].count("\n"), text)
    for pattern, fault in (
        (_DEEP_KEY, f"a key has more than {MOST_LEVELS} parts"),
        (_LONG_NUMBER, f"a number has more than {_MOST_DIGITS} digits"),
    ):
        if found := pattern.search(bare):
            line = bare.count("\n", 0, found.start()) + 1
            place = f"{source}, line {line}" if "\n" in text else source
            raise InputError(f"{place}: {fault}.", "Correct it, or put it in quotes if it is text.")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(
            f"{source}: lists or tables are nested too deeply.", "Correct that setting."
        ) from None
