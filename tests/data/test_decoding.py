import codecs
import random
import subprocess
import sys

import pytest

from safe_tui.decoding import decode
from safe_tui.errors import InputError
from safe_tui.records import StoredRecord
from safe_tui.trust import vault


class Note(StoredRecord):
    site: str


def slow_decode(data):
    for mark, encoding in ((codecs.BOM_UTF8, "utf-8-sig"), (codecs.BOM_UTF16, "utf-16")):
        if data.startswith(mark):
            return data.decode(encoding)
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252")


def test_a_mark_decides_and_then_utf8_and_then_windows_1252():
    chance = random.Random(0)
    for _ in range(500):
        text = "".join(
            chance.choices("ab1,\n\u00e9\u00fc\u00b5\u2013\u20ac", k=chance.randint(1, 9))
        )
        data = text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
        assert decode(data, "it") == slow_decode(data) == text


@pytest.mark.parametrize(
    "claim", ['<?xml version="1.0" encoding="cp437"?>', "<meta charset=cp437>"]
)
def test_an_encoding_that_the_text_itself_names_is_not_obeyed(claim):
    for encoding in ("utf-8", "cp1252"):
        assert decode(f"{claim},Gen\u00e8ve".encode(encoding), "it") == f"{claim},Gen\u00e8ve"
    with pytest.raises(InputError, match="is not text in UTF-8"):
        decode(claim.encode() + b"\x81", "it")


@pytest.mark.parametrize("data", [codecs.BOM_UTF8 + b"Gen\xe8ve", "ab".encode("utf-16") + b"c"])
def test_text_that_belies_its_mark_is_refused(data):
    with pytest.raises(InputError, match=r"site\.csv is not text"):
        decode(data, "site.csv")


def test_an_empty_file_is_empty_text_and_logs_nothing(caplog):
    assert decode(b"", "it") == decode(codecs.BOM_UTF8, "it") == ""
    assert not caplog.records


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_record_is_read_however_an_editor_saves_it(encoding, tmp_path):
    (file := tmp_path / "note.json").write_text('{"site": "Z\u00fcrich"}', encoding)
    assert Note.load(file).site == "Z\u00fcrich"


def test_a_passphrase_file_keeps_its_bytes(tmp_path):
    (file := tmp_path / "secret").write_bytes(b"caf\xe9\r\n")
    assert vault.read_passphrase(file).encode(errors="surrogateescape") == b"caf\xe9"


def test_the_library_is_loaded_only_when_a_file_is_read():
    script = "import sys, coordinator.cli, institution_agent.cli, safe_tui.study.file"
    loaded = subprocess.check_output([sys.executable, "-c", f"{script}; print(*sys.modules)"])
    assert b"bs4" not in loaded.split()
