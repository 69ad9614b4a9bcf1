import random
import sqlite3
from base64 import b64decode
from contextlib import closing
from hashlib import sha256

import pytest

from safe_tui.errors import NewerFormatError, PeerError
from safe_tui.ledger.checkpoints import Checkpoint, Note, Receipt
from safe_tui.ledger.merkle import Tree
from safe_tui.ledger.store import Ledger
from safe_tui.trust.signing import SigningKey, verifies

KEY, ORIGIN = SigningKey("01" * 32), "example.org/log"
TREE = Tree(bytes([n]) for n in range(11))
CHECKPOINT = Checkpoint.sign(TREE, 11, ORIGIN, KEY)


def test_the_specifications_example_note_verifies():
    key = b64decode("AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k")[1:].hex()
    blob = (
        "Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72Iney"
        "aQM="
    )
    text = f"This is an example message.\n\n— example.com/foo {blob}\n"
    assert str(Note.parse(text)) == text
    assert Note.parse(text).is_signed_by("example.com/foo", key)
    assert not Note.parse(text.replace("an ex", "no ex")).is_signed_by("example.com/foo", key)


def test_a_cosignature_has_the_bytes_that_the_specification_gives():
    site = SigningKey()
    cosigned = CHECKPOINT.cosigned("St Mary+", site, time=1_700_000_000)
    _, name, blob = str(cosigned).splitlines()[-1].split(" ")
    blob, body = b64decode(blob), str(cosigned).split("\n\n")[0]
    assert name == "St%20Mary%2B"
    assert blob[:4] == sha256(f"{name}\n\x04".encode() + bytes.fromhex(site.public)).digest()[:4]
    assert blob[4:12] == (1_700_000_000).to_bytes(8, "big")
    assert verifies(site.public, blob[12:], f"cosignature/v1\ntime 1700000000\n{body}\n".encode())
    read = Checkpoint.verify(str(cosigned), ORIGIN, KEY.public)
    assert read.is_cosigned_by("St Mary+", site.public)
    assert not read.is_cosigned_by("St Mary+", KEY.public)


def test_a_receipt_with_any_character_changed_is_refused():
    text, rng = str(Receipt.issue(b"\x05", 5, TREE, CHECKPOINT)), random.Random(0)
    assert Receipt.verify(text, ORIGIN, KEY.public).entry == b"\x05"
    for at, char in enumerate(text):
        other = rng.choice([each for each in "A1b+=\n —\x1b" if each != char])
        for changed in (text[:at] + other + text[at + 1 :], text[:at]):
            with pytest.raises(PeerError):
                Receipt.verify(changed, ORIGIN, KEY.public)


def test_a_checkpoint_of_another_log_or_key_is_refused():
    with pytest.raises(PeerError, match="another study"):
        Checkpoint.verify(str(CHECKPOINT), "example.org/other", KEY.public)
    with pytest.raises(PeerError, match="not signed"):
        Checkpoint.verify(str(CHECKPOINT), ORIGIN, SigningKey().public)


def test_the_tree_takes_in_no_entry_whose_commit_failed(tmp_path):
    with closing(Ledger(tmp_path / "db")) as first, closing(Ledger(tmp_path / "db")) as second:
        first.append([b"one"])
        with pytest.raises(Exception, match="UNIQUE"):
            second.append([b"two", b"three"])
        assert second.tree.size == 0
        assert list(second.unread()) == [b"one"]


def test_a_ledger_of_a_newer_format_is_refused(tmp_path):
    Ledger(tmp_path / "db").close()
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(NewerFormatError):
        Ledger(tmp_path / "db")
