import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
import standardwebhooks
from pydantic import SecretStr
from yarl import URL

from support.gateway import start_gateway
from support.metering import eventually
from support.spend import new_project
from support.webhooks import CREATE, receiving
from tallyworks.cli.output import Problem
from tallyworks.core.bus import Envelope
from tallyworks.core.names import new_id
from tallyworks.core.records import now
from tallyworks.core.sealing import Vault
from tallyworks.gateway.webhooks import deliveries, endpoints, messages
from tallyworks.v1 import accounts_pb2 as roles
from tallyworks.v1 import metering_pb2 as metering
from tallyworks.v1 import webhooks_pb2 as pb
from tallyworks.v1.announcements_pb2 import MilestoneReached
from tallyworks.v1.catalog_service_pb2 import RewrapKeysResponse
from tallyworks.v1.log_pb2 import RunTally

LIST = """query($project: ID!) { webhooks(projectId: $project) { nodes {
    id url events lastDelivery { id state attempts httpStatus error nextAttemptAt }
} } }"""
DELETE = "mutation($project: ID!, $id: ID!) { deleteWebhook(projectId: $project, id: $id) }"


@pytest.fixture(scope="module")
async def gateway(stack):
    """One of two replicas."""
    await stack.start("catalog", "metering", "backlog")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TALLYWORKS_WEBHOOK_RETRY_DELAYS_S", "[0, 0]")
        patch.setenv("TALLYWORKS_WEBHOOK_TIMEOUT_S", "1")
        patch.setattr("tallyworks.gateway.webhooks.sender.SWEEP_S", 0.2)
        await start_gateway(stack)
        yield await start_gateway(stack)


class Project:
    def __init__(self, db, owner, project_id, receiver):
        self.db = db
        self.owner = owner
        self.id = project_id
        self.receiver = receiver

    async def add(self, url=None, by=None, **more):
        url = self.receiver.url if url is None else url
        return await (by or self.owner).ask(CREATE, project=self.id, url=url, **more)

    @property
    def finished(self):
        return MilestoneReached(project_id=self.id, session_id="run", run_finished=RunTally(ready=2))

    async def publish(self, event):
        async with self.db.transaction() as tx:
            await tx.publish(event, self.id)

    async def webhooks(self):
        return (await self.owner.ask(LIST, project=self.id))["nodes"]

    async def settled(self):
        async def ended():
            await asyncio.sleep(0.05)
            delivery = (await self.webhooks())[0]["lastDelivery"]
            return delivery and delivery["state"] != "PENDING" and delivery

        return await eventually(ended)


@pytest.fixture
async def project(gateway):
    owner = await gateway.person()
    async with receiving() as receiver:
        yield Project(gateway.db, owner, await new_project(owner, "p"), receiver)


async def refused(asking):
    with pytest.raises(Problem) as problem:
        await asking
    return problem.value.code


async def test_a_receiver_can_verify_the_events_that_it_asked_for(project):
    made = await project.add(events=["BUDGET_THRESHOLD_REACHED"])
    subject = metering.BudgetSubject(kind=metering.BUDGET_KIND_RUN, id="run")
    await project.publish(project.finished)
    await project.publish(metering.BudgetThresholdReached(project_id=project.id, subject=subject, percent=90))

    delivery = await project.settled()
    ((headers, body),) = project.receiver.requests
    assert delivery == {
        "id": headers["webhook-id"],
        "state": "DELIVERED",
        "attempts": 1,
        "httpStatus": 204,
        "error": None,
        "nextAttemptAt": None,
    }
    message = standardwebhooks.Webhook(made["secret"]).verify(body, headers)
    assert message["type"] == "budget_threshold_reached"
    assert message["data"] == {
        "project_id": project.id,
        "run_id": "run",
        "ticket_id": None,
        "percent": 90,
        "text": "The run's budget is 90% spent.",
    }
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(messages.new_secret()).verify(body, headers)


@pytest.mark.parametrize(
    ("answers", "state", "status"),
    [
        ([500, None, 200], "DELIVERED", 200),
        ([503, 429, 404], "FAILED", 404),
        ([307, 307, 307], "FAILED", 307),
        ([410], "FAILED", 410),
    ],
    ids=["an error and a silence", "errors to the end", "redirects", "gone"],
)
async def test_the_same_message_is_tried_until_it_arrives_or_is_given_up(project, answers, state, status):
    await project.add()
    project.receiver.answers += answers
    await project.publish(project.finished)

    delivery = await project.settled()
    assert (delivery["state"], delivery["attempts"], delivery["httpStatus"]) == (state, len(answers), status)
    sent = [(headers["webhook-id"], body) for headers, body in project.receiver.requests]
    assert sent == sent[:1] * len(answers)


async def test_a_receiver_that_asks_for_a_pause_gets_it(project):
    await project.add()
    project.receiver.answers.append(429)
    project.receiver.headers["Retry-After"] = "3600"
    await project.publish(project.finished)

    async def refused():
        delivery = (await project.webhooks())[0]["lastDelivery"]
        return delivery and delivery["httpStatus"] and delivery

    due = datetime.fromisoformat((await eventually(refused))["nextAttemptAt"])
    assert 3500 < (due - datetime.now(UTC)).total_seconds() < 4000


async def test_a_repeated_event_is_sent_once_and_an_earlier_one_never(project):
    earlier = Envelope(new_id(), datetime.now(UTC))
    await project.add()
    envelope = Envelope(new_id(), datetime.now(UTC))
    for each in (earlier, envelope, envelope):
        await deliveries.enqueue(project.db, project.finished, each)
    delivered = await project.settled()

    await deliveries.enqueue(project.db, project.finished, envelope)
    assert await project.settled() == delivered
    ((headers, body),) = project.receiver.requests
    assert headers["webhook-id"] == f"msg_{envelope.id}"
    assert json.loads(body)["data"]["tickets"] == {"ready": 2, "merged": 0, "blocked": 0, "not_started": 0}


async def test_an_attempt_whose_replica_died_is_taken_over_and_its_late_result_ignored(project):
    made = await project.add()
    begun = pb.Delivery(
        webhook_id=made["webhook"]["id"], id="a", event_at=now(), attempts=1, next_attempt_at=now()
    )
    begun.state = pb.DELIVERY_STATE_PENDING
    await deliveries.deliveries.add(project.db, begun)
    delivery = await project.settled()
    assert (delivery["state"], delivery["attempts"]) == ("DELIVERED", 2)

    await deliveries.settle(project.db, begun, deliveries.Outcome("Late."), [0])
    assert await project.settled() == delivery


async def test_a_retry_waits_its_turn_and_old_deliveries_are_forgotten(project):
    made = await project.add()
    week_ago = datetime.now(UTC) - timedelta(days=7, minutes=1)
    begun = pb.Delivery(webhook_id=made["webhook"]["id"], id="a", event_at=week_ago, attempts=2)
    begun.state = pb.DELIVERY_STATE_PENDING
    await deliveries.deliveries.add(project.db, begun)
    await deliveries.settle(project.db, begun, deliveries.Outcome("No."), [5, 1000])
    next_attempt_at = datetime.fromisoformat((await project.webhooks())[0]["lastDelivery"]["nextAttemptAt"])
    assert 950 < (next_attempt_at - datetime.now(UTC)).total_seconds() <= 1100

    await deliveries.forget_old(project.db)
    assert (await project.webhooks())[0]["lastDelivery"] is None


async def test_a_private_address_is_refused_when_a_maintainer_saves_it(gateway, project):
    maintainer = await gateway.person(roles.MEMBER_ROLE_MAINTAINER, beside=project.owner)
    assert await refused(project.add(by=maintainer)) == "FORBIDDEN"


async def test_a_url_that_has_become_private_is_not_connected_to(stack, project):
    saved = pb.Webhook(project_id=project.id, events=[pb.WEBHOOK_EVENT_RUN_FINISHED])
    await endpoints.create(project.db, Vault(stack.settings), saved, project.receiver.url)
    await project.publish(project.finished)

    delivery = await project.settled()
    assert (delivery["state"], delivery["attempts"], project.receiver.requests) == ("FAILED", 1, [])
    assert "private address" in delivery["error"]


async def test_only_a_maintainer_of_its_project_sees_or_deletes_a_webhook(gateway, project):
    webhook_id = (await project.add())["webhook"]["id"]
    developer = await gateway.person(roles.MEMBER_ROLE_DEVELOPER, beside=project.owner)
    maintainer = await gateway.person(roles.MEMBER_ROLE_MAINTAINER, beside=project.owner)
    other = await new_project(project.owner, "other")

    assert await refused(developer.ask(LIST, project=project.id)) == "FORBIDDEN"
    assert await refused(developer.ask(DELETE, project=project.id, id=webhook_id)) == "FORBIDDEN"
    assert await refused(maintainer.ask(DELETE, project=other, id=webhook_id)) == "NOT_FOUND"
    assert await maintainer.ask(LIST, project=other) == {"nodes": []}
    assert await maintainer.ask(DELETE, project=project.id, id=webhook_id)
    assert await project.webhooks() == []


async def test_bad_input_and_one_webhook_too_many_are_refused(project):
    url = project.receiver.url
    bad = ["", "hook", "http://", "http://[", f"{url}\n/a", f"{url}/{'a' * 2000}"]
    for each in (*bad, url.replace("http", "ftp"), url.replace("//", "//ann:secret@")):
        assert await refused(project.add(each)) == "INVALID", each
    assert await refused(project.add(events=[])) == "INVALID"

    results = await asyncio.gather(*(project.add() for _ in range(22)), return_exceptions=True)
    assert [each.code for each in results if isinstance(each, Problem)] == ["CONFLICT"] * 2


async def test_the_secret_and_the_url_are_sealed_and_move_to_a_new_master_key(stack, gateway, project):
    origin = str(URL(project.receiver.url).origin())
    url = f"{origin}/services/T024/B017/Xq8LmZ2rPw5Vk?token=Hd73nKc0"
    made = await project.add(url)
    assert [each["url"] for each in await project.webhooks()] == [f"{origin}/…nKc0"]
    stored = b"".join((await project.db.execute(sa.select(endpoints.webhooks.c.body))).scalars())
    assert made["secret"].removeprefix("whsec_").encode() not in stored
    assert b"Xq8LmZ2r" not in stored
    assert b"Hd73" not in stored
    machine = gateway.caller(stack.settings.service_token.get_secret_value())
    report = await machine.ask("mutation { rewrapKeys { rewrapped unreadable } }")
    assert report == {"rewrapped": len(await endpoints.webhooks.all(project.db)), "unreadable": 0}

    def vault(key, previous=None):
        return Vault(stack.settings.model_copy(update={"master_key": key, "previous_master_key": previous}))

    old, new = stack.settings.master_key, SecretStr(new_id())
    await endpoints.rewrap(project.db, vault(new, old), RewrapKeysResponse())
    moved = await endpoints.webhooks.get(project.db, endpoints.webhooks.c.id == made["webhook"]["id"])
    await endpoints.rewrap(project.db, vault(old, new), RewrapKeysResponse())
    assert vault(new).open(moved.url, moved.id) == url
    assert vault(new).open(moved.secret, url) == made["secret"]
