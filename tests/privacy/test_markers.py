"""Plants markers in a site's data and file names, and looks for them wherever they must not be."""

import asyncio
import logging
import struct
from base64 import b64decode
from re import findall

import pytest

from safe_tui.protocol import uploads
from safe_tui.wire import safe_pb2 as wire
from tests.consortium import SECURE, SITES, call, write_patients
from tests.imaging import samples

TEXT, NUMBER, NAME = "Qzx-Patient-Marker", "61.730419", "Vrk-File-Marker"
MARKERS = [
    *(each.encode(codec) for each in (TEXT, NUMBER, NAME) for codec in ("utf-8", "utf-16-le")),
    *(each.lower().encode() for each in (TEXT, NAME)),
    struct.pack("<f", float(NUMBER)),
    struct.pack("<d", float(NUMBER)),
]


def markers_in(data):
    """Statements travel in base64."""
    payloads = b"".join(map(b64decode, findall(rb'"payload": ?"([A-Za-z0-9+/=]+)"', data)))
    return [marker for marker in MARKERS if marker in data or marker in payloads]


@pytest.fixture
def received(monkeypatch):
    """Every request's bytes as the server parses them, and every payload that it unseals."""
    found, unpack = [], uploads.unpack
    for name in wire.DESCRIPTOR.message_types_by_name:
        kind = getattr(wire, name)
        if name.endswith("Request") or name in ("Statement", "UploadPart"):

            def parse(data, kind=kind):
                found.append(data)
                message = kind()
                message.ParseFromString(data)
                return message

            monkeypatch.setattr(kind, "FromString", parse)
    monkeypatch.setattr(uploads, "unpack", lambda *a: found.append(unpack(*a)) or found[-1])
    return found


def table_site(folder):
    rows = write_patients(file := folder / f"{NAME}.csv", 40, seed=1).read_text().splitlines()
    rows += [f"{NUMBER},0.5,day,ill", f"50,0.5,{TEXT},well"]
    good = "\n".join([f"{rows[0]},name", *(f"{row},{TEXT}" for row in rows[1:])])
    file.write_text(good)
    return (
        file,
        lambda: file.write_text(f"{good}\n{TEXT},1,day,ill,x"),
        lambda: file.write_text(good),
    )


def image_site(folder):
    def write(path, image):
        samples.write_dicom(path.with_stem(f"{NAME}-{path.stem}"), image, PatientName=TEXT)

    root = samples.write_folders(folder / NAME, *samples.scans(20), write)
    bad = root / "lesion" / f"{NAME}.dcm"
    return root, lambda: bad.write_bytes(bytes(128) + b"DICM" + TEXT.encode()), bad.unlink


@pytest.mark.parametrize(
    ("make", "settings"), [(table_site, ()), (image_site, (SECURE, "model.kind=linear"))]
)
async def test_no_marker_reaches_the_coordinator_or_any_log(
    consortium, tmp_path, received, caplog, make, settings
):
    caplog.set_level(logging.DEBUG, "safe")
    (data, spoil, mend), options = make(tmp_path), {}
    if make is image_site:
        images = samples.write_folders(tmp_path / "images", *samples.scans(20), samples.write_dicom)
        options = {"test": images, "data": dict.fromkeys(SITES, images), "label": None}
    study = consortium("training.rounds=2", *settings, **options)
    study.data["north"], home = data, study.agent_home("north")
    printed = []

    async def agent(*arguments, code=0):
        done = await asyncio.to_thread(
            call, "agent", arguments[0], home.path, *arguments[1:], code=code
        )
        return done.stdout + done.stderr

    async with study.coordinator(farewell=60) as coordinator:
        spoil()
        shown = await agent(
            "join", "--invite", study.home.invite_file("north"), "--data", data, code=2
        )
        assert markers_in(shown.encode())  # the operator's own screen does name the fault
        mend()
        await study.enter(*SITES)
        others = asyncio.gather(study.agent("south"), study.agent("east"))
        spoil()
        printed.append(await agent("run", code=2))
        mend()
        data.rename(moved := data.with_name("moved"))
        printed.append(await agent("run", code=2))
        moved.rename(data)
        home.policy_file.write_text("min_class_rows = 1000")
        printed.append(await agent("run", "--json-lines", code=2))
        home.policy_file.unlink()
        printed.append(await agent("run"))
        await asyncio.gather(coordinator, others)
    await study.admin("export", str(tmp_path / "bundle"), "with-game")

    assert study.live.phase == "finished" and len(received) > 30 and "Round 2" in caplog.text
    assert any(b'"payload"' in each for each in received)
    files = [*study.home.path.rglob("*"), *(tmp_path / "bundle").rglob("*")]
    files += [*tmp_path.glob("sites/*/*.log*"), *tmp_path.glob("sites/*/progress.json")]
    assert home.log_file in files
    for where, content in [
        *((str(file), file.read_bytes()) for file in files if file.is_file()),
        *(("received", each) for each in received),
        *(("printed by run", each.encode()) for each in printed),
        ("logged", caplog.text.encode()),
    ]:
        assert markers_in(content) == [], where
