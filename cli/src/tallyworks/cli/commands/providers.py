"""Providers and keys."""

import getpass
import os
import sys
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import typer

from tallyworks.cli import output
from tallyworks.cli.client import UNAVAILABLE, Client, connect
from tallyworks.cli.commands.team import OWN_GATEWAY, Gateway, as_operator
from tallyworks.cli.options import enum, group
from tallyworks.cli.output import Json, Problem

app = typer.Typer()
provider = group(app, "provider", "Add, list and remove model providers.")
key = group(app, "key", "Save, test and remove your keys for providers.")

Dialect = Literal["openai", "responses", "anthropic", "ollama"]
LimitName = Literal["max_tokens", "max_completion_tokens", "both"]
ProviderName = Annotated[str, typer.Argument(metavar="PROVIDER")]
KeyVariable = Annotated[
    str, typer.Option("--key-env", metavar="VAR", help="The environment variable that holds the key.")
]

GIT_TOKENS = {"https://github.com": "GITHUB_TOKEN", "https://gitlab.com": "GITLAB_TOKEN"}
REWRAP = "mutation { rewrapKeys { rewrapped unreadable } }"
PROVIDER = """name dialect url built_in: builtIn needs_key: needsKey
    key_variables: keyVariables default_model: defaultModel"""


def _from_environment(variable: str) -> str:
    # The name is not repeated, because people paste the key itself here.
    if secret := os.environ.get(variable, "").strip():
        return secret
    raise Problem(
        "The variable that --key-env names is not set. Export it, and give its name, not its value."
    )


def save_key(client: Client, name: str, secret: str) -> None:
    client.ask(
        "mutation($name: String!, $key: String!) { saveKey(provider: $name, key: $key) }",
        name=name,
        key=secret,
    )


def _providers(client: Client) -> Any:
    return client.ask(f"{{ providers {{ {PROVIDER} }} }}")


def _keys(client: Client) -> Any:
    return client.ask("{ keys { provider url saved_at: savedAt } }")


def save_usual_keys(client: Client) -> None:
    """Saves each built-in provider's key that is in the environment, on this machine's installation only."""
    for each in () if client.remote else _providers(client):
        variable = next((name for name in each["key_variables"] if os.environ.get(name, "").strip()), None)
        if not variable:
            continue
        # SDKs send the key to this address, so it may well not be a key for the provider's own.
        url_variable = variable.removesuffix("_API_KEY") + "_BASE_URL"
        url = os.environ.get(url_variable, "").strip()
        if url and urlsplit(url).hostname != urlsplit(each["url"]).hostname:
            output.note(
                f"{variable} is not used, because {url_variable} points at another server. "
                "Add that one with `tallyworks provider add`."
            )
            continue
        try:
            save_key(client, each["name"], os.environ[variable])
        except Problem as problem:
            if problem.code == UNAVAILABLE:
                raise
            output.note(f"{variable} is not used. {problem}")


def save_git_token(client: Client, repository: str) -> None:
    """Saves the token of a repository's host, if it is in the environment under its usual name."""
    for host, variable in () if client.remote else GIT_TOKENS.items():
        if repository.lower().startswith(f"{host}/") and os.environ.get(variable, "").strip():
            save_key(client, host, os.environ[variable])


@provider.command("add")
def add(
    name: str,
    dialect: Annotated[Dialect, typer.Option(case_sensitive=False, help="Its wire format.")],
    url: Annotated[str, typer.Option(metavar="BASE_URL", help="What that dialect's official SDK takes.")],
    key_env: KeyVariable = "",
    limit_name: Annotated[
        LimitName | None,
        typer.Option(help="In the openai dialect, the output limit's name; both by default."),
    ] = None,
    proxy_for: Annotated[
        str, typer.Option(metavar="PROVIDER", help="The built-in provider that it passes calls on to.")
    ] = "",
    bills_cancelled: Annotated[
        bool, typer.Option("--bills-cancelled", help="It finishes and bills answers that were cancelled.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add a provider by its URL, or change the one of that name."""
    secret = key_env and _from_environment(key_env)
    client = connect()
    query = f"""mutation(
        $name: String!, $dialect: Dialect!, $url: String!, $limit: LimitName, $proxy: String!,
        $bills: Boolean!
    ) {{
        saveProvider(
            name: $name, dialect: $dialect, url: $url, limitName: $limit, proxyFor: $proxy,
            billsCancelled: $bills
        ) {{ {PROVIDER} }}
    }}"""
    habits = {"limit": enum(limit_name), "proxy": proxy_for, "bills": bills_cancelled}
    saved = client.ask(query, name=name, dialect=dialect.upper(), url=url, **habits)
    if secret:
        save_key(client, name, secret)
    text = f"Saved the provider {name}. Add a model with `tallyworks model add {name}/NAME --price IN/OUT`."
    output.result(as_json, saved, text)


@provider.command("list")
def list_providers(as_json: Json = False) -> None:
    """List the providers, and say which you have a key for."""
    client = connect()
    keyed = {each["provider"] for each in _keys(client)}
    found = [each | {"has_key": each["name"] in keyed} for each in _providers(client)]
    rows = (
        [each["name"], each["dialect"].lower(), "saved" * each["has_key"], each["default_model"], each["url"]]
        for each in found
    )
    output.listing(as_json, "providers", found, ["Name", "Dialect", "Key", "Default model", "URL"], rows)


@provider.command("remove")
def remove(name: str, as_json: Json = False) -> None:
    """Remove a provider that was added by its URL, with its keys."""
    connect().ask("mutation($name: String!) { removeProvider(name: $name) }", name=name)
    output.result(as_json, {"name": name}, f"Removed the provider {name}.")


@key.command("set")
def set_key(name: ProviderName, key_env: KeyVariable = "", as_json: Json = False) -> None:
    """Save your key for a provider or a git host's URL. Without --key-env it is asked for or piped in."""
    if key_env:
        secret = _from_environment(key_env)
    else:
        secret = getpass.getpass(f"Key for {name}: ") if sys.stdin.isatty() else sys.stdin.read()
    save_key(connect(), name, secret)
    output.result(as_json, {"provider": name}, f"Saved your key for {name}.")


@key.command("list")
def list_keys(as_json: Json = False) -> None:
    """List your keys, without their secrets."""
    found = _keys(connect())
    rows = ([each["provider"], each["url"], output.minute(each["saved_at"])] for each in found)
    output.listing(as_json, "keys", found, ["Provider", "Sent only to", "Saved (UTC)"], rows)


@key.command("test")
def try_key(name: ProviderName, as_json: Json = False) -> None:
    """Ask a provider whether your key is valid. It costs nothing."""
    try:
        connect().ask("mutation($name: String!) { testKey(provider: $name) }", name=name)
    except Problem as problem:
        if problem.code != "KEY_REJECTED":
            raise
        output.result(as_json, {"valid": False}, str(problem))
        raise typer.Exit(output.FELL_SHORT) from None
    output.result(as_json, {"valid": True}, f"{name} accepts your key.")


@key.command("remove")
def remove_key(name: ProviderName, as_json: Json = False) -> None:
    """Remove your key for a provider."""
    connect().ask("mutation($name: String!) { deleteKey(provider: $name) }", name=name)
    output.result(as_json, {"provider": name}, f"Removed your key for {name}.")


@key.command("rotate-master")
def rotate_master(as_json: Json = False) -> None:
    """Replace this installation's master key, which seals the stored keys. It restarts the platform."""
    from tallyworks.cli.local import Home
    from tallyworks.cli.local.rotation import rotate_master_key

    _report_rewrap(rotate_master_key(Home.default(), REWRAP), as_json)


@key.command("rewrap")
def rewrap(
    url: Gateway = OWN_GATEWAY,
    as_json: Json = False,
) -> None:
    """For operators: move the stored keys under the current master key, in the gateway's container."""
    operator = as_operator(url, "On a local installation, run `tallyworks key rotate-master`.")
    _report_rewrap(operator.ask(REWRAP), as_json)


def _report_rewrap(report: Any, as_json: bool) -> None:
    output.result(as_json, report, f"Keys now under the current master key: {report['rewrapped']}.")
    if report["unreadable"]:
        output.note(f"Keys that neither master key opens: {report['unreadable']}. They must be saved again.")
        raise typer.Exit(output.FELL_SHORT)
