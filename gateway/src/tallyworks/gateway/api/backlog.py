"""The backlog as a whole: where it stands, how it came to be, and how fast it is delivered."""

from typing import Annotated

import strawberry
from strawberry import argument

from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.api.architecture import Contract, Module, System
from tallyworks.gateway.api.fields import Count, Money, about
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.provenance import Provenance
from tallyworks.gateway.api.resolvers import field, query
from tallyworks.gateway.api.rules import Brief, Rule
from tallyworks.gateway.api.scopes import ProjectScope
from tallyworks.gateway.api.stories import Story
from tallyworks.gateway.api.tickets import Question
from tallyworks.gateway.context import Gateway
from tallyworks.gateway.spend.visibility import TOTALS
from tallyworks.v1 import planning_pb2 as pb
from tallyworks.v1.versions_pb2 import ListVersionsRequest


@strawberry.type(description="Where a project's planning stands. Archived stories do not count.")
class Backlog:
    rules: int = about("How many business rules there are.")
    uncovered_rules: int = about("How many of them no story cites.")
    draft_stories: int = about("How many stories are drafts.")
    ready_stories: int = about("How many are ready.")
    started_stories: int = about("How many are in progress.")
    done_stories: int = about("How many are done.")
    unassigned_stories: int = about("How many drafts have a ticket without a module of the map.")
    modules: list[str] = about("The names in the current map.")
    modules_without_contract: list[str] = about("Those of them that have no contract yet.")
    decisions: list[Question] = about("The latest ten answered questions.")
    open_questions: list[Question] = about("The latest ten open ones.")
    open_question_count: int = about("How many are open.")
    brief: Brief | None = about("Null until one is written.")


@strawberry.type(description="An artifact as it was written once. One of its contents is not null.")
class ArtifactVersion:
    provenance: Provenance = about("Its number, author and time.")
    brief: Brief | None = about("For `brief`.")
    rule: Rule | None = about("For a rule's key. It has no coverage.")
    story: Story | None = about("For a story's key, with its tickets as they were.")
    contract: Contract | None = about("For `contract:MODULE`.")
    system: System | None = about("For `system`.")
    modules = strawberry.field(
        lambda root: root.map.modules or None, graphql_type=list[Module] | None, description="For `map`."
    )


@strawberry.type(description="How work gets from a claim to a merge, over the project's whole life.")
class DeliveryMetrics:
    runs: int = about("The runs that took tickets up.")
    started: int = about("The tickets that were taken up.")
    committed: int = about("Those of them that have work on a branch.")
    pull_requests: int = about("Those that have a pull request.")
    merged: int = about("Those that are merged.")
    merges_per_day: float = about("Since the first claim, and over one day at least.")
    not_measured: list[str] = about("What these figures leave out.")
    lead_time_s: Count | None = about(
        "The median from a ticket's first claim to its merge.", name="leadTimeSeconds"
    )

    @field(Money | None, TOTALS)
    def cost_per_merged_usd(root: strawberry.Parent[pb.DeliveryMetrics]) -> int | None:
        """All that agents and the platform spent, divided by the merged tickets. Null with no merge."""
        return root.cost_per_merged_micros if root.HasField("cost_per_merged_micros") else None


@query(Backlog, InProject(VIEWER))
async def backlog(gateway: Gateway, scope: ProjectScope) -> pb.Overview:
    """A project's brief, and its rules, stories and questions in numbers."""
    return await gateway.planning.GetOverview(pb.GetOverviewRequest(scope=scope))


@query(Connection[ArtifactVersion], InProject(VIEWER))
async def artifact_versions(
    gateway: Gateway,
    scope: ProjectScope,
    page: Paging,
    artifact: Annotated[
        str, argument("`brief`, `map`, `system`, `contract:MODULE`, or a key such as R1 or S1.")
    ],
) -> Connection[ArtifactVersion]:
    """Every version of an artifact, oldest first. None is ever changed or deleted."""
    request = ListVersionsRequest(scope=scope, page=page, artifact=artifact)
    found = await gateway.planning.ListVersions(request)
    return connection(found.versions, found.next_cursor)


@query(DeliveryMetrics, InProject(VIEWER))
async def delivery_metrics(gateway: Gateway, scope: ProjectScope) -> pb.DeliveryMetrics:
    """A project's delivery metrics. The product owner agent reads the same ones."""
    return await gateway.planning.GetDeliveryMetrics(pb.GetDeliveryMetricsRequest(scope=scope))
