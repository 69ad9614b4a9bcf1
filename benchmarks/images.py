"""Real studies over gRPC on MedMNIST, against the same network trained on the pooled data.

    python benchmarks/images.py DATA_FOLDER [--cases pneumonia,retina,vessels] [--seeds 0,1,2]

DATA_FOLDER holds MedMNIST's .npz files. Each result is saved in --out, so a run that was
stopped carries on. The case `inflated` is one round of the full-width mc3-18 on 64 volumes.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from safe_tui.data import load_dataset
from safe_tui.learning.networks import first_weights
from safe_tui.learning.scoring import score_model
from safe_tui.learning.training import train
from tests.consortium import PLAIN, SITES, Consortium

CASES = {
    "pneumonia": ("pneumoniamnist", "model.kind=cnn", "training.rounds=3"),
    "retina": ("retinamnist", "model.kind=resnet18", "data.size=64", "training.rounds=3"),
    "vessels": ("vesselmnist3d", "model.width=8", "data.size=14", "training.rounds=20"),
    "inflated": ("vesselmnist3d", "data.size=14", "training.rounds=1", "training.batch_size=8"),
}
INFLATED_VOLUMES = 64


def measure(source, case, seed, folder):
    """Deal the training images out evenly and at random. The published test images judge."""
    with np.load(source) as arrays:
        parts = {
            part: (arrays[f"{part}_images"], arrays[f"{part}_labels"]) for part in ("train", "test")
        }

    def save(name, part, rows):
        images, labels = parts[part]
        np.savez(folder / f"{name}.npz", images=images[rows], labels=labels[rows])
        return folder / f"{name}.npz"

    chosen = slice(INFLATED_VOLUMES if case == "inflated" else None)
    order = np.random.default_rng(seed).permutation(len(parts["train"][0]))[chosen]
    shares = zip(SITES, np.array_split(order, len(SITES)), strict=True)
    data = {site: save(site, "train", rows) for site, rows in shares}
    test = save("test", "test", chosen)
    settings = PLAIN, *CASES[case][1:], f"training.seed={seed}", "valuation.method=paper"
    settings += ("training.augment=[]",)
    consortium = Consortium(folder, *settings, test=test, data=data, label=None)
    started = time.process_time()
    state = asyncio.run(consortium.run())
    result = {"cpu_seconds": time.process_time() - started}
    result |= {
        "federated": state.last_average.scores.auroc,
        "ensemble": state.ending.ensemble.auroc,
    }
    if case != "inflated":
        result["pooled"] = pooled_auroc(state.study, save("pooled", "train", order), test)
    return result


def pooled_auroc(study, rows, test):
    """The same first weights and settings, for as many epochs, in one unbroken run."""
    epochs = study.training.rounds * study.training.local_epochs
    training = study.training.model_copy(update={"local_epochs": epochs})
    study = study.model_copy(update={"training": training})
    model = train(study, first_weights(study), load_dataset(rows, study.data), "pooled", 1)
    return score_model(study, model, load_dataset(test, study.data)).auroc


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--out", type=Path, default=Path("build/images"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for case in options.cases.split(","):
        results = []
        for seed in [0] if case == "inflated" else map(int, options.seeds.split(",")):
            if not (saved := options.out / f"{case}-{seed}.json").exists():
                with tempfile.TemporaryDirectory() as folder:
                    source = options.data / f"{CASES[case][0]}.npz"
                    saved.write_text(json.dumps(measure(source, case, seed, Path(folder))))
            results.append(json.loads(saved.read_text()))
            print(case, f"seed {seed}:", describe(results[-1:]), flush=True)
        print(case, "mean:", describe(results), flush=True)


def describe(results):
    return ", ".join(f"{key} {np.mean([each[key] for each in results]):.3f}" for key in results[0])


if __name__ == "__main__":
    main()
