"""Where calls to a host may go, and what is made of its answers. Every server here is the test's own."""

from contextlib import AsyncExitStack
from ipaddress import ip_network
from unittest.mock import Mock

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from hypothesis import given
from hypothesis import strategies as st

from support.fake_gitlab import FakeGitLab
from support.repositories import Repository
from tallyworks.core.errors import Refusal
from tallyworks.core.names import github_api
from tallyworks.core.settings import Settings
from tallyworks.execution.git.origins import Origins
from tallyworks.execution.hosts import Hosts
from tallyworks.execution.hosts.api import Api, Connections
from tallyworks.execution.pull_requests import descriptions
from tallyworks.execution.pull_requests.agreement import only_agrees
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.execution_pb2 import PullRequest
from tallyworks.v1.log_pb2 import OUTCOME_READY, TicketReport

LOOPBACK = [ip_network("127.0.0.1")]


@pytest.fixture
async def cleanup():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def shared(tmp_path, cleanup, monkeypatch):
    """Makes the origins of an installation that is not local, whose workspace has this token."""

    def make(token, allowed):
        settings = Settings.model_construct(data_dir=tmp_path, local=False, allowed_networks=allowed)
        monkeypatch.setattr("tallyworks.execution.git.origins.Vault", lambda settings: None)
        origins = Origins(Mock(settings=settings, cleanup=cleanup), None)

        async def saved(*_):
            return token

        monkeypatch.setattr(origins, "_token", saved)
        return origins

    return make


async def serve(cleanup, handler):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    return str((await cleanup.enter_async_context(Server(app))).make_url("")).rstrip("/")


async def test_git_and_the_api_reach_a_private_host_only_if_the_operator_allows_it(shared, tmp_path, scope):
    async with FakeGitLab(tmp_path / "host").serving() as fake:
        fake.add("ana/shop", Repository.make(tmp_path / "source"))
        url = f"{fake.url.replace('127.0.0.1', 'localhost')}/ana/shop"

        def calls(origins):
            async def through_api():
                return await (await origins.api(scope, url, pb.HOST_KIND_GITLAB)).exists()

            return origins.mirror(scope, url).branches, through_api

        for reach in calls(shared(fake.token, [])):
            with pytest.raises(Refusal, match="private address"):
                await reach()
        assert fake.calls == []
        assert all([await reach() for reach in calls(shared(fake.token, LOOPBACK))])


async def test_neither_a_redirect_nor_a_link_leads_to_another_server(shared, cleanup, scope):
    reached = []

    async def other(request):
        reached.append(request)
        return web.json_response([])

    async def host(request):
        if request.path.endswith("/issues"):
            link = {} if "page" in request.query else {"Link": f'<{elsewhere}/issues?page=2>; rel="next"'}
            return web.json_response([{"iid": 1, "title": "", "description": "", "state": ""}], headers=link)
        raise web.HTTPFound(elsewhere + request.path_qs)

    elsewhere, url = await serve(cleanup, other), f"{await serve(cleanup, host)}/ana/shop"
    origins = shared("token", LOOPBACK)
    api = await origins.api(scope, url, pb.HOST_KIND_GITLAB)
    assert len(await api.issues([])) == 2
    with pytest.raises(Refusal, match="answered 302"):
        await api.exists()
    with pytest.raises(Refusal, match="has moved"):
        await origins.mirror(scope, url).branches()
    assert reached == []


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"text": "<html>Sign in</html>"}, "is not JSON"),
        ({"text": "{}"}, "has no 'login'"),
        (
            {"status": 403, "text": '{"message": "You have exceeded a secondary rate limit."}'},
            "limits the token",
        ),
        ({"status": 429, "text": "Retry later", "headers": {"Retry-After": "90"}}, "limits the token"),
        ({"status": 400, "text": '{"message": {"path": ["is taken"]}}'}, "400: path is taken"),
        ({"status": 422, "text": '{"message": "Failed", "errors": [{"message": "No"}]}'}, "422: Failed; No"),
        ({"status": 307, "headers": {"Location": "/again"}}, "answered 307"),
    ],
)
async def test_an_odd_answer_is_a_refusal_that_names_the_cause(cleanup, answer, message):
    async def host(request):
        return web.Response(**answer)

    url, connections = await serve(cleanup, host), Connections(Settings.model_construct(local=True))
    cleanup.push_async_callback(connections.close)
    with pytest.raises(Refusal, match=message):
        (await Api(connections, url, url, "secret").call("GET", "/user"))["login"]


def test_a_host_is_known_by_its_address_or_by_the_operator_s_setting(monkeypatch):
    monkeypatch.setenv("TALLYWORKS_GITLAB_URL", "https://example.org/gitlab/")
    hosts = Hosts(None)
    kinds = {
        "https://GitHub.com/a/b.git": pb.HOST_KIND_GITHUB,
        "https://gitlab.com/a/b/c": pb.HOST_KIND_GITLAB,
        "https://example.org/gitlab/a/b": pb.HOST_KIND_GITLAB,
        "https://github.com.example.org/a/b": pb.HOST_KIND_PLAIN,
        "git@github.com:a/b.git": pb.HOST_KIND_PLAIN,
    }
    assert {url: hosts.kind_of(url) for url in kinds} == kinds
    below = hosts.open(pb.HOST_KIND_GITLAB, "https://example.org/gitlab/a/b.git/", "token")
    assert below.issue_pages == "https://example.org/gitlab/a/b/-/issues/"
    assert github_api("https://github.com") == "https://api.github.com"
    with pytest.raises(Refusal, match="OWNER/NAME"):
        hosts.open(pb.HOST_KIND_GITHUB, "https://github.com/a/b/tree/main", "token")


@given(
    st.lists(st.sampled_from(["\n", "\r", "\x0b", " ", "```", "/merge", descriptions.END, "\\1"])).map(
        "".join
    )
)
def test_no_words_of_a_model_leave_their_block(words):
    def section(text):
        report = TicketReport(outcome=OUTCOME_READY, review=text)
        return descriptions.section(PullRequest(summary=text), report, 0)

    def outside(text):
        return [line for line in text.splitlines() if line and not line.startswith("    ")]

    assert outside(section(words)) == outside(section("Plain."))
    body = descriptions.revised("Before", section(words)) + "\r\nAfter"
    assert descriptions.revised(body, section(words)) is None
    assert descriptions.revised(body, section("Plain.")) == f"Before\n\n{section('Plain.')}\nAfter"


def test_only_plain_agreement_is_kept_from_the_developer():
    agreeing = [
        "LGTM",
        "/lgtm",
        "Looks good to me.\r\nThanks!",
        ":+1: :shipit:",
        "👍🏽",
        "Nice work, ship it :)",
    ]
    asking = ["LGTM, but rename x", "Looks good?", "Not good", "-1", "👎", "+10", "goodness", "...", "好"]
    assert [text for text in (*agreeing, *asking) if only_agrees(text)] == agreeing
