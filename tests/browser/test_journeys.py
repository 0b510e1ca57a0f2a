"""What people do in the web client, on the real services with a scripted model."""

import asyncio
import re
from decimal import Decimal

import pytest
from playwright.async_api import expect

from support.browser import PHONE
from support.catalog import BUILT_INS, serving_lists
from support.repositories import DONE, Repository, shell, team, write
from support.runners import RunnerProcess
from tallyworks.cli.samples import shortener
from tallyworks.gateway.access import DEVELOPER, VIEWER
from tallyworks.scripted import Reply, call

NOTES = "NOTE = 'kept'\n"
MARKUP = '<img src="/planted" onerror="document.title = 1"> ![picture](/planted)'


async def test_the_first_run_goes_from_nothing_to_a_merged_ticket(shop, visit):
    repository = Repository.make(shop.folder / "invoices")
    shop.provider.script = team(write("notes.py", NOTES), call("report_done", summary=MARKUP))
    tab = await visit(shop.owner, "/")
    await tab.button("Add a server").click()
    assert await tab.violations() == []
    server = {"Name": "acme", "URL": shop.provider.url("openai"), "Key": shop.provider.key}
    await tab.submit("Add server", server)
    await tab.button("Add a model").click()
    await tab.submit("Add and switch on", {"Name": "scripted", "Input (US$)": "3", "Output (US$)": "15"})
    await tab.submit("Create project", {"Repository": str(repository.path), "Budget (US$)": "7"})
    await tab.submit("Start the run", {"Ticket": "Keep a note"})
    await tab.sees("write_file", "A branch waits to be merged.")
    await expect(tab.page.get_by_text(re.compile(r"\(allow\)|Working:|The turn ended"))).to_have_count(0)
    assert await tab.violations() == []

    await tab.link("Home").click()
    await tab.sees("of $7.00")
    await tab.link("Review").click()
    await tab.sees("NOTE = 'kept'", "It looks right.", "No findings.", "Waits for a maintainer", "<img src=")
    await expect(tab.page.locator(".hljs-string")).to_have_text("'kept'")
    await expect(tab.page.locator("main img")).to_have_count(0)
    assert await tab.violations() == []
    await tab.button("Merge").click()
    await expect(tab.button("Merge")).to_have_count(0)
    assert repository.read("main", "notes.py") == NOTES.encode()

    await tab.page.keyboard.type("g,")
    await tab.link("Repository").click()
    await tab.button("See what it lacks").click()
    await tab.submit("Draw up a plan", {})
    await tab.button("Take it as it is").click()
    await expect(tab.button("See what it lacks")).to_be_visible()

    await tab.page.keyboard.type("gc")
    await tab.field("Search the code").fill("kept")
    await tab.link("notes.py:1").click()
    await expect(tab.page.locator(".source[aria-current]")).to_contain_text("NOTE = 'kept'")
    assert await tab.violations() == []


async def test_a_key_that_its_provider_refuses_does_not_pass_the_first_step(shop, visit, monkeypatch):
    async with serving_lists() as lists:
        lists.stand_in_for("anthropic", monkeypatch)
        lists.answer = 401
        tab = await visit(shop.owner, "/")
        await tab.submit("Save key", {"API key": "a-wrong-one"})
        await tab.sees("could not be read")
        lists.offer({"id": BUILT_INS["anthropic"].provider.default_model})
        await tab.submit("Save key", {"API key": "the-right-one"})
        await tab.page.get_by_role("button", name="Use anthropic/").click()
        await tab.sees("Create project")


@pytest.mark.long
async def test_an_idea_becomes_a_plan_with_its_cost(shop, visit):
    await shop.open(shortener.FILES, budget="40")
    shop.provider.script = shortener.script
    tab = await visit(shop.owner, f"/projects/{shop.project_id}/chats")
    await tab.submit("Start", {"What do you want to build?": shortener.IDEA})
    await tab.field("Each visitor once").check()
    assert await tab.violations() == []
    await tab.button("Send the answers").click()
    for agent in ("product-owner", "architect", "infra-lead"):
        await tab.button(f"Start {agent}").click()
    assert any("Each visitor once" in each.text for each in shop.provider.requests[1].messages)
    await tab.button("Approve").click()
    await tab.button("Start dev-lead").click()
    await tab.sees("dev-lead asks for approval")
    (plan,) = await shop.nodes("pendingActions", "{ maxCostUsd }")
    await tab.sees("Build the ready stories. Tickets: 8.", f"At most ${plan['maxCostUsd']}")
    await expect(tab.page.locator(".flow [aria-current]")).to_have_text("dev-lead")
    assert await tab.violations() == []

    await tab.link("Backlog").click()
    await tab.sees("Stories cover 3 of 3 rules")
    await tab.button("Follow a link").click()
    await tab.sees("Redirect a visitor")
    assert await tab.violations() == []
    await tab.page.keyboard.press("Escape")
    await tab.link("Architecture").click()
    diagram = tab.page.get_by_role("img", name="C4 container diagram")
    assert await diagram.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    assert await tab.violations() == []
    await shop.do("closeChat", "{ id }")


async def test_an_answer_streams_while_messages_queue_until_it_is_stopped(shop, visit):
    await shop.open(budget="10")
    watching = asyncio.Event()

    async def endless(request):
        await watching.wait()
        return Reply("word " * 2000, chunks=2000, chunk_delay_s=0.1)

    shop.provider.script = endless
    chat = await shop.do("startChat", "{ id }", text="Tell me", agent="assistant", model="acme/scripted")
    tab = await visit(shop.owner, f"/projects/{shop.project_id}/chats/{chat['id']}")
    await tab.sees("Thinking")
    watching.set()
    await tab.sees("word word")
    await tab.submit("Queue", {"Message assistant": "And then?"})
    await tab.button("Take it back").click()
    await tab.sees("Taken back before it was read.")
    await tab.button("Stop").click()
    await expect(tab.button("Send")).to_be_visible()
    await expect(tab.page.get_by_text("word word")).to_have_count(0)


@pytest.mark.long
async def test_on_a_phone_a_person_imports_approves_and_unblocks(shop, visit):
    await shop.open(budget="10")
    await shop.do("updateWorkSettings", "{ devCeiling }", autonomy="ASK")
    shop.provider.script = team(
        shell("reticulate --all \u2066"), call("report_blocked", reason="Which file?")
    )
    tab = await visit(shop.owner, f"/projects/{shop.project_id}/board", viewport=PHONE, color_scheme="dark")
    await tab.button("Import").click()
    file = {
        "name": "tickets.csv",
        "mimeType": "text/csv",
        "buffer": b"Title;Status\nAdd a note;Open\nOld;Done\n",
    }
    await tab.field("File").set_input_files(file)
    await tab.submit("Import", {})
    await tab.sees("1 new ticket, 0 already here, 1 skipped")
    await tab.button("Done").click()
    await tab.button("Start a run").click()
    await tab.submit("Start 1 ticket", {})
    await tab.sees("Run: reticulate --all <U+2066>")

    await tab.button("Menu").click()
    await tab.link("Home").click()
    await tab.sees("Why it asks")
    assert await tab.violations() == []
    await tab.button("Approve").click()
    await tab.sees("gave up: Which file?")
    shop.provider.script = lambda request: DONE if "notes.txt" in request.last_result else write()
    await tab.button("Unblock").click()
    await tab.submit("Try again", {"Note for its developer": "Use the notes"})
    await expect(tab.button("Unblock")).to_have_count(0)
    await shop.until("model_answered", 3)
    assert any("Use the notes" in message.text for message in shop.provider.requests[-1].messages)
    await shop.do("stopRun", "{ id }")


async def test_an_owner_sees_the_bill_and_a_participant_only_their_own(shop, gateway, visit):
    await shop.open(budget="10")
    owner = await visit(shop.owner, f"/projects/{shop.project_id}/spend")
    await owner.sees("No spend in this period")
    await expect(owner.page.get_by_text("$0.00")).to_have_count(0)

    developer = await gateway.person(DEVELOPER, beside=shop.owner)
    shop.provider.script = lambda request: Reply("Hello", output_tokens=1000)
    for person, times in ((shop.owner, 2), (developer, 1)):
        token = (await shop.do("createToken", "{ token }", caller=person))["token"]
        body = {"model": "acme/scripted", "messages": [{"role": "user", "content": "Hi"}]}
        for _ in range(times):
            await gateway.http.post("/v1/chat/completions", json=body, headers=gateway.caller(token).headers)
    each = Decimal(shop.provider.total_micros) / 3_000_000
    await owner.sees(f"${3 * each:.4f}".rstrip("0"), "of $10.00")
    await expect(owner.page.get_by_role("table", name="By person").get_by_role("row")).to_have_count(3)
    for chart in ("day", "model. scripted: 100%", "provider. acme: 100%", "person"):
        await expect(owner.page.get_by_role("img", name=f"Spend by {chart}")).to_be_visible()
    assert await owner.violations() == []
    async with owner.page.expect_download() as download:
        await owner.link("Export calls").click()
    assert len((await (await download.value).path()).read_text().splitlines()) == 4

    tab = await visit(developer, f"/projects/{shop.project_id}/spend")
    await tab.sees("You have spent", f"${each:.4f}".rstrip("0"), "Fine")
    assert await tab.violations() == []
    await tab.link("All spend").click()
    await tab.sees("You have spent")
    assert not re.search(r"\b(spend|calls|workspaceSummary)\(", " ".join(tab.queries))


async def test_a_viewer_joins_and_sees_values_that_they_cannot_change(shop, visit):
    await shop.open(budget="10", test="make check")
    tab = await visit()
    await tab.page.goto(await shop.do("invite", role="VIEWER"))
    assert await tab.violations() == []
    credentials = {"Name": f"viewer-{shop.project_id}", "Password": "long enough to pass"}
    await tab.submit("Join", credentials)
    await tab.button("Sign out").click()
    await tab.sees("Sign in to Tallyworks")

    await tab.page.goto(f"/projects/{shop.project_id}/settings")
    await tab.submit("Sign in", credentials)
    await tab.sees("You need the maintainer role to change the project.")
    await expect(tab.field("Test command")).to_have_value("make check")
    await expect(tab.field("Test command")).to_be_disabled()
    assert "tw_" not in await tab.page.evaluate("document.cookie + JSON.stringify(localStorage)")

    member = (await shop.get("members", "{ nodes { id } }"))["nodes"][-1]["id"]
    await shop.do("setRole", accountId=member, role="MAINTAINER")
    await expect(tab.field("Test command")).to_be_enabled()
    await shop.owner.ask("mutation($id: ID!) { removeMember(accountId: $id) }", id=member)
    await tab.sees("Sign in to Tallyworks")


async def test_after_a_refusal_a_setting_shows_the_confirmed_value_and_the_reason(shop, visit):
    await shop.open(budget="10")
    tab = await visit(shop.owner, "/")
    await tab.sees("Nothing needs you")
    await tab.page.keyboard.press("Control+k")
    await tab.page.get_by_role("combobox").fill("autonomy")
    await tab.page.keyboard.press("Enter")
    ceiling = tab.field("Tickets at once")
    await ceiling.fill("3")
    await ceiling.press("Enter")
    await expect(ceiling).to_have_attribute("aria-busy", "false")
    await ceiling.fill("0")
    await ceiling.press("Enter")
    await tab.sees("at least 1")
    await expect(ceiling).to_have_value("3")
    assert await tab.violations() == []


async def test_what_happens_during_a_break_shows_after_it(shop, gateway, visit):
    await shop.open(budget="10")
    tab = await visit()
    sockets, cut = [], False

    async def carry(socket):
        if cut:
            await socket.close(code=1001)
        else:
            sockets.append(socket)
            socket.connect_to_server()

    await tab.page.route_web_socket("**/graphql", carry)
    await tab.sign_in(await gateway.person(VIEWER, beside=shop.owner))
    await tab.page.goto(f"/projects/{shop.project_id}/board")
    await tab.sees("No tickets yet")
    await shop.do("importTickets", "{ created }", text="Before the break")
    await tab.sees("Before the break")

    cut = True
    await sockets[-1].close(code=1001)
    await tab.sees("Reconnecting")
    await shop.do("importTickets", "{ created }", text="During the break")
    cut = False
    await tab.sees("During the break")
    await expect(tab.page.get_by_text("Reconnecting")).to_have_count(0)


async def test_an_agent_s_picker_opens_on_tool_calling_and_its_chain_follows_the_choice(shop, visit):
    await shop.open(budget="10")
    ask = shop.owner.ask
    await ask('mutation { addModel(model: "acme/plain") { id } }')
    await shop.do("bindModel", "{ model }", level="AGENT", subject="*", model="acme/plain")
    await ask('mutation { updateModel(model: "acme/plain", facts: { abilities: { tools: false } }) { id } }')
    tab = await visit(shop.owner, f"/projects/{shop.project_id}/settings/agents")
    await tab.sees("All agents acme/plain · skipped", "does not declare tool calling")
    await tab.button("acme/plain").click()
    await tab.sees("This filter hides the current model, acme/plain.")
    assert await tab.violations() == []
    await tab.page.keyboard.type("scripted")
    await tab.page.keyboard.press("Enter")
    await tab.sees("All agents acme/scripted · in effect")


async def test_a_person_picks_a_repository_among_their_runner_s_folders(shop, gateway, visit):
    repository = Repository.make(shop.folder / "invoices")
    project_id = (await shop.do("createProject", "{ id }", name="p", repository="runner"))["id"]
    arguments = ("--project", "p", "--browse", shop.folder)
    async with RunnerProcess(shop.owner, gateway.url, project_id, shop.folder / "home", *arguments):
        tab = await visit(shop.owner, f"/projects/{project_id}/settings/repository")
        await tab.button("Browse folders").click()
        await tab.button("invoices Repository").click()
        await tab.button("Use this repository").click()
        await expect(tab.field("The repository's folder")).to_have_value(str(repository.path))
