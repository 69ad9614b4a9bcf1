"""A worker process: reads a task and then shard numbers, and answers each with its result.

Its only input is a pipe from the process that started it. That pipe closes however the parent
ends, even by `kill -9`, and then the worker ends too.
"""

import os
import pickle
import queue
import sys
import threading
from typing import Any


def _listen(orders: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            orders.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)  # kernels release the GIL, so this runs in the middle of a shard too


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a stray print cannot corrupt the answers
    orders: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(orders,), daemon=True).start()
    task = orders.get()
    while True:
        shard = orders.get()
        try:
            answer = task(shard)
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    main()
