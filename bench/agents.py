"""An agent's step time, input cost and spending limit, beside OpenHands' and mini-swe-agent's."""

import asyncio
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

from contenders import Contender, MiniSweAgent, OpenHands, Tallyworks
from figures import LIMIT, Figure
from playing import SONNET, Play, Step, perform

from support.installation import installed
from support.repositories import FILES

# A step, how many on each side of it are timed too, and in how many runs.
TIMED = ((5, 3, 4), (300, 14, 1))
READS = 30
# Lines a read, and the target. What is read costs every agent the same, so no saving halves a large bill.
READ_LINES = {32: 1 / 2, 160: 0}
LINE = "PRICE_{0:05} = round({0:05} * RATE, 2)\n"


@contextmanager
def _stage() -> Iterator[Callable[[Play], list[list[Step]]]]:
    """Gives what performs a play with Tallyworks, OpenHands and mini-swe-agent, in that order."""
    with installed() as installation:
        installation.up()
        contenders: list[Contender] = [Tallyworks(installation), OpenHands(), MiniSweAgent()]
        yield lambda play: asyncio.run(perform(play, contenders))


def steps() -> Iterator[Figure]:
    with _stage() as run:
        for number, neighbours, rounds in TIMED:
            # Numbered, since OpenHands stops an agent that repeats itself.
            play = Play([f"true {each}" for each in range(number + neighbours)], FILES)
            by_contender = zip(*(run(play) for _ in range(rounds)), strict=True)
            ours, openhands, mini = (_ms_from(number - neighbours, runs) for runs in by_contender)
            work = f"Agent step {number}, ms"
            yield Figure(work, ours, OpenHands.name, openhands, at_most=1 / 4)
            yield Figure(work, ours, MiniSweAgent.name, mini, at_most=1 / 4 if number == 300 else 0)


def _ms_from(number: int, runs: Sequence[list[Step]]) -> float:
    return statistics.median(
        (following.received_at - step.charge.finished_at) * 1000
        for run in runs
        for step, following in pairwise(run[number - 1 :])
    )


def cost() -> Iterator[Figure]:
    with _stage() as run:
        for lines, target in READ_LINES.items():
            pages = [
                "".join(LINE.format(page * lines + line) for line in range(lines)) for page in range(READS)
            ]
            commands = [f"sed -n {page * lines + 1},{(page + 1) * lines}p prices.py" for page in range(READS)]
            # With output free, the bill is the cost of the input.
            runs = run(Play(commands, FILES | {"prices.py": "".join(pages)}, replace(SONNET, output="0")))
            for each in runs:
                for page, step in zip(pages, each[1:], strict=True):
                    assert page.splitlines()[-1] in step.last_result, "an agent did not see what it read"
            ours, openhands, mini = runs
            work = f"Input of {READS} reads of {len(pages[0]):,} bytes"
            yield Figure(f"{work}, US$", _spent(ours), OpenHands.name, _spent(openhands), at_most=target)
            yield Figure(f"{work}, US$", _spent(ours), MiniSweAgent.name, _spent(mini))
            yield Figure(f"{work}, % from the cache", _cached_percent(ours), LIMIT, 90, at_least=1)
    yield Figure("First request, bytes", ours[0].size_bytes, LIMIT, 5000, at_most=1)
    yield Figure("First request, bytes", ours[0].size_bytes, OpenHands.name, openhands[0].size_bytes)


def _cached_percent(run: list[Step]) -> float:
    return (
        100 * sum(step.charge.cached_tokens for step in run) / sum(step.charge.input_tokens for step in run)
    )


def _spent(run: list[Step]) -> float:
    return sum(step.charge.cost_micros for step in run) / 1e6


def limit() -> Iterator[Figure]:
    model = replace(SONNET, input="0", cache_read="0", cache_write="0", output="75")
    commands = [f"true {number}" for number in range(10)]
    with _stage() as run:
        ours, *others = map(_spent, run(Play(commands, FILES, model, output_tokens=4000, limit_usd="0.50")))
    work = "Spent under a US$ 0.50 limit, US$"
    yield Figure(work, ours, LIMIT, 0.5, at_most=1)
    yield Figure(work, ours, "the thriftier peer", min(others))
