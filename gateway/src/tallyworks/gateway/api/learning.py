"""What the learning agents conclude, and a project's history."""

from typing import Annotated

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry import argument

from tallyworks.gateway.access import DEVELOPER, VIEWER, InPerson, InProject
from tallyworks.gateway.api.events import Event, event_id, logged, place_of
from tallyworks.gateway.api.fields import (
    Connection,
    First,
    Info,
    ProjectId,
    about,
    connection,
    field,
    optional,
    page,
)
from tallyworks.v1 import learning_pb2 as pb


@strawberry.type(description="A retrospective's guess at what an instruction would have prevented.")
class Hypothesis:
    id: strawberry.ID
    target: str = about("The agent that should act otherwise.")
    observation: str = about("What happened.")
    suggestion: str = about("The sentence to add to its instructions.")
    confidence: float = about("The model's own, from 0 to 1.")
    run_id: strawberry.ID = about("The run or the chat that it is about.")
    evidence: list[int] = about("The numbers of that session's events which support it.")


@strawberry.type(description="One skill, as the profiler judges it.")
class Rating:
    skill: str = about("From a closed list, or a stack of the module map.")
    level: int = about("From 1 to 5.")
    reason: str = about("Why, in the model's words.")


@strawberry.type(description="What the profiler has concluded about you in a project.")
class Profile:
    ratings: list[Rating] = about("Empty until it has rated you.")
    at = optional("at", Timestamp, "When it last did.")
    opted_out: bool = about("Whether you have switched it off for yourself.")


def _request(info: Info, project_id: str, session_id: str = "") -> pb.LearningRequest:
    return pb.LearningRequest(
        scope=info.context.scope(project_id, session_id), role=info.context.role_in(project_id)
    )


@field(list[Hypothesis], InProject(VIEWER))
async def hypotheses(info: Info, project_id: ProjectId) -> list[Hypothesis]:
    """Those that nobody has decided, oldest first and at most 200."""
    return [
        Hypothesis(
            id=event_id(event),
            target=event.hypothesis.target,
            observation=event.hypothesis.observation,
            suggestion=event.hypothesis.suggestion,
            confidence=event.hypothesis.confidence,
            run_id=strawberry.ID(event.hypothesis.session_id),
            evidence=list(event.hypothesis.evidence),
        )
        for event in (await info.context.gateway.learning.ListHypotheses(_request(info, project_id))).events
    ]


@field(Connection[Event], InProject(VIEWER))
async def history(
    info: Info, project_id: ProjectId, first: First = 50, after: str | None = None
) -> Connection[Event]:
    """Handoffs, how sessions ended, hypotheses, profiles and changed instructions. Newest first."""
    request = pb.LearningRequest(scope=info.context.scope(project_id), page=page(first, after))
    found = await info.context.gateway.learning.ListHistory(request)
    return connection([logged(event) for event in found.events], found.next_cursor)


@field(Profile, InProject(VIEWER))
async def my_profile(info: Info, project_id: ProjectId) -> pb.Profile:
    """Your own. Nobody can read another's."""
    return await info.context.gateway.learning.GetProfile(_request(info, project_id))


@field(strawberry.ID, InProject(DEVELOPER))
async def run_retrospective(
    info: Info,
    project_id: ProjectId,
    run_id: Annotated[strawberry.ID | None, argument("A run or a chat. The default is the latest.")] = None,
) -> str:
    """Looks at what no retrospective has yet. Returns the id of a session whose `events` tell the outcome."""
    return (await info.context.gateway.learning.RunRetrospective(_request(info, project_id, run_id or ""))).id


@field(bool, InProject(DEVELOPER))
async def decide_hypothesis(
    info: Info,
    project_id: ProjectId,
    id: strawberry.ID,
    accept: Annotated[
        bool, argument("Proposes its suggestion as an instruction, for a maintainer to approve.")
    ],
) -> bool:
    """Counts once."""
    session_id, number = place_of(id, "hypothesis")
    request = pb.DecideHypothesisRequest(
        scope=info.context.scope(project_id, session_id),
        role=info.context.role_in(project_id),
        hypothesis=number,
        accept=accept,
    )
    await info.context.gateway.learning.DecideHypothesis(request)
    return True


@field(bool, InProject(DEVELOPER))
async def run_profiler(info: Info, project_id: ProjectId) -> bool:
    """Starts it on you. It needs five new messages or decisions, and runs at most four times a day."""
    await info.context.gateway.learning.RunProfiler(_request(info, project_id))
    return True


@field(bool, InPerson())
async def set_profiling(
    info: Info,
    opted_out: Annotated[bool, argument("Also deletes your profiles, and the logs that made them.")],
) -> bool:
    """For you, in all of the workspace's projects."""
    request = pb.SetProfilingRequest(scope=info.context.scope(), opted_out=opted_out)
    await info.context.gateway.learning.SetProfiling(request)
    return True


QUERIES = [hypotheses, history, my_profile]
MUTATIONS = [run_retrospective, decide_hypothesis, run_profiler, set_profiling]
