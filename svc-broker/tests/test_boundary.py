"""The contract of a sandbox's limits, network and privacy, on every back end."""

import asyncio
import os
import socket

import pytest

from tallyworks.broker.bubblewrap.limits import Limits
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, Commands, SandboxSpec

needs_egress = pytest.mark.skipif(not os.access("/dev/net/tun", os.W_OK), reason="/dev/net/tun is closed")
needs_cgroups = pytest.mark.skipif(len(Limits("").parents) < 3, reason="cgroups are not writable")

DEFAULT_ROUTES = 'awk \'$2 == "00000000" && $8 == "00000000"\' /proc/net/route | wc -l'
# In Perl, which git brings to every machine. The numbers are those of AF_INET, SOL_SOCKET and the like.
SERVE = r"""perl -e '
    socket(my $server, 2, 1, 0); bind($server, pack("Sna4x8", 2, 8000, "\x7f\0\0\1")); listen($server, 5);
    while (accept(my $client, $server)) { print $client "served" }
' &"""
KNOCK = r"""perl -e '
    my ($port, $device, @addresses) = @ARGV;
    for my $address (@addresses) { for my $bound ("", $device) {
        socket(my $client, 2, 1, 0);
        setsockopt($client, 1, 25, $bound);
        setsockopt($client, 1, 21, pack("qq", 0, 100000));
        connect($client, pack("SnC4x8", 2, $port, split(/\./, $address)));
    } }
' "$@"
"""
FILL = "$|=1; while ($count < 80 && defined(my $child = fork)) { $child or sleep; $count++ } print $count"


async def test_commands_have_no_privilege_and_few_places_to_write(box):
    status = await box.say("grep -E '^(Cap(Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status | cut -f2")
    assert [int(value, 16) for value in status.split()] == [0, 0, 0, 1]
    places = "/ /usr /etc /dev /proc/sys/kernel/core_pattern /project /tmp /cache ~"
    writable = await box.say(f"for place in {places}; do [ ! -w $place ] || echo $place; done")
    assert writable.split() == ["/project", "/tmp", "/cache", "/home/sandbox"]


async def test_no_setting_of_the_platform_is_inside(box, stack):
    seen = await box.say("env; cat /proc/*/environ /proc/*/cmdline; true")
    assert "TALLYWORKS" not in seen
    assert stack.settings.service_token.get_secret_value() not in seen


async def test_only_the_package_cache_is_shared_and_not_with_gates_or_other_projects(
    box, new_box, scope, decide, runner
):
    await box.say('mkdir "$PIP_CACHE_DIR"; touch "$PIP_CACHE_DIR/wheel" a ~/b /tmp/c /dev/shm/d')

    async def files_in(other):
        await other.start()
        return await other.say("find /project ~ /tmp /dev/shm /cache -type f ! -path '*/.config/*'")

    assert await files_in(new_box("two")) == "/cache/pip/wheel"
    assert await files_in(new_box("one", pb.SANDBOX_KIND_GATE)) == ""
    if not runner:  # which has only one project
        scope.project_id = new_id()
        await decide()
        assert await files_in(new_box()) == ""


@needs_cgroups
async def test_too_much_memory_ends_the_command_and_not_the_sandbox(box, decide):
    await decide(sandbox=SandboxSpec(memory_mib=64))
    await box.start()
    assert (await box.run("head -c 300M /dev/zero | tail")).ending == pb.ENDING_OUT_OF_MEMORY
    assert (await box.run("kill -9 $$")).ending == pb.ENDING_EXITED


@needs_cgroups
async def test_the_process_and_cpu_limits_bite(box, decide):
    await decide(sandbox=SandboxSpec(processes=40, cpus=1))
    await box.start()
    assert await box.say("nproc") == "1"
    assert 28 <= int(await box.say('perl -e "$1"', FILL)) < 40


@needs_cgroups
async def test_a_sandbox_that_is_full_of_processes_makes_room(box, decide):
    await decide(sandbox=SandboxSpec(processes=40))
    await box.start()
    first = box.call('exec perl -e "$1; sleep"', FILL, keep_bytes=0)
    await anext(first)
    assert "process limit" in await box.say("true")
    assert (await anext(first)).result.exit_code == 137


async def test_there_is_no_network_but_the_sandboxs_own_loopback(box):
    assert await box.say(DEFAULT_ROUTES) == "0"
    await box.say(SERVE)
    await box.until("(: </dev/tcp/127.0.0.1/8000)")
    assert await box.say("cat </dev/tcp/127.0.0.1/8000") == "served"


@needs_egress
async def test_setup_alone_has_egress_and_leaves_only_files(box, decide):
    script = f"{DEFAULT_ROUTES}; touch began; until [ -e go ]; do sleep 0.02; done; sleep 600 &"
    await decide(commands=Commands(setup=script))
    setup = asyncio.create_task(box.say(None))
    await box.until("[ -e began ]")
    assert await box.say(f"{DEFAULT_ROUTES}; touch go") == "0"
    assert await setup == "1"
    assert "sleep" not in await box.say("cat /proc/*/comm; true")


async def test_the_setup_command_is_read_each_time(box, decide):
    assert await box.say(None) == ""
    await decide(commands=Commands(setup="echo new; exit 4"))
    result = await box.run(None)
    assert (result.exit_code, result.head[:4]) == (4, b"new\n")


@needs_egress
async def test_egress_does_not_reach_the_hosts_loopback(box, decide, backend, request):
    await decide(sandbox=SandboxSpec(network=NETWORK_EGRESS))
    await box.start()
    assert await box.say(DEFAULT_ROUTES) == "1"
    await box.say(SERVE)
    await box.until("(: </dev/tcp/127.0.0.1/8000)")
    if backend == "podman":
        listener = request.getfixturevalue("podman").in_network(socket.create_server, ("127.0.0.1", 0))
        device, gateway = "eth0", "10.88.0.1"
    else:
        listener = socket.create_server(("127.0.0.1", 0))
        device, gateway = "tap0", "10.0.2.2"
    with listener:
        await box.say(KNOCK, str(listener.getsockname()[1]), device, "127.0.0.1", gateway)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
