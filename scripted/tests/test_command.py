"""`python -m tallyworks.scripted`, run as a process."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import openai

COMMAND = [sys.executable, "-m", "tallyworks.scripted"]
HELLO = [{"role": "user", "content": "Hello"}]


@contextmanager
def started(*arguments):
    with subprocess.Popen([*COMMAND, *arguments, "--port", "0"], stdout=subprocess.PIPE) as process:
        try:
            urls = json.loads(process.stdout.readline())
            with openai.OpenAI(base_url=urls["openai"], api_key=urls["key"], max_retries=0) as sdk:
                yield urls, sdk.chat.completions.create
        finally:
            process.terminate()


def test_serve_streams_a_fixed_answer_and_totals_its_bill():
    with started("serve", "--chunks", "7", "--price", "1/2") as (urls, create):
        chunks = list(create(model="scripted", messages=HELLO, stream=True))
        bill = httpx.get(urls["bill"]).json()
    assert sum(bool(chunk.choices[0].delta.content) for chunk in chunks) == 7
    assert (bill["calls"], bill["output_tokens"], bill["total_micros"]) == (1, 7, 5 + 2 * 7)


def test_a_conversation_is_relayed_showing_only_what_is_new():
    def converse(create):
        tools = [{"type": "function", "function": {"name": "terminal", "description": "Runs a command."}}]
        turn = create(model="scripted", messages=HELLO, tools=tools).choices[0].message
        result = {"role": "tool", "tool_call_id": turn.tool_calls[0].id, "content": "a.py"}
        return create(model="scripted", messages=[*HELLO, turn, result], tools=tools).choices[0].message

    with ThreadPoolExecutor() as pool, started("relay") as (urls, create):

        def shell(*arguments, stdin=""):
            command = [*COMMAND, *arguments, "--port", str(urls["port"])]
            done = subprocess.run(command, input=stdin, capture_output=True, text=True)
            return done.stdout + done.stderr

        conversation = pool.submit(converse, create)
        assert "Run `next`" in shell("answer", "Unseen.")
        first = shell("next")
        assert "not a JSON object" in shell("answer", "--call", "terminal", "{")
        second = shell("answer", "Looking.", "--call", "terminal", "-", stdin='{"command": "ls"}')
        assert shell("answer", "Done.", "--timeout", "0.1") == "No request came within 0.1 s.\n"
        assert conversation.result().content == "Done."

    assert "Runs a command." in first
    assert first.endswith("--- user\nHello\n")
    assert second.startswith("=== request 2, continues request 1")
    new = ["--- assistant", "Looking.", 'terminal {"command":"ls"}', "--- result of terminal", "a.py"]
    assert second.splitlines()[1:] == new


def test_a_note_at_the_end_of_a_request_does_not_start_a_new_conversation():
    def converse(create):
        note, answer = {"role": "user", "content": "A note"}, {"role": "assistant", "content": "Hi"}
        create(model="scripted", messages=[*HELLO, note])
        create(model="scripted", messages=[*HELLO, answer, {"role": "user", "content": "More\nA note"}])
        create(model="scripted", messages=[*HELLO, answer, {"role": "user", "content": "More"}, answer, note])

    with ThreadPoolExecutor() as pool, started("relay") as (urls, create):

        def shell(*arguments):
            command = [*COMMAND, *arguments, "--port", str(urls["port"])]
            return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()[1:]

        conversation = pool.submit(converse, create)
        shell("next")
        second, third = shell("answer", "Hi"), shell("answer", "Hi")
        shell("answer", "Hi", "--timeout", "0.1")
        conversation.result()

    assert second == ["--- assistant", "Hi", "--- user", "More", "A note"]
    assert third == ["--- assistant", "Hi", "--- user", "A note"]
