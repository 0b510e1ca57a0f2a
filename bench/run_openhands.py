"""Runs OpenHands' default agent without its browser, in the current folder. For OpenHands' own Python."""

import json
import os
import sys
from pathlib import Path

import litellm
from openhands.sdk import LLM, LocalConversation
from openhands.tools.preset.default import get_default_agent

ticket, model, url, limit_usd = sys.argv[1:]
litellm.register_model(json.loads(Path(os.environ["LITELLM_MODEL_REGISTRY_PATH"]).read_text()))
llm = LLM(model=model, base_url=url, api_key=os.environ["ANTHROPIC_API_KEY"])
conversation = LocalConversation(
    get_default_agent(llm, cli_mode=True),
    Path.cwd(),
    persistence_dir=Path.home() / "conversations",
    max_budget_per_run=float(limit_usd),
)
try:
    conversation.send_message(ticket)
    conversation.run()
finally:
    conversation.close()
