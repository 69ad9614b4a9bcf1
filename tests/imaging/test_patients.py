"""`data.patient` says whose each image is."""

import numpy as np
import pytest

from safe_tui.data import load_dataset, load_inputs, write_table
from safe_tui.simulation.scenario import Source, prepare
from tests.imaging.samples import (
    CLASSES,
    doubts,
    draft,
    notices,
    scans,
    schema_of,
    write_archive,
    write_dicom,
    write_folders,
)

IMAGES, LABELS = scans(180)
PATIENTS = np.arange(180) % 60


def dicom_folder(root, rows=180):
    def write(path, image):
        write_dicom(path, image, PatientID=f"K{PATIENTS[int(path.name)]:03}")

    return write_folders(root, IMAGES[:rows], LABELS[:rows], write)


def listed(root):
    write_folders(root, IMAGES, LABELS)
    rows = [[f"{CLASSES[n % 2]}/{n:04}.png", f"K{PATIENTS[n]}", CLASSES[n % 2]] for n in range(180)]
    write_table(root / "list.csv", ["path", "patient_id", "finding"], rows)
    return root / "list.csv"


FORMS = pytest.mark.parametrize(
    ("form", "name"), [(dicom_folder, "PatientID"), (listed, "patient_id")]
)
KEYS = {"data": {"label": "finding"}}


@FORMS
def test_a_repeated_id_is_drafted_as_the_patient(form, name, tmp_path):
    drafted = draft(path := form(tmp_path), "data.label=finding")
    assert (drafted.study.data.patient, drafted.test_set.patient_count) == (name, 60)
    assert doubts(drafted.findings) == {}
    assert "180 images belong to 60 patients" in notices(drafted.findings)["repeated-patients"]
    assert doubts(load_inputs(path, drafted.study.data).findings) == {}


@FORMS
def test_a_repeated_id_is_a_doubt_where_the_study_names_no_patient(form, name, tmp_path):
    data = load_dataset(form(tmp_path), schema_of(label="finding"))
    assert data.patients is None
    assert f"By {name}, 180 images" in doubts(data.findings)["repeated-patients"]


def test_a_site_with_no_list_goes_by_dicom_and_one_with_no_ids_is_stopped(tmp_path):
    schema = schema_of(patient="patient_id")
    data = load_dataset(dicom_folder(tmp_path / "scans"), schema)
    assert (data.patient_count, "dicom-patients" in notices(data.findings)) == (60, True)
    data = load_dataset(write_archive(tmp_path / "a.npz", IMAGES, LABELS), schema)
    assert (data.patient_count, [*doubts(data.findings)]) == (180, ["no-patient-id"])


def test_images_that_a_site_gave_never_train_nor_do_their_patients(tmp_path):
    site, gave = dicom_folder(tmp_path / "site"), dicom_folder(tmp_path / "gave", 10)
    assert len(load_dataset(site, schema_of(), gave=gave).labels) == 170
    assert len(load_dataset(site, schema_of(patient="PatientID"), gave=gave).labels) == 150


@FORMS
def test_a_simulation_deals_whole_patients(form, name, tmp_path):
    scenario = prepare(Source([form(tmp_path)], "iid", 2), KEYS)
    parts = [scenario.test, *scenario.sites.values()]
    assert scenario.study.data.patient == name
    assert sum(each.patient_count for each in parts) == 60
    assert sum(len(each.labels) for each in parts) == 180
