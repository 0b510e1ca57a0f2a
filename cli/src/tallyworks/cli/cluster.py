"""Backs up a Kubernetes installation and restores it, from inside one of its execution pods."""

import json
import secrets
import shutil
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO

import pydantic

from tallyworks.cli.local import archive
from tallyworks.cli.local.dumps import Server
from tallyworks.cli.local.home import Home, Secrets
from tallyworks.cli.output import Problem
from tallyworks.core.settings import Environment, Settings


class Pod(Environment):
    # The chart sets it only where the volume with the repositories is mounted.
    holds_repositories: bool = False


def _installation() -> tuple[Settings, Server]:
    pg_dump = shutil.which("pg_dump")
    if not (Pod().holds_repositories and pg_dump):
        raise Problem("Run this in an execution pod: kubectl exec deploy/RELEASE-execution -- tallyworks ...")
    try:
        settings = Settings()
    except pydantic.ValidationError as error:
        raise Problem(str(error)) from None
    return settings, Server(settings.database_url.get_secret_value(), Path(pg_dump).parent)


def _master_keys(settings: Settings) -> tuple[str, str]:
    previous = settings.previous_master_key
    return settings.master_key.get_secret_value(), previous.get_secret_value() if previous else ""


def back_up(target: IO[bytes]) -> None:
    settings, server = _installation()
    token = settings.service_token.get_secret_value()
    # The servers of a restored installation are new, and so are their passwords.
    passwords = secrets.token_hex(32), secrets.token_hex(32)
    kept = Secrets(settings.installation_id, *passwords, token, *_master_keys(settings))
    with tempfile.TemporaryDirectory() as work:
        dump = Path(work, archive.DUMP)
        refs = server.dump(dump, partial(archive.read_refs, settings.data_dir))
        archive.write(target, settings.data_dir, json.dumps(asdict(kept)).encode(), dump, refs)


def restore(source: IO[bytes]) -> None:
    settings, server = _installation()
    data = settings.data_dir
    if archive.repositories(data):
        raise Problem("This installation has repositories. Restore into a new one, with restoring=true.")
    with tempfile.TemporaryDirectory(dir=data) as work, tempfile.NamedTemporaryFile() as received:
        shutil.copyfileobj(source, received)
        received.flush()
        archive.unpack(Path(received.name), Path(work))
        kept = Home(Path(work)).secrets()
        if not {kept.master_key, kept.previous_master_key} <= {"", *_master_keys(settings)}:
            raise Problem("This master key would not open the backup's keys. Put the backup's in the Secret.")
        try:
            server.load(Path(work, archive.DUMP))
        except Problem as problem:
            raise Problem(f"Nothing was restored. It takes an empty database.\n{problem}") from None
        for folder in Path(work).glob("data/*"):
            folder.replace(data / folder.name)
