"""A real Gitea on loopback, fetched like the platform's own programs."""

import asyncio
import os
import secrets
import subprocess
import tempfile
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from support.git_hosts import OWNER
from support.repositories import Repository
from tallyworks.cli.local import postgres, programs
from tallyworks.cli.local.system import LOOPBACK, free_port

GITEA = programs.Program(
    binary="gitea",
    title="Gitea",
    conda_specs=("gitea 1.*",),
    suitable=lambda binary: programs.version(binary) >= (1, 21),
    cache_name="gitea-1",
)
SETTINGS = """
[server]
HTTP_ADDR = {address}
HTTP_PORT = {port}
ROOT_URL = http://{address}:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
[repository]
ROOT = {folder}/repositories
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""


class Served(Repository):
    """It belongs to the user whom Gitea runs as."""

    def git(self, *arguments):
        return super().git("--git-dir=.", *arguments)


@dataclass
class Gitea:
    url: str
    token: str
    folder: Path
    http: aiohttp.ClientSession

    async def add(self, name, source):
        """A private repository with the source's `main`."""
        await self.http.post(
            "/api/v1/user/repos", json={"name": name, "private": True}, raise_for_status=True
        )
        await asyncio.to_thread(self.push, source, name)
        return Served(self.folder / "repositories" / OWNER / f"{name}.git")

    def push(self, source, name):
        header = f"http.extraHeader=Authorization: token {self.token}"
        source.git("-c", header, "push", f"{self.url}/{OWNER}/{name}.git", "main")


@asynccontextmanager
async def gitea():
    binary, port = programs.obtain(GITEA), free_port()
    with tempfile.TemporaryDirectory(prefix="tallyworks-gitea-") as name:
        folder = Path(name) / "work"
        folder.mkdir()
        folder.parent.chmod(0o755)
        (folder / "app.ini").write_text(SETTINGS.format(address=LOOPBACK, port=port, folder=folder))
        # It refuses to run as root, as PostgreSQL does.
        postgres.hand_over(folder)
        command = [*postgres.unprivileged(), binary, "--work-path", folder, "--config", folder / "app.ini"]
        options = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": "git"}}
        url, log = f"http://{LOOPBACK}:{port}", folder.parent / "log"
        with (
            log.open("wb") as out,
            subprocess.Popen([*command, "web"], stdout=out, stderr=out, **options) as process,
        ):
            try:
                async with aiohttp.ClientSession(url) as http:
                    while not await _answers(http):
                        assert process.poll() is None, log.read_text()
                        await asyncio.sleep(0.05)
                    account = [
                        "--username",
                        OWNER,
                        "--email",
                        "ana@example.org",
                        "--password",
                        secrets.token_hex(),
                    ]
                    token = ["--must-change-password=false", "--access-token", "--access-token-scopes", "all"]
                    said = subprocess.check_output(
                        [*command, "admin", "user", "create", *account, *token], text=True, **options
                    )
                    (made,) = (
                        line.split()[-1] for line in said.splitlines() if line.startswith("Access token")
                    )
                    http.headers["Authorization"] = f"token {made}"
                    yield Gitea(url, made, folder, http)
            finally:
                process.kill()


async def _answers(http):
    try:
        async with http.get("/api/healthz") as response:
            return response.ok
    except aiohttp.ClientError:
        return False
