"""How each family of providers is spoken to."""

from tallyworks.metering.dialects import anthropic, ollama, openai, responses
from tallyworks.metering.dialects.prompt import Dialect
from tallyworks.v1 import catalog_pb2 as catalog

DIALECTS: dict[int, Dialect] = {
    catalog.DIALECT_OPENAI: Dialect("/chat/completions", openai.write, openai.Chunks),
    catalog.DIALECT_RESPONSES: Dialect("/responses", responses.write, responses.Events),
    catalog.DIALECT_ANTHROPIC: Dialect("/v1/messages", anthropic.write, anthropic.Events),
    catalog.DIALECT_OLLAMA: Dialect("/api/chat", ollama.write, ollama.Lines),
}
