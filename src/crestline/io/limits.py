"""Size limits for input files, and checks of the available memory."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from crestline.io.table import TableError

MAX_COLUMNS = 100_000
MAX_LINE_BYTES = 16 << 20
MAX_UNPACKED_BYTES = 2 << 30
# Tables of counts, which are mostly zeros, compress about 100-fold. Checking the ratio refuses a
# file of one repeated byte or line before gigabytes of it are unpacked.
MAX_COMPRESSION_RATIO = 400
MIN_BYTES_FOR_RATIO_CHECK = 128 << 20

_MEMORY_REMEDY = "Allow more, keep fewer rows or columns, or save the numbers as Parquet or .npy."
OUT_OF_MEMORY_MESSAGE = f"There is not enough memory for this table. {_MEMORY_REMEDY}"


def format_size(size: float) -> str:
    return f"{size / 2**30:,.1f} GB" if size >= 2**30 else f"{size / 2**20:,.0f} MB"


def check_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise TableError(
            f"The table has too many columns: the limit is {MAX_COLUMNS:,}. Put one item in each "
            "row, or reduce the columns first (with PCA, say)."
        )


def check_unpacked_size(size: int, packed_size: int) -> None:
    max_size = max(MIN_BYTES_FOR_RATIO_CHECK, MAX_COMPRESSION_RATIO * packed_size)
    if size > min(max_size, MAX_UNPACKED_BYTES):
        raise TableError(
            f"The file unpacks to more than the limit of {format_size(MAX_UNPACKED_BYTES)} or "
            f"{MAX_COMPRESSION_RATIO} times its size. Save the table as plain CSV or Parquet."
        )
    check_memory(3 * size)


def check_sparsity(row_count: int, column_count: int, file_size: int) -> None:
    """Refuse a table that is nearly all padding around a few distant cells."""
    if row_count * column_count > max(10_000_000, 4 * file_size):
        raise TableError(
            f"The cells span {row_count:,} rows and {column_count:,} columns, nearly all empty. "
            "Remove what lies outside the table."
        )


def check_memory(
    required_bytes: float, task: str = "Reading this file", mapped_bytes: float = 0
) -> None:
    """Raise `TableError` now for a task that would later be killed or swap.

    `mapped_bytes` is further address space that is never filled, which only `ulimit -v` counts.
    """
    if sys.platform == "win32":
        return
    import resource

    free_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    # These files exist only on Linux, and a container with no limit has "max" in memory.max.
    with suppress(OSError, IndexError, ValueError):
        free_bytes = _read_proc_size("meminfo", "MemAvailable")
        container_limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free_bytes = min(free_bytes, container_limit - _read_proc_size("self/status", "VmRSS"))
    address_limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    is_limited = sys.platform == "linux" and address_limit != resource.RLIM_INFINITY
    if is_limited and required_bytes <= free_bytes:
        required_bytes += mapped_bytes
        free_bytes = address_limit - _read_proc_size("self/status", "VmSize")
    if required_bytes > free_bytes:
        raise TableError(
            f"{task} needs at least {format_size(required_bytes)} of memory, and "
            f"{format_size(max(free_bytes, 0))} is free. {_MEMORY_REMEDY}"
        )


def _read_proc_size(name: str, field: str) -> int:
    return 1024 * int(Path("/proc", name).read_text().split(f"{field}:")[1].split()[0])
