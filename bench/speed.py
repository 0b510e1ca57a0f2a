"""Measures Tallyworks against its speed targets, and rewrites the table and the chart of docs/benchmarks.md.

    .venv/bin/python bench/speed.py [PART...]

A part that is not named keeps its last figures. The peers need `python3.12` on the PATH, and are installed
on the first run.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import figures
from agents import cost, limit, steps
from calls import calls
from crowd import crowd
from figures import Figure
from peers import Peer
from reports import reports
from start import start

PARTS = {part.__name__: part for part in (calls, steps, cost, limit, reports, start, crowd)}
ROOT = Path(__file__).parents[1]
STORE = ROOT / "bench" / "figures.json"
PAGE = ROOT / "docs" / "benchmarks.md"
PLOTTER = Peer("matplotlib", ("matplotlib",), python=sys.executable)


def publish(every: list[Figure]) -> None:
    table = re.compile(r"^\| Work \| Tallyworks \|.*\n(\|.*\n)+", re.MULTILINE)
    PAGE.write_text(table.sub(lambda _: figures.table(every) + "\n", PAGE.read_text(), count=1))
    margins = {f"{each.work} ({each.against})": each.margin for each in every if each.margin}
    command = [PLOTTER.bin / "python", "-P", ROOT / "bench" / "chart.py", PAGE.with_suffix(".svg")]
    subprocess.run(command, input=json.dumps(margins), text=True, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(PARTS)}. By default all.")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")

    for name in names:
        measured = list(PARTS[name]())
        print(figures.table(measured), end="\n\n", flush=True)
        stored = json.loads(STORE.read_text()) | {name: [each._asdict() for each in measured]}
        STORE.write_text(json.dumps(stored, indent=1) + "\n")
    every = [Figure(**each) for name in PARTS for each in stored.get(name, ())]
    publish(every)
    if missed := [each.work for each in every if each.margin and each.margin < 1]:
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
