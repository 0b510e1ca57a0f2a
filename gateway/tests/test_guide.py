"""The API guide's examples work, in order, and answer as the guide shows."""

import json
import re
from pathlib import Path

from support.crawl import leaves, stream
from support.repositories import DONE, Repository, team, write
from support.workshop import start_services, workshop

GUIDE = Path(__file__).parents[2] / "docs" / "api.md"
EXAMPLE = re.compile(r"```graphql\n(.*?)```(?:\s*```json\n(.*?)```)?", re.DOTALL)


async def answer_to(owner, query, variables):
    """A subscription's answer is its event that says the run rests."""
    if query.startswith("subscription"):
        return (await stream(owner, query, variables, rests=1))[-1]
    body = {"query": query, "variables": variables}
    async with owner.http.post("/graphql", json=body, headers=owner.headers) as response:
        return await response.json()


async def test_the_guide_takes_a_ticket_to_its_merge(stack, tmp_path):
    async with workshop(stack, await start_services(stack), tmp_path) as shop:
        shop.provider.script = team(write(), DONE)
        repository = Repository.make(tmp_path / "repository")
        known = {"url": shop.provider.url("anthropic"), "key": shop.provider.key}
        known["repository"] = str(repository.path)
        for query, shown in EXAMPLE.findall(GUIDE.read_text()):
            variables = {name: known[name] for name in re.findall(r"\$(\w+):", query)}
            answer = await answer_to(shop.owner, query, variables)
            assert ("errors" in answer) == ('"errors"' in shown), (query, answer)
            given, expected = dict(leaves(answer)), dict(leaves(json.loads(shown or "{}")))
            assert {path: given.get(path) for path in expected} == expected, query
            known |= {path[-1]: value for path, value in given.items()}
    assert repository.read("main", "notes.txt") == b"A note.\n"
