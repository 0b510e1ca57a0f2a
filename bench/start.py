"""A warm start of the whole platform beside LiteLLM's proxy, and what it uses when idle."""

import time
from collections.abc import Iterator

import usage
from figures import LIMIT, Figure, medians
from litellm_proxy import litellm_proxy

from support.installation import installed

ROUNDS = 5
IDLE_S = 30


def start() -> Iterator[Figure]:
    with installed() as installation:

        def ours_s() -> float:
            installation.run("down")
            began = time.perf_counter()
            installation.up()
            return time.perf_counter() - began

        def theirs_s() -> float:
            began = time.perf_counter()
            with litellm_proxy({}, "3/15"):
                return time.perf_counter() - began

        # The first round makes the database, installs the peer and warms the disk's cache.
        _, *pairs = [(ours_s(), theirs_s()) for _ in range(1 + ROUNDS)]
        yield medians("A warm start, s", "LiteLLM", pairs, at_most=1 / 2)

        # A ticket loads code and opens connections that a start alone does not.
        installation.run("demo")
        supervisor = usage.supervisor_of(installation.pid("gateway"))
        before_s = usage.cpu_s(supervisor)
        time.sleep(IDLE_S)
        percent = 100 * (usage.cpu_s(supervisor) - before_s) / IDLE_S
        yield Figure("Idle: memory, MB", usage.memory_mb(usage.family(supervisor)), LIMIT, 600, at_most=1)
        yield Figure("Idle: % of a core", round(percent, 2), LIMIT, 2, at_most=1)
