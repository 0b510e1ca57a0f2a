"""Compares an agent's step time, input cost and spending limit with OpenHands' and mini-swe-agent's.

    .venv/bin/python bench/agents.py [steps] [cost] [limit] [--alone]

The peers need `python3.12` on the PATH, and are installed on the first run.
"""

import argparse
import asyncio
import os
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from contenders import Contender, MiniSweAgent, OpenHands, Tallyworks
from playing import SONNET, Play, Step, perform

from support.installation import installed
from support.repositories import FILES

# A step, how many on each side of it are timed too, and in how many runs.
TIMED = ((5, 3, 4), (300, 14, 1))
READS = 30
LINE = "PRICE_{0:05} = round({0:05} * RATE, 2)\n"

Row = tuple[str, list[str]]
Perform = Callable[[Play], list[list[Step]]]


def steps(run: Perform) -> Iterator[Row]:
    for number, neighbours, rounds in TIMED:
        # Numbered, since OpenHands stops an agent that repeats itself.
        play = Play([f"true {each}" for each in range(number + neighbours)], FILES)
        by_contender = zip(*(run(play) for _ in range(rounds)), strict=True)
        yield f"Step {number}, ms", [_time_from(number - neighbours, runs) for runs in by_contender]


def _time_from(number: int, runs: Sequence[list[Step]]) -> str:
    times_ms = [
        (following.received_at - step.charge.finished_at) * 1000
        for run in runs
        for step, following in pairwise(run[number - 1 :])
    ]
    low, median, high = statistics.quantiles(times_ms)
    return f"{median:.1f} ({low:.0f} to {high:.0f})"


def cost(run: Perform) -> Iterator[Row]:
    for lines in (30, 40, 160):
        pages = ["".join(LINE.format(page * lines + line) for line in range(lines)) for page in range(READS)]
        commands = [f"sed -n {page * lines + 1},{(page + 1) * lines}p prices.py" for page in range(READS)]
        # With output free, the bill is the cost of the input.
        runs = run(Play(commands, FILES | {"prices.py": "".join(pages)}, replace(SONNET, output="0")))
        for each in runs:
            for page, step in zip(pages, each[1:], strict=True):
                assert page.splitlines()[-1] in step.last_result, "an agent did not see what it read"
        yield "First request, bytes", [f"{each[0].size_bytes:,}" for each in runs]
        yield (
            f"Input of {READS} reads of {len(pages[0]):,} bytes, US$",
            [f"{_spent(each)} ({_cache_share(each):.1%} cached)" for each in runs],
        )


def _cache_share(run: list[Step]) -> float:
    return sum(step.charge.cached_tokens for step in run) / sum(step.charge.input_tokens for step in run)


def _spent(run: list[Step]) -> str:
    return f"{sum(step.charge.cost_micros for step in run) / 1e6:.5f}"


def limit(run: Perform) -> Iterator[Row]:
    model = replace(SONNET, input="0", cache_read="0", cache_write="0", output="75")
    commands = [f"true {number}" for number in range(10)]
    runs = run(Play(commands, FILES, model, output_tokens=4000, limit_usd="0.50"))
    yield "Spent under a US$ 0.50 limit by US$ 0.30 calls, US$", [_spent(each) for each in runs]


def main() -> None:
    parts = {part.__name__: part for part in (steps, cost, limit)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="The default is all of them.")
    parser.add_argument("--alone", action="store_true", help="Leave the peers out.")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")

    with installed() as installation:
        installation.up()
        contenders: list[Contender] = [Tallyworks(installation)]
        if not options.alone:
            contenders += [OpenHands(), MiniSweAgent()]
        print("| |", " | ".join(each.name for each in contenders), "|")
        print("|---" * (len(contenders) + 1) + "|")
        loads = []

        def run(play: Play) -> list[list[Step]]:
            performed = asyncio.run(perform(play, contenders))
            loads.append(os.getloadavg()[0])
            return performed

        for name in options.parts or parts:
            for label, cells in dict(parts[name](run)).items():
                print(f"| {label} |", " | ".join(cells), "|", flush=True)
    print(f"\n{os.cpu_count()} cores, with a load average of {min(loads):.1f} to {max(loads):.1f}.")


if __name__ == "__main__":
    main()
