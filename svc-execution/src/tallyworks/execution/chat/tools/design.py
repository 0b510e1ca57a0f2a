"""The architect's records."""

from typing import Annotated, Literal

from pydantic import Field

from tallyworks.execution.chat.desk import Desk
from tallyworks.execution.chat.tools.product import MAX_BATCH, results
from tallyworks.execution.tools.base import Arguments, Count, Tool, Words
from tallyworks.v1 import architecture_pb2 as pb
from tallyworks.v1 import stories_pb2
from tallyworks.v1.log_pb2 import ToolReturned
from tallyworks.v1.stories_pb2 import AssignModulesRequest


class Module(Arguments):
    name: Annotated[Words, Field(description="Short: lower-case letters, digits and dashes.")]
    purpose: Annotated[Words, Field(description="What it owns, and the folder that it lives in.")]
    stack: Annotated[Words, Field(description="Its language, libraries and test runner.")]
    uses: Annotated[tuple[Words, ...], Field(description="The modules that it depends on.")] = ()
    image: Annotated[Words, Field(description="A container image for it, with a fixed tag.")]
    image_reason: Words
    cpus: Annotated[Count, Field(description="Give all of cpus, memory_mib and processes, or none.")] = 0
    memory_mib: Count = 0
    processes: Count = 0


class SaveModules(Tool):
    """Save the whole map of `modules`, those that stay included. It can be saved once in a chat."""

    name = "save_modules"
    changes = True

    modules: Annotated[list[Module], Field(min_length=1)]

    async def run(self, desk: Desk) -> ToolReturned:
        request = pb.SaveModuleMapRequest(scope=desk.scope, request_id=desk.request_id, **self.model_dump())
        saved = await desk.services.planning.SaveModuleMap(request)
        names = ", ".join(module.name for module in saved.modules)
        return ToolReturned(text="\n".join([f"The modules are: {names}.", *saved.warnings]))


class Offer(Arguments):
    kind: Literal["function", "route", "command", "event", "data"]
    signature: Annotated[Words, Field(description="Exact, with its import path. At most 300 characters.")]
    description: Annotated[str, Field(description="What it does, and how it fails.")] = ""


class Contract(Arguments):
    module: Words
    offers: list[Offer]


class SaveContracts(Tool):
    """Save `contracts`: for each module, all that it offers to other modules and to users."""

    name = "save_contracts"
    changes = True

    contracts: Annotated[list[Contract], Field(min_length=1, max_length=MAX_BATCH)]

    async def run(self, desk: Desk) -> ToolReturned:
        async def save(contract: Contract, request_id: str) -> str:
            request = pb.SaveContractRequest(scope=desk.scope, request_id=request_id, module=contract.module)
            for offer in contract.offers:
                request.offers.add(**offer.model_dump() | {"kind": f"OFFER_KIND_{offer.kind.upper()}"})
            saved = await desk.services.planning.SaveContract(request)
            return f"{saved.module} offers {len(saved.offers)}."

        return await desk.each(self.contracts, save)


class Assignment(Arguments):
    module: Words
    work: Annotated[
        list[Words], Field(description="Keys of tickets, or of stories for all of their tickets.")
    ]


class AssignModules(Tool):
    """Give each ticket its module, in `assignments`. A story is ready once all of its own have one."""

    name = "assign_modules"
    changes = True

    assignments: Annotated[list[Assignment], Field(min_length=1)]

    async def run(self, desk: Desk) -> ToolReturned:
        request = AssignModulesRequest(scope=desk.scope, request_id=desk.request_id)
        for each in self.assignments:
            request.assignments.extend(
                stories_pb2.Assignment(reference=key, module=each.module) for key in each.work
            )
        return results(await desk.services.planning.AssignModules(request))


class Party(Arguments):
    name: Words
    description: Words
    is_system: Annotated[bool, Field(description="An outside system, and not a person.")] = False


class DescribeSystem(Tool):
    """Give the system's `title`, a one-line `description` and the `actors` that deal with it. The C4 diagrams
    are drawn from these and the map."""

    name = "describe_system"
    changes = True

    title: Words
    description: Words
    actors: list[Party]

    async def run(self, desk: Desk) -> ToolReturned:
        system = pb.System(name=self.title, **self.model_dump(exclude={"title"}))
        request = pb.SaveSystemRequest(scope=desk.scope, request_id=desk.request_id, system=system)
        await desk.services.planning.SaveSystem(request)
        return ToolReturned(text="The diagrams are drawn.")
