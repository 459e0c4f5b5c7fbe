"""The threads that run kernels over ranges of rows."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A chunk of this duration amortizes its dispatch, and still lets Ctrl-C take effect at once.
_CHUNK_SECONDS = 0.004

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=-1)
_progress = ContextVar("progress", default=False)


@contextmanager
def parallel_config(n_jobs: int | None, progress: bool = False) -> Iterator[None]:
    """Set the thread count (`n_jobs`, as in scikit-learn) and whether progress bars are shown."""
    with _n_jobs.set(n_jobs), _progress.set(progress):
        yield


def is_progress_enabled() -> bool:
    return _progress.get()


def get_thread_count() -> int:
    """Return the number of threads that `parallel_for` uses in the current context."""
    n_jobs = _n_jobs.get() or 1
    return n_jobs if n_jobs > 0 else max((os.process_cpu_count() or 1) + 1 + n_jobs, 1)


def parallel_for(
    function: Callable[[int, int], object],
    count: int,
    *,
    min_chunk: int = 1024,
    max_chunk: int | None = None,
    title: str | None = None,
) -> None:
    """Call `function(start, stop)` on chunks that cover `range(count)`, from several threads.

    A chunk has from `min_chunk` to `max_chunk` items and grows while chunks finish quickly, so
    the result must not depend on the chunk boundaries. Threads last for one call, which keeps
    this safe after `fork`. `title` labels the progress bar; without one no bar is shown.
    """
    thread_count = min(get_thread_count(), -(-count // min_chunk))
    max_size = max(min_chunk, min(max_chunk or count, count // (4 * max(thread_count, 1))))
    lock = threading.Lock()
    next_start = 0
    errors: list[BaseException] = []

    def process_chunks(advance_progress: Callable[[int], object]) -> None:
        nonlocal next_start
        size = min_chunk
        try:
            with parallel_config(1):  # A nested `parallel_for` stays on its own thread.
                while not errors:
                    with lock:
                        start = next_start
                        next_start += size
                    if start >= count:
                        return
                    start_time = time.perf_counter()
                    function(start, min(start + size, count))
                    advance_progress(size)
                    is_fast = time.perf_counter() - start_time < _CHUNK_SECONDS
                    size = min(2 * size, max_size) if is_fast else max(size // 2, min_chunk)
        except BaseException as error:
            errors.append(error)

    with _show_progress(title, count) as advance_progress:
        threads = [
            threading.Thread(target=process_chunks, args=(advance_progress,))
            for _ in range(thread_count - 1)
        ]
        for thread in threads:
            thread.start()
        process_chunks(advance_progress)
        for thread in threads:
            thread.join()
    if errors:
        raise errors[0]


@contextmanager
def _show_progress(title: str | None, total: int) -> Iterator[Callable[[int], object]]:
    if title is None or not _progress.get():
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield functools.partial(bar.advance, task)
