"""Tickets from the files that people write and trackers export."""

from tallyworks.backlog.ticket_files.reading import read_tickets
from tallyworks.backlog.ticket_files.tickets import ticket_from_text

__all__ = ["read_tickets", "ticket_from_text"]
