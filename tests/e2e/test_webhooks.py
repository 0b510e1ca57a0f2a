"""Webhooks, from the command to the receiver."""

import asyncio

import openai
import standardwebhooks

from support.metering import eventually
from support.webhooks import receiving
from tallyworks.scripted import Reply, ScriptedProvider


def spend_the_budget(tallyworks):
    with ScriptedProvider(lambda _: Reply("Hello.")) as provider:
        model = tallyworks.add_provider("hooks", provider)
        token = tallyworks.json("token", "create", "--project", "hooks")["token"]
        with openai.OpenAI(base_url=f"{tallyworks.url}/v1", api_key=token) as client:
            client.chat.completions.create(model=model, messages=[{"role": "user", "content": "Hello"}])


async def test_a_webhook_is_added_called_listed_and_removed(tallyworks):
    async def webhook(*arguments):
        return await asyncio.to_thread(tallyworks.json, "webhook", *arguments, "--project", "hooks")

    tallyworks.run("project", "create", "hooks")
    tallyworks.run("budget", "set", "--project", "hooks", "0.000001", "--policy", "allow")
    async with receiving() as receiver:
        made = await webhook("add", receiver.url, "--event", "budget_threshold_reached")
        await asyncio.to_thread(spend_the_budget, tallyworks)
        headers, body = (await eventually(lambda: receiver.requests))[0]
        assert standardwebhooks.Webhook(made["secret"]).verify(body, headers)["data"]["percent"] >= 70

        async def delivered():
            return (await webhook("list"))["webhooks"][0]["last_delivery"]["state"] == "delivered"

        await eventually(delivered)

    listing = tallyworks.run("webhook", "list", "--project", "hooks").stdout
    assert f"{made['id']}  {receiver.url.removesuffix('hook')}…  budget_threshold_reached" in listing
    assert made["secret"] not in listing
    await webhook("remove", made["id"])
    assert await webhook("list") == {"webhooks": []}
