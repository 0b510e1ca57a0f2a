"""A run's developers: who may take which ticket, and who has had to stop."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tallyworks.execution.agent.team import DEVELOPER, WORKFLOWS, developer_name
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import PlannedTicket
from tallyworks.v1.backlog_pb2 import TICKET_KIND_INFRA

_UNPLANNED = PlannedTicket()


def counts_against_developer(failure: common.Failure) -> bool:
    """Outages, stops and denials do not."""
    return (
        failure.origin in (common.ORIGIN_MODEL, common.ORIGIN_CODE)
        or failure.code == common.ERROR_CODE_BUDGET
    )


@dataclass
class Crew:
    planned: dict[str, PlannedTicket] = field(default_factory=dict)
    # How many developers each module has.
    staff: Counter[str] = field(default_factory=Counter)
    # Above 0 once a person has let this run go above the project's ceiling.
    ceiling: int = 0
    blocked_in_a_row: Counter[str] = field(default_factory=Counter)
    most_blocked_in_a_row: Counter[str] = field(default_factory=Counter)

    def apply(self, body: object) -> None:
        match body:
            case pb.WorkAdded():
                self.planned |= {ticket.ticket_id: ticket for ticket in body.tickets}
                for each in body.staffing:
                    self.staff[each.module] = each.developers
            case pb.DeveloperAdded():
                self.staff[body.module] += 1
                self.ceiling = max(self.ceiling, body.ceiling)
            case pb.RunToppedUp():
                self._rearm("")
            case pb.RunResumed(rearm=True):
                self._rearm(body.developer)
            case pb.TicketReport(outcome=pb.OUTCOME_READY):
                self.blocked_in_a_row[body.developer] = 0
            case pb.TicketReport(outcome=pb.OUTCOME_BLOCKED, halts_run=False):
                self.blocked_in_a_row[body.developer] += counts_against_developer(body.failure)
                self.most_blocked_in_a_row |= self.blocked_in_a_row

    def _rearm(self, developer: str) -> None:
        for name in [developer] if developer else list(self.most_blocked_in_a_row):
            del self.blocked_in_a_row[name], self.most_blocked_in_a_row[name]

    def stopped(self, blocked_limit: int) -> set[str]:
        return {name for name, count in self.most_blocked_in_a_row.items() if count >= blocked_limit}

    def module_of(self, ticket_id: str) -> str:
        return self.planned.get(ticket_id, _UNPLANNED).module

    def of_module(self, module: str) -> list[str]:
        return [developer_name(module, position + 1) for position in range(self.staff[module])]

    def for_ticket(self, ticket_id: str) -> list[str]:
        ticket = self.planned.get(ticket_id, _UNPLANNED)
        if ticket.module:
            return self.of_module(ticket.module)
        return [WORKFLOWS.name if ticket.kind == TICKET_KIND_INFRA else DEVELOPER.name]

    def free_for(
        self, ticket_id: str, working: Iterable[pb.TicketReport], stopped: set[str]
    ) -> Iterator[str]:
        """A module's developer takes one ticket at a time. The others are as many as the ceiling allows."""
        busy = {each.developer for each in working} if self.module_of(ticket_id) else ()
        return (name for name in self.for_ticket(ticket_id) if name not in busy and name not in stopped)
