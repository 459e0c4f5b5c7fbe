"""The disk cache of compiled kernels survives damaged and unwritable files."""

import errno
from pathlib import Path

import numba
import numpy as np
import pytest

from crestline.kernels import compiler


def double_first(values):
    values[0] *= 2


def run_new_dispatcher(dtype=np.float64):
    """Run `double_first` as a new process would, and return whether it came from the cache."""
    kernel = compiler.compile_kernel(double_first)
    values = np.array([3], dtype)
    kernel(values)
    assert values[0] == 6
    return bool(kernel.stats.cache_hits)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "_hash_module", lambda name: "source")
    return tmp_path


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: data[:1_000] + bytes(100) + data[1_100:],
    ],
    ids=["empty", "half", "last byte", "zeroed block"],
)
def test_damaged_file_is_recompiled_and_replaced(cache_directory, damage):
    assert not run_new_dispatcher()
    (path,) = cache_directory.rglob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert not run_new_dispatcher()
    assert run_new_dispatcher()


def test_full_disk_does_not_stop_a_run(monkeypatch):
    def raise_no_space(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_no_space)
    assert not run_new_dispatcher()
    assert not run_new_dispatcher()


def test_missing_writable_directory_does_not_stop_a_run(monkeypatch):
    def raise_read_only(locator):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", raise_read_only)
    assert not run_new_dispatcher()
    assert not run_new_dispatcher()


def test_each_signature_and_source_has_its_own_entry(monkeypatch):
    assert not run_new_dispatcher()
    assert not run_new_dispatcher(np.int32)
    assert run_new_dispatcher()
    monkeypatch.setattr(compiler, "_hash_module", lambda name: "source with an edited callee")
    assert not run_new_dispatcher()
