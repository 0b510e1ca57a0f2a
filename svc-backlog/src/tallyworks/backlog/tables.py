"""The tables that several features share."""

from tallyworks.core.records import Records
from tallyworks.v1 import backlog_pb2 as pb

tasks = Records(pb.Task, "tasks", columns="project_id key title branch state session_id")
questions = Records(pb.Question, "questions", columns="project_id task_id answer")
