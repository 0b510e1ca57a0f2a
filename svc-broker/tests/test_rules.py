"""The broker's pure rules."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.broker import environment
from tallyworks.broker.bubblewrap.limits import Parent, find_parents
from tallyworks.broker.spec import effective
from tallyworks.broker.streams import Excerpt
from tallyworks.v1.backlog_pb2 import NETWORK_NONE, SandboxSpec


@given(st.lists(st.binary(max_size=12)), st.integers(0, 20), st.integers(1, 20))
async def test_an_excerpt_does_not_depend_on_how_the_stream_was_cut(chunks, head, tail):
    excerpt, whole = Excerpt(head, tail), b"".join(chunks)
    for chunk in chunks:
        await excerpt.write(chunk)
    assert excerpt.parts() == ((whole, b"") if len(whole) <= head + tail else (whole[:head], whole[-tail:]))


def test_what_a_project_leaves_open_gets_the_default():
    expected = SandboxSpec(network=NETWORK_NONE, cpus=8, memory_mib=4096, processes=512)
    assert effective(SandboxSpec(cpus=8)) == expected


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ("https://mirror.test/artifactory/api/pypi/pypi-remote/simple", False),
        ("https://packages-2024-mirror.test:8443/simple", False),
        ("http://packages-2024-mirror/simple", False),
        ("https://token@mirror.test/simple", True),
        ("me:word@proxy.test:3128", True),
        ("https://mirror.test/a1B2c3D4e5F6g7H8/simple", True),
        ("https://a.test/a1B2c3D4e5F6g7H8 https://b.test/simple", True),
    ],
)
def test_credentials_in_addresses_are_recognised(value, secret):
    assert environment.holds_credential(value) == secret


def test_a_proxy_is_never_asked_for_the_sandboxs_own_loopback():
    found = environment.proxies({"HTTPS_PROXY": "http://proxy:3128", "HTTP_PROXY": "http://me:word@proxy"})
    assert set(found) == {"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"}
    assert "localhost" in found["no_proxy"].split(",")


def test_version_2_cgroups_go_beside_the_brokers_for_the_controllers_on_offer(tmp_path):
    parent = tmp_path / "app.slice"
    (parent / "terminal.scope").mkdir(parents=True)
    (parent / "cgroup.procs").touch()
    (parent / "cgroup.subtree_control").write_text("memory pids\n")
    found = find_parents("0::/app.slice/terminal.scope\n", tmp_path)
    assert found == {"memory": Parent(parent, 2), "pids": Parent(parent, 2)}
