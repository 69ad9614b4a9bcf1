"""SaFE beside a plain tuned PyTorch loop, on grey PNG files of 512 x 512 that are read at 224.

    python benchmarks/image_speed.py [--images 4708] [--model resnet18|vit] [--device auto]
    python benchmarks/image_speed.py --memory 5000,50000 [--model small]

The loop has the same network, DataLoader workers, fused AdamW and, on a GPU, bfloat16 and cuDNN's
autotuner. It runs from the files, and again from images that are already decoded in memory.
Each speed is the median of the epochs after the first. `--memory` gives a site's peak instead.
On a busy machine, `--cpu-time` counts the work of this process and its workers, and not the wait.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import psutil
import torch
from PIL import Image

from safe_tui.data import load_dataset
from safe_tui.learning.devices import choose_device
from safe_tui.learning.networks import Network, random_weights
from safe_tui.learning.scoring import head_outputs, score_model
from safe_tui.learning.training import train
from safe_tui.machine import usable_cores
from safe_tui.steps.heads import Heads
from safe_tui.steps.step import FIRST_MODEL, Work
from safe_tui.study.settings import Study

SIDE, DISTINCT = 224, 4708
DINOV2_SMALL = {
    **{"model_type": "dinov2", "hidden_size": 384, "intermediate_size": 1536, "patch_size": 14},
    **{"num_hidden_layers": 12, "num_attention_heads": 6, "layer_norm_eps": 1e-6},
    **{"qkv_bias": True, "image_mean": [0.5] * 3, "image_std": [0.25] * 3},
}
MODELS = {  # with random weights, which take as long as any
    "resnet18": {"kind": "resnet18"},
    "vit": {"kind": "vit", "vit": DINOV2_SMALL, "freeze_backbone": False},
    "small": {"kind": "cnn", "width": 4, "hidden": 32},  # with as many features as the ResNet
}
SMALL_SIDE = 64
"""Of the small model's files and inputs, so that one core gets through 50,000."""


def study_of(options):
    side = SMALL_SIDE if options.model == "small" else SIDE
    data = {"kind": "image", "label": "label", "classes": ["0", "1"], "size": [side, side]}
    data |= {"channels": 1, "intensity": "type", "mean": [0.5], "std": [0.25]}
    training = {"device": options.device}
    return Study(sites=["a", "b"], model=MODELS[options.model], training=training, data=data)


def write_scans(folder, count, side=512):
    """Smooth shapes under a little noise, which compress as radiographs do. Later ones repeat."""
    files = [folder / str(number % 2) / f"{number}.png" for number in range(count)]

    def write(number):
        random = np.random.default_rng(number)
        shapes = Image.fromarray(random.integers(30, 220, (12, 12), np.uint8)).resize((side, side))
        pixels = np.asarray(shapes) + random.integers(0, 6, (side, side), np.uint8)
        Image.fromarray(pixels).save(files[number], compress_level=1)

    for label in "01":
        (folder / label).mkdir(parents=True)
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(write, range(min(count, DISTINCT))))
    for number in range(DISTINCT, count):
        files[number].hardlink_to(files[number % DISTINCT])
    return files


def cpu_time():
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in (own, *own.children()))


def speeds(contenders, options):
    """They take turns, so that a machine whose speed drifts is fair to each. SaFE comes first."""
    clock = cpu_time if options.cpu_time else time.perf_counter
    seconds = [[] for _ in contenders]
    for _ in range(options.epochs):
        for at, work in enumerate(contenders):
            torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = not at, bool(at)
            started = clock()
            work()  # each ends with its results in memory, so a GPU has finished
            seconds[at].append(clock() - started)
    return [options.images / statistics.median(each[1:]) for each in seconds]


def our_work(study, data):
    model = random_weights(study)
    head = {name: np.ones(shape, dtype) for name, (dtype, shape) in Heads(study).layout.items()}
    return {
        "training": lambda: train(study, model, data, "a", 1),
        "scoring": lambda: score_model(study, model, data),
        "features": lambda: head_outputs(study, model, [head] * 3, data.inputs),
    }


class Files(torch.utils.data.Dataset):
    def __init__(self, files):
        self.files = files

    def __len__(self):
        return len(self.files)

    def __getitem__(self, row):
        with Image.open(self.files[row]) as image:
            pixels = np.array(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        return torch.from_numpy(pixels)[None], int(self.files[row].parent.name)


def plain_work(study, rows, device, workers):
    is_gpu, network = device.type == "cuda", Network(study).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
    options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": is_gpu}
    shuffled = torch.utils.data.DataLoader(rows, 32, shuffle=True, **options)
    in_order = torch.utils.data.DataLoader(rows, 128 if is_gpu else 16, **options)

    def forward(module, pixels):
        with torch.autocast(device.type, torch.bfloat16, enabled=is_gpu):
            return module((pixels.to(device, non_blocking=True) / 255 - 0.5) / 0.25).float()

    def training():
        network.train()
        for pixels, labels in shuffled:
            optimiser.zero_grad()
            logits = forward(network, pixels)
            loss = torch.nn.functional.cross_entropy(logits, labels.to(device, non_blocking=True))
            loss.backward()
            optimiser.step()
        return loss.item()

    @torch.inference_mode()
    def apply(module):
        module.eval()
        return torch.cat([forward(module, pixels) for pixels, _ in in_order]).cpu()

    return {
        "training": training,
        "scoring": lambda: apply(network),
        "features": lambda: apply(network.body),
    }


def compare(options, folder):
    study, count, device = study_of(options), options.images, choose_device(options.device)
    files, cores = write_scans(folder / "scans", count), usable_cores()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    print(f"{options.model} on {name}, {cores} cores, torch {torch.__version__}, {count:,} images")
    started = time.perf_counter()
    data = load_dataset(folder / "scans", study.data, store=folder)
    print(f"SaFE reads and checks {count / (time.perf_counter() - started):,.0f} a second, once.")
    # On a CPU, the workers take their cores from the network.
    workers = max(1, cores * 3 // 4 if device.type == "cuda" else cores // 4)
    from_files = plain_work(study, Files(files), device, workers)
    with ThreadPoolExecutor(cores) as pool:
        decoded = list(pool.map(Files(files).__getitem__, range(count)))
    from_memory = plain_work(study, decoded, device, 4 if device.type == "cuda" else 0)
    print("Images a second       SaFE   Loop from files   Loop from memory")
    for task, work in our_work(study, data).items():
        own, *loops = speeds([work, from_files[task], from_memory[task]], options)
        cells = (f"{each:10,.1f} ({own / each:4.0%})" for each in loops)
        print(f"{task:<16}{own:10,.1f}", *cells, flush=True)


def peak(options):
    """A site's whole part: it reads its images, makes its head, trains, and scores them all."""
    study = study_of(options)
    data = load_dataset(options.site / "scans", study.data, store=options.site)
    Heads(study).make(Work("a", data, 1, {FIRST_MODEL: random_weights(study)}))
    for work in our_work(study, data).values():
        work()
    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # on Linux
    print(f"{len(data.labels):7,} images: {most:,.0f} MiB at the peak")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=DISTINCT)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--model", choices=MODELS, default="resnet18")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cpu-time", action="store_true")
    parser.add_argument("--memory", help="The sizes of the sets")
    parser.add_argument("--site", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.model == "small" and not options.memory:
        parser.error("the small model is for --memory")
    if options.site:
        return peak(options)
    for count in options.memory.split(",") if options.memory else [None]:
        with tempfile.TemporaryDirectory() as folder:
            if count is None:
                return compare(options, Path(folder))
            side = SMALL_SIDE if options.model == "small" else 512
            write_scans(Path(folder) / "scans", int(count), side)
            subprocess.run([sys.executable, *sys.argv, f"--site={folder}"], check=True)
    return None


if __name__ == "__main__":
    main()
