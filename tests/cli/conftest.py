import pytest
from support.command import CLEAN, write_file


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    """Run each test in a directory of its own, which holds in.csv."""
    monkeypatch.chdir(tmp_path)
    write_file(CLEAN, "in.csv")
