"""Where a project stands, in a fixed size."""

import sqlalchemy as sa

from tallyworks.backlog import architecture, questions, rules, story_store, tables, versions
from tallyworks.backlog.tables import among, count, current, stories, tickets
from tallyworks.core.database import Queries
from tallyworks.v1 import stories_pb2 as pb
from tallyworks.v1.backlog_pb2 import TICKET_STATE_DONE, Project
from tallyworks.v1.planning_pb2 import Overview


async def read(db: Queries, project: Project) -> Overview:
    modules = await story_store.module_names(db, project.id)
    contracts = await architecture.contracts(db, project.id)
    brief = await versions.latest(db, project.id, versions.BRIEF)
    by_state = sa.select(stories.c.state, sa.func.count().label("total")).where(current(stories, project.id))
    counts = {row.state: row.total for row in await db.execute(by_state.group_by(stories.c.state))}
    unplaced = sa.exists().where(
        tickets.c.story_id == stories.c.id,
        ~tickets.c.archived,
        tickets.c.state != TICKET_STATE_DONE,
        ~among(tickets.c.module, modules),
    )
    drafts = current(stories, project.id) & (stories.c.state == pb.STORY_STATE_DRAFT)
    return Overview(
        project=project,
        brief=brief.brief if brief.number else None,
        rules=await count(db, tables.rules, current(tables.rules, project.id)),
        uncovered_rules=await count(db, tables.rules, rules.uncovered(project.id)),
        draft_stories=counts.get(pb.STORY_STATE_DRAFT, 0),
        ready_stories=counts.get(pb.STORY_STATE_READY, 0),
        started_stories=counts.get(pb.STORY_STATE_IN_PROGRESS, 0),
        done_stories=counts.get(pb.STORY_STATE_DONE, 0),
        unassigned_stories=await count(db, stories, drafts, unplaced),
        modules=modules,
        modules_without_contract=[name for name in modules if name not in contracts],
        decisions=await questions.decisions(db, project.id),
        open_questions=await questions.latest_open(db, project.id),
        open_question_count=await count(db, tables.questions, questions.unanswered(project.id)),
    )
