"""The backlog as a whole: where it stands, how it came to be, and how fast it is delivered."""

from typing import Annotated

import strawberry
from strawberry import argument

from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.api.architecture import Contract, Module, System
from tallyworks.gateway.api.fields import (
    Connection,
    Count,
    First,
    Info,
    Money,
    ProjectId,
    about,
    connection,
    field,
    optional,
    page,
)
from tallyworks.gateway.api.provenance import Provenance
from tallyworks.gateway.api.rules import Brief, Rule
from tallyworks.gateway.api.stories import Story
from tallyworks.gateway.api.tickets import Question
from tallyworks.gateway.spend.visibility import TOTALS
from tallyworks.v1 import planning_pb2 as pb


@strawberry.type(description="Where a project's planning stands. Archived stories do not count.")
class Backlog:
    rules: int = about("How many business rules there are.")
    uncovered_rules: int = about("How many of them no story cites.")
    draft_stories: int = about("How many stories are drafts.")
    ready_stories: int = about("How many are ready.")
    started_stories: int = about("How many are in progress.")
    done_stories: int = about("How many are done.")
    unassigned_stories: int = about("How many drafts have a task without a module of the map.")
    modules: list[str] = about("The names in the current map.")
    modules_without_contract: list[str] = about("Those of them that have no contract yet.")
    decisions: list[Question] = about("The latest ten answered questions.")
    open_questions: list[Question] = about("The latest ten open ones.")
    open_question_count: int = about("How many are open.")
    brief = optional("brief", Brief, "Null until one is written.")


@strawberry.type(description="An artifact as it was written once. One of its contents is not null.")
class ArtifactVersion:
    provenance: Provenance = about("Its number, author and time.")
    brief = optional("brief", Brief, "For `brief`.")
    rule = optional("rule", Rule, "For a rule's key. It has no coverage.")
    story = optional("story", Story, "For a story's key, with its tasks as they were.")
    contract = optional("contract", Contract, "For `contract:MODULE`.")
    system = optional("system", System, "For `system`.")
    modules = strawberry.field(
        lambda root: root.map.modules or None, graphql_type=list[Module] | None, description="For `map`."
    )


@strawberry.type(description="How work gets from a claim to a merge, over the project's whole life.")
class DeliveryMetrics:
    sessions: int = about("The runs that took tasks up.")
    started: int = about("The tasks that were taken up.")
    committed: int = about("Those of them that have work on a branch.")
    pull_requests: int = about("Those that have a pull request.")
    merged: int = about("Those that are merged.")
    merges_per_day: float = about("Since the first claim, and over one day at least.")
    not_measured: list[str] = about("What these figures leave out.")
    lead_time_s = optional(
        "lead_time_s", Count, "The median from a task's first claim to its merge.", name="leadTimeSeconds"
    )

    @field(Money | None, TOTALS)
    def cost_per_merged_usd(root: strawberry.Parent[pb.Metrics]) -> int | None:
        """All that agents and the platform spent, divided by the merged tasks. Null with no merge."""
        return root.cost_per_merged_micros if root.HasField("cost_per_merged_micros") else None


@field(Backlog, InProject(VIEWER))
async def backlog(info: Info, project_id: ProjectId) -> pb.Overview:
    """A project's brief, and its rules, stories and questions in numbers."""
    request = pb.GetOverviewRequest(scope=info.context.scope(project_id))
    return await info.context.gateway.planning.GetOverview(request)


@field(Connection[ArtifactVersion], InProject(VIEWER))
async def artifact_versions(
    info: Info,
    project_id: ProjectId,
    artifact: Annotated[
        str, argument("`brief`, `map`, `system`, `contract:MODULE`, or a key such as R1 or S1.")
    ],
    first: First = 50,
    after: str | None = None,
) -> Connection[ArtifactVersion]:
    """Every version of an artifact, oldest first. None is ever changed or deleted."""
    scope = info.context.scope(project_id)
    request = pb.ListVersionsRequest(scope=scope, page=page(first, after), artifact=artifact)
    found = await info.context.gateway.planning.ListVersions(request)
    return connection(found.versions, found.next_cursor)


@field(DeliveryMetrics, InProject(VIEWER))
async def delivery_metrics(info: Info, project_id: ProjectId) -> pb.Metrics:
    """A project's delivery metrics. The product owner agent reads the same ones."""
    request = pb.GetMetricsRequest(scope=info.context.scope(project_id))
    return await info.context.gateway.planning.GetMetrics(request)


QUERIES = [backlog, artifact_versions, delivery_metrics]
