"""The entry point. Loading the commands takes long enough for a Ctrl-C to land in it."""

import atexit
import gc
import signal
import sys


def main() -> None:
    # A start makes many objects and little garbage, and at the exit none needs collecting.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        from tallyworks.cli import main as commands

        commands.main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
