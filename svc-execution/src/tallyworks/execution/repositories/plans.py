"""The steps that set a repository up. Each says all that it will do."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template

from tallyworks.execution.git.origins import DEVELOPMENT
from tallyworks.execution.git.process import TRUNK
from tallyworks.v1 import repositories_pb2 as pb

STAGING = "qa"
POLICY_PATH = "BRANCHING.md"
# Each host's place for a new template, and wherever it would find one.
_GITHUB_TEMPLATE = (".github/pull_request_template.md", r"(\.github/|\.gitea/|docs/)?pull_request_template\b")
_GITLAB_TEMPLATE = (".gitlab/merge_request_templates/Default.md", r"\.gitlab/merge_request_templates/")


def _step(
    kind: pb.RepositoryStepKind.ValueType, description: str, *branches: str, base: str = ""
) -> pb.RepositoryStep:
    return pb.RepositoryStep(
        kind=kind,
        state=pb.REPOSITORY_STEP_STATE_PENDING,
        description=description,
        branches=branches,
        base=base,
    )


@dataclass(frozen=True)
class Goal:
    host: int
    branching: int
    trunk: str = TRUNK

    @property
    def _bases(self) -> dict[str, str]:
        """The branches beside the trunk, each with the one that it starts from."""
        staged = self.branching == pb.BRANCHING_STAGED
        return {DEVELOPMENT: self.trunk, STAGING: DEVELOPMENT} if staged else {}

    @property
    def lasting(self) -> list[str]:
        return [self.trunk, *self._bases]

    def _files(self, present: Collection[str], branch: str, base: str = "") -> list[pb.RepositoryStep]:
        template = _GITLAB_TEMPLATE if self.host == pb.HOST_KIND_GITLAB else _GITHUB_TEMPLATE
        wanted = {
            "template": template,
            "staged" if self._bases else "trunk": (POLICY_PATH, r"branching\.md$"),
        }
        missing = [
            pb.PlannedFile(path=path, text=self._text(name))
            for name, (path, pattern) in wanted.items()
            if not any(map(re.compile(pattern, re.IGNORECASE).match, present))
        ]
        where = f"on a new branch {branch}, from {base}" if base else f"as the first commit of {branch}"
        names = " and ".join(each.path for each in missing)
        step = _step(pb.REPOSITORY_STEP_KIND_FILES, f"Add {names} {where}", branch, base=base)
        step.files.extend(missing)
        return [step] if missing else []

    def _text(self, name: str) -> str:
        return Template((files(__package__) / "files" / f"{name}.md").read_text()).substitute(
            trunk=self.trunk
        )

    def _branches(self, present: Collection[str]) -> list[pb.RepositoryStep]:
        return [
            _step(pb.REPOSITORY_STEP_KIND_BRANCH, f"Make the branch {branch} from {base}", branch, base=base)
            for branch, base in self._bases.items()
            if branch not in present
        ]

    def _protection(self, branches: Sequence[str]) -> list[pb.RepositoryStep]:
        description = f"Protect {', '.join(branches)} from direct pushes, forced pushes and deletion"
        return [_step(pb.REPOSITORY_STEP_KIND_PROTECTION, description, *branches)] if branches else []

    def creating(self) -> list[pb.RepositoryStep]:
        return [
            _step(pb.REPOSITORY_STEP_KIND_CREATE, "Create the repository"),
            *self._files((), self.trunk),
            *self._branches(()),
            *self._protection(self.lasting),
        ]

    def adopting(
        self,
        plan_id: str,
        paths: Collection[str],
        branches: Collection[str],
        unprotected: Sequence[str] | None,
    ) -> list[pb.RepositoryStep]:
        """Only what is missing, and no branch moves. `unprotected` is None without a host's API."""
        branch = f"tallyworks/set-up-{plan_id[-8:]}"
        steps = self._files(paths, branch, self.trunk)
        if steps and unprotected is not None:
            description = f"Open a pull request from {branch} into {self.trunk}"
            steps.append(_step(pb.REPOSITORY_STEP_KIND_PULL_REQUEST, description, branch, base=self.trunk))
        return [*steps, *self._branches(branches), *self._protection(unprotected or ())]
