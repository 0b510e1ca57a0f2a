"""What every back end must do, through gRPC against a broker process.

It is one module, so that each back end is started once.
"""

import asyncio
import hashlib
import itertools
import os
import signal
import socket
from contextlib import suppress
from dataclasses import replace

import asyncpg
import psutil
import pytest

from support.fixtures import new_scope
from support.sandboxes import Box
from tallyworks.broker.bubblewrap.limits import Limits
from tallyworks.broker.sandboxes import id_of
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, Commands, SandboxSpec
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, ERROR_CODE_NOT_FOUND

# Commands

MIB = 1024 * 1024
# For what the broker decides before any back end is asked.
on_one_back_end = pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)


@pytest.fixture(scope="module")
async def shared(stack, enter_project):
    scope = new_scope()
    decide = enter_project(scope)
    ref = pb.SandboxRef(project_id=scope.project_id, kind=pb.SANDBOX_KIND_TICKET, name="shared")
    box = Box(stack.client("broker"), scope, ref)
    yield box, decide
    await box.remove()


@pytest.fixture
async def box(shared):
    """One for most tests, since a container takes far longer to start than they take to run."""
    box, decide = shared
    await decide()
    await box.start()
    await box.say("rm -rf ./*")
    return replace(box, id_prefix=new_id())


async def chunks(chunk, times=1):
    for _ in range(times):
        yield chunk


@pytest.mark.parametrize(
    ("script", "exit_code", "output"),
    [
        ("pwd; echo error >&2; echo out >/dev/stdout; exit 3", 3, b"/project\nerror\nout\n"),
        ("cat", 0, b""),
        ("", 0, b""),
        ("[ ! -p /dev/stdin ] && env | grep -c ^HOME=; env >/dev/null", 0, b"1\n"),
        ("printf '~'; printf '~0' >&2; kill 0", 143, b"~~0"),
        ("yes | head -1", 0, b"y\n"),
        (r"printf 'a\0\377'", 0, b"a\0\xff"),
        ("true\nnonesuch", 127, b"bash: line 2: nonesuch: command not found\n"),
        ("kill -9 $$", 137, b""),
        ("cat <<'END'\n$x 'é'\nEND", 0, "$x 'é'\n".encode()),
        ("echo $# $CI $PAGER $GIT_EDITOR; printf é | wc -m", 0, b"0 true cat true\n1\n"),
    ],
)
async def test_a_command_gives_its_exit_code_and_merged_output(box, script, exit_code, output):
    expected = pb.ExecResult(
        ending=pb.ENDING_EXITED, exit_code=exit_code, head=output, total_bytes=len(output)
    )
    assert await box.run(script) == expected


async def test_large_scripts_and_arguments_arrive_as_they_are(box):
    arguments = ["", "-n", "$(touch x) `y` \\ * \n\n", "it's é\r\n\x01\x7f" * 30_000]
    script = f"# {'x' * 300_000}\n" + r"""printf '%s\0' "$@" """
    result = await box.run(script, *arguments, keep_bytes=MIB)
    assert result.head.decode().split("\0")[:-1] == arguments


async def test_no_short_run_of_special_characters_is_changed_on_the_way(box):
    arguments = ["".join(run) for run in itertools.product("\\\"'`$!*{ \n\x01\x7fé", repeat=3)]
    result = await box.run(r"""printf '%s\0' "$@" """, *arguments)
    assert result.head.decode().split("\0")[:-1] == arguments


@on_one_back_end
async def test_a_nul_character_is_refused(box):
    with pytest.raises(Refusal, match="NUL") as refusal:
        await box.run("echo", "a\0b")
    assert refusal.value.code == ERROR_CODE_INVALID


@pytest.mark.parametrize(
    ("text", "keep_bytes", "head", "tail"),
    [("0123456789", 10, b"0123456789", b""), ("0123456789a", 10, b"01234", b"6789a"), ("abc", 1, b"a", b"")],
)
async def test_only_output_beyond_the_limit_loses_its_middle(box, text, keep_bytes, head, tail):
    result = await box.run('printf %s "$1"', text, keep_bytes=keep_bytes)
    assert (result.head, result.tail, result.total_bytes) == (head, tail, len(text))


async def test_streamed_output_leaves_the_end_of_the_errors_in_the_result(box):
    frames = [frame async for frame in box.call("echo out; seq 5000 >&2", keep_bytes=0)]
    assert b"".join(frame.output for frame in frames) == b"out\n"
    assert len(frames[-1].result.head) == 4096
    assert frames[-1].result.head.endswith(b"\n5000\n")


async def test_large_input_and_output_wait_for_a_slow_reader(box):
    block, sent, reading = bytes(range(256)) * 1024, 0, False

    async def until_read():
        nonlocal sent
        while not reading and sent * len(block) < 200 * MIB:
            sent += 1
            yield block

    stream, before = box.call("touch began; cat", stdin=until_read(), keep_bytes=0), None
    await box.until("[ -e began ]")
    while sent != before:
        before = sent
        await asyncio.sleep(0.3)
    assert sent * len(block) < 200 * MIB
    reading, digest = True, hashlib.sha256()
    async for frame in stream:
        digest.update(frame.output)
    assert frame.result.ending == pb.ENDING_EXITED
    assert digest.digest() == hashlib.sha256(block * sent).digest()


async def test_a_command_need_not_read_its_input(box):
    assert await box.say("head -c 2", stdin=chunks(b"x" * MIB, 20)) == "xx"


async def test_a_background_job_outlives_its_command_and_may_go_on_writing(box):
    job = "until [ -e go ]; do sleep 0.02; done; head -c 1000000 /dev/zero && touch wrote; sleep 600"
    pid = await box.say('setsid bash -c "$1" & echo $!', job)
    await box.say("touch go")
    await box.until("[ -e wrote ]")
    await box.say('kill "$1"', pid)


async def test_a_background_job_that_never_stops_writing_does_not_hold_its_command(box):
    assert (await box.run("yes & echo $! >pid; sleep 0.05")).ending == pb.ENDING_EXITED
    assert await box.say("kill $(cat pid) && echo alone") == "alone"


async def test_a_timeout_kills_the_whole_tree_and_nothing_else(box):
    other = await box.say("sleep 600 & echo $!")
    script = "(env -i setsid sleep 600 & echo $! >orphan); trap '' TERM; echo started; yes"
    result = await box.run(script, timeout_s=1, keep_bytes=20)
    assert (result.ending, result.head, len(result.tail)) == (pb.ENDING_TIMED_OUT, b"started\ny\n", 10)
    await box.until("! kill -0 $(cat orphan)")
    await box.say('kill -0 "$1"', other)


async def test_a_command_that_kills_all_it_can_leaves_the_sandbox_usable(box):
    await box.run(
        "kill -9 -1; kill -STOP 1; kill -INT 1; for f in /proc/1/fd/*; do echo junk >$f; done; kill 0"
    )
    assert await box.say("echo fine") == "fine"


async def test_commands_run_side_by_side(box):
    script = "touch $1; until [ $(ls | wc -l) = 8 ]; do sleep 0.1; done; echo $1"
    numbers = [str(number) for number in range(8)]
    assert await asyncio.gather(*(box.say(script, number) for number in numbers)) == numbers


async def test_a_repeated_id_gets_the_first_result_even_after_removal(new_box):
    box = new_box(kind=pb.SANDBOX_KIND_PROJECT)
    await box.start()
    script = "echo once >>log; sleep 0.2; cat log"
    assert await asyncio.gather(*(box.say(script, exec_id="a") for _ in range(3))) == ["once"] * 3
    await box.remove()
    assert await box.say(script, exec_id="a") == "once"


async def test_a_repeat_of_a_streamed_command_is_unknown(box):
    await box.run("echo once >>log", exec_id="a", keep_bytes=0)
    assert (await box.run("echo once >>log", exec_id="a", keep_bytes=0)).ending == pb.ENDING_UNKNOWN
    assert await box.say("cat log") == "once"


@pytest.mark.parametrize("keep_bytes", [0, 100])
async def test_a_command_goes_on_when_its_caller_vanishes(box, keep_bytes):
    script = "touch began; until [ -e go ]; do sleep 0.02; done; head -c 8M /dev/zero && touch ended"
    stream = box.call(script, keep_bytes=keep_bytes)
    await box.until("[ -e began ]")
    stream.cancel()
    await box.say("touch go")
    await box.until("[ -e ended ]")


async def test_input_that_is_cut_short_never_looks_complete(box):
    async def half():
        yield b"half"
        await asyncio.Future()

    stream = box.call("cat >part && mv part whole", stdin=half(), exec_id="a")
    await box.until("[ -s part ]")
    stream.cancel()
    assert (await box.run("", exec_id="a")).ending == pb.ENDING_UNKNOWN
    assert await box.say("ls") == "part"


async def test_a_command_with_all_its_input_goes_on_when_its_caller_vanishes(box):
    script = "cat >part; touch read; until [ -e go ]; do sleep 0.02; done; cat part"
    stream = box.call(script, stdin=chunks(b"all"), exec_id="a")
    await box.until("[ -e read ]")
    stream.cancel()
    await box.say("touch go")
    assert await box.say("", exec_id="a") == "all"


async def test_a_command_may_print_its_environment(box):
    assert (await box.say("env; cat /proc/*/cmdline 2>&1; echo; echo end")).endswith("\nend")


async def test_a_terminal_has_a_size_job_control_and_an_exit_code(box):
    terminal = box.terminal(columns=91, rows=17)
    await terminal.type("stty size\n", until="17 91")
    await terminal.resize(columns=40, rows=30)
    await terminal.type("until stty size | grep '30 40'; do :; done; echo re$?sized\n", until="re0sized")
    await terminal.type("sh -c 'echo sle$?ping; exec sleep 600'\n", until="sle0ping")
    await terminal.type("\x03", until="sandbox:/project$ ")
    await terminal.type("exit 7\n")
    assert await terminal.result() == (pb.ENDING_EXITED, 7)


async def test_a_terminal_whose_caller_vanishes_ends_with_its_jobs(box):
    terminal = box.terminal(columns=80, rows=24)
    await terminal.type("sleep 600 & echo $! >pid; echo sta$?rted\n", until="sta0rted")
    terminal.stream.cancel()
    await box.until("! kill -0 $(cat pid)")


@pytest.mark.parametrize(("ending", "files"), [("ROLLBACK", "ran"), ("COMMIT", "")])
async def test_a_command_waits_for_its_claim_and_runs_only_if_it_wins(box, stack, ending, files):
    key = (id_of(box.ref), f"{box.id_prefix}x")
    rival = await asyncpg.connect(stack.settings.database_url.get_secret_value())
    await rival.execute("BEGIN")
    await rival.execute("INSERT INTO broker.execs (sandbox_id, exec_id) VALUES ($1, $2)", *key)
    running = asyncio.create_task(box.run("touch ran", exec_id="x"))
    await asyncio.sleep(0.3)
    assert await box.say("ls") == ""

    await rival.execute(ending)
    await rival.close()
    await running
    assert await box.say("ls") == files


# Life

RUNNING, STOPPED = pb.SANDBOX_STATE_RUNNING, pb.SANDBOX_STATE_STOPPED
# A process may end between the listing and the reading.
SLEEPERS = "cat /proc/*/comm 2>/dev/null | grep -cx sleep || true"


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def is_a_sandboxs(process):
    with suppress(psutil.NoSuchProcess):
        return process.uids().real == 1000


async def test_starting_again_disturbs_nothing(box):
    pid = await box.say("sleep 600 & echo $!")
    for sandbox in await asyncio.gather(box.start(), box.start()):
        assert (sandbox.recorded, sandbox.observed) == (RUNNING, RUNNING)
    await box.say('kill -0 "$1"', pid)


async def test_stopping_ends_processes_and_keeps_files(new_box):
    box = new_box()
    await box.start()
    await box.say("echo a >a; echo b >~/b; echo c >/tmp/c; setsid sleep 600 &")
    flying = asyncio.create_task(box.run("touch began; sleep 600"))
    await box.until("[ -e began ]")
    await box.stop()
    assert (await flying).ending == pb.ENDING_UNKNOWN
    assert await box.states() == (STOPPED, STOPPED)
    assert (await box.say(f"ls; cat ~/b /tmp/c; {SLEEPERS}")).split() == ["a", "began", "b", "c", "0"]
    assert await box.states() == (RUNNING, RUNNING)


async def test_removing_deletes_files_and_results_and_can_be_repeated(new_box):
    box = new_box()
    await box.start()
    await box.say("touch a ~/b /tmp/c", exec_id="a")
    await box.remove()
    await box.remove()
    assert await box.states() is None
    assert (await box.run("echo ran", exec_id="a")).ending == pb.ENDING_SANDBOX_MISSING
    await box.start()
    assert await box.say("ls; ls ~; ls /tmp; echo ran", exec_id="a") == "ran"


@on_one_back_end
async def test_more_than_a_ceiling_is_refused(new_box, decide):
    await decide(sandbox=SandboxSpec(memory_mib=16385))
    box = new_box()
    with pytest.raises(Refusal, match=r"memory_mib.*16384") as refusal:
        await box.start()
    assert refusal.value.code == ERROR_CODE_INVALID
    assert await box.states() is None


@on_one_back_end
async def test_another_workspace_cannot_start_a_projects_sandbox(new_box, scope):
    scope.workspace_id = new_id()
    with pytest.raises(Refusal) as refusal:
        await new_box().start()
    assert refusal.value.code == ERROR_CODE_NOT_FOUND


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "terminated"])
async def test_a_restart_keeps_files_and_results_and_runs_nothing_twice(
    new_box, process, runner, backend, request, number
):
    process = runner or process
    box = new_box("main", pb.SANDBOX_KIND_PROJECT)
    await box.start()
    await box.say("setsid sleep 600 & echo done", exec_id="finished")
    script = "echo once >>log; sleep 600"
    flying = asyncio.create_task(box.run(script, exec_id="flying"))
    await box.until("[ -s log ]")
    parent = request.getfixturevalue("podman") if backend == "podman" else process.process
    started = psutil.Process(parent.pid).children(recursive=True)
    if backend == "podman":
        started = [each for each in started if is_a_sandboxs(each)]
    assert started

    await process.end(number)
    await asyncio.gather(flying, return_exceptions=True)
    async with asyncio.timeout(30):
        while any(map(is_alive, started)):
            await asyncio.sleep(0.02)

    process.start()
    if runner:
        await runner.until(connected=True)
    assert await box.states() == (RUNNING, STOPPED)
    assert (await box.run(script, exec_id="flying")).ending == pb.ENDING_UNKNOWN
    assert await box.say("false", exec_id="finished") == "done"
    assert (await box.say(f"cat log; {SLEEPERS}")).split() == ["once", "0"]


# Limits, network and privacy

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
    new_box, scope, decide, runner
):
    box = new_box()
    await box.start()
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
async def test_too_much_memory_ends_the_command_and_not_the_sandbox(new_box, decide):
    box = new_box()
    await decide(sandbox=SandboxSpec(memory_mib=64))
    await box.start()
    assert (await box.run("head -c 150M /dev/zero | tail")).ending == pb.ENDING_OUT_OF_MEMORY
    assert (await box.run("kill -9 $$")).ending == pb.ENDING_EXITED


@needs_cgroups
async def test_the_process_and_cpu_limits_bite_and_a_full_sandbox_makes_room(new_box, decide, backend):
    box = new_box()
    await decide(sandbox=SandboxSpec(processes=40, cpus=1))
    await box.start()
    # The stand-in for a node does not limit CPUs.
    assert await box.say("nproc") == "1" or backend == "kubernetes"
    first = box.call('exec perl -e "$1; sleep"', FILL, keep_bytes=0)
    assert 28 <= int((await anext(first)).output) < 40
    assert "process limit" in await box.say("true")
    assert (await anext(first)).result.exit_code == 137


async def test_there_is_no_network_but_the_sandboxs_own_loopback(box):
    assert await box.say(DEFAULT_ROUTES) == "0"
    await box.say(SERVE)
    await box.until("(: </dev/tcp/127.0.0.1/8000)")
    assert await box.say("cat </dev/tcp/127.0.0.1/8000") == "served"


@needs_egress
async def test_setup_alone_has_egress_and_leaves_only_files(new_box, decide):
    box = new_box()
    await box.start()
    script = f"{DEFAULT_ROUTES}; touch began; until [ -e go ]; do sleep 0.02; done; sleep 600 &"
    await decide(commands=Commands(setup=script))
    setup = asyncio.create_task(box.say(None))
    await box.until("[ -e began ]")
    assert await box.say(f"{DEFAULT_ROUTES}; touch go") == "0"
    assert await setup == "1"
    assert "sleep" not in await box.say("cat /proc/*/comm; true")


@on_one_back_end
async def test_the_setup_command_is_read_each_time(new_box, decide):
    box = new_box()
    await box.start()
    assert await box.say(None) == ""
    await decide(commands=Commands(setup="echo new; exit 4"))
    result = await box.run(None)
    assert (result.exit_code, result.head[:4]) == (4, b"new\n")


@needs_egress
async def test_egress_does_not_reach_the_hosts_loopback(new_box, decide, backend, request):
    box = new_box()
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
