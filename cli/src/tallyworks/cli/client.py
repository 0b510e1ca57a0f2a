"""The gateway's GraphQL API, which is all that commands talk to."""

import http.client
import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import chain
from typing import Any
from urllib.parse import urlencode, urlsplit

from tallyworks.cli.output import Problem

TIMEOUT_S = 120
UNAVAILABLE = "UNAVAILABLE"


class Client:
    def __init__(self, url: str, token: str, *, remote: bool = False) -> None:
        self.url = url
        # Someone else's installation, to which nothing of the environment is sent unasked.
        self.remote = remote
        self.token = token

    def ask(self, query: str, **variables: object) -> Any:
        """Runs a query or mutation with one root field, and returns that field's value."""
        with self._post(query, variables, "application/json") as response:
            try:
                answer = json.load(response)
            except ValueError:
                raise Problem(f"{self.url} does not answer as Tallyworks does. Check the address.") from None
            return self._value(answer)

    def change(self, project_id: str, name: str, selection: str, /, **arguments: object) -> Any:
        """Runs a mutation in a project. Arguments that are None are left out."""
        given = {key: value for key, value in arguments.items() if value is not None}
        declared = "".join(f", ${key}: {_type_of(key, value)}!" for key, value in given.items())
        passed = "".join(f", {key}: ${key}" for key in given)
        query = f"mutation($project: ID!{declared}) {{ {name}(projectId: $project{passed}) {selection} }}"
        return self.ask(query, project=project_id, **given)

    def nodes(self, query: str, *path: str, **variables: object) -> Iterator[Any]:
        return chain.from_iterable(self.pages(query, *path, **variables))

    def pages(self, query: str, *path: str, **variables: object) -> Iterator[list[Any]]:
        """The nodes of a connection, at `path` below the root field. The query takes `$after`."""
        after = variables.pop("after", None)
        while True:
            found = self.ask(query, after=after, **variables)
            for name in path:
                found = found[name]
            yield found["nodes"]
            if not (after := found["pageInfo"]["endCursor"]):
                return

    def subscribe(self, query: str, **variables: object) -> Iterator[Any]:
        """The root field's values as they come, and None for each of the server's heartbeats."""
        with self._post(query, variables, "text/event-stream") as response:
            for line in response:
                if line.startswith(b":"):
                    yield None
                elif line.startswith(b"data: {"):
                    yield self._value(json.loads(line.removeprefix(b"data: ")))

    def find_project(self, **filters: str) -> Any:
        query = """query($name: String, $repository: String) {
            projects(name: $name, repository: $repository) { nodes { id name repository madeByRun } }
        }"""
        return next(iter(self.ask(query, **filters)["nodes"]), None)

    def projects(self) -> list[Any]:
        query = """query($after: String) {
            projects(first: 200, after: $after) { nodes { id name repository } pageInfo { endCursor } }
        }"""
        return list(self.nodes(query))

    def ticket(self, project_id: str, name: str) -> Any:
        query = """query($project: ID!, $name: String!) {
            ticket(projectId: $project, ticket: $name) { id runId }
        }"""
        return self.ask(query, project=project_id, name=name)

    def project_id(self, name: str) -> str:
        if project := self.find_project(name=name):
            return str(project["id"])
        raise Problem(f"There is no project named {name!r}. `tallyworks project list` shows the names.")

    def download(self, path: str, parameters: Mapping[str, str | None]) -> Iterator[bytes]:
        given = urlencode({name: value for name, value in parameters.items() if value})
        with self._request("GET", f"{path}?{given}", None, "*/*") as response:
            yield from iter(lambda: response.read(65536), b"")

    def _post(
        self, query: str, variables: object, accept: str
    ) -> AbstractContextManager[http.client.HTTPResponse]:
        return self._request("POST", "/graphql", json.dumps({"query": query, "variables": variables}), accept)

    @contextmanager
    def _request(
        self, method: str, path: str, body: str | None, accept: str
    ) -> Iterator[http.client.HTTPResponse]:
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            "Accept": accept,
        }
        url = urlsplit(self.url)
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        try:
            with closing(kind(url.netloc, timeout=TIMEOUT_S)) as connection:
                connection.request(method, path, body, headers)
                response = connection.getresponse()
                if response.status != 200:
                    said = response.read(500).decode(errors="replace").strip() or f"status {response.status}"
                    raise Problem(f"The gateway refused the request: {said}")
                yield response
        except (OSError, http.client.HTTPException) as error:
            advice = "Check the address, or ask its operator." if self.remote else "See `tallyworks status`."
            message = f"The gateway at {self.url} does not answer ({error}). {advice}"
            raise Problem(message, UNAVAILABLE) from error

    def _value(self, answer: dict[str, Any]) -> Any:
        for error in answer.get("errors", ()):
            code = error.get("extensions", {}).get("code", "")
            if self.remote and self.token and code == "UNAUTHENTICATED":
                advice = f"Run `tallyworks login {self.url} --name NAME`, or `tallyworks logout`."
                raise Problem(f"Your sign-in has expired or was revoked. {advice}", code)
            # An amount that this person may not see is null, and the rest of the answer stands.
            if code != "FORBIDDEN" or len(error.get("path") or ()) < 2 or not answer["data"]:
                raise Problem(error["message"], code)
        (value,) = answer["data"].values()
        return value


def _type_of(name: str, value: object) -> str:
    if name == "id" or name.endswith("Id"):
        return "ID"
    return "Money" if name.endswith("Usd") else {str: "String", bool: "Boolean", int: "Int"}[type(value)]


def connect() -> Client:
    """A client of the installation signed in to, or else of this home's, which is started if it is not up."""
    from tallyworks.cli import remote
    from tallyworks.cli.local import ensure_up

    if signed_in := remote.current():
        return Client(signed_in.url, signed_in.token, remote=True)
    connection = ensure_up()
    return Client(connection.url, connection.token)
