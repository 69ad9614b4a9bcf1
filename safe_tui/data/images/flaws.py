"""What can be wrong with one image that is read all the same."""

from dataclasses import dataclass

from safe_tui.data.findings import Doubt, Finding
from safe_tui.data.tables.wording import listing
from safe_tui.text import counted


@dataclass(frozen=True)
class Flaw:
    name: str
    """A name of `Doubt` makes it a doubt, and any other a notice."""
    cause: str
    """It reads on from "3 of 20 images"."""
    remedy: str = ""

    def finding(self, images: list[str], total: int, *, only_if: bool = True) -> Finding:
        share = f"{len(images):,} of {counted(total, 'image')}"
        cause = f"{share} {self.cause}: {listing(images, 3)}."
        if isinstance(self.name, Doubt):
            return Finding.doubt(self.name, cause, self.remedy, only_if=only_if)
        return Finding.notice(self.name, cause, self.remedy)


EMPTY_RESCALE = Flaw(
    "empty-rescale", "had no value for RescaleSlope or RescaleIntercept, which stand for 1 and 0"
)
UNEVEN_SLICES = Flaw(
    Doubt.UNEVEN_SLICES,
    "had unevenly spaced slices, as when one is missing, which distorts a volume",
    "Export the whole series, or resample it to even steps.",
)
TILTED_SLICES = Flaw(
    Doubt.TILTED_SLICES,
    "had slices that are shifted against each other, as by a tilted gantry, which shears a volume",
    "Export it with the tilt corrected, or resample it to an upright grid.",
)
NO_POSITIONS = Flaw(
    Doubt.UNPLACED_SLICES,
    "had slices with no position, which were stacked by their numbers and may be mirrored",
    "Export them with ImagePositionPatient and ImageOrientationPatient.",
)
NO_ORIENTATION = Flaw(
    Doubt.UNPLACED_SLICES,
    "had no orientation in the header, and may be mirrored",
    "Convert them again from the scanner's files, with a qform or an sform.",
)
UNREAD_PAGES = Flaw(
    Doubt.UNREAD_FILES,
    "had further pages or frames, which are not read",
    "Save each image as a file of its own, or a volume as a TIFF whose pages have one size.",
)
