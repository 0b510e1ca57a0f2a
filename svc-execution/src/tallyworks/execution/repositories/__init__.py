"""A project's repository: creating or adopting it, and its pull requests and issues on a host."""

from tallyworks.execution.repositories.creation import ensure

__all__ = ["ensure"]
