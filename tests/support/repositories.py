"""Small git repositories, and scripts that play the agents on them."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from tallyworks.scripted import Call, Reply, call

FILES = {
    "totals.py": "def total(prices):\n    return round(sum(prices), 2)\n",
    "test_totals.py": (
        "import unittest\n\nfrom totals import total\n\n\n"
        "class TotalTest(unittest.TestCase):\n"
        "    def test_sum(self):\n        self.assertEqual(total([1, 2]), 3)\n\n"
        "    def test_empty(self):\n        self.assertEqual(total([]), 0)\n"
    ),
}
OLD_FAILURE = {
    "test_old.py": (
        "import unittest\n\n\nclass OldTest(unittest.TestCase):\n"
        "    def test_old(self):\n        self.fail()\n"
    )
}
DONE = call("report_done", summary="It is done, and every test passes.")
APPROVE = call("submit_verdict", verdict="approve", summary="It looks right.")


@dataclass
class Repository:
    path: Path

    @classmethod
    def make(cls, path, files=FILES):
        path.mkdir(parents=True)
        repository = cls(path)
        repository.git("init", "--initial-branch=main")
        if files:
            repository.commit(files)
        return repository

    def git(self, *arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@localhost")
        done = subprocess.run(["git", *identity, *arguments], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)
            if name.endswith(".sh"):
                file.chmod(0o755)
        self.git("add", "--all")
        self.git("commit", "--message", "Change")

    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)", "refs/heads/tallyworks").split()

    def read(self, ref, name):
        return subprocess.check_output(["git", "show", f"{ref}:{name}"], cwd=self.path)

    def changed(self, ref):
        return self.git("diff", "--name-only", f"main...{ref}").split()


def write(path="notes.txt", content="A note.\n"):
    return call("write_file", path=path, content=content)


def shell(command, **options):
    return call("terminal", command=command, **options)


def together(*replies):
    return Reply(calls=[Call(each.name, each.arguments) for reply in replies for each in reply.calls])


def is_review(request):
    return "submit_verdict" in request.tools


def title_of(request):
    """The title of the ticket that a request is about."""
    brief = next(message.text for message in request.messages if "# Ticket: " in message.text)
    return brief.partition("# Ticket: ")[2].partition("\n")[0]


def team(*developer, reviewer=(APPROVE,)):
    """A script in which each agent gives its replies in turn, then repeats its last."""

    def script(request):
        replies = reviewer if is_review(request) else developer
        reply = replies[min(request.step, len(replies) - 1)]
        return reply(request) if callable(reply) else reply

    return script
