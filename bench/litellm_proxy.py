"""LiteLLM's proxy on loopback, with one worker, no database, and one key that has a budget."""

import json
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from peers import Peer, environment

LITELLM = Peer("litellm", ("litellm[proxy]==1.108.*", "httptools"), python="3.11")
KEY = "sk-bench"
# Its keys are otherwise rows in its database.
AUTH = f"""
from litellm.proxy._types import UserAPIKeyAuth

async def check(request, api_key):
    assert api_key == {KEY!r}
    return UserAPIKeyAuth(api_key=api_key, max_budget=100_000)
"""


def _config(providers: dict[str, dict[str, Any]], price: str) -> dict[str, Any]:
    input_usd, output_usd = (float(part) / 1e6 for part in price.split("/"))
    model = {
        "model": "openai/scripted",
        "input_cost_per_token": input_usd,
        "output_cost_per_token": output_usd,
    }
    return {
        "model_list": [
            {"model_name": name, "litellm_params": model | {"api_base": at["openai"], "api_key": at["key"]}}
            for name, at in providers.items()
        ],
        # Without these two checks, it never looks at the key's budget.
        "general_settings": {
            "custom_auth": "auth.check",
            "master_key": f"{KEY}-master",
            "custom_auth_run_common_checks": True,
        },
        "litellm_settings": {
            "enable_post_custom_auth_checks": True,
            # The scripted provider repeats one word, which would count as a fault.
            "REPEATED_STREAMING_CHUNK_LIMIT": 10_000,
        },
    }


@contextmanager
def litellm_proxy(providers: dict[str, dict[str, Any]], price: str) -> Iterator[tuple[str, str, int]]:
    """Serves each scripted provider as a model of that name. Yields its base URL, its key and its pid."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "auth.py").write_text(AUTH)
        (home / "config.yaml").write_text(json.dumps(_config(providers, price)))
        command = [LITELLM.bin / "litellm", "--config=config.yaml", "--host=127.0.0.1", f"--port={port}"]
        quiet = environment(home) | {"LITELLM_TELEMETRY_DISABLED": "true", "LITELLM_LOG": "ERROR"}
        with subprocess.Popen(command, cwd=home, env=quiet, stdout=subprocess.DEVNULL) as process:
            try:
                while not _answers(f"http://127.0.0.1:{port}/health/liveliness"):
                    assert process.poll() is None, "LiteLLM did not start"
                    time.sleep(0.05)
                yield f"http://127.0.0.1:{port}/v1", KEY, process.pid
            finally:
                process.terminate()


def _answers(url: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(url):
        return True
    return False
