"""How each agent is started on a ticket, and what its tools are called."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import peers

from support.installation import COMMAND, Installation
from tallyworks.scripted import Reply, ScriptedProvider, call

TICKET = "Fix the rounding in totals"
# The peers set cache marks only for a model whose name they know.
MODEL = "claude-sonnet-4-5"
STEP_LIMIT = 500


class Launch(NamedTuple):
    command: list[str | Path]
    environment: dict[str, str]


class Contender(Protocol):
    name: str
    terminal: str
    last_answer: Reply

    def prepare(self, provider: ScriptedProvider, repository: Path, limit_usd: str) -> Launch:
        """The command runs in the repository, whose parent folder is also this run's alone."""


@dataclass
class Tallyworks:
    installation: Installation
    runs: int = 0

    name = "Tallyworks"
    terminal = "terminal"
    # No reviewer follows, so the bill is the developer's alone.
    last_answer = call("report_blocked", reason="The script has ended.")

    def prepare(self, provider: ScriptedProvider, repository: Path, limit_usd: str) -> Launch:
        self.runs += 1
        name, prices = f"bench-{self.runs}", provider.models[MODEL]
        price = f"{prices.input}/{prices.output}/{prices.cache_read}/{prices.cache_write}"
        model = self.installation.add_provider(name, provider, "anthropic", price, MODEL)
        self.installation.run("project", "create", name, "--repo", repository, "--budget", limit_usd)
        self.installation.run("policy", "set", "--project", name, "--step-limit", STEP_LIMIT)
        options = ["--project", name, "--model", model, "--budget", limit_usd]
        return Launch([COMMAND, "run", TICKET, *options], self.installation.environment)


class OpenHands:
    name = "OpenHands"
    terminal = "terminal"
    last_answer = call("finish", message="The script has ended.")
    peer = peers.Peer("openhands", ("openhands-sdk==1.58.2", "openhands-tools==1.58.2", "litellm==1.105.7"))

    def prepare(self, provider: ScriptedProvider, repository: Path, limit_usd: str) -> Launch:
        program = [self.peer.bin / "python", "-P", Path(__file__).resolve().with_name("run_openhands.py")]
        arguments = [TICKET, f"anthropic/{MODEL}", provider.url("anthropic"), limit_usd]
        return Launch([*program, *arguments], _peer_environment(provider, repository.parent))


class MiniSweAgent:
    name = "mini-swe-agent"
    terminal = "bash"
    last_answer = call("bash", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    peer = peers.Peer("mini-swe-agent", ("mini-swe-agent==2.4.6", "litellm==1.105.7"))

    def prepare(self, provider: ScriptedProvider, repository: Path, limit_usd: str) -> Launch:
        options = ["--task", TICKET, "--model", f"anthropic/{MODEL}", "--cost-limit", limit_usd]
        return Launch(
            [self.peer.bin / "mini", "--yolo", "--exit-immediately", *options],
            _peer_environment(provider, repository.parent) | {"MSWEA_CONFIGURED": "true"},
        )


def _peer_environment(provider: ScriptedProvider, home: Path) -> dict[str, str]:
    model = provider.models[MODEL]
    prices = {
        "input_cost_per_token": model.input,
        "output_cost_per_token": model.output,
        "cache_read_input_token_cost": model.cache_read,
        "cache_creation_input_token_cost": model.cache_write,
    }
    registry = home / "prices.json"
    registry.write_text(json.dumps({MODEL: {name: float(usd or 0) / 1e6 for name, usd in prices.items()}}))
    return peers.environment(home) | {
        "ANTHROPIC_API_BASE": provider.url("anthropic"),
        "ANTHROPIC_API_KEY": provider.key,
        "LITELLM_MODEL_REGISTRY_PATH": str(registry),
    }
