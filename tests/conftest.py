import asyncio
import itertools
import os
import resource
import signal

import pytest

# Before NumPy and torch load, so that this process and its children compute the same bits.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A runaway then fails with its stack, where the kernel would kill it and leave none.
_, hard = resource.getrlimit(resource.RLIMIT_DATA)
if hard == resource.RLIM_INFINITY:
    resource.setrlimit(resource.RLIMIT_DATA, (12 * 1024**3, hard))


@pytest.fixture
def save(tmp_path):
    """Writes rows, text or bytes to a new file."""
    from tests.data.samples import text

    numbers = itertools.count()

    def write(content):
        content = text(content) if isinstance(content, list) else content
        path = tmp_path / f"table-{next(numbers)}.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def consortium(tmp_path):
    from tests.consortium import Consortium

    return lambda *settings, **options: Consortium(tmp_path, *settings, **options)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A study that has run to its end and kept its updates. Tests must not change it."""
    from tests.consortium import Consortium

    study = Consortium(tmp_path_factory.mktemp("finished"), "training.keep_updates=true")
    asyncio.run(study.run())
    study.bundle = study.export("bundle")
    return study
