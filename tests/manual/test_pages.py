"""What the manual names exists: links, files, commands, options, settings and fields."""

import json
import re
import runpy
import subprocess
import tomllib
from itertools import dropwhile, groupby

import graphql
import pytest
import typer
import yaml

from support.cluster import CHART, helm
from support.manual import PAGES, ROOT, examples, prose, words
from tallyworks.catalog import packaged
from tallyworks.cli import main
from tallyworks.scripted.__main__ import _parser as scripted_parser

COMMAND = typer.main.get_command(main.build())
SOURCES = sorted(ROOT.glob("*/src/tallyworks/**/*.py"))
GENERATED = runpy.run_path(ROOT / "docs" / "generate.py")
FILE = re.compile(
    r"(?<![\w/.-])(?:bench|cli|core|deploy|gateway|proto|scripted|svc-\w+|tests|web)/[\w./-]*(?:\.\w+|/)(?![\w/…])"
)
SHELL_SYNTAX = ("&", "&&", "|", ";", "(", ")", "<", ">", "--")
every_page = pytest.mark.parametrize("page", PAGES)


@pytest.mark.parametrize("page", GENERATED["PAGES"])
def test_a_reference_is_what_the_code_gives(page):
    assert (ROOT / "docs" / page).read_text() == GENERATED["PAGES"][page](), "Run `make reference`."


def test_every_variable_that_is_named_anywhere_is_in_the_reference():
    known = (ROOT / "docs" / "settings.md").read_text()
    files = [*SOURCES, *CHART.glob("templates/*"), *(path for name, path in PAGES.items() if name != "web")]
    named = {name for file in files for name in re.findall(r"TALLYWORKS_\w+[A-Z]\b", file.read_text())}
    assert {name for name in named if f"`{name}`" not in known} == set()


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page != "README" and f"(docs/{page}.md)" not in prose("README")] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"]\((?!https://)([^)#]*)#?([^)]*)\)", prose(page)):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists(), target
        assert not anchor or anchor in anchors(file.stem), f"{target}#{anchor}"


# The policy's page quotes what agents run, in repositories of their own.
@pytest.mark.parametrize("page", [page for page in PAGES if page != "policy"])
def test_the_files_and_make_targets_that_are_named_exist(page):
    text = PAGES[page].read_text()
    assert [name for name in FILE.findall(text) if not (ROOT / name).exists()] == []
    targets = re.findall(r"(?:^|`)make\s([\w-]+)(?:`|$)", text, re.MULTILINE)
    assert [name for name in targets if f"\n{name}:" not in (ROOT / "Makefile").read_text()] == []


def resolved(arguments):
    command = COMMAND
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def is_unknown(mention):
    """For a command in a sentence, which may leave out its arguments or have placeholders for them."""
    command, rest = resolved(re.split(r"\s+|\\\|", mention))
    if hasattr(command, "commands") and rest and rest[0].isalpha() and rest[0].islower():
        return True
    options = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    return not hasattr(command, "commands") and not options.issuperset(re.findall(r"--\w[\w-]*", mention))


@every_page
def test_commands_in_sentences_exist(page):
    quoted = re.findall(r"`([^`]+)`", prose(page))
    meant = [each for each in quoted if each.split()[0] in ("tallyworks", *COMMAND.commands)]
    assert [each for each in meant if is_unknown(re.sub(r"^tallyworks\s*", "", each))] == []


def test_commands_that_the_product_suggests_exist():
    meant = [each for file in SOURCES for each in re.findall(r"`tallyworks ([^`{\n]+)", file.read_text())]
    assert [each for each in meant if is_unknown(each)] == []


def simple_commands(line):
    """The words of each command in a line, less its variables. `kubectl exec` has one after its `--`."""
    for is_syntax, group in groupby(words(line), lambda word: word in SHELL_SYNTAX):
        if not is_syntax:
            yield list(dropwhile(lambda word: "=" in word, group))


def check_shell(line):
    subprocess.run(["bash", "-n", "-c", line], check=True)
    for given in simple_commands(line):
        match given:
            case ["tallyworks", *arguments]:
                command, rest = resolved(arguments)
                assert not hasattr(command, "commands"), line
                command.make_context("tallyworks", rest).close()
            case ["python", "-m", "tallyworks.scripted", *arguments]:
                scripted_parser().parse_args(arguments)
            case ["curl", *_, "-d", body]:
                schema = graphql.build_schema((ROOT / "gateway" / "schema.graphql").read_text())
                assert graphql.validate(schema, graphql.parse(json.loads(body)["query"])) == []


def check_yaml(text):
    values = yaml.safe_load(text)
    if "image" in values:
        done = helm("template", "tw", CHART, values=values | {"secrets": {"existing": "mine"}})
        assert done.returncode == 0, done.stderr


def check_provider(text):
    for name, row in tomllib.loads(text).items():
        assert packaged._built_in(name, row).models


@every_page
def test_examples_parse(page):
    """Also those that cannot be run here. Python, Markdown and GraphQL always are."""
    checks = {"sh": check_shell, "yaml": check_yaml, "toml": check_provider, "json": json.loads}
    for language, text in examples(page):
        assert language in (*checks, "python", "markdown", "graphql")
        checks.get(language, str)(text)
