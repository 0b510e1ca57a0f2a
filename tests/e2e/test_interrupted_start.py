"""A start that is interrupted, or leads nowhere, says so and leaves the user something to go on."""

import os
import signal
import time

import pytest

from support.installation import installed


def test_ctrl_c_while_the_platform_starts_says_so_and_leaves_nothing_running():
    with installed() as fresh:
        with fresh.start("up", "--detach", "--port", "0", start_new_session=True) as starting:
            while not (fresh.home / "logs" / "supervisor.log").exists() and starting.poll() is None:
                time.sleep(0.02)
            os.killpg(starting.pid, signal.SIGINT)
            _, said = starting.communicate()
        assert starting.returncode == 130
        assert "Stopped while starting" in said
        assert not any(each["pid"] for each in fresh.json("status", status=1)["processes"])


@pytest.mark.long
def test_a_demo_that_fails_keeps_its_logs(tmp_path):
    with installed() as fresh:
        failed = fresh.run("demo", status=2, env={"TMPDIR": str(tmp_path), "TALLYWORKS_BWRAP": "/bin/false"})
    [log] = tmp_path.glob("tallyworks-demo-*/logs/broker.log")
    assert f"kept in {log.parent}" in failed.stderr
