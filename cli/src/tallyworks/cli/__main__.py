"""The entry point. Loading the commands takes long enough for a Ctrl-C to land in it."""

import signal
import sys


def main() -> None:
    try:
        from tallyworks.cli import main as commands

        commands.main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
