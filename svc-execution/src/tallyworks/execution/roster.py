"""Every agent."""

from tallyworks.execution.agent.team import WORKERS
from tallyworks.execution.chat.team import TALKERS
from tallyworks.execution.learning.program import LEARNERS

AGENTS = [*TALKERS.values(), *WORKERS.values(), *LEARNERS.values()]
