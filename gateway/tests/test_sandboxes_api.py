import shutil

from support.sandboxes import Box
from support.workshop import start_services
from tallyworks.v1 import broker_pb2 as pb

QUERY = """query($id: ID!, $after: String) { sandboxes(projectId: $id, first: 2, after: $after) {
    nodes { kind name recorded observed unobservedReason } pageInfo { endCursor }
} }"""


async def test_recorded_and_observed_states_stand_side_by_side(stack, scope):
    owner = await (await start_services(stack)).person()
    project_id = (await owner.ask('mutation { createProject(name: "p") { id } }'))["id"]
    scope.workspace_id = owner.workspace_id
    kinds = {"lost": pb.SANDBOX_KIND_GATE, "main": pb.SANDBOX_KIND_PROJECT, "odd": pb.SANDBOX_KIND_TICKET}
    for name, kind in kinds.items():
        ref = pb.SandboxRef(project_id=project_id, kind=kind, name=name)
        await Box(stack.client("broker"), scope, ref).start()
    lost, _, odd = sorted(stack.settings.data_dir.glob("broker/*/sandboxes/*"))
    shutil.rmtree(lost)
    shutil.rmtree(odd)
    odd.touch()

    first = await owner.ask(QUERY, id=project_id)
    second = await owner.ask(QUERY, id=project_id, after=first["pageInfo"]["endCursor"])

    assert [list(each.values()) for each in first["nodes"] + second["nodes"]] == [
        ["GATE", "lost", "RUNNING", "MISSING", None],
        ["PROJECT", "main", "RUNNING", "RUNNING", None],
        ["TICKET", "odd", "RUNNING", None, "The sandbox's folder cannot be read: Not a directory."],
    ]
    assert second["pageInfo"]["endCursor"] is None
