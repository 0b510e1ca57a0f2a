"""The scripted provider as a process: `serve` for benchmarks, and `relay`, `next` and `answer` for people."""

import argparse
import asyncio
import json
import signal
import sys
from dataclasses import replace
from fractions import Fraction

import aiohttp
import uvloop
from aiohttp import web

from tallyworks.scripted.dialects import DIALECTS
from tallyworks.scripted.prompt import json_object
from tallyworks.scripted.provider import HOST, ScriptedProvider
from tallyworks.scripted.relay import Relay
from tallyworks.scripted.script import Model, Reply, Script

RELAY_PORT = 8399
COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")


async def serve(options: argparse.Namespace) -> None:
    reply = Reply(
        "the " * options.chunks,
        chunks=options.chunks,
        delay_s=options.delay,
        chunk_delay_s=options.chunk_delay,
    )
    await _run(lambda request: reply, [], options)


async def relay(options: argparse.Namespace) -> None:
    script = Relay()
    await _run(script, script.routes, options)


async def show_next(options: argparse.Namespace) -> None:
    try:
        async with asyncio.timeout(options.timeout):
            print(await _ask_relay(options.port, "GET", "next?whole" if options.whole else "next"))
    except TimeoutError:
        print(f"No request came within {options.timeout:g} s.")


async def answer(options: argparse.Namespace) -> None:
    calls = [(name, _or_stdin(arguments)) for name, arguments in options.call]
    for name, arguments in calls:
        if json_object(arguments) is None:
            sys.exit(f"The arguments of {name} are not a JSON object. Nothing was sent.")
    if not (options.text or calls):
        sys.exit("Give text, --call NAME JSON, or both.")
    await _ask_relay(options.port, "POST", "answer", {"text": _or_stdin(options.text), "calls": calls})
    await show_next(options)


async def _run(script: Script, routes: list[web.RouteDef], options: argparse.Namespace) -> None:
    model = replace(Model(*options.price), context=options.context, max_output=options.max_output)
    models = dict.fromkeys(options.model or ["scripted"], model)
    provider = ScriptedProvider(script, models, port=options.port, keep_requests=False)

    async def bill(http: web.Request) -> web.Response:
        totals = {name: sum(getattr(entry, name) for entry in provider.bill) for name in COUNTS}
        return web.json_response(
            {"calls": len(provider.bill), **totals, "total_micros": provider.total_micros}
        )

    provider.routes += [*routes, web.get("/bill", bill)]
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with provider:
        urls = {name: provider.url(name) for name in DIALECTS}
        urls["bill"] = f"http://{HOST}:{provider.port}/bill"
        print(json.dumps({**urls, "key": provider.key, "port": provider.port}), flush=True)
        await stop.wait()


async def _ask_relay(port: int, method: str, path: str, body: object = None) -> str:
    url = f"http://{HOST}:{port}/relay/{path}"
    try:
        async with aiohttp.request(method, url, json=body, timeout=aiohttp.ClientTimeout()) as response:
            text = await response.text()
    except aiohttp.ClientError:
        sys.exit(f"No relay answers on port {port}. Start one with `python -m tallyworks.scripted relay`.")
    if not response.ok:
        sys.exit(text)
    return text


def _or_stdin(value: str) -> str:
    return sys.stdin.read() if value == "-" else value


def prices(text: str) -> list[str]:
    parts = text.split("/")
    if not 2 <= len(parts) <= 4 or min(map(Fraction, parts)) < 0:
        raise ValueError(text)
    return parts


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tallyworks.scripted")
    commands = parser.add_subparsers(required=True)
    serving = commands.add_parser("serve", help="give every request the same text, for benchmarks")
    relaying = commands.add_parser("relay", help="hold every request until `answer` replies to it")
    showing = commands.add_parser("next", help="wait for a request and print it")
    answering = commands.add_parser("answer", help="reply to the request last printed, and print the next")
    for command, run in ((serving, serve), (relaying, relay), (showing, show_next), (answering, answer)):
        command.set_defaults(run=run)
        command.add_argument("--port", type=int, default=0 if command is serving else RELAY_PORT)
    for command in (serving, relaying):
        command.add_argument("--model", action="append", help="a name to serve (default: scripted)")
        command.add_argument("--price", type=prices, default=[], metavar="IN/OUT[/CACHE_READ[/CACHE_WRITE]]")
        command.add_argument("--context", type=int, default=Model.context)
        command.add_argument("--max-output", type=int, default=Model.max_output)
    for command in (showing, answering):
        command.add_argument("--timeout", type=float, default=60, help="seconds to wait for a request")
        command.add_argument("--whole", action="store_true", help="print it all, not only what is new")
    serving.add_argument("--chunks", type=int, default=20, help="chunks in an answer, one token each")
    serving.add_argument("--delay", type=float, default=0, help="seconds before an answer")
    serving.add_argument("--chunk-delay", type=float, default=0, help="seconds between chunks")
    answering.add_argument("text", nargs="?", default="", help="what the model says; - reads stdin")
    answering.add_argument(
        "--call",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "JSON"),
        help="a tool call, which may be repeated; - as JSON reads stdin",
    )
    return parser


def main() -> None:
    options = _parser().parse_args()
    try:
        uvloop.run(options.run(options))
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
