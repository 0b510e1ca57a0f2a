"""What holds for containers alone: the engine, its images and volumes, and the firewall."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
from aiodocker import Docker
from hypothesis import given
from hypothesis import strategies as st

from support.podman import IMAGE
from support.sandboxes import provide_programs
from tallyworks.broker.backend import Job
from tallyworks.broker.choice import choose
from tallyworks.broker.docker.backend import Containers
from tallyworks.broker.shells.lanes import before_mark
from tallyworks.broker.spec import effective
from tallyworks.broker.streams import Excerpt
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, SandboxSpec
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_SANDBOX

RECORD = pb.SandboxRecord(id="one", project_id="project")


@pytest.fixture
async def engine(podman, monkeypatch):
    for name, value in podman.variables.items():
        monkeypatch.setenv(name, value)
    async with Docker(podman.address) as client:
        yield client


@asynccontextmanager
async def started(installation_id=None, **decision):
    backend = Containers(installation_id or new_id())

    async def say(script, **options):
        said = Excerpt(100_000, 0)
        await backend.run(RECORD.id, Job(pb.Command(script=script), 20, said.write, **options))
        return said.parts()[0].decode().strip()

    try:
        await backend.start(RECORD, effective(SandboxSpec(**decision)))
        yield say
    finally:
        await backend.close()


async def containers_of(engine, installation_id):
    filters = json.dumps({"label": [f"tallyworks.installation={installation_id}"]})
    return await engine.containers.list(all=True, filters=filters)


async def test_volumes_that_belong_to_root_are_handed_over_and_only_own_leftovers_go(engine):
    """Podman hands a volume to its first user, where Docker leaves it to root."""
    ours, theirs = new_id(), new_id()
    for installation_id in (ours, theirs):
        config = {
            "Image": IMAGE,
            "Cmd": ["true"],
            "Labels": {"tallyworks.installation": installation_id},
            "HostConfig": {"Binds": [f"tallyworks-{ours}-one-project:/project"], "NetworkMode": "none"},
        }
        leftover = await engine.containers.create(config)
    await leftover.start()
    await leftover.wait()

    async with started(ours) as say:
        assert await say("touch file; stat -c %u . file; git var GIT_AUTHOR_IDENT | cut -c-7") == (
            "1000\n1000\nSandbox"
        )
    assert [len(await containers_of(engine, each)) for each in (ours, theirs)] == [0, 1]


@pytest.mark.parametrize("kind", ["bubblewrap", "podman"])
async def test_an_old_package_cache_goes_once_its_project_has_no_sandbox(
    kind, tmp_path, monkeypatch, request
):
    provide_programs()
    for name, value in (request.getfixturevalue("podman").variables if kind == "podman" else {}).items():
        monkeypatch.setenv(name, value)
    backend, record = (
        choose(tmp_path, new_id()),
        pb.SandboxRecord(id="project-ticket-1", project_id="project"),
    )
    tomorrow = datetime.now(UTC) + timedelta(1)

    async def was_there():
        await backend.start(record, effective(SandboxSpec()))
        job = Job(pb.Command(script="mkdir /cache/pip"), 20, Excerpt(0, 0).write)
        return bool((await backend.run(record.id, job)).exit_code)

    try:
        await was_there()
        await backend.stop(record.id)
        await backend.drop_caches(tomorrow)
        await backend.remove(record.id)
        await backend.expire_caches()
        assert await was_there()
        await backend.remove(record.id)
        await backend.drop_caches(tomorrow)
        assert not await was_there()
    finally:
        await backend.close()


async def test_egress_reaches_the_outside_and_not_the_host(engine, podman, monkeypatch):
    """The engine's network is the test's own, and so is each of these addresses in it."""
    outside, opened, private, gateway = "203.0.113.7", "10.7.0.1", "10.8.0.1", "10.88.0.1"
    for address in (outside, opened, private):
        podman.in_network(subprocess.run, ["ip", "address", "add", address, "dev", "lo"], check=True)
    monkeypatch.setenv("TALLYWORKS_EGRESS_NETWORKS", "10.7.0.0/16,169.254.0.0/16")
    installation_id = new_id()
    with podman.in_network(socket.create_server, ("0.0.0.0", 0)) as listener:
        async with started(installation_id, network=NETWORK_EGRESS) as say:
            knock = f"(: </dev/tcp/$address/{listener.getsockname()[1]}) 2>/dev/null && echo $address"
            reached = await say(f"for address in {outside} {opened} {private} {gateway}; do {knock}; done")
            (guard,) = [c for c in await containers_of(engine, installation_id) if "-guard-" in c["Names"][0]]
            rules = ""
            async with (await guard.exec(["iptables-save"])).start() as stream:
                while message := await stream.read_out():
                    rules += message.data.decode()
            assert "denied" in await say("printf '*filter\\nCOMMIT\\n' | iptables-restore")
    assert reached.split() == [outside, opened]
    assert 0 < rules.index("-d 169.254.0.0/16 -j REJECT") < rules.index("-d 169.254.0.0/16 -j ACCEPT")
    assert ":INPUT DROP" in rules
    assert await containers_of(engine, installation_id) == []


@pytest.fixture
async def empty_registry(podman):
    async def refuse(reader, writer):
        writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    listener = podman.in_network(socket.create_server, ("127.0.0.1", 0))
    async with await asyncio.start_server(refuse, sock=listener):
        yield f"127.0.0.1:{listener.getsockname()[1]}"


async def test_an_image_that_cannot_be_pulled_is_named(engine, empty_registry, monkeypatch):
    image = f"{empty_registry}/nothing:1"
    with pytest.raises(Refusal, match=f"The image {image} cannot be pulled") as refusal:
        async with started(image=image):
            pass
    assert refusal.value.code == ERROR_CODE_NO_SANDBOX

    monkeypatch.setenv("TALLYWORKS_GUARD_IMAGE", image)
    async with started() as say:
        said = await say("tail -n +2 /proc/net/route; echo ran", setup=True)
    assert said.startswith("ran\n\n[Setup ran offline.")
    assert "TALLYWORKS_GUARD_IMAGE" in said


def doctor(**variables):
    variables |= {"PATH": os.defpath, "TALLYWORKS_SANDBOX": "auto", "TALLYWORKS_BWRAP": "false"}
    printed = subprocess.check_output([sys.executable, "-m", "tallyworks.broker.doctor"], env=variables)
    return {check["name"]: check for check in json.loads(printed)}


def test_without_bubblewrap_the_engine_is_chosen(podman):
    checks = doctor(**podman.variables)
    assert checks["sandbox"]["detail"].startswith("Podman ")
    assert {name for name, check in checks.items() if check["ok"]} == {
        *("sandbox", "egress", "CPU limit", "memory limit", "process limit")
    }


def test_with_neither_both_remedies_are_given(tmp_path):
    (check,) = doctor(TALLYWORKS_DOCKER_HOST=f"unix://{tmp_path}/none").values()
    assert (check["ok"], check["required"]) == (False, True)
    assert "Start Docker or Podman" in check["detail"]
    assert "apt install bubblewrap" in check["detail"]


@given(st.text("~ab", max_size=12), st.integers(0, 16))
def test_output_is_held_back_only_where_the_mark_may_begin(text, arrived):
    mark = b"~aba"
    whole = text.encode() + mark
    data = whole[:arrived]
    safe = before_mark(data, mark)
    assert safe <= whole.index(mark)
    assert mark.startswith(data[safe : safe + len(mark)])
