"""Messages, progress bars and errors, all on standard error."""

import errno
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# How a library and a thread report that they reached a memory limit.
_MEMORY_LIMIT_MESSAGES = ("failed to map segment", "can't start new thread")

type ProgressCallback = Callable[[int, int], None]  # Takes the completed and the total count.


class UsageError(Exception):
    """The options are invalid, whatever the data. The exit status is 2."""


def escape_controls(text: str) -> str:
    """Return `text` with escapes for what could move the cursor, set a color or start a line."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def print_message(line: str = "") -> None:
    print(escape_controls(line), file=sys.stderr)


@contextmanager
def show_progress(title: str, enabled: bool = True) -> Iterator[ProgressCallback]:
    """On a terminal, show a progress bar. It is indeterminate until the callback is called."""
    if not (enabled and sys.stderr.isatty()):
        yield lambda completed, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(escape_controls(title), total=None)
        yield lambda completed, total: progress.update(task, completed=completed, total=total)


@contextmanager
def report_errors() -> Iterator[None]:
    """Turn an error of usage, data or the system into one line and an exit status."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more at exit, and would print an error then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except Exception as error:
        message = _describe_error(error)
        if message is None or os.environ.get("CRESTLINE_TRACEBACK"):
            raise
        print_message(f"Error: {message}")
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _describe_error(error: Exception) -> str | None:
    """Return the line to print for `error`, or None if it is a bug that needs its traceback."""
    if (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or any(message in str(error) for message in _MEMORY_LIMIT_MESSAGES)
    ):
        from crestline.io.limits import OUT_OF_MEMORY_MESSAGE

        return OUT_OF_MEMORY_MESSAGE
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return (
        str(error) if isinstance(error, UsageError | ValueError | OSError | ImportError) else None
    )
