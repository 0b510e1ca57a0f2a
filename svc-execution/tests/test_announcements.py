"""What a run tells the outside while it works: streamed text and webhooks."""

import asyncio
import json

import pytest

from support.metering import eventually
from support.repositories import DONE, team, write
from support.sockets import subscribed
from support.webhooks import CREATE, receiving
from tallyworks.execution import log
from tallyworks.execution.milestones import milestone_of
from tallyworks.scripted import Reply
from tallyworks.v1 import log_pb2 as pb

WORDS = "I will add the note that the ticket asks for."


@pytest.mark.parametrize(
    ("body", "milestone"),
    [
        (pb.TicketReport(outcome=pb.OUTCOME_WAITING), "decision_needed"),
        (pb.TicketReport(outcome=pb.OUTCOME_READY), "pull_request_ready"),
        (pb.TicketReport(outcome=pb.OUTCOME_WORKING), None),
        (pb.TicketReport(outcome=pb.OUTCOME_MERGED), None),
        (pb.RunRested(), "run_finished"),
        (pb.RunRested(tally=pb.RunTally(ready=1, waiting=1)), None),
        (pb.ModelAnswered(), None),
    ],
)
def test_few_events_are_milestones(body, milestone):
    reached = milestone_of(log.event(body))
    assert (reached and reached.WhichOneof("what")) == milestone


async def test_a_run_streams_its_text_and_calls_its_webhook(shop):
    talking = Reply(WORDS, write().calls, chunk_delay_s=0.05)
    async with receiving() as receiver, subscribed(shop.owner, shop.project_id, 0) as events:
        await shop.owner.ask(CREATE, project=shop.project_id, url=receiver.url)
        await shop.start(team(talking, DONE))
        heard = []
        async with asyncio.timeout(120):
            while not heard or heard[-1]["type"] != "run_rested":
                heard.append(await anext(events))
        await eventually(lambda: len(receiver.requests) == 2)

    asked, answered = (
        next(each for each in heard if each["type"] == kind) for kind in ("model_asked", "model_answered")
    )
    pieces = [each for each in heard if each["type"] == "text"]
    assert {each["number"] for each in pieces} == {asked["number"]}
    assert "".join(each["text"] for each in pieces) == answered["detail"].splitlines()[0] == WORDS

    (ticket,) = (await shop.report())["tickets"]
    told = {
        message["type"]: message["data"] for message in (json.loads(body) for _, body in receiver.requests)
    }
    ready = told["pull_request_ready"]
    assert set(ready) == {"project_id", "run_id", "ticket_id", "title", "text", "branch", "commit"}
    assert (ready["title"], ready["branch"]) == ("Add a note", ticket["branch"])
    assert told["run_finished"]["tickets"] == {"ready": 1, "merged": 0, "blocked": 0, "not_started": 0}
