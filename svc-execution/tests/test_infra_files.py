import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.execution.evidence.infra_files import check

WORKFLOW = ".github/workflows/ci.yml"
JOB = "jobs:\n  a:\n    runs-on: x\n    steps:\n      - "


def blocking(path, text):
    return [each.message for each in check({path: text.encode()}) if each.blocking]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("Dockerfile", "ARG V=3\nFROM python:$V AS a\nRUN a \\\n  # why\n  && b\nfrom a\nUSER app\n"),
        ("web/Containerfile", "FROM --platform=linux/amd64 host:5000/a/b:1\r\nRUN <<EOF\r\necho\r\nEOF\r\n"),
        ("Dockerfile", "FROM scratch\nRUN curl -o x https://example.org | tee log\n"),
        (WORKFLOW, f"on: [push]\n{JOB}run: echo ${{{{ github.sha }}}}\n"),
        (WORKFLOW, '"on": push\njobs:\n  a:\n    uses: ./other.yml\n'),
        (".gitlab-ci.yml", ".t: &t\n  script: [a]\ntest:\n  <<: *t\n  rules: !reference [.t, script]\n"),
        ("compose.yaml", "services:\n  web:\n    build: .\n"),
        ("Dockerfile.dockerignore", "*.pyc\n"),
    ],
)
def test_sound_files_pass(path, text):
    assert blocking(path, text) == []


@pytest.mark.parametrize(
    ("path", "text", "fault"),
    [
        ("Dockerfile", "FROM python:latest\n", "needs a digest"),
        ("Dockerfile", "FROM host:5000/python\n", "needs a digest"),
        ("Dockerfile", "RUN a\nFROM python:3\n", "before FROM"),
        ("Dockerfile", "# Nothing\n", "no FROM"),
        ("app.Dockerfile", "FROM python:3\nINSTALL a\n", "not a Dockerfile instruction"),
        (
            "Dockerfile",
            "FROM python:3\nRUN curl -L https://example.org \\\n | sudo bash\n",
            "pipes a download",
        ),
        ("Dockerfile", "FROM python:3\n" + "RUN a\n" * 6000, "over 30,000 bytes"),
        (WORKFLOW, "on: [push\n", "not valid YAML"),
        (WORKFLOW, f"{JOB}run: a\n", "no `on`"),
        (WORKFLOW, "on: push\njobs:\n  a:\n    steps: []\n", "needs `jobs`"),
        (WORKFLOW, f"on: push\n{JOB}name: a\n", "either `run` or `uses`"),
        (WORKFLOW, f"on:\n  pull_request_target:\n{JOB}run: a\n", "pull_request_target"),
        (WORKFLOW, f"on: push\n{JOB}run: echo ${{{{ github.event.issue.title }}}}\n", "strangers write"),
        (".gitlab-ci.yml", "image: python:3\n", "no job"),
        ("docker-compose.yml", "services:\n  a:\n    privileged: true\n", "privileged"),
    ],
)
def test_each_fault_is_named(path, text, fault):
    (message,) = blocking(path, text)
    assert fault in message


PIECES = [
    "FROM ",
    "RUN ",
    "\\",
    "\n",
    " ",
    "<<A",
    "on: ",
    "jobs: ",
    "steps: ",
    "[",
    "]",
    "{",
    "}",
    "&a ",
    "*a",
    "- ",
    "1",
    "!x ",
    "<<: ",
]


@given(
    st.sampled_from(["Dockerfile", WORKFLOW, ".gitlab-ci.yml", "compose.yml"]),
    st.lists(st.sampled_from(PIECES)),
)
def test_any_text_gets_findings_and_never_an_exception(path, pieces):
    assert all(each.line >= 1 for each in check({path: "".join(pieces).encode()}))
