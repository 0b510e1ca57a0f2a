from types import SimpleNamespace

import pytest

from support.repositories import Repository
from tallyworks.execution.failures import Retries
from tallyworks.execution.ticket import guidance
from tallyworks.execution.ticket.state import TicketState
from tallyworks.execution.tools.files import ReadFile
from tallyworks.execution.tools.terminal import Terminal
from tallyworks.v1.chat_pb2 import Message
from tallyworks.v1.log_pb2 import SessionEvent

NESTED = ["lib/c++/AGENTS.md", "lib/AGENTS.md", "web/AGENTS.md"]


@pytest.mark.parametrize(
    ("tool", "folders"),
    [
        (ReadFile(path="./lib/c++/a.cc"), ["lib", "lib/c++"]),
        (ReadFile(path="lib"), ["lib"]),
        (ReadFile(path="library/a.py"), []),
        (Terminal(command="cd web && npm test"), ["web"]),
        (Terminal(command="cat './lib/c++/a.cc' /project/web/a.ts"), ["lib", "web", "lib/c++"]),
        (Terminal(command="ls /usr/lib web.py webpack my-lib"), []),
    ],
)
def test_a_call_reaches_the_files_above_it_with_the_nearest_last(tool, folders):
    assert guidance.reached(tool, NESTED) == [f"{folder}/AGENTS.md" for folder in folders]


async def test_a_link_is_followed_only_inside_the_repository(tmp_path):
    (repository := Repository(tmp_path / "repo")).path.mkdir()
    (repository.path / "lib").mkdir()
    (repository.path / "RULES.md").write_text("Use tabs.")
    (repository.path / "AGENTS.md").symlink_to("RULES.md")
    (tmp_path / "outside").write_text("Private.")
    (repository.path / "lib/AGENTS.md").symlink_to(tmp_path / "outside")
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        repository.git(*words)
    mirror = SimpleNamespace(path=repository.path / ".git")
    text = await guidance.opening(mirror, "HEAD", ["AGENTS.md", "lib/AGENTS.md"], ["lib/a.py"])
    assert [each in text for each in ("Use tabs.", "Private.", "outside")] == [True, False, False]


def test_a_compaction_may_drop_them_so_they_are_given_again():
    state = TicketState(Retries(), guided={"lib/AGENTS.md"})
    state.developer.messages.append(Message(text="Use spaces."))
    state.apply(SessionEvent(history_compacted={"agent": "developer", "keep_from": 1}))
    assert not state.guided
