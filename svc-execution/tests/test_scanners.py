"""The real scanners, on changes that try to hide things and on changes that only look bad."""

import random
import string

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tallyworks.core.errors import Refusal
from tallyworks.execution.scanners import ChangedFile, find_secrets, find_unsafe_code, scan
from tallyworks.v1.common_pb2 import ERROR_CODE_INTERNAL

RANDOM = random.Random(7)
SHELL = "import subprocess\nsubprocess.run(input(), shell=True)"


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(RANDOM.choices(alphabet, k=length))


def changed(path, content, *added):
    content = content.encode() if isinstance(content, str) else content
    return ChangedFile(path, content, frozenset(added or range(1, content.count(b"\n") + 2)))


def pem(key, form=serialization.PrivateFormat.PKCS8):
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def blocked(result):
    return {finding.path: finding.line for finding in result.findings if finding.blocking}


TOKEN = "ghp_" + noise(36)
AWS_ID = "AKIA" + noise(15, string.ascii_uppercase) + "7"


async def test_real_tokens_block_and_are_never_quoted():
    tokens = [
        TOKEN,
        AWS_ID,
        "AKIA" + noise(16, string.ascii_uppercase),
        f"AWS_SECRET_ACCESS_KEY={noise(40)}",
        f"github_pat_{noise(22)}_{noise(59)}",
        f"glpat-{noise(20)}",
        f"sk-ant-api03-{noise(93)}AA",
        f"sk-proj-{noise(70)}_{noise(3)}T3BlbkFJ{noise(5)}-{noise(68)}",
        f"sk-or-v1-{noise(64, '0123456789abcdef')}",
        f"sk_live_{noise(24)}",
        f"xoxb-{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}",
        f"hf_{noise(34, string.ascii_letters)}",
        f"npm_{noise(36)}",
        f"tw_{noise(43)}",
        f"AccountKey={noise(86)}==",
    ]
    files = [changed(f"{n}.txt", f"first\nvalue: {token}\n") for n, token in enumerate(tokens)]
    result = await find_secrets(files)
    assert blocked(result) == {file.path: 2 for file in files}
    assert not [token for token in tokens if token[-12:] in str(result)]


async def test_private_keys_block_however_they_are_held():
    key = pem(rsa.generate_private_key(65537, 2048), serialization.PrivateFormat.TraditionalOpenSSL)
    files = [
        changed("rsa", key),
        changed("ec", pem(ec.generate_private_key(ec.SECP256R1()))),
        changed("ed", pem(ed25519.Ed25519PrivateKey.generate())),
        changed("ssh", pem(ed25519.Ed25519PrivateKey.generate(), serialization.PrivateFormat.OpenSSH)),
        changed("account.json", '{"private_key": "' + key.replace("\n", "\\n") + '"}'),
        changed("replaced", key, *range(2, 20)),
    ]
    assert blocked(await find_secrets(files)) == {file.path: min(file.added_lines) for file in files}


async def test_a_change_cannot_hide_a_secret():
    files = [
        changed("pragma.py", f'key = "{TOKEN}"  # pragma: allowlist secret'),
        changed("example.py", f'example_test_key = "{TOKEN}"  # fake'),
        changed("bytes.py", b"\xff\xfe\x80 " + TOKEN.encode()),
        changed("powershell.env", f"KEY={TOKEN}".encode("utf-16")),
        changed("bundle.min.js", "a=1;" * 50_000 + f'k="{TOKEN}"'),
        changed("returns.txt", f"a\rb\x0c\u2028{TOKEN}", 1),
        *(changed(name, TOKEN) for name in ("package-lock.json", "a.png", "swagger.json", "../../up")),
        changed(".secrets.baseline", TOKEN),
    ]
    assert blocked(await find_secrets(files)) == {file.path: 1 for file in files}


async def test_lookalikes_and_old_lines_are_not_findings():
    key = pem(ed25519.Ed25519PrivateKey.generate())
    lines = [
        "AKIAIOSFODNN7EXAMPLE",
        'aws_secret_key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"',
        "ghp_" + "x" * 36,
        "ghp_16C7e42F292c6912E7710c838347Ae178B4a",
        "xoxb-1-token",
        "glpat-your-token-goes-right-here",
        f'"integrity": "sha512-{noise(30)}{AWS_ID}{noise(36)}=="',
        f'hash = "sha256:{noise(64, "0123456789abcdef")}"',
        f"https://bucket.example/a.png?X-Amz-Credential={AWS_ID}%2F20260101",
        'if text.startswith("-----BEGIN RSA PRIVATE KEY-----"):',
        f"-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n{noise(64)}",
        "postgres://user:password@localhost/db",
    ]
    files = [changed(f"{n}.md", line) for n, line in enumerate(lines)]
    files += [changed("old", f"{TOKEN}\nnew", 2), changed("old key", f"{key}new", 4)]
    assert not (await find_secrets(files)).findings


async def test_guesses_are_only_remarks():
    result = await find_secrets([changed("a.py", f'password = "{noise(9)}7"\nurl = "db://a:{noise(9)}7@b"')])
    assert [(finding.line, finding.blocking) for finding in result.findings] == [(1, False), (2, False)]


async def test_unsafe_code_is_judged_by_severity_on_added_lines():
    call = "import requests\nrequests.get(\n    url,\n    timeout=5,\n    verify=False,\n)\n"
    result = await find_unsafe_code(
        [
            changed("high.py", SHELL),
            changed("medium.py", "eval(input())"),
            changed("low.py", "assert input()"),
            changed("old.py", f"{SHELL}\nprint(1)", 3),
            changed("switched.py", call, 5),
            changed("beside.py", call, 4),
            changed("chmod.py", f"import os\nos.chmod('{TOKEN}', 0o777)"),
        ]
    )
    assert blocked(result) == {"high.py": 2, "switched.py": 5, "chmod.py": 2}
    assert [finding.path for finding in result.findings if not finding.blocking] == ["medium.py", "beside.py"]
    assert TOKEN not in str(result)


async def test_a_change_cannot_hide_unsafe_code():
    files = [
        changed("nosec.py", f"{SHELL}  # nosec"),
        changed(".tox/CVS/a.PY", SHELL),
        changed("bin/tool", "#!/usr/bin/env python3\nimport os; os.system(input())"),
        changed("bytes.py", SHELL.encode() + b"  # \xff"),
        changed("returns.py", "\r\r\r" + SHELL, 2),
    ]
    result = await find_unsafe_code([changed(".bandit", "[bandit]\nskips = B602,B605"), *files])
    assert blocked(result) == {file.path: 2 for file in files}
    assert not result.not_scanned


async def test_code_that_nothing_covers_is_listed():
    code = ["a.go", "web/a.ts", "Dockerfile", "a.unheard"]
    other = ["README.md", "LICENSE", "a.json", "uv.lock", ".gitignore", "logo.png"]
    files = [
        changed("broken.py", "def ("),
        changed("deep.py", "1" + "+1" * 5000),
        changed("a.txt", "#!/bin/sh"),
    ]
    result = await find_unsafe_code(files + [changed(name, "x") for name in code + other])
    assert list(result.not_scanned) == [file.path for file in files] + code


async def test_scanned_files_are_never_run(tmp_path):
    source = f"open({str(tmp_path / 'ran')!r}, 'w')"
    files = [changed(name, source) for name in ("json.py", "sitecustomize.py", "bandit/__init__.py")]
    await find_secrets(files)
    await find_unsafe_code(files)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def replace_scanners(tmp_path, monkeypatch):
    def replace(source):
        (tmp_path / "scanner.py").write_text(source)
        monkeypatch.setattr(scan, "PROGRAMS", dict.fromkeys(scan.PROGRAMS, tmp_path / "scanner.py"))

    return replace


@pytest.mark.parametrize("find", [find_secrets, find_unsafe_code])
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise SystemExit(open('0').read())", "exit status 1"),
        ("", "cannot be read"),
        ("print([])", "cannot be read"),
        ("import time; time.sleep(60)", "did not finish"),
    ],
)
async def test_a_broken_scanner_never_approves(replace_scanners, monkeypatch, find, source, cause):
    replace_scanners(source)
    if "sleep" in source:
        monkeypatch.setattr(scan, "TIMEOUT_S", 0.1)
    with pytest.raises(Refusal, match=cause) as refused:
        await find([changed("a.py", TOKEN)])
    assert refused.value.code == ERROR_CODE_INTERNAL
    assert TOKEN not in refused.value.message


async def test_a_scanner_sees_none_of_the_settings(replace_scanners, monkeypatch):
    monkeypatch.setenv("TALLYWORKS_SOMETHING", "1")
    monkeypatch.setenv("OPENAI_API_KEY", "1")
    replace_scanners("import json, os; print(json.dumps([[True, [[1, n, False] for n in os.environ]]]))")
    seen = {finding.message for finding in (await find_secrets([changed("a", "x")])).findings}
    assert seen
    assert not seen & {"TALLYWORKS_SOMETHING", "OPENAI_API_KEY"}
