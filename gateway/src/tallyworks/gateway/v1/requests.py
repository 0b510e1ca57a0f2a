"""What clients may send. An option that is not listed here could change the price, so it is refused."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_json

from tallyworks.core.errors import Refusal, invalid
from tallyworks.core.names import new_id
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1.catalog_pb2 import ModelChoice
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_SUPPORTED, Scope
from tallyworks.v1.metering_pb2 import CompleteRequest

MAX_MESSAGES = 20_000
ROLES = {
    "system": chat.ROLE_SYSTEM,
    "developer": chat.ROLE_SYSTEM,
    "user": chat.ROLE_USER,
    "assistant": chat.ROLE_ASSISTANT,
    "tool": chat.ROLE_TOOL,
}
TOOL_USES = {"none": chat.TOOL_USE_NONE, "required": chat.TOOL_USE_REQUIRED}
# They concern only the provider's own records.
IGNORED = ("user", "metadata", "store", "safety_identifier", "prompt_cache_key")
# Clients send these defaults aloud.
HARMLESS: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "service_tier": ("auto", "default"),
    "modalities": (["text"],),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
}

Count = Annotated[int, Field(ge=1, lt=2**31)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Word = Annotated[str, Field(pattern=r"^[a-z]{1,20}$")]
Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Body(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    model: Annotated[str, Field(min_length=1, max_length=300)]


class Image(BaseModel):
    url: Annotated[str, Field(pattern=r"^(https?://|data:image/[\w.+-]+;base64,)")]
    detail: Word | None = None


class Part(BaseModel):
    type: Literal["text", "refusal", "image_url"]
    text: str = ""
    refusal: str = ""
    image_url: Image | None = None


class Called(BaseModel):
    name: str
    arguments: str | None = None


class ToolCall(BaseModel):
    id: Annotated[str, Field(min_length=1)]
    function: Called


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None


class Function(BaseModel):
    name: Annotated[str, Field(min_length=1)]
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Tool(BaseModel):
    # Tools that the provider runs, such as searches, are billed apart.
    type: Literal["function"]
    function: Function


class Schema(BaseModel):
    name: str = ""
    definition: dict[str, Any] = Field(alias="schema")
    strict: bool | None = None


class Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Schema | None = None

    @model_validator(mode="after")
    def has_its_schema(self) -> "Format":
        if (self.type == "json_schema") != bool(self.json_schema):
            raise ValueError("json_schema goes with the type json_schema, and only with it")
        return self


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatBody(Body):
    messages: Annotated[list[Message], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    tools: Annotated[list[Tool], Field(max_length=1024)] | None = None
    tool_choice: Literal["auto", "none", "required"] | Tool | None = None
    parallel_tool_calls: bool | None = None
    response_format: Format | None = None
    stop: Texts | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    frequency_penalty: Penalty | None = None
    presence_penalty: Penalty | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    reasoning_effort: Word | None = None
    verbosity: Word | None = None


class EmbeddingsBody(Body):
    input: Annotated[Texts, Field(min_length=1, max_length=2048)]
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Count | None = None


B = TypeVar("B", bound=Body)


def parse(kind: type[B], data: bytes) -> B:
    try:
        body = kind.model_validate_json(data)
    except ValidationError as error:
        # Of the alternatives for a field, the one that got furthest is the one that was meant.
        problem = max(error.errors(include_input=False), key=lambda each: len(each["loc"]))
        path = ".".join(str(step) for step in problem["loc"] if "[" not in str(step))
        raise invalid(f"Invalid {path or 'request'}: {problem['msg']}.") from None
    for name, value in (body.model_extra or {}).items():
        if value is not None and name not in IGNORED and value not in HARMLESS.get(name, ()):
            message = f"The option {name[:60]!r} cannot be priced or passed on. Leave it out."
            raise Refusal(ERROR_CODE_NOT_SUPPORTED, message)
    return body


def translate(body: ChatBody, scope: Scope) -> CompleteRequest:
    request = CompleteRequest(
        call_id=new_id(),
        scope=scope,
        choice=ModelChoice(model=body.model),
        max_output_tokens=min(filter(None, (body.max_tokens, body.max_completion_tokens)), default=0),
        stream=bool(body.stream),
        options=_options(body),
        outside=True,
    )
    for message in body.messages:
        _write_message(message, request.messages.add(role=ROLES[message.role]))
    for tool in body.tools or ():
        function = tool.function
        request.tools.add(
            name=function.name,
            description=function.description,
            parameters=to_json(function.parameters) if function.parameters else None,
            strict=function.strict,
        )
    return request


def _write_message(given: Message, message: chat.Message) -> None:
    content = given.content or ""
    if isinstance(content, str):
        message.text = content
    elif not any(part.image_url for part in content):
        message.text = "\n".join(part.text or part.refusal for part in content)
    elif given.role != "user":
        raise invalid("Only a user's message can have images.")
    else:
        for part in content:
            if part.image_url:
                message.parts.add(image_url=part.image_url.url, detail=part.image_url.detail)
            elif part.text.strip():
                message.parts.add(text=part.text)
    if given.role == "tool":
        if not given.tool_call_id:
            raise invalid("A tool's message needs its tool_call_id.")
        message.call_id = given.tool_call_id
    elif given.role == "assistant":
        for call in given.tool_calls or ():
            message.calls.add(id=call.id, name=call.function.name, arguments=call.function.arguments)


def _options(body: ChatBody) -> chat.Options:
    sampling = {field.name: getattr(body, field.name) for field in chat.Sampling.DESCRIPTOR.fields}
    options = chat.Options(
        sampling=chat.Sampling(**sampling),
        stop=filter(None, body.stop or ()),
        parallel_tool_calls=body.parallel_tool_calls,
        reasoning_effort=body.reasoning_effort or "",
        verbosity=body.verbosity or "",
    )
    if isinstance(body.tool_choice, Tool):
        options.tool_use, options.tool_name = chat.TOOL_USE_REQUIRED, body.tool_choice.function.name
    elif body.tool_choice in TOOL_USES:
        options.tool_use = TOOL_USES[body.tool_choice]
    if body.response_format and body.response_format.type != "text":
        options.json.SetInParent()
        if wanted := body.response_format.json_schema:
            options.json.name, options.json.strict = wanted.name, bool(wanted.strict)
            options.json.schema = to_json(wanted.definition).decode()
    return options
