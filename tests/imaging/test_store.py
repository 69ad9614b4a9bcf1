import asyncio
import errno
import tempfile
import tracemalloc

import numpy as np
import pytest

from institution_agent.commands import consent
from safe_tui.data import check_data, load_dataset
from safe_tui.data.images import sets, store
from safe_tui.data.images.kept_features import KeptFeatures
from safe_tui.errors import InputError, PeerError
from safe_tui.learning import networks
from safe_tui.learning.networks import features, random_weights
from safe_tui.models import tensors
from safe_tui.models.tensors import Revised, TensorStore
from tests.imaging.samples import scans, schema_of, study_of, write_folders, write_png

SCHEMA = schema_of((100, 100))
ROWS = np.array([39, 0, 20, 2, 2])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "study").mkdir()
    return write_folders(tmp_path / "scans", *scans(40))


@pytest.fixture
def decoded(monkeypatch):
    paths, read = [], sets.read_picture
    monkeypatch.setattr(sets, "read_picture", lambda path: paths.append(path) or read(path))
    return paths


def test_each_image_is_decoded_once_into_a_file_with_no_name(folder, tmp_path, decoded):
    due = load_dataset(folder, SCHEMA).inputs[:]
    decoded.clear()
    tracemalloc.start()
    data = load_dataset(folder, SCHEMA, store=tmp_path / "study")
    batch, peak = data.inputs[ROWS], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < due.nbytes / 2
    np.testing.assert_array_equal(batch, due[ROWS])
    np.testing.assert_array_equal(data.inputs[:], due)
    assert len(decoded) == 40 and not any((tmp_path / "study").iterdir())


def test_what_is_over_the_limit_is_decoded_again(folder, tmp_path, decoded, monkeypatch):
    due = load_dataset(folder, SCHEMA).inputs[:]
    monkeypatch.setenv(store.STORE_LIMIT, str(30.5 * due[0].nbytes / 1e9))
    data = load_dataset(folder, SCHEMA, store=tmp_path / "study")
    decoded.clear()
    np.testing.assert_array_equal(data.inputs[:], due)
    assert len(decoded) == 10
    for limit in "lots", "-1", "nan", "inf":
        monkeypatch.setenv(store.STORE_LIMIT, limit)
        with pytest.raises(InputError, match="is not a size"):
            load_dataset(folder, SCHEMA, store=tmp_path / "study")


def test_a_disk_that_fills_up_gets_its_room_back(folder, tmp_path, monkeypatch):
    due, file = load_dataset(folder, SCHEMA).inputs[:], (tmp_path / "store").open("w+b")

    class Filling:
        def __getattr__(self, name):
            if name == "write" and file.tell() > due.nbytes / 2:
                raise OSError(errno.ENOSPC, "full")
            return getattr(file, name)

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: Filling())
    data = load_dataset(folder, SCHEMA, store=tmp_path / "study")
    np.testing.assert_array_equal(data.inputs[:], due)
    assert (tmp_path / "store").stat().st_size == 0


def test_threads_give_the_rows_findings_and_faults_of_one(folder, monkeypatch):
    write_png(folder / "lesion" / "blank", np.zeros((12, 12), np.uint8))
    found = []
    for cores in 1, 4:
        monkeypatch.setattr(store, "_WORTH_A_THREAD", -1)
        monkeypatch.setattr(store, "usable_cores", lambda cores=cores: cores)
        checked = check_data(folder, SCHEMA)
        found.append((checked.data.digest(b""), checked.findings, checked.details))
    assert found[0] == found[1] and found[0][1]
    for name in "0007", "0031":
        (folder / "lesion" / f"{name}.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"2 images .*0007.*0031"):
        check_data(folder, SCHEMA)


def test_kept_features_outlast_a_restart_and_serve_no_other_images_or_backbone(
    folder, tmp_path, monkeypatch
):
    study = study_of("model.width=4", "model.hidden=8", "model.freeze_backbone=true")
    weights, runs, load = random_weights(study), [], networks.load_network
    monkeypatch.setattr(networks, "load_network", lambda *given: runs.append(1) or load(*given))

    def is_computed(weights):
        data = load_dataset(folder, study.data, store=tmp_path / "study")
        runs.clear()
        found, ran = features(study, weights, data.inputs), bool(runs)
        np.testing.assert_array_equal(found, features(study, weights, data.inputs[:]))
        return ran

    assert is_computed(weights)
    assert not is_computed(weights | {"classifier.bias": np.ones(2, np.float32)})
    (kept,) = (tmp_path / "study" / "features").iterdir()
    assert kept.stat().st_mode & 0o077 == 0
    kept.write_bytes(kept.read_bytes()[:-9])
    assert is_computed(weights)
    assert is_computed(weights | {"body.0.bias": np.ones(4, np.float32)})
    write_png(folder / "lesion" / "0001", scans(1, seed=9)[0][0])
    assert is_computed(weights)


def test_a_revised_model_is_stored_as_its_changes_and_read_whole(tmp_path):
    files, first = TensorStore(tmp_path), {"body": np.arange(999.0), "last": np.zeros(2)}
    digest = base = files.put(tensors.encode(first))
    for number in 1, 2:
        revised = Revised.of(files.open(digest), {"last": np.full(2, float(number))})
        digest = files.put(data := tensors.encode(revised))
        assert revised.base_digest == base and len(data) < 300
    for whole in files.load(digest), files.open(digest):
        assert {name: each.sum() for name, each in whole.items()} == {"body": 498501, "last": 4}
        assert (tensors.file_with(whole, ["body"]), tensors.file_with(whole, ["last"])) == (
            base,
            None,
        )
    with pytest.raises(PeerError, match="builds on another"):
        tensors.decode(data)  # as every upload is
    with pytest.raises(PeerError, match="no digest"):
        files.load(files.put(tensors.encode(first, {"safe.base": "../other"})))


async def test_a_site_that_withdraws_while_its_agent_is_stopped_keeps_no_features(consortium):
    study = consortium()
    async with study.coordinator():
        await study.enter("north")
        home = study.agent_home("north")
        KeptFeatures(folder := home.joined().path).get("any", lambda: np.ones(2, np.float32))
        assert any(folder.glob("features/*"))
        await asyncio.to_thread(consent.withdraw, home)
    assert not (folder / "features").exists()
