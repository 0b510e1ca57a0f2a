"""Services in processes of their own, beside those of a stack."""

import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager

from pydantic import SecretStr

from tallyworks.core.names import new_id
from tallyworks.core.rpc.client import Channel


@asynccontextmanager
async def service_process(stack, service, **variables):
    """Yields the process, and a channel whose calls wait until it listens."""
    address = f"unix:{stack.settings.data_dir}/{new_id()[-8:]}.sock"
    settings = stack.settings.model_copy(update={f"{service}_address": address})
    environment = {
        f"TALLYWORKS_{name.upper()}": value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        for name, value in settings.model_dump(exclude_defaults=True).items()
    }
    channel = Channel(settings, service)
    command = [sys.executable, "-m", f"tallyworks.{service}"]
    with subprocess.Popen(command, env=os.environ | environment | variables) as process:
        try:
            yield process, channel
        finally:
            process.kill()
            await channel.close()


def eventually(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)
