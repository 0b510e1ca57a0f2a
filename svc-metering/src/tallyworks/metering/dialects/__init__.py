"""How each family of providers is spoken to."""

from tallyworks.metering.dialects import anthropic, ollama, openai, responses
from tallyworks.metering.dialects.prompt import Dialect
from tallyworks.v1 import catalog_pb2 as catalog

DIALECTS: dict[int, Dialect] = {
    catalog.DIALECT_OPENAI: Dialect("/chat/completions", openai.Messages, openai.Chunks),
    catalog.DIALECT_RESPONSES: Dialect("/responses", responses.Items, responses.Events),
    catalog.DIALECT_ANTHROPIC: Dialect("/v1/messages", anthropic.Turns, anthropic.Events),
    catalog.DIALECT_OLLAMA: Dialect("/api/chat", ollama.Messages, ollama.Lines),
}
