"""Where a home's passphrase comes from: a file for unattended starts, or else the terminal."""

import getpass
import sys
import threading
from pathlib import Path

from safe_tui.errors import InputError

VARIABLE = "SAFE_PASSPHRASE_FILE"


def from_file(path: Path) -> str:
    # A passphrase is its bytes. To decode them in any other way would lock its owner out.
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        return _usable(file.readline(4096).rstrip("\r\n"))


def ask(prompt: str = "Passphrase of this home's keys: ") -> str:
    # Off the main thread the screens own the terminal.
    if not sys.stdin.isatty() or threading.current_thread() is not threading.main_thread():
        raise InputError(
            "This needs a passphrase, and there is no terminal to ask for it.",
            f"Name a file that holds it, with --passphrase-file or {VARIABLE}.",
        )
    return _usable(getpass.getpass(prompt))


def ask_new() -> str:
    passphrase = ask("New passphrase: ")
    if passphrase != ask("Once more: "):
        raise InputError("The two passphrases differ.", "Nothing was changed. Try again.")
    return passphrase


def _usable(passphrase: str) -> str:
    if not passphrase:
        raise InputError("The passphrase is empty.", "Give one, on the first line if in a file.")
    return passphrase
