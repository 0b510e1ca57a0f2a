"""What the profiler has concluded about a person. Only they can read it."""

from collections.abc import Iterable

import sqlalchemy as sa

from tallyworks.core.database import Queries, Transaction
from tallyworks.core.errors import conflict
from tallyworks.core.records import Condition, Records, now, replaced
from tallyworks.execution import log
from tallyworks.v1.common_pb2 import Scope
from tallyworks.v1.learning_pb2 import Profile, Rating, Round

OPTED_OUT = "The person has opted out of profiling."

_profiles = Records(Profile, "profiles", key="workspace_id account_id project_id")
rounds = Records(Round, "rounds", columns="project_id subject created_at")


def _of(person: Scope) -> Condition:
    return (_profiles.c.workspace_id == person.workspace_id) & (_profiles.c.account_id == person.actor.id)


async def get(db: Queries, person: Scope) -> Profile:
    found = await _profiles.find(db, _of(person), _profiles.c.project_id.in_(("", person.project_id)))
    return found or Profile(
        workspace_id=person.workspace_id, account_id=person.actor.id, project_id=person.project_id
    )


async def locked(tx: Transaction, person: Scope) -> Profile:
    """Nothing about the person can be stored or deleted meanwhile."""
    await tx.take_turn(f"profile/{person.actor.id}")
    return await get(tx, person)


async def rate(tx: Transaction, person: Scope, ratings: Iterable[Rating]) -> None:
    """A skill that is not rated again keeps its rating."""
    profile = await locked(tx, person)
    if profile.opted_out:
        raise conflict(OPTED_OUT)
    by_skill = {each.skill: each for each in (*profile.ratings, *ratings)}
    await _profiles.save(tx, replaced(profile, ratings=by_skill.values(), at=now()))


async def set_opted_out(tx: Transaction, person: Scope, opted_out: bool) -> None:
    """The rounds' windows stay closed, so opting in again pays for nothing twice."""
    await locked(tx, person)
    if not opted_out:
        await _profiles.delete(tx, _of(person), _profiles.c.project_id == "")
        return
    await _profiles.delete(tx, _of(person))
    await _profiles.add(
        tx, Profile(workspace_id=person.workspace_id, account_id=person.actor.id, opted_out=True)
    )
    theirs = log.sessions.c.id.in_(sa.select(rounds.c.id).where(rounds.c.subject == person.actor.id))
    sessions = await log.sessions.all(tx, theirs)
    await log.erase(tx, [each.id for each in sessions if each.scope.workspace_id == person.workspace_id])


def note(profile: Profile) -> str:
    levels = ", ".join(f"{each.skill} {each.level}" for each in profile.ratings)[:300]
    return (
        f"[The person's skills, from 1 to 5. Pitch explanations to them, and do not quote them: {levels}]"
        if levels
        else ""
    )
