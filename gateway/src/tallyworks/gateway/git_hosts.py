"""GitHub and GitLab as OAuth servers, where the operator has registered this installation with them."""

from dataclasses import dataclass

import aiohttp
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from pydantic import SecretStr

from tallyworks.core.errors import Refusal
from tallyworks.core.names import github_api
from tallyworks.core.settings import HostUrls
from tallyworks.v1.common_pb2 import ERROR_CODE_UNAUTHENTICATED, ERROR_CODE_UNAVAILABLE


class HostSettings(HostUrls):
    # The OAuth application for signing in with GitHub.
    github_client_id: str = ""
    # That application's secret.
    github_client_secret: SecretStr = SecretStr("")
    # The OAuth application for signing in with GitLab.
    gitlab_client_id: str = ""
    # That application's secret.
    gitlab_client_secret: SecretStr = SecretStr("")


@dataclass(frozen=True)
class Host:
    title: str
    url: str
    client_id: str
    client_secret: SecretStr
    authorize_url: str
    token_url: str
    user_url: str
    scope: str
    name_field: str

    def consent_page(self, callback: str, state: str, verifier: str) -> str:
        challenge = {"code_challenge": create_s256_code_challenge(verifier), "code_challenge_method": "S256"}
        return str(
            prepare_grant_uri(
                self.authorize_url, self.client_id, "code", callback, self.scope, state, **challenge
            )
        )

    async def user(self, callback: str, code: str, verifier: str) -> tuple[str, str]:
        """The host's number and name for whoever was given this code. Their token is not kept."""
        form = {
            "grant_type": "authorization_code",
            "client_id": self.client_id,
            "client_secret": self.client_secret.get_secret_value(),
            "redirect_uri": callback,
            "code": code,
            "code_verifier": verifier,
        }
        headers, timeout = {"Accept": "application/json"}, aiohttp.ClientTimeout(20)
        try:
            async with aiohttp.ClientSession(trust_env=True, headers=headers, timeout=timeout) as http:
                grant = await (await http.post(self.token_url, data=form, allow_redirects=False)).json()
                # GitHub refuses with status 200.
                if "access_token" not in grant:
                    raise Refusal(
                        ERROR_CODE_UNAUTHENTICATED, f"{self.title} refused the sign-in. Start again."
                    )
                bearer = {"Authorization": f"Bearer {grant['access_token']}"}
                user = await (await http.get(self.user_url, headers=bearer, raise_for_status=True)).json()
        except (aiohttp.ClientError, TimeoutError):
            raise Refusal(
                ERROR_CODE_UNAVAILABLE, f"{self.title} did not answer properly. Try again."
            ) from None
        return str(user["id"]), str(user[self.name_field])


def enabled_hosts() -> dict[str, Host]:
    settings = HostSettings()
    github, gitlab = settings.github_url.rstrip("/"), settings.gitlab_url.rstrip("/")
    hosts = {
        "github": Host(
            title="GitHub",
            url=github,
            client_id=settings.github_client_id,
            client_secret=settings.github_client_secret,
            authorize_url=f"{github}/login/oauth/authorize",
            token_url=f"{github}/login/oauth/access_token",
            user_url=f"{github_api(github)}/user",
            scope="",
            name_field="login",
        ),
        "gitlab": Host(
            title="GitLab",
            url=gitlab,
            client_id=settings.gitlab_client_id,
            client_secret=settings.gitlab_client_secret,
            authorize_url=f"{gitlab}/oauth/authorize",
            token_url=f"{gitlab}/oauth/token",
            user_url=f"{gitlab}/api/v4/user",
            scope="read_user",
            name_field="username",
        ),
    }
    return {name: host for name, host in hosts.items() if host.client_id}
