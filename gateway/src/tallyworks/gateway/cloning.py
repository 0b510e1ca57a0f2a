"""Read-only smart HTTP for kept repositories. Execution, which has the volume, runs git."""

import zlib
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from tallyworks.core.errors import Refusal, forbidden, invalid, too_large
from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.context import GIT_PATH, Context
from tallyworks.gateway.routes import Declared, as_text
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.repositories_pb2 import UploadPackRequest

# About 80,000 refs.
MAX_WANTS_BYTES = 4 << 20


def _refuse(refusal: Refusal) -> Response:
    response = as_text(refusal)
    if refusal.code == common.ERROR_CODE_UNAUTHENTICATED:
        # git offers a password only after this.
        response.headers["WWW-Authenticate"] = 'Basic realm="Tallyworks"'
    return response


async def _upload(request: Request, context: Context, wants: bytes | None, kind: str) -> Response:
    asked = UploadPackRequest(
        scope=context.scope(request.path_params["project_id"]),
        wants=wants,
        version_2="version=2" in request.headers.get("git-protocol", "").split(":"),
    )
    stream = context.gateway.repositories.UploadPack(asked)
    chunks = aiter(stream)
    # A refusal comes in place of the first chunk, while the status can still say so.
    first = await anext(chunks, None)

    async def body() -> AsyncIterator[bytes]:
        try:
            yield first.data if first else b""
            async for chunk in chunks:
                yield chunk.data
        finally:
            stream.cancel()

    headers = {"Cache-Control": "no-store"}
    return StreamingResponse(body(), headers=headers, media_type=f"application/x-git-upload-pack-{kind}")


async def advertise(request: Request, context: Context) -> Response:
    if request.query_params.get("service") != "git-upload-pack":
        raise forbidden("This repository can only be cloned and fetched. It changes through merged tickets.")
    return await _upload(request, context, None, "advertisement")


async def upload(request: Request, context: Context) -> Response:
    wants = await request.body()
    if request.headers.get("content-encoding") == "gzip":
        try:
            wants = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(wants, MAX_WANTS_BYTES + 1)
        except zlib.error:
            raise invalid("The request is not valid gzip.") from None
    if len(wants) > MAX_WANTS_BYTES:
        raise too_large("The request names too many commits. Fetch fewer branches.")
    return await _upload(request, context, wants, "result")


# The name only gives the clone's folder its own.
ROUTES = [
    Declared("GET", GIT_PATH + "{project_id}/{name}/info/refs", InProject(VIEWER), advertise, _refuse),
    Declared("POST", GIT_PATH + "{project_id}/{name}/git-upload-pack", InProject(VIEWER), upload, _refuse),
]
