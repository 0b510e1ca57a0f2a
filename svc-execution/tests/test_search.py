"""Search, as people and agents use it."""

import re

import pytest

from support.chats import IDEA, Room
from tallyworks.scripted import Reply, call

FILES = {
    "docs/money.md": "# Money\n\n## Rounding\n\nHalves are rounded up.\n\n## Tax\n\nTax is added last.\n",
    "docs/decisions/0001-sqlite.md": "Invoices are stored in SQLite.\n",
    "node_modules/x/README.md": "Rounding, by a stranger.\n",
    "totals.py": "# Rounding, in code.\n",
}
ANSWER = "{ degraded results { id kind source position heading helpful unhelpful } }"


@pytest.fixture
async def room(bare):
    return Room(await bare.open(FILES, dialect="openai", budget="5"))


async def found(shop, text, **more):
    return (await shop.get("search", ANSWER, text=text, **more))["results"]


async def give_embeddings(shop):
    facts = '{ price: { input: "1", output: "0" }, abilities: { embedding: true, tools: false } }'
    shop.provider.models["vectors"] = shop.provider.models["scripted"]
    await shop.owner.ask(f'mutation {{ addModel(model: "acme/vectors", facts: {facts}) {{ id }} }}')
    await shop.owner.ask('mutation { bindModel(level: EMBEDDING, model: "acme/vectors") { model } }')


async def test_with_no_embedding_model_it_searches_by_words_says_so_and_cites_its_sources(room):
    await room.start(IDEA, Reply("Pennies matter."))
    await room.quiet()
    answer = await room.shop.get("search", ANSWER, text="How do we round?")
    assert answer["degraded"] == ["It did not search by meaning. There is no embedding model."]
    (result,) = answer["results"]
    assert (result["source"], result["position"]) == ("docs/money.md", 5)
    assert result["heading"] == "money > Money > Rounding"
    for text, kind, source in (
        ("sqlite", "DECISION", "docs/decisions/0001-sqlite.md"),
        ("cent", "RECORD", "R1"),
        ("penny", "CHAT", room.chat_id),
    ):
        assert [(each["kind"], each["source"]) for each in await found(room.shop, text)] == [(kind, source)]
    for text in ("the", "' | !( & \\ :*", "a\\'b http://x/y?z='1'&w"):
        assert await found(room.shop, text) == []


async def test_only_what_has_changed_is_embedded_and_what_is_gone_is_not_found(room):
    shop = room.shop
    await give_embeddings(shop)

    async def embedded_by(text):
        """The tokens, apart from those of the question."""
        before = len(shop.provider.bill)
        results = await found(shop, text)
        return [each.input_tokens for each in shop.provider.bill[before + 1 :]], results

    (first,), results = await embedded_by("Tax is added last")
    assert results[0]["heading"].endswith("Tax")
    assert (await embedded_by("tax"))[0] == []

    shop.repository.git("rm", "docs/decisions/0001-sqlite.md")
    shop.repository.commit({"docs/money.md": "Preface.\n\n" + FILES["docs/money.md"]})
    (second,), results = await embedded_by("Tax is added last")
    assert 0 < second < first / 4
    assert results[0]["position"] == 11
    assert {each["source"] for each in results} == {"docs/money.md"}


async def test_a_search_and_a_vote_never_cross_projects(room):
    shop = room.shop
    (result,) = await found(shop, "sqlite")
    other = await shop.owner.ask('mutation { createProject(name: "other") { id } }')
    assert await found(shop, "sqlite", projectId=other["id"]) == []
    refusal = await shop.refused("rateResult", id=result["id"], helpful=True, projectId=other["id"])
    assert refusal.code == "NOT_FOUND"


async def test_people_and_the_librarian_search_and_vote_alike(room):
    async def rate(request):
        return call(
            "rate_result", result=re.search(r"result (\S+)\)", str(request.messages))[1], helpful=True
        )

    wrong = call("rate_result", result="1", helpful=True)
    await room.start(call("search", question="sqlite"), wrong, rate, agent="librarian", text="Is it sqlite?")
    await room.quiet()
    cited, refused, noted = (each["detail"] for each in await room.events("tool_returned"))
    assert cited.startswith("[docs/decisions/0001-sqlite.md:1] 0001 sqlite (result ")
    assert refused.startswith("No result has the id '1'. Give one exactly as a search")
    assert noted == "Noted."

    (result,) = await found(room.shop, "sqlite")
    for helpful in (True, False):
        await room.shop.do("rateResult", id=result["id"], helpful=helpful)
    (result,) = await found(room.shop, "sqlite")
    assert (result["helpful"], result["unhelpful"]) == (1, 1)
