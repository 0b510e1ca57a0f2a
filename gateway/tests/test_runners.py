"""Runners, from their keys to a ticket's branch, through the real command."""

import asyncio
import base64
import time
from contextlib import AsyncExitStack, asynccontextmanager

import psutil
import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from support.fixtures import Stack
from support.gateway import start_gateway
from support.installation import COMMAND
from support.metering import eventually
from support.repositories import DONE, Repository, shell, team, write
from support.runners import RunnerProcess, line_to, signed_in
from support.sandboxes import Box
from support.workshop import start_services, workshop
from tallyworks.broker import service as broker_service
from tallyworks.cli.output import Problem
from tallyworks.core.device_keys import statement
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.core.rpc.client import Channel
from tallyworks.core.runtime import running
from tallyworks.gateway import runners
from tallyworks.gateway.access import DEVELOPER
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.broker_pb2_grpc import BrokerServiceStub
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_RUNNER

SIGN = """mutation($project: ID!, $key: ID!, $at: Count!, $nonce: String!, $signature: String!) {
    signForRunnerPermit(projectId: $project, keyId: $key, signedAt: $at, nonce: $nonce, signature: $signature)
}"""


@pytest.fixture(scope="module")
async def gateway(stack):
    return await start_services(stack)


@pytest.fixture
async def shop(stack, gateway, tmp_path):
    async with workshop(stack, gateway, tmp_path) as shop:
        await shop.open(test="true")
        await shop.do("updateProject", "{ id }", repository="runner")
        yield shop


def runner_for(shop, *arguments, url=None, caller=None, home="home", **variables):
    caller, url = caller or shop.owner, url or shop.gateway.url
    return RunnerProcess(
        caller, url, shop.project_id, shop.folder / home, "--project", "p", *arguments, **variables
    )


def main_box(shop, scope, broker=None):
    scope.workspace_id = shop.owner.workspace_id
    ref = pb.SandboxRef(project_id=shop.project_id, kind=pb.SANDBOX_KIND_PROJECT, name="main")
    return Box(broker or shop.stack.client("broker"), scope, ref)


async def test_a_ticket_reaches_its_branch_through_a_runner_that_is_cut_off_midway(shop, stack, tmp_path):
    slow = "echo once >>log; touch /tmp/began; until [ -e /tmp/go ]; do sleep 0.05; done; echo finished"
    arguments = ("--path", shop.repository.path, "--mirror", tmp_path / "mirror")
    await shop.do("setMirrorFolder", "{ path }", path=str(tmp_path / "mirror"))
    await shop.start(team(shell(slow), write(), DONE))
    (waiting,) = await shop.until("retry_scheduled")
    assert waiting["text"].endswith("Start `tallyworks runner` on its machine. The work waits for that.")
    async with line_to(shop.gateway.url) as line, runner_for(shop, *arguments, url=line.url) as runner:
        (began,) = await eventually(
            lambda: list(runner.home.glob("runner/*/broker/*/sandboxes/*/tmp/began")), 90
        )
        line.cut()
        await runner.until(connected=False)
        (seen,) = (await shop.get("sandboxes", "{ nodes { kind recorded observed unobservedReason } }"))[
            "nodes"
        ]
        began.with_name("go").touch()
        line.up = True

        (ticket,) = (await shop.rest("READY"))["tickets"]
        assert (seen["recorded"], seen["observed"]) == ("RUNNING", None)
        assert "runner is not connected" in seen["unobservedReason"]
        assert [each for each in await shop.events("retry_scheduled") if not each["ticketId"]] == [waiting]
        assert (await shop.results())[0].startswith("finished")
        assert shop.repository.read(ticket["branch"], "log") == b"once\n"
        await eventually(lambda: not list(runner.home.glob("runner/*/broker/*/sandboxes/*")))
        assert stack.settings.service_token.get_secret_value().encode() not in line.carried
        assert b"RunnerService" in line.carried

        async def mirrored():
            last = (await runner.facts())["lastRound"]
            return last["state"] != "NEVER" and last

        assert await eventually(mirrored) == {"state": "SYNCED", "files": 4, "reason": None}
        assert (tmp_path / "mirror/notes.txt").read_text() == "A note.\n"
        assert not (shop.repository.path / "notes.txt").exists()

        await shop.do("setMirrorFolder", "{ path }", path=str(tmp_path / "elsewhere"))
        (shop.repository.path / "totals.py").write_text("Not committed.")
        assert "Commit or stash" in str(await shop.refused("merge", "{ state }", ticket=shop.ticket_ids[0]))
        shop.repository.git("restore", ".")
        await shop.do("merge", "{ __typename }", ticket=shop.ticket_ids[0])
        assert (shop.repository.path / "notes.txt").read_text() == "A note.\n"
        assert "may not write there" in (await eventually(mirrored))["reason"]
        assert not (tmp_path / "elsewhere").exists()


@pytest.mark.long
async def test_a_picked_folder_a_second_replica_the_terminal_and_revocation(shop, stack, scope, tmp_path):
    developer = await shop.gateway.person(DEVELOPER, beside=shop.owner)
    other_id = (await shop.owner.ask('mutation { createProject(name: "q", repository: "runner") { id } }'))[
        "id"
    ]
    other_arguments = (
        "--project",
        "q",
        "--machine",
        "second",
        "--path",
        Repository.make(tmp_path / "q").path,
    )
    other = RunnerProcess(developer, shop.gateway.url, other_id, tmp_path / "other-home", *other_arguments)
    runner = runner_for(shop, "--browse", tmp_path, "--machine", "first", caller=developer)
    async with runner, other, replica_of(stack) as replica:
        box = main_box(shop, scope, replica)
        with pytest.raises(Refusal, match="no folder yet") as refusal:
            await box.start()
        assert refusal.value.code == ERROR_CODE_NO_RUNNER

        listed = await shop.get("runnerFolder", "{ folders { path isRepository } }", caller=developer)
        assert {"path": str(shop.repository.path), "isRepository": True} in listed["folders"]
        with pytest.raises(Problem, match="Only the person whose runner it is"):
            await shop.get("runnerFolder", "{ path }")
        for path, reason in {"/etc": "is not below", str(runner.home): "not a git repository"}.items():
            assert reason in str(
                await shop.refused("chooseRunnerFolder", "{ path }", caller=developer, path=path)
            )
        for _ in range(2):
            picked = await shop.do(
                "chooseRunnerFolder", "{ path }", caller=developer, path=str(shop.repository.path)
            )
            assert picked["path"] == str(shop.repository.path)

        plan = await shop.do("adoptRepository", "{ planId }")
        adopted = await shop.do("decideAdoption", "{ state steps { error } }", approve=True, **plan)
        assert adopted["state"] == "READY", adopted
        assert "BRANCHING.md" in shop.repository.changed(*shop.repository.branches())

        await box.start()
        assert await box.say("cat >note; cat note", stdin=once(b"forwarded")) == "forwarded"

        terminal = await asyncio.create_subprocess_exec(
            *(COMMAND, "terminal", "--project", "p"),
            env=signed_in(runner.home, shop.gateway.url, developer.token),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        screen, _ = await terminal.communicate(b"cat note; (exit 5)\n")
        assert (b"forwarded" in screen, terminal.returncode) == (True, 5)

        keys = (await developer.ask("{ tokens { nodes { id kind name } } }"))["nodes"]
        (key_id,) = [each["id"] for each in keys if (each["kind"], each["name"]) == ("DEVICE_KEY", "first")]
        await developer.ask("mutation($id: ID!) { revokeToken(id: $id) }", id=key_id)
        assert await runner.ended() == 1
        assert runner.said.endswith("has been revoked, or has expired.\n")
        with pytest.raises(Refusal, match="not connected"):
            await box.run("true")
        assert (await other.facts())["connected"]
        assert "Trying again" not in other.said

        await shop.owner.ask("mutation($id: ID!) { removeMember(accountId: $id) }", id=developer.account_id)
        assert await other.ended() == 1

    await main_box(shop, scope).remove()
    successor = runner_for(shop, "--path", shop.repository.path, "--machine", "first")
    successor.start()
    assert await successor.ended() == 1
    assert "lives on another runner, first" in successor.said
    await shop.do("releaseRunner")
    assert list(runner.home.glob("runner/*/broker/*/sandboxes/*"))
    async with successor:
        await eventually(lambda: not list(runner.home.glob("runner/*/broker/*/sandboxes/*")))


async def test_a_runner_with_a_token_ends_idle_sandboxes_and_ends_with_the_token(shop, scope):
    token = await shop.do("createToken", "{ id token }")
    caller, box = shop.gateway.caller(token["token"]), main_box(shop, scope)
    options = {"caller": caller, "TALLYWORKS_RUNNER_LINGER_S": "0"}
    async with (
        line_to(shop.gateway.url) as line,
        runner_for(shop, "--path", shop.repository.path, url=line.url, **options) as runner,
    ):
        assert "uses no image" in (await box.start()).notice
        assert psutil.Process(runner.process.pid).children()
        line.cut()
        await eventually(lambda: not psutil.Process(runner.process.pid).children(), 60)
        line.up = True
        await runner.until(connected=True)
        assert await box.states() == (pb.SANDBOX_STATE_RUNNING, pb.SANDBOX_STATE_STOPPED)
        await shop.owner.ask("mutation($id: ID!) { revokeToken(id: $id) }", id=token["id"])
        assert await runner.ended() == 1


async def test_a_runner_needs_a_sandbox_and_ends_its_processes_when_the_platform_stops(shop, stack, scope):
    unable = runner_for(shop, "--path", shop.repository.path, TALLYWORKS_BWRAP="false")
    unable.start()
    assert await unable.ended() == 1
    assert "No sandbox can start" in unable.said
    assert "Connected" not in unable.said

    async with AsyncExitStack() as cleanup:
        leaving = await start_gateway(Stack(stack.settings, cleanup))
        async with runner_for(shop, "--path", shop.repository.path, url=leaving.url) as runner:
            await main_box(shop, scope).start()
            assert psutil.Process(runner.process.pid).children()
            await cleanup.aclose()
            await eventually(lambda: not psutil.Process(runner.process.pid).children(), 60)


async def once(chunk):
    yield chunk


@asynccontextmanager
async def replica_of(stack):
    """A second broker, to which no runner attaches."""
    folder = stack.settings.data_dir / "replica"
    folder.mkdir()
    settings = stack.settings.model_copy(update={"broker_address": f"unix:{folder}/sock", "data_dir": folder})
    async with running("broker", settings, broker_service.start):
        channel = Channel(settings, "broker")
        yield BrokerServiceStub(channel)
        await channel.close()


def encoded(data):
    return base64.b64encode(data).decode()


async def register(caller, machine="laptop"):
    key = Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(forms.Encoding.DER, forms.PublicFormat.SubjectPublicKeyInfo)
    query = """mutation($machine: String!, $key: String!) {
        registerDeviceKey(machine: $machine, publicKey: $key) { id }
    }"""
    key_id = (await caller.ask(query, machine=machine, key=encoded(public)))["id"]

    def sign(project_id, age_s=0):
        at, nonce = int(time.time()) - age_s, new_id()
        signature = encoded(key.sign(statement(key_id, project_id, at, nonce)))
        return {"project": project_id, "key": key_id, "at": at, "nonce": nonce, "signature": signature}

    return sign


async def opens(gateway, permit):
    """Whether the broker then speaks. It begins as any HTTP/2 client does."""
    async with gateway.http.ws_connect("/runner", headers={"Authorization": f"Bearer {permit}"}) as socket:
        first = (await socket.receive()).data
    assert first.startswith(b"PRI * HTTP/2") if isinstance(first, bytes) else "UNAUTHENTICATED" in first
    return isinstance(first, bytes)


async def test_a_permit_opens_one_connection_in_its_time_and_nothing_else(shop, gateway):
    permit, late = [await shop.do("createRunnerPermit") for _ in range(2)]
    with pytest.raises(Problem, match="token is missing"):
        await gateway.caller(permit).ask("{ me { id } }")
    assert [await opens(gateway, each) for each in (permit, permit, shop.owner.token)] == [True, False, False]
    table = runners.permits.table
    await gateway.db.execute(table.update().values(expires_at=table.c.expires_at - runners.PERMIT_LIFETIME))
    assert not await opens(gateway, late)


async def test_a_signature_is_good_once_for_its_project_and_its_minute(shop, gateway):
    stranger, sign = gateway.caller(""), await register(shop.owner)
    signed = sign(shop.project_id)
    assert await opens(gateway, await stranger.ask(SIGN, **signed))
    outsider = await register(await gateway.person())
    for variables, reason in [
        (signed, "has been used"),
        (sign(shop.project_id, age_s=120), "clock"),
        (sign(shop.project_id, age_s=-120), "clock"),
        (sign("other") | {"project": shop.project_id}, "signature is wrong"),
        (sign(shop.project_id) | {"signature": "é"}, "signature is wrong"),
        (outsider(shop.project_id), "no such project"),
    ]:
        with pytest.raises(Problem, match=reason):
            await stranger.ask(SIGN, **variables)


async def test_a_new_key_ends_that_machines_old_one_and_its_permits_alone(shop, gateway):
    stranger = gateway.caller("")
    signs = [await register(shop.owner, machine) for machine in ("laptop", "desktop")]
    permits = [await stranger.ask(SIGN, **sign(shop.project_id)) for sign in signs]
    await register(shop.owner, "laptop")
    assert [await opens(gateway, permit) for permit in permits] == [False, True]
    with pytest.raises(Problem, match="revoked"):
        await stranger.ask(SIGN, **signs[0](shop.project_id))


def test_only_a_public_key_is_accepted():
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(forms.Encoding.DER, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    for text in (encoded(private), encoded(key.private_bytes_raw()), "", "é"):
        with pytest.raises(Refusal, match="only the public half"):
            runners.parse_public_key(text)


async def test_a_browsers_terminal_is_recorded_and_ends_with_its_access(shop, gateway, scope):
    await shop.do("updateProject", "{ id }", repository=str(shop.repository.path))
    developer, box = await gateway.person(DEVELOPER, beside=shop.owner), main_box(shop, scope)
    viewer = await gateway.person(DEVELOPER - 1, beside=shop.owner)

    def connect(caller):
        headers = {"Cookie": f"tallyworks={caller.token}", "Origin": gateway.url}
        return gateway.http.ws_connect(f"/terminal/{shop.project_id}?columns=101&rows=33", headers=headers)

    async def until(socket, text):
        screen = b""
        while text not in screen:
            screen += await socket.receive_bytes()

    for caller, code in ((viewer, "FORBIDDEN"), (developer, "CONFLICT")):
        async with connect(caller) as socket:
            assert (await socket.receive_json())["error"]["code"] == code
    await box.start()
    async with connect(developer) as socket:
        await socket.send_bytes(b"echo $$ >pid; stty size\n")
        await until(socket, b"33 101")
        await socket.send_json({"columns": 50, "rows": 20})
        await socket.send_bytes(b"stty size\n")
        await until(socket, b"20 50")
        await shop.owner.ask("mutation($id: ID!) { removeMember(accountId: $id) }", id=developer.account_id)
        while isinstance(last := (await socket.receive()).data, bytes):
            pass
    assert "UNAUTHENTICATED" in last
    await box.until("! kill -0 $(cat pid)")
    (session,) = (await shop.get("terminalSessions", "{ nodes { person closedAt } }"))["nodes"]
    assert (session["person"], bool(session["closedAt"])) == (f"person-{developer.account_id}", True)
