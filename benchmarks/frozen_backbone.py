"""Real three-site studies with a frozen DINOv2, against a pooled logistic regression.

    python benchmarks/frozen_backbone.py DATA_FOLDER [--size 224] [--model facebook/dinov2-small]

DATA_FOLDER holds MedMNIST's .npz files. The regression reads features that `transformers` makes
by itself, and the time of that pass is the measure of the study's. Its penalty is chosen on the
published validation images, which the study does not see.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from transformers import AutoModel

from safe_tui.learning.devices import choose_device
from safe_tui.models.vit_source import DINOV2_SMALL, published_config
from tests.consortium import SITES, Consortium

PARTS = "train", "val", "test"


def embedder(options):
    device, config = choose_device("auto"), published_config(options.model)
    model = AutoModel.from_pretrained(options.model).eval().to(device)
    mean, std = torch.tensor([config.image_mean, config.image_std], device=device)[..., None, None]

    @torch.inference_mode()
    def embed(images):
        pixels = torch.tensor(images).to(device) / 255
        pixels = pixels[:, None] if pixels.ndim == 3 else pixels.permute(0, 3, 1, 2)
        resize = torch.nn.Upsample(options.size, mode="bilinear")
        found = [model((resize(each) - mean) / std).pooler_output for each in pixels.split(32)]
        return torch.cat(found).cpu().numpy()

    return embed


def pooled_aurocs(features, labels):
    """On the test images: with scikit-learn's default penalty, and with the best one."""

    def auroc(model, part):
        chances = model.predict_proba(features[part])
        chances = chances[:, 1] if chances.shape[1] == 2 else chances
        return roc_auc_score(labels[part], chances, multi_class="ovr")

    models = [
        LogisticRegression(C=inverse, max_iter=5000).fit(features["train"], labels["train"])
        for inverse in (1, 0.1, 0.01, 0.001)
    ]
    return auroc(models[0], "test"), auroc(max(models, key=lambda m: auroc(m, "val")), "test")


def run_study(options, images, labels, folder, clock):
    def save(name, part, rows):
        np.savez(folder / f"{name}.npz", images=images[part][rows], labels=labels[part][rows])
        return folder / f"{name}.npz"

    order = np.random.default_rng(options.seed).permutation(len(labels["train"]))
    data = {site: save(site, "train", order[at::3]) for at, site in enumerate(SITES)}
    settings = "model.kind=vit", f"model.pretrained={options.model}", f"data.size={options.size}"
    settings += "training.rounds=20", f"training.seed={options.seed}"
    test, handed_in = save("test", "test", slice(None)), {}
    study = Consortium(folder, *settings, test=test, data=data, label=None)

    async def network(call):
        reply = await call.send()
        if call.statement:
            handed_in[call.statement.kind] = clock()
        return reply

    study.network, started = network, clock()
    state = asyncio.run(study.run())
    whole, rounds = clock() - started, handed_in["update"] - handed_in["head"]
    bundle = sum(file.stat().st_size for file in study.export("bundle").rglob("*"))
    return state.last_average.scores.auroc, whole, rounds, bundle


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", default="retinamnist,pneumoniamnist")
    parser.add_argument("--model", default=DINOV2_SMALL)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    # On a CPU, all four parties share this process, so what counts is the work and not the wait.
    clock = time.perf_counter if choose_device("auto").type == "cuda" else time.process_time
    embed = embedder(options)
    for name in options.sets.split(","):
        with np.load(options.data / f"{name}.npz") as arrays:
            images = {part: arrays[f"{part}_images"] for part in PARTS}
            labels = {part: arrays[f"{part}_labels"][:, 0] for part in PARTS}
        features, started = {"val": embed(images["val"])}, clock()
        features |= {part: embed(images[part]) for part in ("train", "test")}
        one_pass = clock() - started
        plain, tuned = pooled_aurocs(features, labels)
        with tempfile.TemporaryDirectory() as folder:
            auroc, whole, rounds, bundle = run_study(options, images, labels, Path(folder), clock)
        print(
            f"{name} at {options.size}: AUROC {auroc:.4f}; pooled {tuned:.4f}, or {plain:.4f} "
            f"untuned. One pass {one_pass:.1f} s; the 20 rounds {rounds:.1f} s "
            f"({rounds / one_pass:.2f} times); the whole study {whole:.1f} s "
            f"({whole / one_pass:.2f} times). Bundle {bundle / 1e6:.1f} MB.",
            flush=True,
        )


if __name__ == "__main__":
    main()
