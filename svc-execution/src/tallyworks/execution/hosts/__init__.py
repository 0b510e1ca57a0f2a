"""GitHub and GitLab, through their REST APIs."""

from urllib.parse import urlsplit

from tallyworks.core.names import git_host
from tallyworks.core.settings import HostUrls
from tallyworks.execution.hosts.api import Connections
from tallyworks.execution.hosts.base import Host
from tallyworks.execution.hosts.github import GitHub
from tallyworks.execution.hosts.gitlab import GitLab
from tallyworks.v1 import repositories_pb2 as pb

WITH_API: dict[int, type[GitHub | GitLab]] = {pb.HOST_KIND_GITHUB: GitHub, pb.HOST_KIND_GITLAB: GitLab}


class Hosts:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        own = HostUrls()
        self._known = {
            "https://github.com": pb.HOST_KIND_GITHUB,
            "https://gitlab.com": pb.HOST_KIND_GITLAB,
            own.github_url.rstrip("/").lower(): pb.HOST_KIND_GITHUB,
            own.gitlab_url.rstrip("/").lower(): pb.HOST_KIND_GITLAB,
        }

    def _site(self, url: str) -> str:
        """The operator's may be below a path."""
        return next((site for site in self._known if url.lower().startswith(f"{site}/")), git_host(url))

    def kind_of(self, url: str) -> pb.HostKind.ValueType:
        """No host is probed: that would offer a token to an API which may not be there."""
        return self._known.get(self._site(url), pb.HOST_KIND_PLAIN)

    def open(self, kind: int, url: str, token: str) -> Host:
        site = self._site(url)
        name = urlsplit(url[len(site) :]).path.strip("/").removesuffix(".git")
        return WITH_API[kind](self._connections, site, name, token)
