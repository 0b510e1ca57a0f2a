"""Checks container and CI files, with no model. Nothing is built or run."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import yaml

from tallyworks.core.names import is_pinned_image
from tallyworks.v1.evidence_pb2 import Finding

MAX_FILE_BYTES = 30_000
# A line's number, or 1 for the whole file; a sentence; and whether it fails the gate.
Fault = tuple[int, str, bool]

_INSTRUCTIONS = re.compile(
    "ADD|ARG|CMD|COPY|ENTRYPOINT|ENV|EXPOSE|FROM|HEALTHCHECK|LABEL|MAINTAINER|ONBUILD|RUN|SHELL|STOPSIGNAL|USER"
    "|VOLUME|WORKDIR"
)
_HERE_DOCUMENT = re.compile(r"""<<-?["']?([A-Za-z_]\w*)""")
_PIPED_DOWNLOAD = re.compile(r"\b(curl|wget)\b[^|;&]{0,500}\|\s*(sudo\s+)?(ba|z)?sh\b")
# The parts of an event that whoever opens an issue or a pull request writes.
_UNTRUSTED = re.compile(
    r"\$\{\{[^}]{0,200}github\.(head_ref|event\.[\w.*\[\]]{0,99}(title|body|message|head\.ref))"
)
_BESIDE = re.compile(r"(^|/)\.(docker|container|git)ignore$|\.md$|^\.(github|gitea|gitlab)/")


def _instructions(text: str) -> Iterator[tuple[int, str, str]]:
    lines = enumerate(text.splitlines(), 1)
    code = ((number, line.strip()) for number, line in lines if line.strip()[:1] not in ("", "#"))
    for number, line in code:
        while line.endswith("\\"):
            line = f"{line[:-1]} {next(code, (0, ''))[1]}"
        for marker in _HERE_DOCUMENT.findall(line):
            next((each for each in code if each[1] == marker), None)
        name, *rest = line.split(None, 1) or [""]
        yield number, name.upper(), "".join(rest)


def _dockerfile(text: str) -> Iterator[Fault]:
    stages, user, begun = {"scratch"}, "", False
    for line, name, rest in _instructions(text):
        if not _INSTRUCTIONS.fullmatch(name):
            yield line, f"{name[:40]!r} is not a Dockerfile instruction.", True
        elif name == "FROM":
            image, *alias = [word for word in rest.split() if not word.startswith("--")] or [""]
            if image.lower() not in stages and "$" not in image and not is_pinned_image(image):
                yield line, "The base image needs a digest, or a tag other than latest.", True
            stages.update(word.lower() for word in alias[1:])
            user, begun = "", True
        elif name != "ARG" and not begun:
            yield line, f"{name} comes before FROM.", True
        elif name == "USER":
            user = rest.partition(":")[0]
        elif name == "RUN" and _PIPED_DOWNLOAD.search(rest):
            yield line, "It pipes a download into a shell. Use a package, or check the file's hash.", True
    if not begun:
        yield 1, "It has no FROM.", True
    elif user in ("", "root", "0"):
        yield 1, "The last stage sets no USER other than root.", False


def _mappings(value: Any) -> list[dict[Any, Any]]:
    values = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return list({id(each): each for each in values if isinstance(each, dict)}.values())


def _workflow(document: dict[Any, Any]) -> Iterator[Fault]:
    # YAML 1.1 reads the key `on` as true.
    triggers = document.get(True) or document.get("on")
    if not triggers:
        yield 1, "It has no `on`, so nothing starts it.", True
    elif isinstance(triggers, str | list | dict) and "pull_request_target" in triggers:
        yield 1, "pull_request_target gives a stranger's pull request the secrets. Use pull_request.", True
    jobs = _mappings(document.get("jobs"))
    if not jobs or not all(
        "uses" in job or ("runs-on" in job and _mappings(job.get("steps"))) for job in jobs
    ):
        yield 1, "It needs `jobs`, each with `runs-on` and `steps`.", True
    for step in (step for job in jobs for step in _mappings(job.get("steps"))):
        if ("run" in step) == ("uses" in step):
            yield 1, "Each step needs either `run` or `uses`.", True
        elif isinstance(script := step.get("run"), str) and _UNTRUSTED.search(script):
            yield 1, "A `run` holds text that strangers write. Pass it through `env`.", True


def _gitlab(document: dict[Any, Any]) -> Iterator[Fault]:
    if "include" not in document and not any({"script", "trigger"} & set(job) for job in _mappings(document)):
        yield 1, "It has no job with a `script`.", True


def _compose(document: dict[Any, Any]) -> Iterator[Fault]:
    services = _mappings(document.get("services"))
    if not services:
        yield 1, "It has no `services`.", True
    if any(service.get("privileged") for service in services):
        yield 1, "A service is privileged.", True


def _yaml(rules: Callable[[dict[Any, Any]], Iterator[Fault]]) -> Callable[[str], Iterator[Fault]]:
    def faults(text: str) -> Iterator[Fault]:
        try:
            document = yaml.load(text, _Loader)
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            yield (
                mark.line + 1 if mark else 1,
                f"It is not valid YAML: {getattr(error, 'problem', error)}",
                True,
            )
        else:
            yield from rules(document if isinstance(document, dict) else {})

    return faults


class _Loader(yaml.SafeLoader):
    """Passes over a host's own tags, such as GitLab's `!reference`, and over merges, which can explode."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        node.value = [pair for pair in node.value if not pair[0].tag.endswith(":merge")]


_Loader.add_multi_constructor("!", lambda *_: None)

_CHECKS = [
    (re.compile(r"(^|/)(\w+\.)?(Docker|Container)file(\.(?!dockerignore)\w+)?$"), _dockerfile),
    (re.compile(r"^\.(github|gitea)/workflows/[^/]+\.ya?ml$"), _yaml(_workflow)),
    (re.compile(r"^\.gitlab-ci\.yml$"), _yaml(_gitlab)),
    (re.compile(r"(^|/)(docker-)?compose\.ya?ml$"), _yaml(_compose)),
]


def check(files: Mapping[str, bytes]) -> list[Finding]:
    found = []
    for path, content in files.items():
        for rules in (rules for pattern, rules in _CHECKS if pattern.search(path)):
            faults: Iterable[Fault] = [(1, f"It is over {MAX_FILE_BYTES:,} bytes.", True)]
            if len(content) <= MAX_FILE_BYTES:
                faults = dict.fromkeys(rules(content.decode(errors="replace")))
            found += [
                Finding(scanner="files", path=path, line=line, message=message, blocking=blocking)
                for line, message, blocking in faults
            ]
    return found


def strays(paths: Iterable[str]) -> list[Finding]:
    """No reviewer reads this pull request, so it may hold nothing that the checks do not know."""
    message = "This is no container or CI file. Leave it to the developers."
    return [
        Finding(scanner="files", path=path, line=1, message=message, blocking=True)
        for path in paths
        if not _BESIDE.search(path) and not any(pattern.search(path) for pattern, _ in _CHECKS)
    ]
