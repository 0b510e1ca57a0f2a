"""Metered streaming calls through /v1 beside LiteLLM's proxy, on the same scripted provider.

The two take turns, so that a busy machine slows both alike, and each figure is the median of its rounds.
Every answer is checked, and at the end so is the ledger, against the provider's own bill.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import aiohttp
import orjson
import usage
import uvloop
from figures import Figure, medians
from litellm_proxy import litellm_proxy

from support.installation import Installation, installed
from tallyworks.core.money import parse_usd

PRICE = "3/15"
PROMPT = [{"role": "user", "content": "Write the word 'the' again and again."}]
PEER = "LiteLLM"
ROUNDS = 3
ROUND_S = 4
CALLS_ALONE = 60


class Load(NamedTuple):
    chunks: int
    chunk_delay_s: float
    streams: int


LOADS = {"short": Load(20, 0, 32), "long": Load(500, 0, 32), "paced": Load(500, 0.01, 64)}


@dataclass
class Target:
    url: str
    key: str
    # `{}` stands for the load's name.
    model: str
    pid: int = 0

    async def call(self, http: aiohttp.ClientSession, name: str) -> None:
        body = {"model": self.model.format(name), "messages": PROMPT, "max_tokens": 1000, "stream": True}
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        async with http.post(
            f"{self.url}/chat/completions", data=orjson.dumps(body), headers=headers
        ) as sent:
            stream = await sent.read()
        whole = stream.count(b"the ") == LOADS[name].chunks and stream.endswith(b"data: [DONE]\n\n")
        assert whole, f"{self.url} answered {sent.status}: {stream[-500:]!r}"


class Round(NamedTuple):
    calls_per_s: float
    cpu_ms_per_call: float


async def crowded(target: Target, name: str) -> Round:
    """Every stream makes calls one after another, and finishes the one it has begun."""
    calls = 0

    async def stream(http: aiohttp.ClientSession) -> None:
        nonlocal calls
        while time.perf_counter() - started < ROUND_S:
            await target.call(http, name)
            calls += 1

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        cpu_before_s, started = usage.cpu_s(target.pid), time.perf_counter()
        await asyncio.gather(*(stream(http) for _ in range(LOADS[name].streams)))
        elapsed_s = time.perf_counter() - started
    # LiteLLM books a call after it has answered.
    await asyncio.sleep(0.5)
    return Round(calls / elapsed_s, (usage.cpu_s(target.pid) - cpu_before_s) * 1000 / calls)


async def alone_ms(target: Target, name: str) -> float:
    times = []
    async with aiohttp.ClientSession() as http:
        for _ in range(CALLS_ALONE):
            started = time.perf_counter()
            await target.call(http, name)
            times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


@contextmanager
def provider_for(load: Load) -> Iterator[dict[str, Any]]:
    pace = ("--chunks", str(load.chunks), "--chunk-delay", str(load.chunk_delay_s))
    command = [sys.executable, "-m", "tallyworks.scripted", "serve", "--price", PRICE, *pace]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield json.loads(process.stdout.readline())
        finally:
            process.terminate()


def bill_of(provider: dict[str, Any]) -> Counter[str]:
    with urllib.request.urlopen(provider["bill"]) as response:
        return Counter(json.load(response))


def ours(installation: Installation, providers: dict[str, dict[str, Any]]) -> Target:
    installation.up()
    for name, provider in providers.items():
        address = ("--dialect", "openai", "--url", provider["openai"])
        installation.run("provider", "add", name, *address, "--key-env", "KEY", env={"KEY": provider["key"]})
        installation.run("model", "add", f"{name}/scripted", "--price", PRICE)
    installation.run("project", "create", "bench", "--budget", "100000")
    token = installation.json("token", "create", "--project", "bench")["token"]
    supervisor = usage.supervisor_of(installation.pid("gateway"))
    return Target(f"{installation.url}/v1", token, "{}/scripted", supervisor)


def check_ledger(installation: Installation, providers: dict[str, dict[str, Any]]) -> None:
    bill = sum(map(bill_of, providers.values()), Counter())
    spent = installation.json("spend", "--project", "bench", "--calls")
    booked = (len(spent["calls"]), parse_usd(spent["total_usd"]))
    assert booked == (bill["calls"], bill["total_micros"]), f"the ledger has {booked}, and the bill {bill}"
    print(f"The ledger equals the provider's bill: {bill['calls']:,} calls, US$ {spent['total_usd']}.")


async def compare(name: str, sides: tuple[Target, Target], direct: Target) -> list[Figure]:
    load = LOADS[name]
    what = f"{load.chunks} chunks{' 10 ms apart' if load.chunk_delay_s else ''}"
    async with aiohttp.ClientSession() as http:
        for side in sides:
            await asyncio.gather(*(side.call(http, name) for _ in range(4)))
    results = [(await crowded(sides[0], name), await crowded(sides[1], name)) for _ in range(ROUNDS)]
    work = f"{what}, {load.streams} at once"
    if name == "paced":
        costs = [(mine.cpu_ms_per_call, theirs.cpu_ms_per_call) for mine, theirs in results]
        return [medians(f"{work}: CPU ms a call", PEER, costs, at_most=1 / 5)]
    rates = [(mine.calls_per_s, theirs.calls_per_s) for mine, theirs in results]
    found = [medians(f"{work}: calls a second", PEER, rates, at_least=10 if name == "short" else 30)]
    if name == "short":
        times = [[await alone_ms(target, name) for target in (direct, *sides)] for _ in range(ROUNDS)]
        added = [(mine - bare, theirs - bare) for bare, mine, theirs in times]
        found.append(medians(f"{what}, alone: ms added", PEER, added, at_most=1 / 5))
    return found


def calls() -> Iterator[Figure]:
    with ExitStack() as running:
        # The ledger is checked against providers that no one else calls.
        mine, others = (
            {name: running.enter_context(provider_for(load)) for name, load in LOADS.items()}
            for _ in range(2)
        )
        installation = running.enter_context(installed())
        url, key, pid = running.enter_context(litellm_proxy(others, PRICE))
        sides = (ours(installation, mine), Target(url, key, "{}", pid))
        for name in LOADS:
            direct = Target(others[name]["openai"], others[name]["key"], "scripted")
            yield from uvloop.run(compare(name, sides, direct))
        check_ledger(installation, mine)
