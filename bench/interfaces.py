"""Times every command, and every query of the web client, on a small installation and on a large one.

    .venv/bin/python bench/interfaces.py [--keep FOLDER] [--only REGEX] [--repeats 5]

The large one takes about 6 GB. Both are deleted afterwards, unless --keep names a folder for them: the next
run then finds them there. Turns alternate between the two, so that a busy machine slows both alike.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import figures
import interfaces_commands as commands
import interfaces_queries as queries
import interfaces_screens as screens
from interfaces_sites import SIZES, Case, Site, script

from tallyworks.core.names import new_id
from tallyworks.scripted import ScriptedProvider


def compare(cases: list[Case], sites: list[Site], repeats: int) -> None:
    """The fastest turn counts, since other programs' load can only add to a time."""
    times_ms, cpu_ms, sizes = defaultdict(list), defaultdict(list), {}
    for _ in range(repeats):
        for site in sites:
            site.facts["new"] = new_id()
            for case in cases:
                used_s, started = site.cpu_s(), time.perf_counter()
                sizes[case, site] = case.run(site)
                times_ms[case, site].append((time.perf_counter() - started) * 1000)
                cpu_ms[case, site].append((site.cpu_s() - used_s) * 1000)
    for case in (each for each in cases if each.name):
        small, large = (min(times_ms[case, site]) for site in sites)
        cells = (f"`{case.name}`", f"{small:,.0f}", f"{large:,.0f}", f"{large / small:.1f}")
        used = (f"{min(cpu_ms[case, site]):,.0f}" for site in sites)
        print(figures.row([*cells, *used, *(sizes[case, site] for site in sites)]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--only", default="", metavar="REGEX", help="such as '^query' or 'tallyworks spend'")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if complaints := [*commands.complaints(), *queries.complaints()]:
        sys.exit("\n".join(complaints))

    with ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider = stack.enter_context(ScriptedProvider(script))
        sites = [Site(folder.resolve() / name, size) for name, size in SIZES.items()]
        for site in sites:
            stack.callback(site.run, "down")
            site.open(provider)
        print("| | Small, ms | Large, ms | Ratio | Small, CPU | Large, CPU | Small answer | Large answer |")
        for cases in (*queries.cases(), *commands.cases(), *stack.enter_context(screens.cases())):
            if any(re.search(arguments.only, case.name) for case in cases):
                compare(cases, sites, arguments.repeats)
        print(f"The load average was {os.getloadavg()[1]:.1f}.")


if __name__ == "__main__":
    main()
