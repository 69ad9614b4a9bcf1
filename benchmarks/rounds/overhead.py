"""What a round costs beyond training, against Flower in the same run. Linux only.

python -m venv FLOWER && FLOWER/bin/pip install flwr==1.42.0
python benchmarks/rounds/overhead.py --flower FLOWER
"""

import argparse
from pathlib import Path
from statistics import median

import flower
import ours


def against_flower(venv):
    for model, rounds, target in (("tiny", 40, 50), ("45 MB", 6, 5)):
        run = ours.run(model, 4, rounds)
        print(f"{model}, 4 sites: {median(run.seconds):.3f} s a round, peak {run.peak_mib:.0f} MiB")
        if venv:
            peer = flower.run(venv, model, 4, 4)
            ratio = median(peer.seconds) / median(run.seconds)
            print(
                f"  Flower: {median(peer.seconds):.1f} s a round, peak {peer.peak_mib:.0f} MiB; "
                f"SaFE is {ratio:.1f} times faster (target {target})"
            )
        if model == "45 MB":
            huge = median(
                ours.run(model, 4, rounds, GLIBC_TUNABLES="glibc.malloc.hugetlb=1").seconds
            )
            ratio = f", {median(peer.seconds) / huge:.1f} times faster" if venv else ""
            print(f"  With huge pages, as the systemd unit sets: {huge:.3f} s{ratio}")


def secure_rounds(venv):
    for model, sites, rounds, target in (("45 MB", 4, 6, "3 times"), ("tiny", 30, 10, "3 s")):
        plain, secure = (ours.run(model, sites, rounds, secure) for secure in (False, True))
        before, after = median(plain.seconds), median(secure.seconds)
        print(
            f"{model}, {sites} sites: {before:.2f} s plain, {after:.2f} s secure, "
            f"{after / before:.1f} times (target {target}); secure peak {secure.peak_mib:.0f} MiB"
        )


def many_sites(venv):
    for model, sites in (("45 MB", 12), ("tiny", 40)):
        run = ours.run(model, sites, 4)
        print(f"{model}, {sites} sites: {median(run.seconds):.2f} s, peak {run.peak_mib:.0f} MiB")


def many_rounds(venv):
    run = ours.run("1 MB", 4, 500)
    early, late = median(run.seconds[:20]), median(run.seconds[-20:])
    print(f"1 MB, 500 rounds: {early:.3f} s at first, {late:.3f} s at last ({late / early:.2f})")
    print(
        "  MiB after rounds 5, 50, 250, 500:",
        *(f"{run.resident_mib[n - 1]:.0f}" for n in (5, 50, 250, 500)),
    )


if __name__ == "__main__":
    parts = {
        "flower": against_flower,
        "secure": secure_rounds,
        "sites": many_sites,
        "rounds": many_rounds,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flower", type=Path, help="a virtual environment with flwr")
    parser.add_argument("--only", choices=parts)
    given = parser.parse_args()
    for name, part in parts.items():
        if given.only in (None, name):
            part(given.flower and given.flower.absolute())
