"""The runner's connection to the gateway."""

import asyncio
import base64
import json
import secrets
import time
from contextlib import suppress

import aiohttp
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tallyworks.broker.runner.options import Options
from tallyworks.broker.tunnel import CHUNK_BYTES
from tallyworks.core.device_keys import statement
from tallyworks.core.errors import Refusal
from tallyworks.v1.common_pb2 import ERROR_CODE_INTERNAL, ErrorCode

HEARTBEAT_S = 20
WITH_TOKEN = "mutation($project: ID!) { permit: createRunnerPermit(projectId: $project) }"
WITH_KEY = """mutation($project: ID!, $key: ID!, $at: Count!, $nonce: String!, $signature: String!) {
    permit: signForRunnerPermit(
        projectId: $project, keyId: $key, signedAt: $at, nonce: $nonce, signature: $signature
    )
}"""


def _refusal(code: str, message: str) -> Refusal:
    with suppress(ValueError):
        return Refusal(ErrorCode.Value(f"ERROR_CODE_{code}"), message)
    return Refusal(ERROR_CODE_INTERNAL, message)


async def permit(http: aiohttp.ClientSession, options: Options) -> str:
    variables: dict[str, object] = {"project": options.project_id}
    if options.key_file:
        key = json.loads(options.key_file.read_bytes())
        at, nonce = int(time.time()), secrets.token_hex(16)
        signer = Ed25519PrivateKey.from_private_bytes(base64.b64decode(key["private"]))
        signature = base64.b64encode(signer.sign(statement(key["id"], options.project_id, at, nonce)))
        variables |= {"key": key["id"], "at": at, "nonce": nonce, "signature": signature.decode()}
        query, headers = WITH_KEY, {}
    else:
        query, headers = WITH_TOKEN, {"Authorization": f"Bearer {options.token.get_secret_value()}"}
    body = {"query": query, "variables": variables}
    async with http.post(f"{options.url}/graphql", json=body, headers=headers) as response:
        answer = await response.json()
    for error in answer.get("errors", ()):
        raise _refusal(error["extensions"]["code"], error["message"])
    return str(answer["data"]["permit"])


async def connect(http: aiohttp.ClientSession, options: Options, socket_path: str) -> bool:
    """Joins the gateway to the runner's own gRPC server, until either hangs up. True if the gateway stops."""
    headers = {"Authorization": f"Bearer {await permit(http, options)}"}
    async with http.ws_connect(f"{options.url}/runner", headers=headers, heartbeat=HEARTBEAT_S) as gateway:
        reader, writer = await asyncio.open_unix_connection(socket_path)

        async def send() -> None:
            with suppress(ConnectionError):
                while data := await reader.read(CHUNK_BYTES):
                    await gateway.send_bytes(data)
            await gateway.close()

        sending = asyncio.create_task(send())
        try:
            async for message in gateway:
                if message.type == aiohttp.WSMsgType.TEXT:
                    error = message.json()["error"]
                    raise _refusal(error["code"], error["message"])
                if message.type == aiohttp.WSMsgType.BINARY:
                    writer.write(message.data)
                    await writer.drain()
        finally:
            sending.cancel()
            writer.transport.abort()
    return gateway.close_code == aiohttp.WSCloseCode.SERVICE_RESTART
