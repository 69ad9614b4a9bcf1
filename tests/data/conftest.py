import itertools

import pytest

from tests.data.samples import text


@pytest.fixture
def save(tmp_path):
    """Writes rows, text or bytes to a new file."""
    numbers = itertools.count()

    def write(content):
        content = text(content) if isinstance(content, list) else content
        path = tmp_path / f"table-{next(numbers)}.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
