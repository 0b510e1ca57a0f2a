"""Signing in to another installation, and managing members."""

import getpass
import os
import re
import sys
from typing import Annotated, Literal
from urllib.parse import parse_qs, urlsplit

import typer

from tallyworks.cli import output, remote
from tallyworks.cli.actors import members
from tallyworks.cli.client import Client, connect
from tallyworks.cli.local import Connection, Home, ensure_up
from tallyworks.cli.options import ProjectOrWorkspace, enum, group
from tallyworks.cli.output import Json, Problem

app = typer.Typer()
member = group(app, "member", "Invite members and set their roles.")
workspace = group(app, "workspace", "Create and list workspaces.")

OWN_GATEWAY = "http://127.0.0.1:7420"
Gateway = Annotated[str, typer.Option("--url", help="The gateway's own address.")]
_ME = "{ me { name role has_password: hasPassword workspace { name } } }"
Role = Literal["viewer", "developer", "maintainer", "owner"]


def _secret(prompt: str, *, twice: bool = False) -> str:
    """From the terminal, or else a line of standard input. Never from an argument, which others can see."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    typed = getpass.getpass(f"{prompt}: ")
    if twice and getpass.getpass("Again: ") != typed:
        raise Problem("The two do not match. Nothing changed.")
    return typed


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise Problem(f"{url!r} is not a URL.") from None
    on_this_machine = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1")
    if not parts.hostname or not (parts.scheme == "https" or on_this_machine):
        raise Problem(
            "Begin the address with https://. http:// shows your password, so it is for localhost only."
        )
    return f"{parts.scheme}://{parts.netloc}"


def _show_me(client: Client, as_json: bool) -> None:
    me = client.ask(_ME)
    role = (me["role"] or "a member of some projects").lower()
    output.result(
        as_json,
        me | {"url": client.url},
        f"{me['name']}, {role} in {me['workspace']['name']}, at {client.url}",
    )


def _token() -> str:
    token = _secret("Token").strip()
    if not re.fullmatch(r"tw_[\w-]+", token, re.ASCII):
        raise Problem("That is not a token. One begins with tw_ and has only letters, digits, _ and -.")
    return token


def _sign_in(stranger: Client, url: str, name: str, in_workspace: str) -> str:
    link = urlsplit(url)
    code = parse_qs(link.query).get("code", [""])[0]
    if code and link.path == "/sign-in":
        raise Problem("That link is for a browser. Give the address alone, with --name or --token.")
    if code and link.path == "/reset-password":
        password = _secret("New password", twice=True)
        query = "mutation($code: String!, $new: String!) { resetPassword(code: $code, password: $new) }"
        name = stranger.ask(query, code=code, new=password)
        output.note(f"The password of {name} is set.")
    elif not name:
        raise Problem("Give your name with --name, or use --token.")
    elif code:
        query = """mutation($code: String!, $name: String!, $password: String!) {
            acceptInvitation(code: $code, name: $name, password: $password)
        }"""
        return str(stranger.ask(query, code=code, name=name, password=_secret("Password", twice=True)))
    else:
        password = _secret("Password")
    query = """mutation($name: String!, $password: String!, $workspace: String!) {
        signIn(name: $name, password: $password, workspace: $workspace)
    }"""
    return str(stranger.ask(query, name=name, password=password, workspace=in_workspace))


@app.command()
def login(
    url: Annotated[str, typer.Argument(help="The installation's address, or an invitation or reset link.")],
    name: Annotated[str, typer.Option(help="Yours there. With an invitation, it may be new.")] = "",
    in_workspace: Annotated[str, typer.Option("--workspace", help="The default is your first.")] = "",
    token: Annotated[bool, typer.Option("--token", help="Give a personal token, not a password.")] = False,
    as_json: Json = False,
) -> None:
    """Sign in to another installation. Commands then go there, until `logout`."""
    origin = _origin(url)
    secret = _token() if token else _sign_in(Client(origin, "", remote=True), url, name, in_workspace)
    _show_me(Client(origin, secret), as_json)
    remote.remember(Connection(origin, secret))


@app.command()
def logout(as_json: Json = False) -> None:
    """End the sign-in to another installation. Commands go to this machine's again."""
    if connection := remote.current():
        remote.forget()
        try:
            Client(connection.url, connection.token).ask("mutation { signOut }")
        except Problem as problem:
            if problem.code != "UNAUTHENTICATED":
                output.note(f"The sign-in is forgotten here, but was not ended there. {problem}")
    output.result(as_json, {}, "Commands go to this machine's installation.")


@app.command()
def whoami(as_json: Json = False) -> None:
    """Say who you are, and where."""
    _show_me(connect(), as_json)


@app.command()
def password(as_json: Json = False) -> None:
    """Set your password, and end your other sign-ins."""
    client = connect()
    current = _secret("Current password") if client.ask(_ME)["has_password"] else ""
    query = "mutation($new: String!, $current: String!) { setPassword(password: $new, current: $current) }"
    client.ask(query, current=current, new=_secret("New password", twice=True))
    output.result(as_json, {}, "Your password is set.")


def _find(client: Client, project_id: str | None, name: str) -> str:
    """Someone outside a project is looked for in the workspace, which not every maintainer may list."""
    for place in dict.fromkeys((project_id, None)):
        for each in members(client, place):
            if each["name"].lower() == name.lower():
                return str(each["id"])
    raise Problem(
        f"There is no member named {name!r}. `tallyworks member invite` makes a link for someone new."
    )


@member.command("list")
def list_members(project: ProjectOrWorkspace = None, as_json: Json = False) -> None:
    """List the members with their roles, and the open invitations."""
    client = connect()
    project_id = project and client.project_id(project)
    found = members(client, project_id)
    rows = [
        [
            each["name"],
            (each["role"] or "in projects only").lower() + " (from the workspace)" * each["inherited"],
        ]
        for each in found
    ]
    query = """query($project: ID, $after: String) {
        invitations(projectId: $project, after: $after) { nodes { id role } pageInfo { endCursor } }
    }"""
    try:
        invited = list(client.nodes(query, project=project_id))
    except Problem as problem:
        if problem.code != "FORBIDDEN":
            raise
        invited = []
    rows += [[f"(invitation {each['id']})", each["role"].lower()] for each in invited]
    output.result(as_json, {"members": found, "invitations": invited}, output.table(["Name", "Role"], rows))


@member.command()
def invite(
    role: Annotated[Role, typer.Option(help="The role that they get.")] = "developer",
    project: ProjectOrWorkspace = None,
    as_json: Json = False,
) -> None:
    """Print a link that lets one person join within 7 days."""
    client = connect()
    query = "mutation($role: MemberRole!, $project: ID) { invite(role: $role, projectId: $project) }"
    link = client.ask(query, role=enum(role), project=project and client.project_id(project))
    output.result(as_json, {"link": link}, link)


@member.command("set")
def set_role(name: str, role: Role, project: ProjectOrWorkspace = None, as_json: Json = False) -> None:
    """Set a member's role. In a project it replaces their workspace role."""
    client = connect()
    project_id = project and client.project_id(project)
    query = """mutation($id: ID!, $role: MemberRole!, $project: ID) {
        setRole(accountId: $id, role: $role, projectId: $project)
    }"""
    client.ask(query, id=_find(client, project_id, name), role=enum(role), project=project_id)
    output.result(as_json, {"name": name, "role": role}, f"{name} is now {role}.")


@member.command()
def remove(name: str, project: ProjectOrWorkspace = None, as_json: Json = False) -> None:
    """Remove a member with all their credentials, or only their own role in a project."""
    client = connect()
    project_id = project and client.project_id(project)
    query = "mutation($id: ID!, $project: ID) { removeMember(accountId: $id, projectId: $project) }"
    client.ask(query, id=_find(client, project_id, name), project=project_id)
    done = f"{name} has their workspace role there now, if any." if project else f"Removed {name}."
    output.result(as_json, {"name": name}, done)


def as_operator(url: str, otherwise: str = "") -> Client:
    if not (token := os.environ.get("TALLYWORKS_SERVICE_TOKEN")):
        raise Problem(
            f"Set TALLYWORKS_SERVICE_TOKEN to that installation's service token. {otherwise}".strip()
        )
    return Client(_origin(url), token)


@member.command()
def first(
    name: str,
    url: Gateway = OWN_GATEWAY,
    as_json: Json = False,
) -> None:
    """For operators: make the first account, with TALLYWORKS_SERVICE_TOKEN. `up` does this by itself."""
    made = as_operator(url).ask(
        "mutation($name: String!) { createFirstAccount(name: $name) { token } }", name=name
    )
    output.result(as_json, made, made["token"])


@member.command("reset-password")
def reset_password(
    name: str,
    url: Annotated[
        str | None, typer.Option(help="A gateway's own address, with TALLYWORKS_SERVICE_TOKEN.")
    ] = None,
    as_json: Json = False,
) -> None:
    """For operators: print a link with which someone sets a new password, once, within a day."""
    if url:
        machine = as_operator(url)
    else:
        remote.require_local()
        machine = Client(ensure_up().url, Home.default().secrets().service_token)
    link = machine.ask("mutation($name: String!) { createResetLink(name: $name) }", name=name)
    output.note(f"Send this to {name} alone, who runs `tallyworks login LINK`.")
    output.result(as_json, {"link": link}, link)


@workspace.command("create")
def create_workspace(name: str, as_json: Json = False) -> None:
    """Make another workspace. `login --workspace` opens it."""
    made = connect().ask("mutation($name: String!) { createWorkspace(name: $name) { id name } }", name=name)
    output.result(as_json, made, f"Created {name}. `tallyworks login URL --workspace NAME` opens it.")


@workspace.command("list")
def list_workspaces(as_json: Json = False) -> None:
    """List the workspaces that you belong to."""
    found = connect().ask("{ workspaces { id name } }")
    output.result(as_json, {"workspaces": found}, "\n".join(each["name"] for each in found))
