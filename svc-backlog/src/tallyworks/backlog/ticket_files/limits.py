"""What a ticket file may hold, and the two ways to refuse one."""

from tallyworks.core.errors import Refusal
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, ERROR_CODE_TOO_LARGE

MAX_FILE_BYTES = 10 * 1024 * 1024
MAX_LINES = 500_000
MAX_ROWS = 20_000
MAX_TICKETS = 2000
MAX_DEPENDENCIES = 20_000
MAX_KEY_CHARS = 100
MAX_TITLE_CHARS = 200
MAX_DESCRIPTION_BYTES = 64 * 1024


def invalid(message: str) -> Refusal:
    return Refusal(ERROR_CODE_INVALID, message)


def too_large(message: str) -> Refusal:
    return Refusal(ERROR_CODE_TOO_LARGE, message)
