"""What the tool router does to the cost of 30 steps, with and without a prompt cache.

    .venv/bin/python bench/router.py

The figures are the scripted provider's own bill, so they do not depend on the machine. The router always
guesses right, which is its best case.
"""

import sys
import tempfile
from pathlib import Path

from tallyworks.scripted import Model, Reply, Request, ScriptedProvider, call

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.installation import installed
from support.repositories import APPROVE, DONE, Repository, is_review, write

FILES = {
    "notes.txt": "".join(f"Line {number:04} of the notes, with a few more words.\n" for number in range(900))
}
STEPS = [
    each
    for turn in range(10)
    for each in (
        call("read_file", path="notes.txt", start_line=1 + 30 * turn, line_count=30),
        write(f"part{turn}.txt"),
        call("terminal", command=f"sed -n {400 + 30 * turn},+29p notes.txt"),
    )
] + [DONE]
PRICES = {"large": ("3", "15", "0.30", "3.75"), "small": ("0.10", "0.40")}


def main() -> None:
    step = 0

    def script(request: Request) -> Reply:
        nonlocal step
        if not request.tools:
            return Reply(STEPS[step].calls[0].name)
        if is_review(request):
            return APPROVE
        step = (request.step + 1) % len(STEPS)
        return STEPS[request.step]

    print("| Prompt cache | Router | The agent, US$ | The router, US$ |\n|---|---|---|---|")
    with installed() as tallyworks, tempfile.TemporaryDirectory() as folder:
        tallyworks.up()
        for number, (cached, routed) in enumerate(
            [(True, False), (True, True), (False, False), (False, True)]
        ):
            models = {
                name: Model(*price, cache_minimum=1024 if cached else 10**9) for name, price in PRICES.items()
            }
            with ScriptedProvider(script, models) as provider:
                large, small = (
                    tallyworks.add_provider(f"p{number}", provider, "anthropic", "/".join(price), name)
                    for name, price in PRICES.items()
                )
                tallyworks.run("router", small if routed else "off")
                repository = Repository.make(Path(folder, str(number)), FILES)
                tallyworks.run(
                    "run", "Read the notes", "--repo", repository.path, "--budget", "5", "--model", large
                )
                costs = (
                    sum(each.cost_micros for each in provider.bill if each.model == name) for name in PRICES
                )
                cells = [
                    "Yes" if cached else "No",
                    "On" if routed else "Off",
                    *(f"{each / 1e6:.4f}" for each in costs),
                ]
                print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
