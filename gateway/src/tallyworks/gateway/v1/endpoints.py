"""The routes under /v1. Each call runs as the token's holder, in the token's project."""

import base64
import sys
from array import array

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from tallyworks.core.errors import Refusal, too_large
from tallyworks.gateway.access import DEVELOPER, InProject
from tallyworks.gateway.context import Context
from tallyworks.gateway.routes import Declared, Handler
from tallyworks.gateway.v1 import requests
from tallyworks.gateway.v1.answers import Answer, Json, json_response, refuse
from tallyworks.gateway.v1.relay import Relay
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.catalog_pb2 import ModelChoice
from tallyworks.v1.catalog_service_pb2 import ListModelsRequest
from tallyworks.v1.metering_pb2 import EmbedRequest, Vector

MAX_BODY_BYTES = 16 * 2**20
EMBED_TIMEOUT_S = 600


class Endpoint(Declared):
    def __init__(self, method: str, path: str, handler: Handler) -> None:
        super().__init__(method, f"/v1{path}", InProject(DEVELOPER), handler, refuse, weight=0.02)
        # `_body` keeps the limit here, because the application's own refusal is not in OpenAI's shape.
        self.app = RequestBodyLimitMiddleware(self.app, sys.maxsize)


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for data in request.stream():
            body += data
            if len(body) > MAX_BODY_BYTES:
                raise too_large(f"The request is larger than {MAX_BODY_BYTES >> 20} MiB. Send less.")
    except ClientDisconnect:
        raise Refusal(common.ERROR_CODE_CANCELLED, "The request broke off.") from None
    return bytes(body)


def _scope(context: Context) -> common.Scope:
    return context.scope(context.person.credential.project_id)


async def chat_completions(request: Request, context: Context) -> Response:
    body = requests.parse(requests.ChatBody, await _body(request))
    call = requests.translate(body, _scope(context))
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    answer = Answer(call.call_id, body.model, with_usage=with_usage)
    return Relay(context.gateway.metering.Complete(call), answer, stream=call.stream)


async def embeddings(request: Request, context: Context) -> Response:
    body = requests.parse(requests.EmbeddingsBody, await _body(request))
    wanted = EmbedRequest(
        scope=_scope(context),
        choice=ModelChoice(model=body.model),
        texts=body.input,
        dimensions=body.dimensions or 0,
    )
    answer = await context.gateway.metering.Embed(wanted, timeout=EMBED_TIMEOUT_S)

    def encoded(vector: Vector) -> str | list[float]:
        values = list(vector.values)
        return base64.b64encode(array("f", values)).decode() if body.encoding_format == "base64" else values

    data = [
        {"object": "embedding", "index": index, "embedding": encoded(vector)}
        for index, vector in enumerate(answer.vectors)
    ]
    usage = {"prompt_tokens": answer.input_tokens, "total_tokens": answer.input_tokens}
    return json_response({"object": "list", "model": answer.model, "data": data, "usage": usage})


async def _active_models(context: Context) -> list[Json]:
    wanted = ListModelsRequest(scope=_scope(context), active_only=True)
    found = []
    while True:
        page = await context.gateway.catalog.ListModels(wanted)
        found += [
            {
                "id": f"{model.provider}/{model.name}",
                "object": "model",
                "created": model.switched_at.seconds,
                "owned_by": model.provider,
            }
            for model in page.models
        ]
        if not page.next_cursor:
            return found
        wanted.page.after = page.next_cursor


async def models(request: Request, context: Context) -> Response:
    return json_response({"object": "list", "data": await _active_models(context)})


async def one_model(request: Request, context: Context) -> Response:
    for model in await _active_models(context):
        if model["id"] == request.path_params["model"]:
            return json_response(model)
    raise Refusal(
        common.ERROR_CODE_UNKNOWN_MODEL, "No such model is switched on. /v1/models lists those that are."
    )


async def missing(request: Request, context: Context) -> Response:
    message = "This API has POST /v1/chat/completions, POST /v1/embeddings and GET /v1/models."
    raise Refusal(common.ERROR_CODE_NOT_FOUND, message)


ROUTES = [
    Endpoint("POST", "/chat/completions", chat_completions),
    Endpoint("POST", "/embeddings", embeddings),
    Endpoint("GET", "/models", models),
    Endpoint("GET", "/models/{model:path}", one_model),
    Endpoint("GET", "/{rest:path}", missing),
    Endpoint("POST", "/{rest:path}", missing),
]
