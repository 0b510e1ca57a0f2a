from tallyworks.cli import reports
from tallyworks.cli.client import UNAVAILABLE
from tallyworks.cli.following import Follower
from tallyworks.cli.output import Problem


class RestartingGateway:
    """It dies between saying that a run rests and giving its report."""

    def __init__(self):
        self.deaths = [Problem("The gateway does not answer.", UNAVAILABLE)]

    def subscribe(self, query, **variables):
        yield {"sessionId": "run", "type": "run_rested", "cursor": 2, "number": 1}

    def ask(self, query, **variables):
        if query == reports.RUN_QUERY and self.deaths:
            raise self.deaths.pop()
        return {"id": "run", "resting": True, "spentUsd": "1.00"}


def test_the_report_is_asked_for_again_after_a_restart():
    gateway = RestartingGateway()
    assert Follower(gateway, "project", "run", after=1).until_rest()["id"] == "run"
    assert not gateway.deaths


class StreamingGateway(RestartingGateway):
    """Its first connection breaks in the middle of an answer's text."""

    def __init__(self):
        self.deaths = []
        self.cursors = []

    def subscribe(self, query, after, **variables):
        self.cursors.append(after)
        if len(self.cursors) == 1:
            yield {"sessionId": "run", "type": "model_asked", "cursor": 2, "number": 1}
            yield {"sessionId": "run", "type": "text", "text": "Let me", "cursor": None}
            raise Problem("The gateway does not answer.", UNAVAILABLE)
        yield {"sessionId": "run", "type": "run_rested", "cursor": 3, "number": 2}

    def ask(self, query, **variables):
        return super().ask(query) | {"resting": len(self.cursors) > 1}


def test_streamed_text_is_not_printed_and_leaves_the_cursor_alone(capsys):
    gateway = StreamingGateway()
    Follower(gateway, "project", "run", after=1).until_rest()
    assert gateway.cursors == [1, 2]
    assert capsys.readouterr().err == ""
