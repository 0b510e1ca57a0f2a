"""A service's `__main__`."""

import gc
from importlib import import_module


def main(name: str) -> None:
    # Imports leave almost no garbage, and looking for it takes a fifth of their time.
    gc.disable()
    from tallyworks.core.runtime import run

    service = import_module(f"tallyworks.{name}.service")
    gc.freeze()
    gc.enable()
    run(name, service.start)
