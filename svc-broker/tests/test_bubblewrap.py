"""What holds for bubblewrap alone: the host's files and toolchains, and machines that lack something."""

import asyncio
import ipaddress
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest

from support.metering import eventually
from support.sandboxes import provide_programs
from tallyworks.broker.backend import Job
from tallyworks.broker.bubblewrap.backend import Bubblewrap
from tallyworks.broker.spec import DEFAULTS, effective
from tallyworks.broker.streams import Excerpt
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, Commands, SandboxSpec
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_SANDBOX

RECORD = pb.SandboxRecord(id="one", project_id="project")


@pytest.fixture(scope="module")
def backend():
    return "bubblewrap"


@pytest.fixture(scope="module")
def variables():
    return {"TALLYWORKS_SLIRP4NETNS": "/nonexistent/slirp4netns"}


@pytest.fixture
def folder(box, stack):
    return next(stack.settings.data_dir.glob(f"broker/*/sandboxes/{box.ref.project_id}-*"))


@pytest.fixture
def home(monkeypatch):
    """Not under /tmp, of which a sandbox has its own."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        monkeypatch.setenv("HOME", name)
        for variable in ("PYENV_ROOT", "NVM_DIR", "RUSTUP_HOME"):
            monkeypatch.delenv(variable, raising=False)
        yield Path(name)


@asynccontextmanager
async def direct(data_dir, spec=DEFAULTS, *, cgroups=True):
    """A sandbox of another installation, made from this process's environment."""
    provide_programs()
    backend = Bubblewrap(data_dir, new_id())
    if not cgroups:
        backend.limits.parents.clear()

    async def say(script):
        said = Excerpt(100_000, 0)
        await backend.run(RECORD.id, Job(pb.Command(script=script), 20, said.write))
        return said.parts()[0].decode().strip()

    try:
        await backend.start(RECORD, spec)
        yield say
    finally:
        await backend.close()


async def test_files_belong_to_the_user(box, folder):
    await box.say("mkdir out; echo a >out/a.txt")
    assert (folder / "project/out/a.txt").stat().st_uid == os.getuid()


async def test_removal_takes_locked_and_deep_folders_and_follows_no_link(box, folder, tmp_path):
    kept = tmp_path / "kept"
    kept.touch(0o400)
    script = """
        mkdir -p $(printf 'd/%.0s' {1..2500}) locked/in
        ln -s "$1" locked/folder; ln -s "$1/kept" locked/file
        chmod 0 locked/in locked /project ~
    """
    await box.say(script, str(tmp_path))
    await box.stop()
    await box.say("true")
    await box.remove()
    assert not folder.exists()
    await eventually(lambda: not list(folder.parent.glob("spare-*")))
    assert kept.stat().st_mode & 0o777 == 0o400


async def test_a_slow_deletion_holds_nobody_up_and_the_next_broker_finishes_it(tmp_path, monkeypatch):
    sandboxes = tmp_path / "broker/ours/sandboxes"
    (sandboxes / "one/project").mkdir(parents=True)
    (tmp_path / "rm").write_text("#!/bin/sh\nexec sleep 600\n")
    (tmp_path / "rm").chmod(0o755)
    with monkeypatch.context() as slow:
        slow.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        first = Bubblewrap(tmp_path, "ours")
        await first.remove("one")
        assert await first.existing() == set()
        await first.close()

    second = Bubblewrap(tmp_path, "ours")
    (left,) = await second.existing()
    await second.remove(left)
    await eventually(lambda: not list(sandboxes.iterdir()))


async def test_lost_files_are_reported_and_starting_makes_new_ones(box, folder):
    shutil.rmtree(folder)
    assert await box.states() == (pb.SANDBOX_STATE_RUNNING, pb.SANDBOX_STATE_MISSING)
    assert (await box.run("true")).ending == pb.ENDING_SANDBOX_MISSING
    await box.start()
    await box.say("touch a")


def init_of(process):
    return next(each for each in process.descendants() if each.name() == "init")


async def test_a_sandbox_that_dies_is_started_again(box, process):
    flying = asyncio.create_task(box.run("touch began; sleep 600"))
    await box.until("[ -e began ]")
    init_of(process).kill()
    assert (await flying).ending == pb.ENDING_UNKNOWN
    assert await box.say("ls") == "began"


async def test_a_timeout_holds_when_the_sandbox_does_not_cooperate(box, process):
    init_of(process).suspend()
    assert (await box.run("true", timeout_s=1)).ending == pb.ENDING_TIMED_OUT
    assert await box.say("echo back") == "back"


async def test_after_a_crash_only_this_installations_leftovers_go(box, folder, process, stack):
    leftover = folder.with_name("abc-ticket-unrecorded")
    (leftover / "project").mkdir(parents=True)
    async with direct(stack.settings.data_dir) as say:
        pid = await say("touch theirs; sleep 600 & echo $!")
        await process.end(signal.SIGKILL)
        process.start()
        async with asyncio.timeout(30):
            while leftover.exists():
                await asyncio.sleep(0.05)
        assert await say(f"kill -0 {pid} && ls") == "theirs"
    assert folder.exists()


async def test_without_slirp4netns_setup_runs_offline_and_says_why(box, decide):
    assert await box.say(None) == ""
    await decide(commands=Commands(setup="echo ran"), sandbox=SandboxSpec(network=NETWORK_EGRESS))
    said = await box.say(None)
    assert said.startswith("ran\n")
    assert "apt install slirp4netns" in said
    with pytest.raises(Refusal, match="apt install slirp4netns"):
        await box.start()


@pytest.mark.parametrize(
    ("script", "cause"),
    [(None, "was not found"), ("echo 'bwrap: setting up uid map: denied' >&2; exit 1", "uid map: denied")],
)
async def test_without_a_usable_bubblewrap_starting_is_refused(tmp_path, monkeypatch, script, cause):
    provide_programs()
    monkeypatch.setenv("TALLYWORKS_BWRAP", str(tmp_path / "bwrap"))
    if script:
        lay_out(tmp_path, {"bwrap": f"#!/bin/sh\n{script}"})
    with pytest.raises(Refusal, match=f"{cause}.*apt install bubblewrap.*AppArmor") as refusal:
        async with direct(tmp_path):
            pass
    assert refusal.value.code == ERROR_CODE_NO_SANDBOX


@pytest.mark.parametrize("usable", [True, False])
def test_the_doctor_needs_no_installation(usable):
    provide_programs()
    variables = {
        "PATH": os.defpath,
        "TALLYWORKS_SANDBOX": "bubblewrap",
        "TALLYWORKS_BWRAP": os.environ["TALLYWORKS_BWRAP"] if usable else "false",
    }
    printed = subprocess.check_output([sys.executable, "-m", "tallyworks.broker.doctor"], env=variables)
    checks = {check["name"]: check for check in json.loads(printed)}
    assert (checks["sandbox"]["ok"], checks["sandbox"]["required"]) == (usable, True)
    assert ({"egress", "CPU limit", "memory limit", "process limit"} <= set(checks)) == usable


@pytest.mark.skipif(not os.access("/dev/net/tun", os.W_OK), reason="/dev/net/tun is closed")
async def test_egress_has_rules_against_link_local_and_the_hosts_own_addresses(tmp_path):
    async with direct(tmp_path, effective(SandboxSpec(network=NETWORK_EGRESS))) as say:
        routes = [line.split() for line in (await say("tail -n +2 /proc/net/route")).splitlines()]

    def address(text):
        return ipaddress.ip_address(int(text, 16).to_bytes(4, sys.byteorder))

    reject_flag = 0x200
    rejected = [
        ipaddress.ip_network(f"{address(route[1])}/{address(route[7])}")
        for route in routes
        if int(route[3], 16) & reject_flag
    ]
    assert ipaddress.ip_network("169.254.0.0/16") in rejected
    own = [each.address for found in psutil.net_if_addrs().values() for each in found if "." in each.address]
    assert all(any(ipaddress.ip_address(each) in network for network in rejected) for each in own)


async def test_without_cgroups_memory_is_still_limited_for_each_process(tmp_path):
    async with direct(tmp_path, effective(SandboxSpec(memory_mib=64)), cgroups=False) as say:
        assert "memory exhausted" in await say("head -c 300M /dev/zero | tail")


async def test_no_user_namespace_can_be_made(box):
    assert (await box.run("unshare --user true")).exit_code == 1


async def test_running_as_root_gives_nothing_more(box):
    assert await box.say("find /etc /proc -maxdepth 1 -type f ! -perm -o=r -readable") == ""
    assert await box.say("ls /etc/shadow /etc/ssh /etc/ssl/private 2>/dev/null; true") == ""
    # The modes that they have, so that a failure changes nothing.
    assert (await box.run("chmod 666 /dev/null || chmod 444 /proc/version")).exit_code == 1


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)


async def test_toolchains_are_shown_and_nothing_else_of_the_home_folder(home, monkeypatch):
    run = "#!/bin/sh\necho works"
    shown = {
        ".pyenv/shims/python3": f"#!/bin/sh\nexec {home}/.pyenv/versions/3/bin/python3",
        ".pyenv/versions/3/bin/python3": run,
        ".nvm/versions/node/v22/bin/node": run,
        ".cargo/bin/rustup": '#!/bin/sh\nexec "$RUSTUP_HOME/toolchains/stable/bin/cargo"',
        ".rustup/toolchains/stable/bin/cargo": run,
        "miniconda/bin/conda": f"#!/bin/sh\nexec {home}/miniconda/lib/conda",
        "miniconda/lib/conda": run,
        ".local/bin/uv": run,
        ".local/pipx/poetry/bin/poetry": run,
    }
    hidden = """
        .git/config .ssh/id_ed25519 .cargo/credentials.toml miniconda/.condarc
        .nvm/versions/node/v22/etc/npmrc
        .nvm/versions/node/v20/etc/npmrc .local/bin/deploy .local/share/keyrings/login bin/backup go/bin/tool
        go/src/app/main.go shop/.git/config shop/bin/node shop/node_modules/.bin/npm env/pyvenv.cfg
        env/bin/python3 .pyenv/tallyworks/secrets .pyenv/data/other
    """
    lay_out(home, shown | dict.fromkeys(hidden.split(), "SECRET"))
    (home / ".local/bin/poetry").symlink_to("../pipx/poetry/bin/poetry")
    path = """
        env/bin shop/bin shop/node_modules/.bin shop . bin go/bin .local/bin .pyenv/shims .cargo/bin
        .nvm/versions/node/v22/bin miniconda/bin
    """
    monkeypatch.setenv("PATH", ":".join([*(str(home / entry) for entry in path.split()), ".", os.defpath]))
    monkeypatch.setenv("TALLYWORKS_HOME", str(home / ".pyenv/tallyworks"))
    async with direct(home / ".pyenv/data") as say:
        assert (await say("python3; node; rustup; conda; uv; poetry")).split() == ["works"] * 6
        assert await say(f"grep -rl SECRET {home}; find {home} -writable ! -type l") == ""


async def test_settings_are_passed_unless_they_hold_credentials(home, monkeypatch):
    files = {
        ".npmrc": "registry=https://npm.test/\n//npm.test/:_authToken=SECRET\n",
        ".config/pip/pip.conf": "[global]\nindex-url = https://pypi.test/simple\n"
        "extra-index-url = https://me:SECRET@private.test/simple\n",
        "company.pem": "AUTHORITY",
        "client.pem": "BEGIN PRIVATE KEY SECRET",
    }
    lay_out(home, files)
    variables = {
        "NODE_EXTRA_CA_CERTS": str(home / "company.pem"),
        "CURL_CA_BUNDLE": str(home / "client.pem"),
        "UV_INDEX_URL": "https://index.test/SECRET0123456789abc/simple",
        "GOPROXY": "https://go.test/?key=SECRET",
        "ANTHROPIC_API_KEY": "SECRET",
    }
    for name in ("PIP_INDEX_URL", "NPM_CONFIG_REGISTRY", "npm_config_registry"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    async with direct(home / "data") as say:
        said = await say("echo $PIP_INDEX_URL $NPM_CONFIG_REGISTRY; cat $NODE_EXTRA_CA_CERTS")
        assert said.split() == ["https://pypi.test/simple", "https://npm.test/", "AUTHORITY"]
        assert "SECRET" not in await say("env; cat /run/certificates/*")
