"""Made-up images and volumes, and the ways in which scanners and people save them."""

import nibabel
import numpy as np
import pydicom
from PIL import Image
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage, generate_uid

from safe_tui.data.drafting import draft_study
from safe_tui.study.file import build_study, chosen_keys
from safe_tui.study.image_schema import ImageSchema

CLASSES = ("healthy", "lesion")
# The direction of each axis of a (slices, rows, columns) array in DICOM's x, y and z.
AXIAL = np.array([[0, 0, 1], [0, 1, 0], [1, 0, 0]])


def scans(count, size=(12, 12), seed=0):
    """Noise, with a bright block in every second one."""
    rng = np.random.default_rng(seed)
    images, labels = rng.integers(0, 120, (count, *size), np.uint8), np.arange(count) % 2
    for image in images[1::2]:
        corner = [rng.integers(side // 2 + 1) for side in size]
        image[tuple(slice(at, at + side // 2) for at, side in zip(corner, size, strict=True))] += (
            120
        )
    return images, labels


def schema_of(size=(12, 12), **more):
    keys = {"label": "label", "classes": CLASSES, "channels": 1, "intensity": "type"}
    return ImageSchema.model_validate(keys | {"size": size, "mean": 0, "std": 1} | more)


def study_of(*settings, **data):
    keys = {"sites": ["a", "b"], "data": schema_of(**data)} | chosen_keys(None, None, settings)
    return build_study(keys, "test")


def draft(test, *settings):
    return draft_study(test, {"sites": ["a", "b"]} | chosen_keys(None, None, settings))


def doubts(findings):
    return {each.name: each.cause for each in findings if each.is_doubt}


def notices(findings):
    return {each.name: each.cause for each in findings if not each.is_doubt}


def write_png(path, image):
    Image.fromarray(image).save(path.with_suffix(".png"))


def dicom_of(image, photometric="MONOCHROME2", bits=None, **attributes):
    file = pydicom.Dataset()
    file.file_meta = pydicom.FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.SOPClassUID = SecondaryCaptureImageStorage
    file.set_pixel_data(np.ascontiguousarray(image), photometric, bits or 8 * image.itemsize)
    file.update(attributes)
    return file


def write_dicom(path, image, *arguments, **attributes):
    dicom_of(image, *arguments, **attributes).save_as(path, enforce_file_format=True)
    return path


def write_series(folder, volume, directions=AXIAL, **attributes):
    """Neither the files' names nor their numbers follow the slices' order."""
    folder.mkdir()
    attributes = {"SeriesInstanceUID": generate_uid()} | attributes
    for at, number in enumerate(np.random.default_rng(0).permutation(len(volume)).tolist()):
        place = {
            "ImagePositionPatient": (2.5 * at * directions[0] - 7).tolist(),
            "ImageOrientationPatient": [*directions[2].tolist(), *directions[1].tolist()],
            "InstanceNumber": number,
        }
        write_dicom(folder / f"IM{number:04}", volume[at], **place | attributes)
    return folder


def write_nifti(path, volume, directions=AXIAL):
    affine = np.eye(4)
    affine[:3, :3] = (directions * [-1, -1, 1]).T  # NIfTI's x and y point the other way
    nibabel.save(nibabel.Nifti1Image(volume, affine), path := path.with_suffix(".nii.gz"))
    return path


def write_folders(root, images, labels, write=write_png):
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder := root / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        write(folder / f"{row:04}", image)
    return root


def write_vit(folder, family="dinov2", seed=0, **config):
    """A tiny transformer with random weights, as `transformers` saves a published one."""
    import torch
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"patch_size": 4, "image_size": 20, "initializer_range": 0.2}
    torch.manual_seed(seed)
    if family == "dinov2":
        model = transformers.Dinov2Model(transformers.Dinov2Config(**sizes | config))
    else:
        config = transformers.ViTConfig(intermediate_size=24, **sizes | config)
        model = transformers.ViTForImageClassification(config)
    for each in model.parameters():  # so that no two tensors are alike, not even biases
        each.data += 0.05 * torch.randn_like(each)
    model.save_pretrained(folder)
    return folder


def write_archive(path, images, labels, **more):
    np.savez_compressed(path, images=images, labels=np.take(CLASSES, labels), **more)
    return path
