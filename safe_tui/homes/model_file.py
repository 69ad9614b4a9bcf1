"""A finished model as one file. The study travels with it, because it says how to prepare rows."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open

from safe_tui.errors import InputError
from safe_tui.files import write_atomically
from safe_tui.homes.home import MANIFEST_FILE, MAPPING_FILE, Home, Manifest
from safe_tui.models import tensors
from safe_tui.models.tensors import Tensors
from safe_tui.protocol.state import StudyState
from safe_tui.study.file import build_study
from safe_tui.study.settings import Study

MODEL_FILE = "model.safetensors"
_STUDY_KEY = "safe.study"
_FIRST_MODEL_KEY = "safe.first_model"
_FIT_KEY = "safe.fit"


def write_model(path: Path, state: StudyState, weights: Tensors) -> None:
    metadata = {
        _STUDY_KEY: state.study.model_dump_json(),
        _FIRST_MODEL_KEY: state.frozen.first_model,
    }
    if state.fit:
        metadata[_FIT_KEY] = state.fit.model_dump_json()
    write_atomically(path, tensors.encode(weights, metadata))


def find_model(path: Path) -> Path:
    """The model that a path means: a file, a results folder, or a home's current study."""
    if (path / MANIFEST_FILE).is_file():
        study = Manifest.load(path / MANIFEST_FILE).study
        if not study or not (path := Home(path).study_folder(study).results).exists():
            raise InputError("This home's study has not finished.", "See `status`.")
    return path / MODEL_FILE if path.is_dir() else path


def mapping_beside(model: Path) -> Path | None:
    """That of the home which holds the model: the site's next rows are spelt as its last were."""
    homes = (each for each in model.resolve().parents if (each / MANIFEST_FILE).is_file())
    home = next(homes, None)
    return home / MAPPING_FILE if home and (home / MAPPING_FILE).exists() else None


def read_model(path: Path) -> tuple[Study, Tensors]:
    path.stat()  # safetensors' own error for a missing file does not name it
    try:
        with safe_open(path, framework="numpy") as file:
            keys = json.loads((file.metadata() or {})[_STUDY_KEY])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError, TypeError, RecursionError):
        raise InputError(
            f"{path} is not the model of a finished study.",
            f"Use {MODEL_FILE} from the results folder that `status` names.",
        ) from None
    return build_study(keys, str(path)), weights


def first_model_of(path: Path) -> str | None:
    """The digest of the weights that a model started from. Release 0.1.0 did not note it."""
    with safe_open(path, framework="numpy") as file:
        digest: str | None = file.metadata().get(_FIRST_MODEL_KEY)
    return digest
