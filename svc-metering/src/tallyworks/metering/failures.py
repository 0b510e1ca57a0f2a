"""Providers' errors, as codes and sentences that are safe to show."""

import re
from typing import Any, NamedTuple

import orjson

from tallyworks.core.errors import Refusal
from tallyworks.v1 import common_pb2 as common

MAX_QUOTE = 400

_TOO_LONG = re.compile(
    r"prompt is too long|maximum (context|prompt) length|context_length_exceeded|exceed_context_size"
    r"|context size has been exceeded|exceeds? (the )?(available |model's )?context"
    r"|input token count.{0,40}exceeds|tokens\) is too large to process"
    r"|max_new_tokens\W{1,3}must|must be less than the context|request too large for",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|spend_limit|billing_error|credit balance is too low|specified.{0,20}usage limits",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"invalid_api_key|api key not valid|pass a valid api key", re.IGNORECASE)
_FLAGGED = re.compile(r"moderation|was flagged|guardrail", re.IGNORECASE)
_PRIVATE = re.compile(
    r"\b(sk|gsk|nvapi|hf|xai)[-_][\w*.-]{6,}|\bAIza[\w-]+|\bBearer \S+"
    r"|\b(user|org|proj|acct|wrkspc)[-_](?=[a-zA-Z]*[\dA-Z])[a-zA-Z\d]{6,}"
    r"|\b(user|account|organi[sz]ation)[ _]id\W{1,4}[\w@.-]+"
    r"|\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\w.+-]{1,64}@[\w-]+\.[\w.-]+|\$ ?[\d,.]*\d"
)
# An error inside a stream has no status of its own, but its type or code often stands for one.
_STATUS_OF = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class Failure(Refusal):
    """A failed attempt. `retry` says whether another is worth its hold."""

    def __init__(
        self, code: common.ErrorCode.ValueType, message: str, *, retry: bool = False, after_s: float = 0
    ) -> None:
        super().__init__(code, message)
        self.retry = retry
        self.after_s = after_s


class Complaint(NamedTuple):
    """An error as a provider put it."""

    status: int
    message: str
    labels: str = ""
    user_id: str = ""


def read_complaint(body: Any, status: int = 0) -> Complaint:
    """Reads a parsed body or stream event. Without an HTTP status, the error's own code stands in."""
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return Complaint(status or 500, "")
    error = body.get("error") or body.get("detail") or body
    if not isinstance(error, dict):
        error = {"message": error}
    details, metadata = (error.get(name) for name in ("details", "metadata"))
    code, kind = str(error.get("code")), str(error.get("type"))
    message = str(error.get("message") or "")
    if isinstance(metadata, dict) and isinstance(metadata.get("raw"), str):
        message += f": {metadata['raw']}"
    own_status = int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUS_OF.get(code, _STATUS_OF.get(kind))
    labels = f"{kind} {code} {details.get('error_code') if isinstance(details, dict) else ''}"
    return Complaint(status or own_status or 500, message, labels, str(body.get("user_id") or ""))


def read_response(status: int, body: bytes) -> Complaint:
    try:
        return read_complaint(orjson.loads(body), status)
    except orjson.JSONDecodeError:
        # A page from a proxy says no more than its status does.
        return Complaint(status, "" if b"<" in body else body.decode(errors="replace"))


def scrub(text: str, *secrets: str) -> str:
    """Removes keys, the ids of accounts, and amounts of money."""
    for secret in filter(None, secrets):
        text = text.replace(secret, "[removed]")
    text = _PRIVATE.sub("[removed]", text[: MAX_QUOTE * 4])
    return " ".join(text.replace("\0", " ").split())[:MAX_QUOTE]


def classify(complaint: Complaint, provider: str, key: str, after_s: float = 0) -> Failure:
    status, said = complaint.status, f"{complaint.labels} {complaint.message}"
    quote = scrub(complaint.message, key, complaint.user_id)
    quote = f" It said: {quote}" if quote else ""
    if status == 402 or _NO_CREDIT.search(said):
        message = f"The account at {provider} has no credit left. Add credit, or raise its limit, there."
        return Failure(common.ERROR_CODE_PROVIDER_CREDIT, message)
    if status == 401 or _BAD_KEY.search(said):
        remedy = f"save a valid one with `tallyworks key set {provider}`."
        if not key:
            return Failure(common.ERROR_CODE_NO_KEY, f"{provider} asks for a key: {remedy}")
        message = f"{provider} rejected the key. Check it in your {provider} account, then {remedy}"
        return Failure(common.ERROR_CODE_KEY_REJECTED, message)
    if status == 413 or _TOO_LONG.search(said):
        # Together says so with status 403. OpenAI's 429 for more than a minute's tokens would never pass.
        message = f"The input is too long for this model at {provider}. Shorten it.{quote}"
        return Failure(common.ERROR_CODE_CONTEXT_TOO_LONG, message)
    if status == 403 and not _FLAGGED.search(said):
        message = f"{provider} does not allow this call with this key. Check the key's permissions.{quote}"
        return Failure(common.ERROR_CODE_KEY_REJECTED, message)
    if status == 429:
        message = f"{provider} is limiting the rate of calls. Try again shortly.{quote}"
        return Failure(common.ERROR_CODE_RATE_LIMITED, message, retry=True, after_s=after_s)
    # Groq answers so when the model has written a call that it cannot parse.
    if status in (408, 409) or status >= 500 or "tool_use_failed" in complaint.labels:
        message = f"{provider} failed with status {status}. Try again shortly.{quote}"
        return Failure(common.ERROR_CODE_UNAVAILABLE, message, retry=True, after_s=after_s)
    if status < 400:
        message = f"{provider} answered with a redirect, which is never followed. Save its final URL."
        return Failure(common.ERROR_CODE_BAD_REQUEST, message)
    advice = " Check the provider's URL and the model's name." if status == 404 else ""
    message = f"{provider} refused the request with status {status}.{advice}{quote}"
    return Failure(common.ERROR_CODE_BAD_REQUEST, message)
