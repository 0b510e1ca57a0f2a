"""The child process that runs detect-secrets' detectors.

They are applied directly: the library's own scan obeys pragmas, skips files by name and
encoding, and sends what it finds to the issuer to be verified.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from detect_secrets.plugins import (
    aws,
    azure_storage_key,
    basic_auth,
    discord,
    github_token,
    gitlab_token,
    jwt,
    keyword,
    mailchimp,
    npm,
    openai,
    private_key,
    pypi_token,
    sendgrid,
    slack,
    square_oauth,
    stripe,
    telegram_token,
)

Found = tuple[int, str, bool]
Formats = list[tuple[str, re.Pattern[str]]]


def formats(*detectors: type, **newer: str) -> Formats:
    known = [(d().secret_type, pattern) for d in detectors for pattern in d().denylist]
    return known + [(name.replace("_", " "), re.compile(pattern)) for name, pattern in newer.items()]


TOKENS = formats(
    aws.AWSKeyDetector,
    azure_storage_key.AzureStorageKeyDetector,
    github_token.GitHubTokenDetector,
    gitlab_token.GitLabTokenDetector,
    npm.NpmDetector,
    openai.OpenAIDetector,
    pypi_token.PypiTokenDetector,
    sendgrid.SendGridDetector,
    slack.SlackDetector,
    square_oauth.SquareOAuthDetector,
    stripe.StripeDetector,
    Anthropic_Key=r"sk-ant-[a-z]{3,5}\d\d-[\w-]{80,}",
    AWS_Secret_Key=r"(?i)aws_secret_access_key *[=:] *[a-z0-9/+]{40}(?![\w/+])",
    GitHub_Token=r"github_pat_[A-Za-z0-9]{22}_[A-Za-z0-9]{59}",
    Hugging_Face_Token=r"hf_(?<!\whf_)[A-Za-z]{34}\b",
    NPM_Token=r"npm_(?<!\wnpm_)[A-Za-z0-9]{36}\b",
    OpenAI_Token=r"sk-[a-z]+-[\w-]{20,100}T3BlbkFJ[\w-]{20,}",
    OpenRouter_Key=r"sk-or-v1-[0-9a-f]{64}",
    Tallyworks_Token=r"tw_(?<!\wtw_)(?=[\w-]{0,42}[A-Z])[\w-]{43}(?![\w-])",
)
# These are often public or made up, or have a shape that other things share.
GUESSES = formats(
    basic_auth.BasicAuthDetector,
    discord.DiscordBotTokenDetector,
    jwt.JwtTokenDetector,
    mailchimp.MailchimpDetector,
    telegram_token.TelegramBotTokenDetector,
    Google_API_Key=r"AIza[\w-]{35}",
)
KEYWORDS = keyword.KeywordDetector()
MAX_GUESSED_LINE_CHARS = 1000
MIN_TOKEN_CHARS = 20

KEY_HEADER = re.compile("|".join(p.pattern for p in private_key.PrivateKeyDetector.denylist))
# Code that handles keys names the header too. A key has its material close behind.
KEY_MATERIAL = re.compile(r"(?:(?!-END ).){0,250}?([A-Za-z0-9+/]{60,})", re.DOTALL)

PLACEHOLDER = re.compile(r"(?i:example|dummy|sample|placeholder|redacted|changeme|abcdefg)|1234567|(.)\1{7}")
PLACEHOLDER_WORD = re.compile(r"(?i)(?<![a-z0-9])(fake|test|mock|your|here|xxx+)(?![a-z0-9])")
# Parts of the values that GitHub, Stripe and Azure's emulators print in their manuals.
PUBLISHED = re.compile(
    r"16C7e42F292c6912|1B4a2e77838347a7|4eC39HqLyjWDarjt|Eby8vdM02xNOcqFl|C2y6yDjf5/R\+ob0N"
)
SIGNED_URL = ("Credential=", "AWSAccessKeyId=")


def scan(copy: Path, added: set[int]) -> tuple[bool, list[Found]]:
    # Without its NULs, a token in a file that PowerShell wrote reads like any other.
    text = copy.read_bytes().decode().replace("\0", "")
    found = {line: (line, message, blocking) for line, message, blocking in private_keys(text, added)}
    for number, line in enumerate(text.split("\n"), start=1):
        if number not in added or number in found:
            continue
        if kind := token_in(line):
            found[number] = (number, f"{kind}: remove it, and read it from the environment instead.", True)
        elif kind := guess_in(line):
            found[number] = (number, f"{kind}: check that this is not a real credential.", False)
    return True, list(found.values())


def private_keys(text: str, added: set[int]) -> Iterator[Found]:
    first, counted = 1, 0
    for header in KEY_HEADER.finditer(text):
        first += text.count("\n", counted, header.start())
        counted = header.start()
        material = KEY_MATERIAL.match(text, header.end())
        if material and len(set(material[1])) > 12:
            # A key that replaces another leaves the header, and often the first line, as they were.
            lines = range(first, first + material[0].count("\n") + 3)
            last = first + text[header.end() : material.end() + 200].partition("-END ")[0].count("\n")
            if touched := [line for line in lines if line in added and line <= last]:
                yield touched[0], "Private Key: remove it. A test can generate its own.", True


def token_in(line: str) -> str:
    for kind, pattern in TOKENS:
        if any(is_real(match) for match in pattern.finditer(line)):
            return kind
    return ""


def is_real(match: re.Match[str]) -> bool:
    # Some patterns take in the name before the token, and some capture only its prefix.
    token = next((group for group in match.groups("") if len(group) >= MIN_TOKEN_CHARS), match[0])
    if len(token) < MIN_TOKEN_CHARS or is_made_up(token):
        return False
    if token.isupper():
        # An AWS key id has a shape that turns up inside longer words, and signed URLs carry one openly.
        before = match.string[max(match.start() - 20, 0) : match.start()]
        embedded = re.search(r"(?<!\\)[A-Za-z0-9]$", before) or match.string[match.end() :][:1].isalnum()
        return not embedded and not before.endswith(SIGNED_URL)
    # Forty hexadecimal digits are a commit, and lower-case words are a name.
    return not re.fullmatch(r"[0-9a-f]{40}|[a-z_/-]+", token)


def is_made_up(value: str) -> bool:
    return any(pattern.search(value) for pattern in (PLACEHOLDER, PLACEHOLDER_WORD, PUBLISHED))


def guess_in(line: str) -> str:
    if len(line) > MAX_GUESSED_LINE_CHARS:
        return ""
    values = [(kind, value) for kind, pattern in GUESSES for value in pattern.findall(line)]
    values += [(KEYWORDS.secret_type, value) for value in KEYWORDS.analyze_string(line)]
    return next((kind for kind, value in values if looks_chosen(value)), "")


def looks_chosen(value: str) -> bool:
    """Whether a value may be a password, and not a word, a sentence or a template."""
    mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return bool(mixed) and len(value) >= 8 and not re.search(r"[\s{<]", value) and not is_made_up(value)


if __name__ == "__main__":
    json.dump([scan(Path(str(n)), set(added)) for n, added in enumerate(json.load(sys.stdin))], sys.stdout)
