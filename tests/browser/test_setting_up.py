"""What people do once in a while: signing in by other ways, settings, and mending a run."""

import pytest
from playwright.async_api import expect

from support.fake_github import FakeGitHub
from support.fake_gitlab import FakeGitLab
from support.git_hosts import OWNER
from support.oauth import registered
from support.repositories import DONE, team, write
from support.webhooks import receiving
from tallyworks.gateway.access import VIEWER
from tallyworks.scripted import call

pytestmark = pytest.mark.long


@pytest.mark.parametrize(("name", "title"), [("github", "GitHub"), ("gitlab", "GitLab")])
async def test_a_person_joins_and_signs_in_through_a_git_host(shop, visit, monkeypatch, name, title):
    await shop.open(budget="10")
    async with registered(name, monkeypatch):
        tab = await visit(path="/")
        await tab.link(f"Sign in with {title}").click()
        await tab.sees("Ask for an invitation")
        await tab.page.goto(await shop.do("invite", role="VIEWER"))
        await tab.link(f"Join with {title}").click()
        await tab.sees("Nothing needs you")
        await tab.button("Sign out").click()
        await tab.link(f"Sign in with {title}").click()
        await tab.sees("Nothing needs you")


async def test_a_git_host_is_linked_to_an_account_and_unlinked(shop, visit, monkeypatch):
    async with registered("gitlab", monkeypatch) as host:
        tab = await visit(shop.owner, "/workspace/settings/account")
        await tab.link("Link GitLab").click()
        await tab.sees(f"Linked to {host.user['username']}")
        assert await tab.violations() == []
        await tab.button("Sign out").click()
        await tab.link("Sign in with GitLab").click()
        await tab.sees("Get started")

        await tab.page.goto("/workspace/settings/account")
        await tab.button("Set a password").click()
        await tab.submit("Save", {"New password": "long enough to pass"})
        await tab.sees("You have a password.")
        await tab.button("Unlink").click()
        await tab.submit("Unlink", {})
        await expect(tab.page.get_by_text("Linked to")).to_have_count(0)


async def test_a_gitlab_repository_is_adopted_and_its_issues_are_imported(shop, visit):
    await shop.open(budget="10")
    async with FakeGitLab(shop.folder / "host").serving() as host:
        repo = host.add("acme/web/shop", shop.repository)
        repo.issues[1] = {"title": "A bug", "body": None, "labels": [], "open": True}
        tab = await visit(shop.owner, f"/projects/{shop.project_id}/settings/general")
        await tab.field("Repository").fill(f"{host.url}/acme/web/shop")
        await tab.field("Repository").press("Enter")
        await tab.link("Board").click()
        await tab.button("Import").click()
        await tab.link("say which server it is").click()
        await tab.sees("If it is on your own GitHub or GitLab server")

        async def plan():
            await tab.button("See what it lacks").click()
            await tab.field("Self-hosted server").select_option("GITLAB")
            await tab.submit("Draw up a plan", {})

        await plan()
        await tab.sees("refused access")
        await tab.link("git token").click()
        await tab.button("Git token").click()
        await tab.submit("Save token", {"Host": host.url, "Token": host.token})
        await tab.sees(host.url)
        await tab.page.go_back()
        await plan()
        await tab.button("Run the plan").click()
        await tab.sees(f"GitLab: {host.url}", "Step done Protect main", "Ready")
        assert (repo.protected, len(repo.pulls)) == (["main"], 1)

        await tab.link("Board").click()
        await tab.button("Import").click()
        await tab.submit("Import issues", {})
        await tab.sees("1 new ticket")
        await tab.button("Done").click()
        await tab.sees("A bug")


async def test_a_reset_link_works_once(shop, gateway, visit):
    person = await gateway.person(VIEWER, beside=shop.owner)
    operator = gateway.caller(shop.stack.settings.service_token.get_secret_value())
    name = (await person.ask("{ me { name } }"))["name"]
    link = await operator.ask("mutation($name: String!) { createResetLink(name: $name) }", name=name)
    tab = await visit(path=link)
    await tab.submit("Save and sign in", {"New password": "long enough to pass"})
    await tab.sees("No projects yet")
    await tab.page.goto(link)
    await tab.submit("Save and sign in", {"New password": "another that is long"})
    await expect(tab.page.get_by_role("alert")).to_be_visible()
    await tab.sees("Choose a new password")


async def test_a_repository_is_created_at_a_host_and_its_issues_are_imported(shop, visit):
    await shop.open(budget="10")
    await shop.do("updateProject", "{ id }", repository="")
    async with FakeGitHub(shop.folder / "host").serving() as host:
        tab = await visit(shop.owner, "/workspace/settings/keys")
        await tab.button("Git token").click()
        await tab.submit("Save token", {"Host": host.url, "Token": host.token})
        await tab.sees(host.url)
        await tab.page.goto(f"/projects/{shop.project_id}/settings/repository")
        await tab.button("Create a repository").click()
        await tab.field("Self-hosted server").select_option("GITHUB")
        await tab.submit("Create", {"On GitHub or GitLab, at": f"{host.url}/{OWNER}/shop"})
        await tab.sees(f"GitHub: {host.url}", "Ready")
        assert await tab.violations() == []

        for number, label in ((1, "bug"), (2, "idea")):
            issue = {"title": f"An {label}", "body": "", "labels": [label], "open": True}
            host.repositories[f"{OWNER}/shop"].issues[number] = issue
        await tab.link("Board").click()
        await tab.button("Import").click()
        await tab.sees("Or the repository's issues")
        await tab.submit("Import issues", {"Labels": "idea"})
        await tab.sees("1 new ticket")
        await tab.button("Done").click()
        await tab.sees("An idea")


async def test_a_kept_repository_its_sandbox_and_a_sync(shop, visit):
    await shop.open(budget="10", test="true")
    await shop.do("updateProject", "{ id }", repository="")
    tab = await visit(shop.owner, f"/projects/{shop.project_id}/settings/repository")
    await tab.button("Create a repository").click()
    await tab.submit("Create", {})
    await tab.sees("Kept by Tallyworks", "Ready")

    await tab.link("Sandboxes").click()
    listed = tab.page.get_by_role("table", name="Sandboxes")
    for button, state in (("Start", "Running"), ("Stop", "Stopped")):
        await tab.button(button).click()
        await expect(listed.get_by_text(state)).to_have_count(2)
        await tab.sees(f"The project's sandbox is {state.lower()}")
    await tab.button("Remove").click()
    await tab.sees("Why it asks")
    await tab.button("Approve").click()
    await tab.sees("The project's sandbox is removed")

    await tab.page.goto("/workspace/settings/models")
    await tab.button("Sync").click()
    await tab.sees("1 found")
    assert await tab.violations() == []


async def test_a_halted_run_is_rearmed_and_topped_up_and_a_webhook_hears_of_it(shop, visit):
    await shop.open(budget="10", test="true")
    await shop.do("updateWorkSettings", "{ devCeiling }", devCeiling=1, blockedLimit=1)
    async with receiving() as receiver:
        tab = await visit(shop.owner, f"/projects/{shop.project_id}/settings/webhooks")
        await tab.button("New webhook").click()
        await tab.submit("Add webhook", {"URL": receiver.url})
        await tab.sees("It is not shown again.")
        await tab.button("Done").click()

        await shop.start(team(call("report_blocked", reason="Which?")), file="- First\n- Second\n")
        await shop.rest("BLOCKED", "NOT_STARTED")
        await tab.sees("Delivered")
        await tab.button("Delete").click()
        await tab.submit("Delete", {})
        await tab.sees("No webhooks yet")

    run = (await shop.get("run", "{ id }"))["id"]
    await shop.do("setBudget", "{ state }", kind="RUN", subject=run, limitUsd="0")
    shop.provider.script = team(write(), DONE)
    await tab.page.goto(f"/projects/{shop.project_id}/runs/{run}")
    await tab.sees("Which?")
    await tab.button("Rearm").click()
    await expect(tab.button("Rearm")).to_have_count(0)
    await shop.rest()
    await tab.sees("budget")
    await tab.button("Top up").click()
    await tab.submit("Add and go on", {"Amount (US$)": "3"})
    await shop.rest("BLOCKED", "READY")
    await tab.sees("1 blocked, 1 ready")
