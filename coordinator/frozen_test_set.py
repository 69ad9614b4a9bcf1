"""The coordinator's own copy of the test set, kept in the study's folder."""

from coordinator.home import StudyFiles
from safe_tui.data import Dataset
from safe_tui.data.frozen import load_frozen
from safe_tui.errors import InputError
from safe_tui.federation.history import statements as said


def load_test_set(files: StudyFiles, frozen: said.Frozen) -> Dataset:
    """The test set as it was parsed at the freeze, whatever has become of its file since."""
    test_set = load_frozen(files.test_set, frozen.study.data, frozen.test_rows)
    if test_set.digest(files.salt.read_bytes()) != frozen.test_commitment:
        raise InputError(
            f"{files.test_set}, or a file beside it, is damaged.", "Restore it from a backup."
        )
    return test_set
