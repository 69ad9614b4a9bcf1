"""A study of 30 hospitals that judge, against one with a central test set. Exits 1 above 1.5 times.

python benchmarks/judging.py DATA_FOLDER

Each is `safe demo` with its defaults, so 31 real processes, timed from start to exit.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from valuation.stroke_heads import KEYS


def seconds(trial, *flags):
    words = ["demo", "--headless", "--data", trial, "--site-column", "HOSPNUM", "--sites", "30"]
    words += (word for key in KEYS for word in ("--set", key))
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [sys.executable, "-m", "safe_tui", *words, "--out", f"{folder}/demo", *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started


def main(folder):
    trial = folder / "ist" / "ist.csv.gz"
    central, judged = seconds(trial), seconds(trial, "--test-at-sites")
    print(f"central {central:.0f} s, judged {judged:.0f} s: {judged / central:.2f} times")
    return int(judged > 1.5 * central)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
