"""Every site reads the draft, so it shows no patient."""

import numpy as np
import pytest

from safe_tui.data import write_table
from safe_tui.errors import InputError
from tests.imaging.samples import (
    CLASSES,
    doubts,
    draft,
    notices,
    scans,
    write_archive,
    write_dicom,
    write_folders,
    write_png,
)

IMAGES, LABELS = scans(24)


def folders(root, names, write=write_png, each=12):
    images = iter(scans(each * len(names))[0])
    for name in names:
        (root / name).mkdir(parents=True)
        for number in range(each):
            write(root / name / f"{number:02}", next(images))
    return root


def test_a_label_of_fewer_than_10_images_is_no_class(tmp_path):
    folders(tmp_path, ["rare"], each=1)
    drafted = draft(write_folders(tmp_path, *scans(24, seed=1)))
    assert drafted.study.data.class_names == CLASSES
    assert "'rare'" in notices(drafted.findings)["rare-classes"]


def test_fewer_than_10_patients_give_no_figures_even_for_listed_classes(tmp_path):
    def write(path, image):
        write_dicom(path, image, PatientID=f"K{int(path.name) % 4}")

    listed = 'data.classes=["healthy", "lesion"]'
    with pytest.raises(InputError, match="has 9 patients"):
        draft(write_archive(tmp_path / "a.npz", IMAGES[:9], LABELS[:9]), listed)
    with pytest.raises(InputError, match="has 4 patients"):
        draft(write_folders(tmp_path / "scans", IMAGES, LABELS, write), listed)


@pytest.mark.parametrize(
    "names", [("patient_1", "patient_2"), ("sub-01", "sub-02"), ("DOE^JANE", "ROE^ANN")]
)
def test_folders_that_name_patients_never_become_classes(names, tmp_path):
    with pytest.raises(InputError, match="each hold the images of one patient"):
        draft(folders(tmp_path, names))


@pytest.mark.parametrize("key", ["PatientID", "PatientName", "StudyInstanceUID"])
def test_dicom_shows_that_a_folder_is_one_patients_whatever_it_is_called(key, tmp_path):
    def write(path, image):
        write_dicom(path, image, **{key: str(len(path.parent.name))})

    with pytest.raises(InputError, match="'Doe', 'Miller' each hold the images of one patient"):
        draft(folders(tmp_path, ["Doe", "Miller"], write))


@pytest.mark.parametrize("ids", [["study-7"], ["Anonymous", "ANON", "000"]])
def test_an_id_that_an_anonymiser_gave_to_many_makes_no_one_patient(ids, tmp_path):
    def write(path, image):
        write_dicom(path, image, PatientID=ids[int(path.name) % len(ids)])

    assert draft(folders(tmp_path, CLASSES, write)).study.data.class_names == CLASSES


def test_a_tables_patient_column_overrules_the_files(tmp_path):
    folders(
        tmp_path, CLASSES, lambda path, image: write_dicom(path, image, PatientID=path.parent.name)
    )
    rows = [[f"{name}/{n:02}", f"{name[0]}{n}", name] for name in CLASSES for n in range(12)]
    write_table(table := tmp_path / "list.csv", ["path", "patient_id", "label"], rows)
    assert draft(table).study.data.class_names == CLASSES


def test_batches_of_several_labels_are_no_patients(tmp_path):
    rows = []
    for row, image in enumerate(scans(60)[0]):
        (tmp_path / f"batch{row // 5}").mkdir(exist_ok=True)
        write_png(tmp_path / (name := f"batch{row // 5}/{row}.png"), image)
        rows.append([name, CLASSES[row % 2 * (row < 40)]])
    write_table(table := tmp_path / "list.csv", ["path", "label"], rows)
    assert draft(table).study.data.class_names == CLASSES


@pytest.mark.parametrize(
    "names",
    [
        ("0048213", "0051877"),
        ("P01", "P02"),
        ("Jane Doe", "Ann Roe"),
        ("doe_jane", "roe_ann", "doe_john", "poe_ed"),
        tuple("abcdefghijk"),
    ],
)
def test_classes_that_look_like_patients_are_a_doubt(names, tmp_path):
    assert [*doubts(draft(folders(tmp_path, names)).findings)] == ["patients-as-classes"]


@pytest.mark.parametrize(
    "names",
    [
        ("0", "1"),
        ("pT1", "pT2"),
        ("patient", "control"),
        ("grade_1", "grade_2"),
        ("COVID-19", "Viral Pneumonia"),
        ("glioma_tumor", "pituitary_tumor"),
        ("No Finding", "Pleural Effusion"),
    ],
)
def test_usual_classes_are_none(names, tmp_path):
    drafted = draft(folders(tmp_path, names))
    assert (set(drafted.study.data.class_names), doubts(drafted.findings)) == (set(names), {})


@pytest.mark.parametrize("name", ["patient7_{}", "Doe/{}"])
def test_many_images_of_one_patient_make_no_class(name, tmp_path):
    def in_own_folder(path, image):
        path.mkdir()
        write_png(path / "scan", image)

    write_folders(tmp_path, *scans(240), in_own_folder)
    for row, image in enumerate(scans(12, seed=1)[0]):
        (path := tmp_path / "rare" / name.format(row)).parent.mkdir(parents=True, exist_ok=True)
        write_png(path, image)
    assert draft(tmp_path).study.data.class_names == CLASSES


def test_a_tables_patient_column_counts_the_patients(tmp_path):
    write_folders(tmp_path, *scans(36))
    rows = [[f"{CLASSES[n % 2]}/{n:04}.png", f"{n:05}", CLASSES[n % 2]] for n in range(36)]
    for row in rows[24:]:
        row[1:] = "00099", "rare"
    write_table(table := tmp_path / "list.csv", ["path", "patient_id", "label"], rows)
    assert draft(table).study.data.class_names == CLASSES


@pytest.mark.parametrize("level", [150, 250])
def test_one_far_image_sets_no_figure(level, tmp_path):
    images = IMAGES // 8
    plain = draft(write_folders(tmp_path / "plain", images, LABELS)).study.data
    far = np.dstack([scans(1, (90, 40))[0][0] // 30 + level - 20 * n for n in range(3)])
    write_png(write_folders(tmp_path / "far", images, LABELS) / "lesion" / "far", far)
    assert (plain.size, plain.channels, plain.mean, plain.std) == ((12, 12), 1, (0.03,), (0.03,))
    assert draft(tmp_path / "far").study.data == plain


def test_a_size_that_few_images_share_is_not_one_patients(tmp_path):
    sides = [*range(10, 20), 21, *range(40, 50)]
    images = [scans(1, (side, 30), seed=side)[0][0] for side in sides]
    assert draft(write_folders(tmp_path, images, LABELS[:21])).study.data.size == (29, 30)
