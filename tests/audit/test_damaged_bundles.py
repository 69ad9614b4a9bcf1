import json
import os
import random
import shutil

import pytest

from safe_tui.audit import layout
from safe_tui.audit.auditing import audit
from safe_tui.errors import NewerFormatError
from safe_tui.trust.signing import Envelope, SigningKey, canonical_json, sha256
from tests.audit.forger import Forger
from tests.consortium import call


@pytest.fixture
def bundle(finished, tmp_path):
    return shutil.copytree(finished.bundle, tmp_path / "bundle")


def relist(bundle, key, change):
    """Have the coordinator sign the manifest again, after a change to it."""
    envelope = Envelope.decode((bundle / layout.MANIFEST).read_bytes(), layout.MANIFEST_TYPE)
    change(manifest := json.loads(envelope.payload))
    signed = Envelope.sign(layout.MANIFEST_TYPE, canonical_json(manifest), key)
    (bundle / layout.MANIFEST).write_bytes(signed.encode())


@pytest.mark.parametrize("tries", [2, pytest.param(30, marks=pytest.mark.slow)])
def test_a_changed_added_or_missing_byte_in_any_file_fails_and_names_the_file(bundle, tries):
    rng = random.Random(0)
    for file in sorted(path for path in bundle.rglob("*") if path.is_file()):
        data, name = file.read_bytes(), str(file.relative_to(bundle))
        places = rng.sample(range(len(data)), 2 if name.startswith("tensors") else tries)
        changes = [
            data[:at] + bytes([data[at] ^ rng.randrange(1, 256)]) + data[at + 1 :] for at in places
        ]
        for changed in [*changes, data + b"\n", data[:-1], b""]:
            file.write_bytes(changed)
            assert any(name in failure for failure in audit(bundle).failures), name
        file.unlink()
        assert name in audit(bundle).failures[0]
        file.write_bytes(data)
    assert audit(bundle).ok


def rearrangements(entries, rng):
    for at in range(len(entries)):
        before, entry, after = entries[:at], entries[at], entries[at + 1 :]
        yield before + after
        yield [*before, entry, rng.choice(entries), *after]
        yield [*before, entry[: rng.randrange(len(entry))], *after]
        yield before
        if after:
            yield [*before, after[0], entry, *after[1:]]


def test_a_dropped_added_reordered_or_truncated_entry_fails_even_under_a_new_manifest(
    finished, bundle
):
    ledger, key = bundle / layout.LEDGER, finished.home.identity().signing_key
    for entries in rearrangements(ledger.read_bytes().splitlines(), random.Random(0)):
        ledger.write_bytes(data := b"".join(entry + b"\n" for entry in entries))
        relist(bundle, key, lambda listed: listed["files"].update({layout.LEDGER: sha256(data)}))
        assert not audit(bundle).ok


def nest(bundle):
    folder = bundle / "tensors"
    for _ in range(200):
        (folder := folder / "d").mkdir()


def link(bundle, name):
    outside = shutil.move(bundle / name, bundle.parent / "outside")
    (bundle / name).symlink_to(outside)


def pipe(bundle):
    (bundle / layout.SALT).unlink()
    os.mkfifo(bundle / layout.SALT)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda b: (b / "notes.txt").touch(), "notes.txt: not listed"),
        (lambda b: (b / "tensors" / layout.MANIFEST).touch(), "tensors/manifest.json: not listed"),
        (nest, "tensors/d: a bundle holds no such folder"),
        (lambda b: link(b, layout.LEDGER), "ledger.jsonl: a bundle holds no such"),
        (lambda b: link(b, layout.TENSORS), "tensors: a bundle holds no such"),
        (pipe, "test-set.salt: a bundle holds no such"),
        (lambda b: (b / layout.MANIFEST).write_bytes(b"[" * 10**6), "not a canonical DSSE"),
        (lambda b: (b / layout.LEDGER).write_bytes(b"[" * 10**6 + b"\n"), "not a canonical DSSE"),
        (lambda b: os.truncate(b / layout.LEDGER, 2**29), "too long"),
        *(
            (lambda b, name=name: os.truncate(b / name, 2**36), f"{name}: The file is larger")
            for name in (layout.MANIFEST, layout.GAME, layout.CHECKPOINT, layout.SALT)
        ),
        (lambda b: os.truncate(b / layout.LEDGER, 2**36), "The file is larger"),
        (lambda b: [os.truncate(f, 2**36) for f in b.glob("tensors/*")], "The file is larger"),
    ],
)
def test_a_hostile_bundle_is_refused_without_being_read(bundle, spoil, message):
    spoil(bundle)
    assert message in audit(bundle).failures[0]


@pytest.mark.parametrize("path", ["../outside", "tensors/../../outside", "{tmp}/outside"])
def test_a_manifest_cannot_lead_outside_the_bundle(finished, bundle, tmp_path, path):
    (tmp_path / "outside").write_bytes(b"")
    files = {path.format(tmp=tmp_path): sha256(b"")}
    relist(
        bundle, finished.home.identity().signing_key, lambda listed: listed["files"].update(files)
    )
    assert "but not in the bundle" in audit(bundle).failures[0]


def test_only_the_coordinator_can_sign_the_manifest(bundle):
    relist(bundle, SigningKey(), lambda listed: None)
    assert "not signed by this study's coordinator" in audit(bundle).failures[0]


def test_a_listed_file_that_the_ledger_does_not_call_for_fails(finished, tmp_path):
    (forger := Forger(finished)).files["patients.csv"] = b"age\n63\n"
    assert (
        "patients.csv: the ledger gives no reason"
        in audit(forger.write(tmp_path / "b")).failures[0]
    )


def test_one_sites_cosignature_cannot_stand_for_anothers(finished, tmp_path):
    files = (forger := Forger(finished)).files
    files["cosignatures/1.checkpoint"] = files["cosignatures/2.checkpoint"]
    assert "not cosigned by north" in audit(forger.write(tmp_path / "b")).failures[0]


def test_a_bundle_of_a_newer_format_is_refused_as_such(finished, bundle):
    relist(bundle, finished.home.identity().signing_key, lambda listed: listed.update(format=2))
    with pytest.raises(NewerFormatError):
        audit(bundle)


def test_a_study_of_a_newer_format_is_refused_as_such_and_is_no_failed_audit(finished, tmp_path):
    forger = Forger(finished)
    bundle = forger.write(tmp_path / "bundle")
    forger.change(0, format=3)
    (bundle / layout.LEDGER).write_bytes(b"\n".join([*forger.entries, b""]))
    with pytest.raises(NewerFormatError):
        audit(bundle)


def test_the_command_exits_1_with_one_json_object(bundle):
    (bundle / layout.LEDGER).write_bytes(b"\xff\x1b[2J\n")
    answer = json.loads(call("safe", "audit", bundle, "--json", code=1).stdout)
    assert answer["ok"] is False
    assert answer["failures"][0].startswith("ledger.jsonl, entry 0")
