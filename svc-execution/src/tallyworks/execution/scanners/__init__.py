"""The security gate's scanners, which look at what a change added."""

from tallyworks.execution.scanners.scan import ChangedFile, find_secrets, find_unsafe_code

__all__ = ["ChangedFile", "find_secrets", "find_unsafe_code"]
