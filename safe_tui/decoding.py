"""The one place where the bytes of a file that someone saved or typed become text."""

import logging

from safe_tui.errors import InputError

# Latin-1 takes any bytes, so the library never goes on to guess, or to obey a declaration that
# it finds in the text.
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of an empty file


def decode(data: bytes, name: object) -> str:
    """The text of the file `name`, without its byte-order mark. Raises InputError."""
    from bs4 import UnicodeDammit

    found = UnicodeDammit(data, user_encodings=_ENCODINGS)
    used, marked = found.original_encoding, found.detector.sniffed_encoding
    if used == "latin-1" or marked not in (None, used):
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252, or it mixes them.",
            "Save it again, in UTF-8.",
        )
    return found.unicode_markup or ""
