"""The module map, the modules' contracts, and the system around them."""

from sqlalchemy.dialects.postgresql import distinct_on

from tallyworks.backlog import checks, chores, diagrams, module_map, promotion, story_store, versions
from tallyworks.backlog.changes import Change
from tallyworks.core.database import Queries
from tallyworks.core.errors import conflict
from tallyworks.v1 import architecture_pb2 as pb
from tallyworks.v1.backlog_pb2 import Project
from tallyworks.v1.versions_pb2 import Version

_history = versions.versions


async def contracts(db: Queries, project_id: str) -> dict[str, pb.Contract]:
    """The current one of every module that has ever had one."""
    artifact = _history.c.artifact
    latest = (
        _history.table.select()
        .where(
            _history.c.project_id == project_id, artifact.between(versions.CONTRACT, f"{versions.CONTRACT}~")
        )
        .ext(distinct_on(artifact))
        .order_by(artifact, _history.c.number.desc())
    )
    return {version.contract.module: version.contract for version in await _history.fetch(db, latest)}


async def read(db: Queries, project: Project) -> pb.Architecture:
    drawn = await versions.latest(db, project.id, versions.MAP)
    found = pb.Architecture(project_id=project.id, decisions=await chores.decisions(db, project.id))
    if not drawn.number:
        return found
    found.modules.extend(drawn.map.modules)
    found.provenance.CopyFrom(drawn.provenance)
    written = await contracts(db, project.id)
    found.contracts.extend(written.pop(module.name) for module in found.modules if module.name in written)
    found.orphaned_contracts.extend(written.values())

    described = await versions.latest(db, project.id, versions.SYSTEM)
    if described.number:
        found.system.CopyFrom(described.system)
    system = described.system if described.number else pb.System(name=project.name)
    found.context_diagram = diagrams.context(system)
    found.container_diagram = diagrams.container(system, found.modules)
    return found


async def save_map(change: Change, request: pb.SaveModuleMapRequest) -> pb.Architecture:
    tx, project = change.tx, change.project
    earlier = await _history.all(tx, _history.c.project_id == project.id, _history.c.artifact == versions.MAP)
    if change.scope.session_id in {version.provenance.session_id for version in earlier} - {""}:
        raise conflict(
            "This session has already written a module map, and only another session can revise it. "
            f"The modules are {checks.listed(await story_store.module_names(tx, project.id))}. "
            "Next, write their contracts and give each story a module.",
        )
    module_map.check_map(request.modules)
    provenance = await versions.next_of(change, versions.MAP)
    drawn = pb.ModuleMap(modules=request.modules)
    await versions.append(change, Version(artifact=versions.MAP, provenance=provenance, map=drawn))
    names = [module.name for module in request.modules]
    await change.announce(f"Wrote version {provenance.version} of the module map: {checks.listed(names)}.")

    found = await read(tx, project)
    if stranded := await promotion.follow_map(change, names):
        found.warnings.append(
            f"Back in draft, for want of a module of the new map: {checks.listed(stranded)}."
        )
        await change.announce(found.warnings[0])
    return found


async def save_contract(change: Change, request: pb.SaveContractRequest) -> pb.Contract:
    module = request.module.strip()
    module_map.require_module(module, await story_store.module_names(change.tx, change.project.id))
    module_map.check_offers(request.offers)
    artifact = versions.CONTRACT + module
    provenance = await versions.next_of(change, artifact)
    contract = pb.Contract(
        project_id=change.project.id, module=module, offers=request.offers, provenance=provenance
    )
    await versions.append(change, Version(artifact=artifact, provenance=provenance, contract=contract))
    await change.announce(f"Wrote version {provenance.version} of the contract of {module}.")
    return contract


async def save_system(change: Change, request: pb.SaveSystemRequest) -> pb.Architecture:
    if not await story_store.module_names(change.tx, change.project.id):
        raise conflict("The diagrams are drawn from the module map. Save a map first.")
    system = request.system
    module_map.check_system(system)
    provenance = await versions.next_of(change, versions.SYSTEM)
    await versions.append(change, Version(artifact=versions.SYSTEM, provenance=provenance, system=system))
    await change.announce(f"Described the system: {system.name}")
    return await read(change.tx, change.project)
