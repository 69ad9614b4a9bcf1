"""Output to a stream whose encoding lacks some characters, as ASCII does."""

import codecs
import io
import sys

_SPELL_OUT = "safe-spell-out"
_SIGNS = str.maketrans({"±": "+/-", "…": "..."})


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """An escape such as \\xfc, unlike a question mark, keeps two names apart."""
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end].translate(_SIGNS)
    return lacking.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error(_SPELL_OUT, _spell_out)


def spell_out_what_streams_lack() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_SPELL_OUT)


def as_printed(text: str) -> str:
    """The text as standard output will show it, for laying out columns."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, _SPELL_OUT).decode(encoding)


def switch_to_utf8(stream: object) -> None:
    """For output that a program reads, in which an escape would be a wrong name or path."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors="surrogateescape")
