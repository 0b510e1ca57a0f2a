"""From a backlog to working developers: the sandbox, the plan, and more hands."""

from typing import Annotated

from pydantic import AfterValidator, Field

from tallyworks.core.errors import conflict, invalid
from tallyworks.core.names import is_pinned_image
from tallyworks.execution.actions import project_sandbox
from tallyworks.execution.chat import readings
from tallyworks.execution.chat.desk import Desk
from tallyworks.execution.evidence import comparison
from tallyworks.execution.run import budgets, team
from tallyworks.execution.tools.base import Arguments, Tool, Words, ending, failed
from tallyworks.v1 import actions_pb2 as pb
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, NETWORK_NONE, Commands, SandboxSpec
from tallyworks.v1.common_pb2 import Scope
from tallyworks.v1.log_pb2 import DeveloperAdded, ToolReturned, WorkAdded, WorkQueued

MAX_PLAN_TICKETS = 1000
Reason = Annotated[Words, Field(min_length=10, max_length=1000)]
Script = Annotated[str, Field(max_length=10_000)]


def _pinned(image: str) -> str:
    if not is_pinned_image(image):
        raise ValueError("give a digest, or a tag other than latest, as in python:3.12-slim")
    return image


class StartSandbox(Tool):
    """Choose the one `image` for all of the project's sandboxes, with a `reason`, and its `setup` and `test`
    commands. A maintainer approves what is new. The sandbox then starts and runs both commands on the
    repository as it is now."""

    name = "start_sandbox"
    changes = True

    image: Annotated[str, Field(max_length=300), AfterValidator(_pinned)]
    reason: Reason
    setup: Annotated[Script, Field(description="Installs dependencies, with network. Empty for none.")]
    test: Annotated[Script, Field(min_length=1, description="Runs every module's tests, with no network.")]
    agent_network: Annotated[bool, Field(description="Only if agents cannot work without it.")] = False
    cpus: Annotated[int, Field(ge=1, le=8)] = 2
    memory_mib: Annotated[int, Field(ge=256, le=16384)] = 4096
    processes: Annotated[int, Field(ge=32, le=4096)] = 512

    async def run(self, desk: Desk) -> ToolReturned:
        async def propose() -> pb.Proposal:
            await desk.services.location(desk.scope)
            project = await desk.services.project(desk.scope)
            change = pb.SandboxChange(operation=pb.SANDBOX_OPERATION_START, reason=self.reason)
            spec = SandboxSpec(
                network=NETWORK_EGRESS if self.agent_network else NETWORK_NONE,
                **self.model_dump(include={"image", "cpus", "memory_mib", "processes"}),
            )
            commands = Commands(setup=self.setup, test=self.test)
            if (spec, commands) != (project.sandbox, project.typed):
                change.MergeFrom(pb.SandboxChange(spec=spec, commands=commands))
            return pb.Proposal(sandbox=change)

        changed = await project_sandbox.operate(
            desk.services, desk.job, (await desk.allowed(propose)).sandbox
        )
        desk.beside.append(changed)
        if changed.fault:
            return failed(f"{changed.fault}\n{changed.notice}\nMend the commands, and start it again.")
        return ToolReturned(
            text=f"It runs, and {comparison.describe(changed.proof)}. {changed.notice}".strip()
        )


class Staffing(Arguments):
    module: Words
    developers: Annotated[int, Field(ge=1, le=100)]
    reason: Annotated[Words, Field(max_length=1000)]


class ProposePlan(Tool):
    """Propose to build every ready story, with a `summary` and the `staffing` of each module with work.
    The person sees the most that it can cost. Their approval starts the developers, and ends your turn."""

    name = "propose_plan"
    ends_turn = True

    summary: Annotated[Words, Field(max_length=4000)]
    staffing: Annotated[list[Staffing], Field(min_length=1)]

    async def _propose(self, desk: Desk) -> pb.Proposal:
        await desk.services.location(desk.scope)
        found = await readings.buildable(desk, MAX_PLAN_TICKETS)
        if not found.tickets:
            message = "No ready story has a ticket to do. Tell the person what the drafts lack."
            raise conflict(message)
        if sorted(each.module for each in self.staffing) != sorted(
            {ticket.module for ticket in found.tickets}
        ):
            to_do = readings.per_module(found.tickets)
            message = f"Name each module that has tickets, once. Tickets to do: {to_do}."
            raise invalid(message)
        settings = await desk.services.work_settings.get(desk.scope.project_id)
        plan = pb.Plan(
            **self.model_dump(),
            tickets=[budgets.planned(ticket, settings.ticket_budget_micros) for ticket in found.tickets],
            left_out=found.total - len(found.tickets),
            ceiling=settings.dev_ceiling,
            draft_stories=(await desk.overview()).draft_stories,
        )
        return pb.Proposal(plan=plan)

    async def run(self, desk: Desk) -> ToolReturned:
        plan = (await desk.allowed(lambda: self._propose(desk))).plan
        work = WorkAdded(request_id=desk.request_id, tickets=plan.tickets, staffing=plan.staffing)
        run_id = await team.add_work(desk.services, desk.job, work, desk.agent.actor)
        desk.beside.append(WorkQueued(run_id=run_id, tickets=len(plan.tickets), planned=True))
        return ending("Approved. The developers have started.")


class RequestDeveloper(Tool):
    """While a plan is being built, add one developer to `module`, with a `reason`. Above the project's
    ceiling, a maintainer must approve."""

    name = "request_developer"
    changes = True

    module: Words
    reason: Reason

    async def _propose(self, desk: Desk) -> pb.Proposal:
        found = await team.open_run(desk.services.db, desk.scope.project_id)
        if not found or not found[1].crew.staff:
            raise conflict("No plan is being built. Propose one.")
        session, crew = found[0], found[1].crew
        if self.module not in crew.staff:
            raise invalid(f"The modules being built are: {', '.join(crew.staff)}.")
        settings = await desk.services.work_settings.get(desk.scope.project_id)
        ceiling = max(settings.dev_ceiling, crew.ceiling)
        running = min(crew.staff.total(), ceiling)
        asked = pb.ExtraDeveloper(
            **self.model_dump(), run_id=session.id, running=running, wanted=running + 1, ceiling=ceiling
        )
        return pb.Proposal(developer=asked)

    async def run(self, desk: Desk) -> ToolReturned:
        asked = (await desk.allowed(lambda: self._propose(desk))).developer
        above = asked.wanted if asked.wanted > asked.ceiling else 0
        added = DeveloperAdded(request_id=desk.request_id, module=asked.module, ceiling=above)
        run = Scope(project_id=desk.scope.project_id, session_id=asked.run_id)
        await team.add_developer(desk.services, run, added, desk.agent.actor)
        return ToolReturned(text=f"{asked.module} has one more developer, and {asked.wanted} work at once.")
