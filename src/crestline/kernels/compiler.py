"""Decorators that compile kernels, and the disk cache of the compiled code."""

import functools
import hashlib
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache

type Kernel = Callable[..., Any]

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Without reference counting, threads that share an array do not contend for its counter.
_NO_ALLOCATION_OPTIONS = {**_OPTIONS, "_nrt": False}
INLINE_OPTIONS = {**_NO_ALLOCATION_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}


@functools.cache
def _hash_module(name: str) -> str:
    """Return a digest of a module's source and of every kernel module that it imports from."""
    source = Path(str(sys.modules[name].__file__)).read_text(encoding="utf-8")
    imports = re.findall(r"^from (crestline\.kernels\.[\w.]+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_hash_module, imports)]).encode()).hexdigest()


class _KernelCache(FunctionCache):
    """A cache with one checksummed file for each signature, in Numba's cache directory.

    Numba's own cache raises on a damaged or unwritable file, misses a change to a callee, and
    has an index file that concurrent processes can leave pointing at another signature's code.
    """

    def _get_path(self, signature: object, codegen: object) -> Path:
        source_digest = _hash_module(self._py_func.__module__)
        key = self._index_key(signature, codegen), source_digest, numba.__version__
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest}.nbc")

    def load_overload(self, signature: object, context: Any) -> object:
        """Return the cached compilation result, or None to have the kernel compiled."""
        context.refresh()
        try:
            payload = zlib.decompress(self._get_path(signature, context.codegen()).read_bytes())
        except OSError, zlib.error:
            return None
        return self._impl.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: object, result: Any) -> None:
        """Write a compilation result if possible. A partial file fails its checksum on load."""
        if self._impl.check_cachable(result):
            payload = zlib.compress(serialize.dumps(self._impl.reduce(result)), level=1)
            with suppress(OSError):
                self._impl.locator.ensure_cache_path()
                self._get_path(signature, result.codegen).write_bytes(payload)


def _compile_cached(function: Kernel, options: dict[str, Any]) -> Kernel:
    dispatcher = numba.njit(function, **options)
    with suppress(RuntimeError):  # No cache directory is writable: each process compiles.
        dispatcher._cache = _KernelCache(function)  # type: ignore[attr-defined]
    return dispatcher


def compile_kernel(function: Kernel) -> Kernel:
    """Compile a function that Python calls. It releases the GIL and may not allocate arrays."""
    return _compile_cached(function, _NO_ALLOCATION_OPTIONS)


def compile_allocating_kernel(function: Kernel) -> Kernel:
    """Compile a kernel that allocates or returns arrays. It compiles and runs more slowly."""
    return _compile_cached(function, _OPTIONS)


def compile_inline(function: Kernel) -> Kernel:
    """Compile a function that is inlined into kernels. It may not allocate arrays."""
    return numba.njit(function, **INLINE_OPTIONS)  # type: ignore[call-overload]
