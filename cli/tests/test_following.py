from tallyworks.cli import reports
from tallyworks.cli.client import UNAVAILABLE
from tallyworks.cli.following import Follower
from tallyworks.cli.output import Problem


class RestartingGateway:
    """It dies between saying that a run rests and giving its report."""

    def __init__(self):
        self.deaths = [Problem("The gateway does not answer.", UNAVAILABLE)]

    def subscribe(self, query, **variables):
        yield {"runId": "run", "type": "run_rested", "cursor": 2}

    def ask(self, query, **variables):
        if query == reports.RUN_QUERY and self.deaths:
            raise self.deaths.pop()
        return {"id": "run", "resting": True, "spentUsd": "1.00"}


def test_the_report_is_asked_for_again_after_a_restart():
    gateway = RestartingGateway()
    assert Follower(gateway, "project", "run", after=1).until_rest()["id"] == "run"
    assert not gateway.deaths
