import pytest

from foldwise.io.options import ReadOptions
from foldwise.schema.dataset import read_dataset, read_table


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Save text or bytes as a file, and read it as `compare` would."""
    monkeypatch.chdir(tmp_path)

    def read(content, target=None, **options):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset("data", target, ReadOptions(**options), need_target=False)

    return read


@pytest.fixture
def table_of(tmp_path):
    """Save text or bytes as a file, and read it with `read_table`."""

    def table_of(content, **options):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "data", **options)

    return table_of
