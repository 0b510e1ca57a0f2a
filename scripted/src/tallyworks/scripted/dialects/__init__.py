"""The wire formats, one module each."""

from tallyworks.scripted.dialects.anthropic import Anthropic
from tallyworks.scripted.dialects.ollama import Ollama
from tallyworks.scripted.dialects.openai import OpenAI
from tallyworks.scripted.dialects.responses import Responses

DIALECTS = {dialect.name: dialect for dialect in (OpenAI(), Responses(), Anthropic(), Ollama())}
