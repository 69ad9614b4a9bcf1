"""Plants markers in a site's data and file names, and looks for them wherever they must not be."""

import asyncio
import logging
import struct
from base64 import b64decode
from re import findall

import numpy as np
import pytest

from institution_agent.learner import Learner
from safe_tui.data import load_dataset
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.protocol import uploads
from safe_tui.study.image_schema import ImageSchema
from safe_tui.wire import safe_pb2 as wire
from tests.consortium import PLAIN, SITES, QuickLearner, call, write_patients
from tests.imaging import samples
from tests.judges.studies import judged_study

TEXT, NUMBER, NAME = "Qzx-Patient-Marker", "61.730419", "Vrk-File-Marker"
MARKED_ROW = 40
MARKERS = [
    *(each.encode(codec) for each in (TEXT, NUMBER, NAME) for codec in ("utf-8", "utf-16-le")),
    *(each.lower().encode() for each in (TEXT, NAME)),
    struct.pack("<f", float(NUMBER)),
    struct.pack("<d", float(NUMBER)),
]


def forms_of(values, rows):
    """Numbers as floats, and in fixed point, alone or times the row count."""
    fixed = np.rint(np.float64(values) * 2**WEIGHTS.bits).astype("<i8")
    forms = np.asarray(values, "<f4"), np.asarray(values, "<f8"), fixed, fixed * rows
    return [form.tobytes() for form in forms]


def held_markers(study):
    """North's marked age, or a row of its pixels, as its agent holds it: scaled for the model."""
    schema = study.state().study.data
    data = load_dataset(study.data["north"], schema)
    rows = len(data.labels)
    if isinstance(schema, ImageSchema):
        return forms_of(np.ravel(data.inputs[np.arange(1)])[:12], rows)
    age, held = schema.features[0], data.inputs[MARKED_ROW, :1]
    exact = (float(NUMBER) - age.centre) / age.scale
    assert held == pytest.approx(exact) and exact != pytest.approx(float(NUMBER))
    return [*forms_of(held, rows), *forms_of([exact], rows), f"{exact:.9f}"[:9].encode()]


def markers_in(data, held=()):
    """Statements travel in base64."""
    payloads = b"".join(map(b64decode, findall(rb'"payload": ?"([A-Za-z0-9+/=]+)"', data)))
    return [marker for marker in (*MARKERS, *held) if marker in data or marker in payloads]


def leaks(study, *others):
    """Where a marker is: in another home than north's, the bundle, a log, or `others`."""
    files = [*study.home.path.rglob("*"), *(study.folder / "bundle").rglob("*")]
    files += [*study.folder.glob("sites/*/*.log*"), *study.folder.glob("sites/*/progress.json")]
    files += [file for site in SITES[1:] for file in study.agent_home(site).path.rglob("*")]
    stored = [(str(f.relative_to(study.folder)), f.read_bytes()) for f in files if f.is_file()]
    held = held_markers(study)
    return {where for where, content in (*stored, *others) if markers_in(content, held)}


@pytest.fixture
def received(monkeypatch):
    """Every request's bytes as the server parses them, and every payload that it unseals.

    It listens at the server, because the marked site runs in a process of its own.
    """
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
    rows = (
        write_patients(file := folder / f"{NAME}.csv", MARKED_ROW, seed=1).read_text().splitlines()
    )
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

    root = samples.write_folders(folder / NAME, *samples.scans(20, seed=1), write)
    bad = root / "lesion" / f"{NAME}.dcm"
    return root, lambda: bad.write_bytes(bytes(128) + b"DICM" + TEXT.encode()), bad.unlink


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (table_site, (PLAIN,)),
        pytest.param(image_site, ("model.kind=linear",), marks=pytest.mark.slow),
    ],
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
    study.allowed = ("exact-uploads",)  # these sites are small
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
    assert home.log_file in tmp_path.glob("sites/*/*.log*")
    assert not leaks(
        study,
        *(("received", each) for each in received),
        *(("printed by run", each.encode()) for each in printed),
        ("logged", caplog.text.encode()),
    )


async def test_the_search_finds_a_scaled_value_that_a_site_slips_into_its_head(
    consortium, tmp_path, received
):
    class Leaking(QuickLearner):
        def answer(self, step, *rest, **more):
            item = super().answer(step, *rest, **more)
            if (self.site, step.name) == ("north", "head"):
                item["bias"][0] = self.data.inputs[MARKED_ROW, 0]
            return item

    study = consortium("training.rounds=1", learner=Leaking)
    study.data["north"], *_ = table_site(tmp_path)
    head = (await study.run()).valued["north"].upload.plaintext
    await study.admin("export", str(tmp_path / "bundle"), "plain")
    found = leaks(study, *(("received", each) for each in received))
    assert {"received", f"bundle/tensors/{head}.safetensors"} < found
    assert not any(map(markers_in, received))  # the raw number is in none of it

    data = load_dataset(study.data["north"], study.state().study.data)
    wide, held = data.inputs.astype(np.float64), held_markers(study)
    assert markers_in(wide.tobytes(), held)
    for weight in (1, len(data.labels)):
        WEIGHTS.add(unmasked := np.zeros(wide.shape, np.int64), data.inputs, weight)
        assert markers_in(unmasked.tobytes(), held)


@pytest.mark.parametrize("settings", [(), (PLAIN,)], ids=["secure", "plain"])
async def test_no_marker_in_a_judges_test_rows_leaves_it(tmp_path, received, caplog, settings):
    caplog.set_level(logging.DEBUG, "safe")
    study = judged_study(tmp_path, "report.table_1=true", *settings, learner=Learner)
    header, *rows = study.data["north"].read_text().splitlines()
    rows[MARKED_ROW:MARKED_ROW] = f"{NUMBER},0.5,day,ill,test", f"50,0.5,{TEXT},well,test"
    (marked := tmp_path / f"{NAME}.csv").write_text("\n".join([header, *rows]))
    study.data["north"] = marked
    state = await study.run()
    await study.admin("export", str(tmp_path / "bundle"), "with-game")

    assert state.members["north"].judges.rows == 62 and state.reports["north"].performance
    assert markers_in(marked.read_bytes()) and len(received) > 30
    others = *(("received", each) for each in received), ("logged", caplog.text.encode())
    assert not leaks(study, *others)
