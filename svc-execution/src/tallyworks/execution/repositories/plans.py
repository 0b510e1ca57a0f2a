"""The steps that set a repository up. Each says all that it will do."""

from importlib.resources import files
from string import Template

from tallyworks.execution.git.origins import DEVELOPMENT
from tallyworks.v1 import repositories_pb2 as pb

TRUNK = "main"
STAGING = "qa"
POLICY_PATH = "BRANCHING.md"


def _step(
    kind: pb.RepositoryStepKind.ValueType, description: str, branch: str = "", base: str = ""
) -> pb.RepositoryStep:
    return pb.RepositoryStep(
        kind=kind, state=pb.REPOSITORY_STEP_STATE_PENDING, description=description, branch=branch, base=base
    )


def _file(path: str, name: str, trunk: str) -> pb.PlannedFile:
    text = (files(__package__) / "files" / f"{name}.md").read_text()
    return pb.PlannedFile(path=path, text=Template(text).substitute(trunk=trunk))


def _files(host: int, branching: int, trunk: str) -> list[pb.PlannedFile]:
    on_gitlab = host == pb.HOST_KIND_GITLAB
    template = (
        ".gitlab/merge_request_templates/Default.md" if on_gitlab else ".github/pull_request_template.md"
    )
    policy = "staged" if branching == pb.BRANCHING_STAGED else "trunk"
    return [_file(template, "template", trunk), _file(POLICY_PATH, policy, trunk)]


def _commit(planned: list[pb.PlannedFile], branch: str, base: str = "") -> pb.RepositoryStep:
    where = f"on a new branch {branch}, from {base}" if base else f"as the first commit of {branch}"
    names = " and ".join(each.path for each in planned)
    step = _step(pb.REPOSITORY_STEP_KIND_FILES, f"Add {names} {where}", branch, base)
    step.files.extend(planned)
    return step


def _branches(branching: int, trunk: str) -> list[pb.RepositoryStep]:
    made = {DEVELOPMENT: trunk, STAGING: DEVELOPMENT} if branching == pb.BRANCHING_STAGED else {}
    return [
        _step(pb.REPOSITORY_STEP_KIND_BRANCH, f"Make the branch {branch} from {base}", branch, base)
        for branch, base in made.items()
    ]


def _protections(branching: int, trunk: str) -> list[pb.RepositoryStep]:
    rule = "no direct or forced pushes, and no deletion"
    return [
        _step(pb.REPOSITORY_STEP_KIND_PROTECTION, f"Protect {branch}: {rule}", branch)
        for branch in (trunk, *(step.branch for step in _branches(branching, trunk)))
    ]


def for_creating(host: int, branching: int) -> list[pb.RepositoryStep]:
    return [
        _step(pb.REPOSITORY_STEP_KIND_CREATE, "Create the repository"),
        _commit(_files(host, branching, TRUNK), TRUNK),
        *_branches(branching, TRUNK),
        *_protections(branching, TRUNK),
    ]
