"""The files that a finished study leaves for people: the model and the values."""

import csv
import io
import json
from pathlib import Path

from safetensors import SafetensorError, safe_open

from safe_tui.errors import InputError
from safe_tui.files import write_atomically
from safe_tui.homes.home import MANIFEST_FILE, MAPPING_FILE, Home, Manifest, StudyFolder
from safe_tui.homes.performance import PERFORMANCE_FILE, Overview
from safe_tui.homes.table_1 import TABLE_1_FILE, table_1_csv, table_1_of
from safe_tui.ledger.statements import Finished
from safe_tui.models import tensors
from safe_tui.models.tensors import Tensors
from safe_tui.protocol.state import StudyState
from safe_tui.study.file import build_study
from safe_tui.study.settings import Study
from safe_tui.text import spreadsheet_cell

MODEL_FILE = "model.safetensors"
_STUDY_KEY = "safe.study"
_FIRST_MODEL_KEY = "safe.first_model"
# Fractions stay in the JSON: a spreadsheet would take 1/3 for a date, and -1/3 for a formula.
_COLUMNS = (
    *("site", "value", "interval_low", "interval_high", "sampling_error", "tier"),
    *("share", "alone", "leave_one_out", "flags", "note"),
    *("share_low", "share_high", "took_part"),
    *("value_per_site", "share_per_site", "value_per_patient", "share_per_patient"),
    "by_peers",
)


def save_results(folder: StudyFolder, state: StudyState, *, with_model: bool = True) -> None:
    result = state.ending
    assert isinstance(result, Finished)
    folder.results.mkdir(exist_ok=True)
    # One that is there stays, since it says which release trained it.
    if with_model and not (folder.results / MODEL_FILE).exists():
        # The study travels with the weights, because it says how to prepare new rows.
        metadata = {
            _STUDY_KEY: state.study.model_dump_json(),
            _FIRST_MODEL_KEY: state.frozen.first_model,
        }
        model = tensors.encode(folder.tensors.load(result.model), metadata)
        write_atomically(folder.results / MODEL_FILE, model)
    values = {"format": 1, **result.assessment.to_json(), "not_valued": state.not_valued()}
    write_atomically(folder.results / "values.json", f"{json.dumps(values, indent=2)}\n".encode())
    write_atomically(folder.results / "values.csv", _values_csv(state, result).encode())
    if (overview := Overview.of(state)) and overview.lines:
        write_atomically(folder.results / PERFORMANCE_FILE, overview.to_csv().encode())
    if table_1 := table_1_of(state):
        write_atomically(folder.results / TABLE_1_FILE, table_1_csv(table_1).encode())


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


def _values_csv(state: StudyState, result: Finished) -> str:
    text, found = io.StringIO(), result.assessment.to_json()
    table = csv.DictWriter(text, _COLUMNS, extrasaction="ignore")
    table.writeheader()
    for site in found["sites"]:
        low, high = site.get("interval", ("", ""))
        flags = " ".join(flag["kind"] for flag in site["flags"])
        least, most = site.get("share_interval", ("", ""))
        rules = {per: site[per] for per in ("per_site", "per_patient") if per in site}
        sampled = [per.replace("_", " ") for per, own in rules.items() if "sampling_error" in own]
        note = f"sampled {' and '.join(sampled)}" if sampled else ""
        table.writerow(
            {
                **site,
                **{f"{key}_{per}": own[key] for per, own in rules.items() for key in own},
                "share_low": least,
                "share_high": most,
                "site": spreadsheet_cell(site["name"]),
                "interval_low": low,
                "interval_high": high,
                "flags": flags,
                "note": note if found["exact"] else "sampled",
            }
        )
    for name, reason in state.not_valued().items():
        table.writerow({"site": spreadsheet_cell(name), "note": f"not valued: {reason}"})
    return text.getvalue()
