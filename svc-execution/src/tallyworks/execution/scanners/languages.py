"""Which files are Python, and which hold no code at all."""

import re
from pathlib import PurePosixPath

PYTHON_SUFFIXES = frozenset({".py", ".pyi", ".pyw", ".wsgi"})
PYTHON_SHEBANG = re.compile(rb"#![^\n]{0,200}\b(python|pypy|uv run)")
# Whatever is not named here counts as code, so that an unknown language is reported.
NOT_CODE = re.compile(
    r"""
    .*\.( md | markdown | rst | txt | adoc | rtf | pdf | docx? | xlsx? | pptx? | pot? | mo | log | \d
        | json[cl5]? | ndjson | ya?ml | toml | ini | cfg | conf | properties | env | xml | plist | [ct]sv
        | lock | sum | mod | snap | golden | patch | diff | map | typed | example | sample | pem | crt | key
        | css | scss | less | svg | png | jpe?g | gif | webp | avif | ico | bmp | woff2? | [ot]tf | eot
        | mp[34] | wav | ogg | webm | zip | t?gz | xz | bz2 | tar | parquet | sqlite3? | db | dat )
    | (readme | licen[cs]e | copying | notice | authors | changelog | changes | codeowners | version)(-\w+)?
    | (manifest | requirements.*)\.in
    | \.(\w*ignore | git\w+ | \w*config | env(\..+)? | [\w-]+-versions? | mailmap | flake8 | bandit
        | (npm | nvm | coverage | pylint | prettier | eslint | babel)rc | secrets\.baseline)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_python(path: str, content: bytes) -> bool:
    return PurePosixPath(path).suffix.lower() in PYTHON_SUFFIXES or bool(PYTHON_SHEBANG.match(content))


def is_code(path: str, content: bytes) -> bool:
    return content.startswith(b"#!") or not NOT_CODE.fullmatch(PurePosixPath(path).name)
