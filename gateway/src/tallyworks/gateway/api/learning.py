"""What the learning agents conclude, and a project's history."""

from typing import Annotated

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry import argument

from tallyworks.gateway.access import DEVELOPER, VIEWER, InPerson, InProject
from tallyworks.gateway.api.events import Event, event_id, logged, place_of
from tallyworks.gateway.api.fields import about
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import From, mutation, query
from tallyworks.gateway.api.scopes import ProjectRole, ProjectScope, WorkspaceScope
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import learning_pb2 as pb


@strawberry.type(description="A retrospective's guess at what an instruction would have prevented.")
class Hypothesis:
    id: strawberry.ID
    target: str = about("The agent that should act otherwise.")
    observation: str = about("What happened.")
    suggestion: str = about("The sentence to add to its instructions.")
    confidence: float = about("The model's own, from 0 to 1.")
    session_id: strawberry.ID = about("The run or the chat that it is about.")
    evidence: list[int] = about("The numbers of that session's events which support it.")


@strawberry.type(description="One skill, as the profiler judges it.")
class Rating:
    skill: str = about("From a closed list, or a stack of the module map.")
    level: int = about("From 1 to 5.")
    reason: str = about("Why, in the model's words.")


@strawberry.type(description="What the profiler has concluded about you in a project.")
class Profile:
    ratings: list[Rating] = about("Empty until it has rated you.")
    at: Timestamp | None = about("When it last did.")
    opted_out: bool = about("Whether you have switched it off for yourself.")


def _request(scope: ProjectScope, role: ProjectRole) -> pb.LearningRequest:
    return pb.LearningRequest(scope=scope, role=role)


Request = Annotated[pb.LearningRequest, From(_request)]


@query(Connection[Hypothesis], InProject(VIEWER))
async def hypotheses(gateway: Gateway, scope: ProjectScope, page: Paging) -> Connection[Hypothesis]:
    """Those that nobody has decided, oldest first."""
    found = await gateway.learning.ListHypotheses(pb.LearningRequest(scope=scope, page=page))
    undecided = [
        Hypothesis(
            id=event_id(event),
            target=event.hypothesis.target,
            observation=event.hypothesis.observation,
            suggestion=event.hypothesis.suggestion,
            confidence=event.hypothesis.confidence,
            session_id=strawberry.ID(event.hypothesis.session_id),
            evidence=list(event.hypothesis.evidence),
        )
        for event in found.events
    ]
    return connection(undecided, found.next_cursor)


@query(Connection[Event], InProject(VIEWER))
async def history(gateway: Gateway, scope: ProjectScope, page: Paging) -> Connection[Event]:
    """Handoffs, how sessions ended, hypotheses, profiles and changed instructions. Newest first."""
    found = await gateway.learning.ListHistory(pb.LearningRequest(scope=scope, page=page))
    return connection([logged(event) for event in found.events], found.next_cursor)


@query(Profile, InProject(VIEWER))
async def my_profile(gateway: Gateway, request: Request) -> pb.Profile:
    """Your own. Nobody can read another's."""
    return await gateway.learning.GetProfile(request)


@mutation(strawberry.ID, InProject(DEVELOPER))
async def run_retrospective(
    gateway: Gateway,
    request: Request,
    session_id: Annotated[
        strawberry.ID | None, argument("A run or a chat. The default is the latest.")
    ] = None,
) -> str:
    """Looks at what no retrospective has yet. Returns the id of a session whose `events` tell the outcome."""
    request.scope.session_id = session_id or ""
    return (await gateway.learning.RunRetrospective(request)).id


@mutation(bool, InProject(DEVELOPER))
async def decide_hypothesis(
    gateway: Gateway,
    scope: ProjectScope,
    role: ProjectRole,
    id: strawberry.ID,
    accept: Annotated[
        bool, argument("Proposes its suggestion as an instruction, for a maintainer to approve.")
    ],
) -> bool:
    """Counts once."""
    scope.session_id, number = place_of(id, "hypothesis")
    request = pb.DecideHypothesisRequest(scope=scope, role=role, hypothesis=number, accept=accept)
    await gateway.learning.DecideHypothesis(request)
    return True


@mutation(bool, InProject(DEVELOPER))
async def run_profiler(gateway: Gateway, request: Request) -> bool:
    """Starts it on you. It needs five new messages or decisions, and runs at most four times a day."""
    await gateway.learning.RunProfiler(request)
    return True


@mutation(bool, InPerson())
async def set_profiling(
    gateway: Gateway,
    scope: WorkspaceScope,
    opted_out: Annotated[bool, argument("Also deletes your profiles, and the logs that made them.")],
) -> bool:
    """For you, in all of the workspace's projects."""
    await gateway.learning.SetProfiling(pb.SetProfilingRequest(scope=scope, opted_out=opted_out))
    return True
