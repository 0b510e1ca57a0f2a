"""A chat in a workshop, whose agents give the replies that a test lines up."""

import asyncio
from collections import defaultdict, deque

from support.metering import eventually
from support.repositories import APPROVE, DONE, is_review, title_of, together, write
from tallyworks.cli.samples.shortener import speaker
from tallyworks.scripted import Reply, call

CHAT = "{ id state reason agent agents working runId queued { number detail } }"
RULE = {"title": "Totals are exact", "description": "To the cent.", "messages": [3]}
IDEA = together(call("record_rules", rules=[RULE]), call("write_brief", text="Invoices."))
HAND_OVER = call("offer_handoff", summary="Over to you.")


def story(title, *tickets):
    return {
        "title": title,
        "epic": "Invoices",
        "rules": ["R1"],
        "requirements": ["It adds up"],
        "definition_of_ready": "Nothing",
        "definition_of_done": "It is tested",
        "tickets": [{"title": each, "description": "Do it."} for each in tickets],
    }


def module(name):
    return {
        "name": name,
        "purpose": "Sums",
        "stack": "Python",
        "image": "python:3",
        "image_reason": "It is enough.",
    }


def plan(**developers):
    staffing = [{"module": name, "developers": count, "reason": "So."} for name, count in developers.items()]
    return call("propose_plan", summary="Build it.", staffing=staffing)


class Room:
    def __init__(self, shop):
        self.shop = shop
        # By a planning agent's name, or a ticket's title. Whoever has nothing lined up does the least.
        self.lines = defaultdict(deque)
        self.requests = []
        shop.provider.script = self._script

    async def _script(self, request):
        self.requests.append(request)
        if is_review(request):
            return APPROVE
        name = speaker(request) if request.tools else "assistant"
        if self.lines[name]:
            reply = self.lines[name].popleft()
            return await reply(request) if callable(reply) else reply
        if "report_done" in request.tools:
            return together(write(f"{title_of(request)}.txt"), DONE)
        return Reply("Noted.")

    async def start(self, *replies, agent="ideation", text="Exact invoices", **more):
        self.lines[agent].extend(replies)
        chat = await self.shop.do("startChat", CHAT, text=text, agent=agent, model="acme/scripted", **more)
        self.chat_id = chat["id"]
        return chat

    async def do(self, name, selection="", /, **arguments):
        return await self.shop.do(name, selection, chatId=self.chat_id, **arguments)

    async def chat(self):
        return await self.shop.get("chat", CHAT, chatId=self.chat_id)

    async def quiet(self, state=None):
        async def rests():
            await asyncio.sleep(0.05)
            chat = await self.chat()
            return not chat["working"] and state in (None, chat["state"]) and chat

        return await eventually(rests, 120)

    async def say(self, agent, *replies, text="Go on."):
        """Returns what the agent's tools answered."""
        self.lines[agent].extend(replies)
        after = await self.do("sendMessage", text=text, agent=agent)
        await self.quiet()
        return [each["detail"] for each in await self.events("tool_returned") if each["number"] > after]

    async def events(self, *types):
        selection = "{ nodes { number type actor text detail failed } }"
        return (await self.shop.get("events", selection, sessionId=self.chat_id, types=types, first=200))[
            "nodes"
        ]

    async def decide(self, approve=True, **more):
        (action,) = await self.shop.nodes("pendingActions", "{ id what maxCostUsd }")
        await self.shop.do("decideAction", id=action["id"], approve=approve, **more)
        await self.quiet()
        return action

    async def backlog(self, **tickets_by_module):
        """One ready story for each module."""
        await self.start(IDEA)
        await self.quiet()
        stories = [story(name, *tickets) for name, tickets in tickets_by_module.items()]
        await self.say("product-owner", call("write_stories", stories=stories))
        assigned = [{"module": name, "work": [name]} for name in tickets_by_module]
        await self.say(
            "architect",
            together(
                call("save_modules", modules=list(map(module, tickets_by_module))),
                call("assign_modules", assignments=assigned),
            ),
        )
