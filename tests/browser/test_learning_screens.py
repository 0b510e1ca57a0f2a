"""From a hypothesis to an instruction, in the web client."""

import pytest
from playwright.async_api import expect

from support.chats import Room
from support.metering import eventually
from support.spend import book, give_role, new_project
from tallyworks.gateway.access import MAINTAINER, VIEWER
from tallyworks.scripted import call

FOUND = {"observation": "It asked in prose.", "suggestion": "Always use a form.", "confidence": 0.7}


@pytest.fixture
async def room(shop):
    return Room(await shop.open(budget="5"))


@pytest.mark.long
async def test_a_hypothesis_becomes_an_instruction_and_a_person_opts_out(room, visit):
    await room.start()
    await room.quiet()
    hypotheses = [FOUND | {"target": "ideation", "evidence": [3]}]
    room.lines["retrospective"].append(call("record_hypotheses", hypotheses=hypotheses))
    tab = await visit(room.shop.owner, f"/projects/{room.shop.project_id}/learning")
    await tab.button("Look at the latest session").click()
    await tab.link("Home").click()
    await tab.sees("The retrospective suggests 1 instruction")
    await tab.link("Review").click()
    await tab.sees("It asked in prose.")
    assert await tab.violations() == []
    await tab.button("Evidence").click()
    await tab.sees("Event 3", "Exact invoices")
    await tab.page.keyboard.press("Escape")
    await tab.button("Accept").click()

    await tab.link("Home").click()
    await tab.sees("+Always use a form.")
    await tab.button("Approve").click()
    await tab.page.go_back()
    await tab.link("History").click()
    await tab.sees("Changed the instructions of ideation.")
    await tab.link("Instructions").click()
    await tab.page.get_by_role("button", name="Open ideation").first.click()
    await tab.sees("As the product comes")
    assert await tab.violations() == []
    await tab.button("Go back to this").click()

    await tab.link("Switches").click()
    await tab.sees("It is off")
    await tab.link("Your profile").click()
    await tab.button("Opt out").click()
    await tab.button("Delete my profiles").click()
    await tab.sees("You have opted out")
    (undoing,) = await eventually(lambda: room.shop.nodes("pendingActions", "{ what }"), 60)
    assert undoing["what"].endswith("-Always use a form.")


async def test_home_reads_only_what_waits_and_offers_only_what_one_may_decide(room, gateway, visit):
    shop = room.shop
    await new_project(shop.owner, "quiet")
    costly = await new_project(shop.owner, "costly", budget="1")
    await book(shop.stack, shop.owner, costly, "0.8", "dev")
    await shop.owner.ask(f'mutation {{ setBudget(projectId: "{costly}", monthly: true) {{ state }} }}')
    await shop.do("proposeInstructions", name="developer", isPrompt=True, text="Be brief.")
    await eventually(lambda: shop.nodes("pendingActions", "{ id }"), 60)
    waiting = await shop.owner.ask("{ projects(waiting: true) { nodes { name } } }")
    assert [each["name"] for each in waiting["nodes"]] == ["p", "costly"]

    between_runs = await new_project(shop.owner, "between runs", budget="1", made_by_run=True)
    await book(shop.stack, shop.owner, between_runs, "1", "dev")
    await shop.owner.ask(f'mutation {{ setBudget(projectId: "{between_runs}", monthly: true) {{ state }} }}')
    person = await gateway.person(VIEWER, beside=shop.owner)
    for project_id in (shop.project_id, costly, between_runs):
        await give_role(gateway, person, project_id, MAINTAINER)
    tab = await visit(person, "/")
    await tab.sees("The project's budget is 70% spent")
    await tab.page.wait_for_load_state("networkidle")
    await expect(tab.button("Approve")).to_have_count(0)
    await shop.owner.ask(f'mutation {{ setRole(accountId: "{person.account_id}", role: MAINTAINER) }}')
    await tab.sees("+Be brief.")
    await expect(tab.page.get_by_text("The project's budget is spent")).to_have_count(0)
