"""A project's modules, their contracts, its diagrams and its decision records."""

from typing import Any

import strawberry

from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.provenance import Provenance
from tallyworks.gateway.api.resolvers import query
from tallyworks.gateway.api.scopes import ProjectScope
from tallyworks.gateway.api.tickets import Ticket
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import architecture_pb2 as pb
from tallyworks.v1.backlog_pb2 import ListTicketsRequest

OfferKind: Any = enum(pb.OfferKind, "What sort of thing a module offers.")


@strawberry.type(description="A part of the product that one developer can build apart from the others.")
class Module:
    name: str = about("Its developer is `dev-NAME`.")
    purpose: str = about("What it is for.")
    stack: str = about("Its language and main libraries.")
    uses: list[str] = about("The modules that it depends on.")
    cpus: int | None = about("Null unless it declares resources.")
    memory_mib: int | None = about("Null unless it declares resources.")
    processes: int | None = about("Null unless it declares resources.")
    image: str | None = about("The container image that the architect proposes.")
    image_reason: str | None = about("Why that image.")


@strawberry.type(description="One thing that other modules may rely on.")
class ContractOffer:
    kind: OfferKind = about("What sort of thing it is.")
    signature: str = about("How it is called or shaped.")
    description: str = about("What it does.")


@strawberry.type(description="All that a module offers.")
class Contract:
    module: str = about("The module's name.")
    offers: list[ContractOffer] = about("From 1 to 40.")
    provenance: Provenance = about("Who wrote this version.")


@strawberry.type(description="Someone, or another system, that the product deals with.")
class Party:
    name: str = about("What it is called.")
    description: str = about("What it wants, or what it does.")
    is_system: bool = about("False for a person.")


@strawberry.type(description="The product as it is seen from outside.")
class System:
    name: str = about("The product's name.")
    description: str = about("What it does.")
    actors: list[Party] = about("Who and what it deals with.")


@strawberry.type(description="How the product is built.")
class Architecture:
    modules: list[Module] = about("The current map. Empty until there is one.")
    contracts: list[Contract] = about("Those of the map's modules.")
    orphaned_contracts: list[Contract] = about("Those of modules that are no longer in the map.")
    provenance: Provenance | None = about("Who wrote the map. Null until there is one.")
    system: System | None = about("Null until the architect has described it.")
    context_diagram: str | None = about("C4, in Mermaid. Null until there is a map.")
    container_diagram: str | None = about("C4, in Mermaid. Null until there is a map.")


@query(Architecture, InProject(VIEWER))
async def architecture(gateway: Gateway, scope: ProjectScope) -> pb.Architecture:
    """A project's current architecture."""
    return await gateway.planning.GetArchitecture(pb.GetArchitectureRequest(scope=scope))


@query(Connection[Ticket], InProject(VIEWER))
async def decision_records(gateway: Gateway, scope: ProjectScope, page: Paging) -> Connection[Ticket]:
    """A project's decision records, oldest first. Each one's description is its file."""
    request = ListTicketsRequest(scope=scope, page=page, decision_records=True)
    found = await gateway.backlog.ListTickets(request)
    return connection(found.tickets, found.next_cursor)
