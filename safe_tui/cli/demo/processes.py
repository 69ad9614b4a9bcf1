"""Runs the demo's programs, through the same commands that a user types."""

import math
import os
import socket
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Literal, Self

import psutil

from safe_tui.errors import InputError, SafeError
from safe_tui.machine import ONE_THREAD
from safe_tui.outcomes import model_layout
from safe_tui.study.settings import Study

AGENT_BYTES = 300 * 1024**2
_OPACUS_BYTES = 120 * 1024**2
_BYTES_PER_CHANNEL = 24  # of the first stage, for each pixel of a batch: what backpropagation keeps

Process = subprocess.Popen[bytes]


def agent_bytes(study: Study) -> int:
    """Roughly what an agent takes. A round holds several copies of the model."""
    model = 4 * sum(math.prod(shape) for _, shape in model_layout(study).values())
    base = AGENT_BYTES + 8 * model + (_OPACUS_BYTES if study.privacy.epsilon else 0)
    if study.data.kind == "table":
        return base
    pixels = study.training.batch_size * math.prod(study.data.size)
    return base + _BYTES_PER_CHANNEL * study.model.width * pixels


def require_memory(agents: int, each: int = AGENT_BYTES) -> None:
    room = psutil.virtual_memory().available // each - 2  # the coordinator's part
    if agents > room:
        raise InputError(
            f"{agents} agents need about {agents * each / 2**30:.1f} GiB, "
            f"and the free memory holds {max(room, 0)}.",
            "Ask for fewer with --sites.",
        )


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Processes:
    """Ends whatever it started when its `with` block ends."""

    def __init__(self) -> None:
        self._started: list[Process] = []
        self._starting = threading.Lock()
        self._ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def start(
        self,
        program: str,
        *arguments: object,
        log: Path | None = None,
        output: Literal["all", "errors", "pipe"] = "all",
    ) -> Process:
        """Without a log, the process has this one's terminal.

        "errors" drops its standard output. "pipe" does too, and lets the caller read its errors.
        """
        # -P: a folder named `coordinator` in the working directory must not be imported.
        command = [sys.executable, "-P", "-m", program, *map(str, arguments)]
        with self._starting, log.open("ab") if log else nullcontext() as file:
            if self._ended:
                raise SafeError("The demo was stopped.", "")
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL if log else None,
                stdout=file if output == "all" else subprocess.DEVNULL,
                stderr=subprocess.PIPE if output == "pipe" else file,
                env=os.environ | ONE_THREAD,
            )
            self._started.append(process)
        return process

    def end(self) -> None:
        with self._starting:
            self._ended = True
        for process in self._started:
            process.terminate()
        for process in self._started:
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def require_success(process: Process, who: str, log: Path) -> None:
    """Wait for a process, and pass on the error that it ended with."""
    if code := process.wait():
        last = " ".join(log.read_text(errors="replace").splitlines()[-2:]).removeprefix("Error: ")
        kind = InputError if code == InputError.exit_code else SafeError
        raise kind(f"{who} stopped: {last}", f"Its log is {log}.")
