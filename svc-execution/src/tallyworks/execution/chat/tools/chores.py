"""Pull requests that belong to no story. The team's run takes them through the gates."""

import re
from typing import Annotated, Literal

from pydantic import Field

from tallyworks.execution.chat.desk import Desk
from tallyworks.execution.run import budgets, team
from tallyworks.execution.tools.base import Tool, Words, ending
from tallyworks.v1.actions_pb2 import Proposal
from tallyworks.v1.backlog_pb2 import TICKET_KIND_DOCUMENT, TICKET_KIND_INFRA, Ticket
from tallyworks.v1.log_pb2 import ToolReturned, WorkAdded, WorkQueued
from tallyworks.v1.planning_pb2 import AddChoreRequest

Title = Annotated[Words, Field(max_length=150)]
THREAT_MODEL = "docs/threat-model.md"
# One that is named for its date has no number.
_DECISION = re.compile(
    r"(?P<folder>(\w[\w.-]*/){0,2}(decisions|adrs?))/(adr-)?(?P<number>\d{1,5})[-_](?!\d\d-\d\d)[^/]+",
    re.IGNORECASE | re.ASCII,
)


async def _order(desk: Desk, chore: AddChoreRequest) -> Ticket:
    services = desk.services

    async def propose() -> Proposal:
        await services.location(desk.scope)
        settings = await services.work_settings.get(desk.scope.project_id)
        ticket = Ticket(title=chore.title, kind=chore.kind)
        return Proposal(chore=budgets.planned(ticket, settings.ticket_budget_micros))

    work = WorkAdded(request_id=desk.request_id, tickets=[(await desk.allowed(propose)).chore])
    chore.MergeFrom(AddChoreRequest(scope=desk.scope, request_id=desk.request_id))
    ticket: Ticket = await services.planning.AddChore(chore)
    work.tickets[0].ticket_id = ticket.id
    desk.beside.append(
        WorkQueued(run_id=await team.add_work(services, desk.job, work, desk.agent.actor), tickets=1)
    )
    return ticket


class RecordDecision(Tool):
    """Open a pull request with an architecture decision record: a `title`, and Markdown `text` with its
    context, the decision and its consequences. Only for a choice that would be costly to reverse."""

    name = "record_decision"
    changes = True

    title: Title
    text: Words

    async def run(self, desk: Desk) -> ToolReturned:
        text = self.text if self.text.startswith("# ") else f"# {self.title}\n\n{self.text}"
        chore = AddChoreRequest(kind=TICKET_KIND_DOCUMENT, title=self.title, description=text)
        mirror, base = await desk.repository()
        records = filter(None, map(_DECISION.fullmatch, await mirror.paths(base)))
        chore.last_decision, chore.decisions_folder = max(
            ((int(each["number"]), each["folder"]) for each in records), default=(0, "")
        )
        ticket = await _order(desk, chore)
        return ToolReturned(text=f"{ticket.path} is on its way to a pull request. Nothing waits for it.")


class RecordThreatModel(Tool):
    """End with your `verdict`, and open a pull request with the threat model as Markdown `text`."""

    name = "record_threat_model"
    changes = True
    ends_turn = True

    verdict: Literal["acceptable", "needs_changes"]
    text: Words

    async def run(self, desk: Desk) -> ToolReturned:
        title = (
            f"Threat model: the design {'is acceptable' if self.verdict == 'acceptable' else 'needs changes'}"
        )
        chore = AddChoreRequest(
            kind=TICKET_KIND_DOCUMENT, title=title, description=self.text, path=THREAT_MODEL
        )
        await _order(desk, chore)
        return ending(f"{THREAT_MODEL} is on its way to a pull request.")


class OrderInfraFiles(Tool):
    """Have infra-workflows open one pull request with the container files and the CI workflow. It sees only
    the repository and your `instructions`: give the image, the commands, how the product starts, and the
    git host."""

    name = "order_infra_files"
    changes = True

    instructions: Words

    async def run(self, desk: Desk) -> ToolReturned:
        title = "Container files and CI"
        await _order(
            desk, AddChoreRequest(kind=TICKET_KIND_INFRA, title=title, description=self.instructions)
        )
        return ToolReturned(text="It has started, and will open its pull request. Nothing waits for it.")
