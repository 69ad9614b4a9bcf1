"""The data sets and settings of every experiment, as keys of a study."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from safe_tui.data import write_table
from safe_tui.simulation.scenario import Scenario, Source, prepare
from safe_tui.study.file import chosen_keys

UNEVEN = ("label-skew", "sizes", "noise", "dirichlet", "mixed")
_MLP = "model.kind=mlp", "model.hidden=64"
_BASELINE_COLUMNS = [
    *("RDELAY", "RCONSC", "SEX", "AGE", "RSLEEP", "RATRIAL", "RCT", "RVISINF", "RHEP24", "RASP3"),
    *("RSBP", *(f"RDEF{n}" for n in range(1, 9)), "STYPE"),
]
_STROKE = (
    "data.label=OCCODE",
    'data.classes={good = ["3", "4"], poor = ["1", "2"]}',
    f"data.columns={_BASELINE_COLUMNS}",
)
_STROKE_DEATHS = "data.label=DIED", "data.time=TD", f"data.columns={_BASELINE_COLUMNS}"
_STAY = "data.label=los", "data.outcome=number", "data.ignore=hospital"


@dataclass(frozen=True)
class Case:
    file: str | None
    """Within the data folder. None is scikit-learn's digits."""
    settings: tuple[str, ...]
    source: dict[str, int] = field(default_factory=dict)

    def scenario(self, data: Path, out: Path, split: str, *settings: str, **source) -> Scenario:
        file = data / self.file if self.file else _digits(out)
        keys = chosen_keys(None, None, (*self.settings, *settings))
        return prepare(Source([file], split, **self.source | source), keys)


_MNIST, _SAMPLE = "mnist/mnist.npz", {"most_rows": 3000, "most_test_rows": 2000}
_CIFAR, _SMALL = "cifar10/cifar10_subset.npz", {"most_rows": 2500, "most_test_rows": 1000}
_AUROC = "valuation.metric=auroc"
_NARROW = "model.width=8", "model.hidden=64"
_FULL = "model.kind=cnn", "training.batch_size=64", "heads.max_iterations=30"
_AS_THEY_ARE = "training.augment=[]"

CASES = {
    "mnist": Case(_MNIST, _FULL),
    "mnist-cnn": Case(_MNIST, ("model.kind=cnn", *_NARROW), _SAMPLE),
    **{
        f"mnist-cnn-{rows}": Case(
            _MNIST, ("model.kind=cnn", *_NARROW, "training.rounds=5"), _SAMPLE | {"most_rows": rows}
        )
        for rows in (12_000, 24_000)
    },
    "cifar10": Case(_CIFAR, ("model.kind=cnn", *_NARROW, "training.rounds=30")),
    "retina": Case(
        "medmnist/retinamnist.npz", ("model.kind=resnet18", "model.width=8", _AS_THEY_ARE)
    ),
    "vessels": Case(
        "medmnist/vesselmnist3d.npz",
        ("model.width=8", "data.size=14", "training.rounds=20", _AS_THEY_ARE),
        {"sites": 4},
    ),
    "digits": Case(None, _MLP),
    "stroke": Case("ist/ist.csv.gz", (*_MLP, *_STROKE, _AUROC), _SMALL),
    "stroke-survival": Case("ist/ist.csv.gz", (*_STROKE_DEATHS, "model.kind=linear"), _SMALL),
    "arizona": Case("arizona/azpro.csv", (*_STAY, "model.kind=linear")),
    "pneumonia": Case("medmnist/pneumoniamnist.npz", (*_MLP, _AUROC), _SMALL),
    "mnist-small": Case(_MNIST, ("model.kind=cnn", *_NARROW), _SMALL),
    "cifar10-small": Case(_CIFAR, ("model.kind=cnn", *_NARROW), _SMALL),
}


def _digits(out: Path) -> Path:
    if not (file := out / "digits.csv").exists():
        from sklearn.datasets import load_digits

        digits = load_digits()
        rows = np.column_stack([digits.data, digits.target]).astype(int).tolist()
        out.mkdir(parents=True, exist_ok=True)
        write_table(file, [*digits.feature_names, "label"], rows)
    return file
