"""What the gateway gives a browser: the client's files, its cookie, and word of changes."""

import json
import re
from contextlib import asynccontextmanager

from tallyworks.gateway.access import VIEWER

CREATE = "mutation($name: String!) { createProject(name: $name) { id } }"
JOIN = 'mutation($code: String!) { acceptInvitation(code: $code, name: "ann", password: "long enough too") }'
IMPORT = 'mutation($id: ID!) { importTickets(projectId: $id, text: "Add a note") { created } }'


async def test_the_first_load_is_under_300_kb_and_takes_nothing_from_elsewhere(gateway):
    page = await gateway.http.get("/projects/any/board")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    paths = re.findall(r'(?:src|href)="([^"]+)"', await page.text())
    style = await (await gateway.http.get(next(path for path in paths if path.endswith(".css")))).text()
    paths += re.findall(r"/assets/inter-latin-wght[^)]+", style)
    files = [await gateway.http.get(path) for path in paths]
    assert {(file.status, file.headers["Content-Encoding"]) for file in files} == {(200, "gzip")}
    assert 100_000 < sum(file.content_length for file in files) < 300_000
    assert (await gateway.http.get("/assets/..%2Findex.html")).status == 404


async def test_only_a_sign_in_becomes_a_cookie(gateway):
    person = await gateway.person()
    assert (await gateway.http.post("/cookie", headers=person.headers)).status == 400


@asynccontextmanager
async def changed_projects(person):
    body, headers = {"query": "subscription { changes { projectId } }"}, {"Accept": "text/event-stream"}
    async with person.http.post("/graphql", json=body, headers=person.headers | headers) as response:
        lines = (line async for line in response.content if line.startswith(b"data: {"))
        yield (json.loads(line[6:])["data"]["changes"]["projectId"] async for line in lines)


async def test_a_person_hears_of_changes_only_in_projects_that_they_may_view(gateway):
    owner, outsider = await gateway.person(), await gateway.person()
    shared, closed = [(await owner.ask(CREATE, name=name))["id"] for name in ("shared", "closed")]
    foreign = (await outsider.ask(CREATE, name="foreign"))["id"]
    link = await owner.ask("mutation($id: ID!) { invite(projectId: $id, role: VIEWER) }", id=shared)
    guest = gateway.caller(await gateway.caller("").ask(JOIN, code=link.partition("=")[2]))
    rule = 'mutation($id: ID!) { saveRule(projectId: $id, title: "A", description: "B") { warnings } }'

    async with (
        changed_projects(guest) as to_guest,
        changed_projects(await gateway.person(VIEWER, owner)) as to_all,
    ):
        assert [await anext(to_guest), await anext(to_all)] == [None, None]
        await outsider.ask(rule, id=foreign)
        await owner.ask(IMPORT, id=closed)
        assert await anext(to_all) == closed
        await owner.ask(IMPORT, id=shared)
        assert await anext(to_guest) == shared
