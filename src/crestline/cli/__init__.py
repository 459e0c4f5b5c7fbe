"""The `crestline` command. Nothing heavy is imported until a command needs it."""

import gc
import signal
import sys


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    # A run makes few cycles, and scanning the libraries' objects for them is a tenth of start-up.
    gc.set_threshold(200_000)
    for number in signal.Signals:
        # SystemExit unwinds the stack, which removes temporary files. nohup's SIG_IGN is kept.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        from crestline.cli.app import app

        app(prog_name="crestline")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()
