"""Atomic replacement of files."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path of the same name, which replaces `path` if the block succeeds."""
    if Path(path).is_char_device() or Path(path).is_fifo():
        yield Path(path)  # A device or pipe can be written to, but must not be replaced.
        return
    target = Path(path).resolve()  # A symbolic link keeps pointing at the file.
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no directory {target.parent}.")
    with tempfile.TemporaryDirectory(prefix=".crestline-", dir=target.parent) as directory:
        temporary_path = Path(directory, Path(path).name)
        yield temporary_path
        if target.exists():
            shutil.copymode(target, temporary_path)  # A private file stays private.
        temporary_path.replace(target)
