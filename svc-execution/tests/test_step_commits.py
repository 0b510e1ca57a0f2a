"""A result shares its commit with the next intent, and that changes nothing else."""

import asyncio
import time
from itertools import count
from types import SimpleNamespace

import sqlalchemy as sa

from support.repositories import DONE, shell, team
from tallyworks.execution.sandbox import Sandbox
from tallyworks.execution.ticket import copies, turns
from tallyworks.v1.common_pb2 import Scope

COMMITS = sa.text("""
    SELECT array_agg(type ORDER BY number) FROM events WHERE project_id = :project_id
    GROUP BY CAST(xmin AS text) ORDER BY min(number)
""")


async def test_a_step_takes_two_commits(shop):
    await shop.run(team(shell("touch a"), shell("touch b"), DONE))
    db = shop.stack.runtimes["execution"].db
    commits = (await db.execute(COMMITS, {"project_id": shop.project_id})).scalars().all()
    first = commits.index(["model_asked"]) + 1
    step = [["model_answered", "action_proposed"], ["tool_returned", "model_asked"]]
    assert commits[first : first + 4] == step * 2


async def test_a_comment_made_during_a_command_is_in_the_very_next_request(shop):
    await shop.start(team(shell("until [ -e go ]; do sleep 0.02; done"), DONE))
    await shop.until("action_proposed")
    await shop.do("comment", ticket="Add a note", text="A remark.")
    (found,) = await shop.sandboxes()
    scope = Scope(project_id=shop.project_id)
    await Sandbox(shop.stack.client("broker"), scope, found.kind, found.name).run("touch go")
    await shop.rest("READY")
    assert shop.provider.requests[1].messages[-1].text.endswith("A remark.")


async def test_files_are_saved_while_the_model_thinks(shop, monkeypatch):
    thinking, saved, save = asyncio.Event(), asyncio.Event(), copies.checkpoint

    async def save_once_asked(*arguments):
        await thinking.wait()
        commit = await save(*arguments)
        saved.set()
        return commit

    async def think(request):
        thinking.set()
        await saved.wait()
        return DONE

    monkeypatch.setattr(copies, "checkpoint", save_once_asked)
    monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=count(time.monotonic(), 1000).__next__))
    assert (await shop.run(team(shell("touch a"), think)))["outcome"] == "READY"
    assert len(await shop.events("checkpointed")) == 1
