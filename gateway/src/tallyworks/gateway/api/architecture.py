"""A project's modules, their contracts, its diagrams and its decision records."""

from typing import Any

import strawberry

from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.api.fields import Info, ProjectId, about, enum, field, optional
from tallyworks.gateway.api.provenance import Provenance
from tallyworks.gateway.api.tickets import Ticket
from tallyworks.v1 import planning_pb2 as pb

OfferKind: Any = enum(pb.OfferKind.DESCRIPTOR, "What sort of thing a module offers.")


@strawberry.type(description="A part of the product that one developer can build apart from the others.")
class Module:
    name: str = about("Its developer is `dev-NAME`.")
    purpose: str = about("What it is for.")
    stack: str = about("Its language and main libraries.")
    uses: list[str] = about("The modules that it depends on.")
    cpus = optional("cpus", int, "Null unless it declares resources.")
    memory_mib = optional("memory_mib", int, "Null unless it declares resources.")
    processes = optional("processes", int, "Null unless it declares resources.")
    image = optional("image", str, "The container image that the architect proposes.")
    image_reason = optional("image_reason", str, "Why that image.")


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
    decisions: list[Ticket] = about("The latest 200 decision records. Each one's description is its file.")
    provenance = optional("provenance", Provenance, "Who wrote the map. Null until there is one.")
    system = optional("system", System, "Null until the architect has described it.")
    context_diagram = optional("context_diagram", str, "C4, in Mermaid. Null until there is a map.")
    container_diagram = optional("container_diagram", str, "C4, in Mermaid. Null until there is a map.")


@field(Architecture, InProject(VIEWER))
async def architecture(info: Info, project_id: ProjectId) -> pb.Architecture:
    """A project's current architecture."""
    request = pb.GetArchitectureRequest(scope=info.context.scope(project_id))
    return await info.context.gateway.planning.GetArchitecture(request)


QUERIES = [architecture]
