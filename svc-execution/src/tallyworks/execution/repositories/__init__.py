"""A project's repository: creating or adopting it, and reading it."""

from tallyworks.execution.repositories.creation import ensure

__all__ = ["ensure"]
