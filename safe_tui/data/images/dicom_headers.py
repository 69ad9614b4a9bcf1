"""What a DICOM file says of itself, before any pixel is decoded."""

import logging
import warnings
from pathlib import Path

import pydicom
from pydicom import uid

logging.getLogger("pydicom").propagate = False  # it quotes headers, which belong in no log

_SYNTAXES: dict[tuple[bool | None, bool | None], uid.UID] = {
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def read_file(path: Path, *, stop_before_pixels: bool = False) -> pydicom.Dataset:
    # Forced, because old scanners write no preamble and no file meta.
    file = pydicom.dcmread(path, force=True, stop_before_pixels=stop_before_pixels)
    if not file.file_meta.get("TransferSyntaxUID"):
        detected = _SYNTAXES.get(file.original_encoding, uid.ImplicitVRLittleEndian)
        file.file_meta.TransferSyntaxUID = detected
    return file


def frame_count(header: pydicom.Dataset) -> int:
    return max(1, int(header.get("NumberOfFrames") or 1))


def peek(path: Path, *keywords: str) -> list[str]:
    """Some attributes, as text. A damaged file has none here, and is named when it is decoded."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they quote headers, and would end up in a log
            header = read_file(path, stop_before_pixels=True)
            return [str(header.get(keyword) or "").strip() for keyword in keywords]
    except Exception:
        return [""] * len(keywords)


def has_frames(path: Path) -> bool:
    """Whether a file is a volume by itself."""
    (frames,) = peek(path, "NumberOfFrames")
    return frames.isdecimal() and int(frames) > 1


def has_no_pixels(path: Path) -> bool:
    """Whether it is a report, a viewer's state or the like, and not an image that is cut short."""
    kind, instance, rows = peek(path, "SOPClassUID", "SOPInstanceUID", "Rows")
    if rows or not kind or not instance:
        return False
    return "Image" not in uid.UID(kind, pydicom.config.IGNORE).name


def frame_attributes(file: pydicom.Dataset, frame: int, sequence: str) -> pydicom.Dataset:
    """Where a frame's attributes are: enhanced DICOM keeps them in functional groups."""
    own = file.get("PerFrameFunctionalGroupsSequence") or []
    for group in (*own[frame : frame + 1], *(file.get("SharedFunctionalGroupsSequence") or [])):
        if items := group.get(sequence):
            found: pydicom.Dataset = items[0]
            return found
    return file
