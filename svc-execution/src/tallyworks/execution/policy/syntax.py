"""Flattens a bash script into its simple commands.

The grammar gives the structure, but it reads some text otherwise than bash does: it skips escaped blanks,
joins lines, and ends heredocs early. So every word, and every gap between two nodes, is checked against
bash's rules, and a script with anything unaccounted for carries a doubt.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Point

from tallyworks.execution.policy.words import Word, read_word

BASH = Language(tree_sitter_bash.language())
CHUNK_BYTES = 1024
MAX_PASSES = 32

SIMPLE = {"command", "declaration_command", "unset_command", "test_command", "variable_assignments"}
REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
CHAINS = {"list", "pipeline", "negated_command"}
SUBSTITUTIONS = {"command_substitution", "process_substitution"}
GROUPS = {"program", "subshell", "compound_statement", "do_group", "while_statement", "for_statement"}
GROUPS |= {"if_statement", "elif_clause", "else_clause"} | CHAINS | SUBSTITUTIONS
OPERATORS = {"&&", "||", "|", "|&", ";", "&", "(", ")", "$(", "<(", ">("}
KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "for", "in", "do", "done"}
WRITES = {">", ">>", ">|", "&>", "&>>"}

# After a brace the grammar indexes a table of 256 entries by code point, which can crash the process.
_TO_ASCII = bytes(range(128)) + b"_" * 128
_BOUNDARY = b" \t\n;&|()<>"
_DELIMITER = re.compile(rb"""(['"]?)([\w.-]+)\1""")


@dataclass
class Command:
    before: list[str]
    """The operators and keywords since the last command."""
    words: list[Word] = field(default_factory=list)
    variables: list[Word] = field(default_factory=list)
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    input: str = ""
    scripts: list[str] = field(default_factory=list)


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    doubt: str = ""
    """The first piece that bash may read otherwise."""


def parse(script: str) -> Script:
    return _Reader(script.encode()).read()


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.script = Script()
        self.operators: list[str] = []
        # Nodes yet to visit, last first, each with the redirections that belong to it.
        self.pending: list[tuple[Node, Sequence[Node]]] = []
        self.bytes_left = MAX_PASSES * (len(source) + 16 * CHUNK_BYTES)

    def read(self) -> Script:
        root = Parser(BASH).parse(self.chunk).root_node
        if root.has_error or self.bytes_left < 0 or b"\0" in self.source:
            self.doubt(0)
        self.pending.append((root, ()))
        while self.pending:
            self.visit(*self.pending.pop())
        return self.script

    def chunk(self, offset: int, _: Point) -> bytes:
        # The grammar rereads a heredoc's line for each expansion in it. Ending the input keeps that linear.
        end = self.source.find(b"\n", offset, offset + CHUNK_BYTES) + 1 or offset + CHUNK_BYTES
        chunk = self.source[offset:end].translate(_TO_ASCII)
        self.bytes_left -= len(chunk)
        return chunk if self.bytes_left >= 0 else b""

    def doubt(self, start: int) -> None:
        if not self.script.doubt:
            self.script.doubt = self.source[start : start + 100].decode(errors="ignore") or " "

    def gap(self, start: int, end: int) -> bytes:
        return self.source[start:end].replace(b"\\\n", b"")

    def later(self, nodes: Sequence[Node]) -> None:
        self.pending += [(node, ()) for node in reversed(nodes)]

    def visit(self, node: Node, redirects: Sequence[Node]) -> None:
        kind = node.type
        if not node.is_named:
            self.operators.append(kind)
            apart = self.source[node.end_byte : node.end_byte + 1] in _BOUNDARY
            if not (kind in OPERATORS or (kind in KEYWORDS and apart)):
                self.doubt(node.start_byte)
        elif kind in SIMPLE:
            self.command([*node.children, *redirects])
        elif kind == "variable_assignment" or kind in REDIRECTS:
            self.command([node, *redirects])
        elif kind == "redirected_statement":
            body, *rest = node.children
            self.pending.append((body, [*rest, *redirects]))
        elif kind != "comment":
            self.group(node, redirects)

    def group(self, node: Node, redirects: Sequence[Node]) -> None:
        children = node.children
        if node.type not in GROUPS:
            self.doubt(node.start_byte)
        self.check_gaps(node, children)
        if node.type in CHAINS:
            # The grammar hangs a redirection on the whole chain, and bash on its last command.
            self.pending.append((children[-1], redirects))
            self.later(children[:-1])
            return
        self.later(children[-1:] if node.type == "for_statement" else children)
        if node.type == "for_statement":
            self.loop(node)
        if redirects:
            if self.gap(node.end_byte, redirects[0].start_byte).strip(b" \t"):
                self.doubt(node.end_byte)
            if self.command(redirects).words:
                self.doubt(node.start_byte)

    def check_gaps(self, node: Node, children: Sequence[Node]) -> None:
        whole = node.type == "program"
        position = 0 if whole else node.start_byte
        ended = True
        for child in children:
            gap = self.gap(position, child.start_byte)
            if child.type == "comment":
                sound = bool(gap) or position == 0
            else:
                sound = ended or b"\n" in gap or not child.is_named
                sound = sound or (node.type == "for_statement" and bool(gap))
            if not sound or gap.strip(b" \t\n"):
                self.doubt(position)
            ended, position = not child.is_named, child.end_byte
        if self.gap(position, len(self.source) if whole else node.end_byte).strip(b" \t\n"):
            self.doubt(position)

    def loop(self, node: Node) -> None:
        """A loop's head sets a variable to each of its words."""
        command = self.begin()
        name = self.word(node.children[1], command)
        command.variables.append(Word(f"{name.text}=...", known=False))
        values = node.children_by_field_name("value")
        for value in values:
            self.word(value, command)
        if not values or node.children[0].type != "for":
            self.doubt(node.start_byte)
        elif b"\n" in self.source[node.start_byte : values[-1].end_byte]:
            self.doubt(values[0].start_byte)

    def begin(self) -> Command:
        command = Command(self.operators)
        self.operators = []
        self.script.commands.append(command)
        return command

    def command(self, parts: Sequence[Node]) -> Command:
        command = self.begin()
        operator, previous = "", None
        for part, is_operator in self.pieces(parts, command):
            if previous and not self.apart(previous, part, is_operator, bool(operator)):
                self.doubt(previous.start_byte)
            previous = part
            if is_operator:
                operator = "" if part.type in {">&-", "<&-"} else part.type
            elif part.type == "file_descriptor":
                if not self.source[part.start_byte : part.end_byte].isdigit():
                    self.doubt(part.start_byte)
            elif operator:
                self.redirect(operator, part, command)
                operator = ""
            elif part.type == "variable_assignment":
                command.variables.append(self.word(part, command))
            else:
                command.words.append(self.word(part, command))
        return command

    def pieces(self, parts: Sequence[Node], command: Command) -> Iterator[tuple[Node, bool]]:
        """A command's words and redirection operators, in order, and which of the two each is."""
        stack = [(part, False) for part in reversed(parts)]
        while stack:
            part, in_redirect = stack.pop()
            if part.type == "heredoc_redirect":
                stack += [(child, True) for child in reversed(self.heredoc(part, command))]
            elif part.type in REDIRECTS or part.type.endswith("ary_expression"):
                stack += [(child, part.type in REDIRECTS) for child in reversed(part.children)]
            else:
                yield part, in_redirect and not part.is_named and part.type[0] in "<>&"

    def apart(self, first: Node, second: Node, is_operator: bool, is_target: bool) -> bool:
        """Whether bash, too, sees two pieces of one command here."""
        gap = self.gap(first.end_byte, second.start_byte)
        if first.type == "file_descriptor":
            return not gap and not second.type.startswith("&")
        if gap:
            return not gap.strip(b" \t")
        if is_operator:
            # Digits or {name} just before the operator name a descriptor.
            text = self.source[first.start_byte : first.end_byte]
            return not text.isdigit() and not text.endswith(b"}")
        return is_target and self.source[second.start_byte : second.start_byte + 1] not in b"<>"

    def redirect(self, operator: str, node: Node, command: Command) -> None:
        target = self.word(node, command)
        if operator in WRITES:
            command.writes.append(target)
        elif operator == "<":
            command.reads.append(target)
        elif operator == "<<<":
            command.input = target.text
        elif operator not in {"<<", "<<-"} and not (target.known and target.text.isdigit()):
            self.doubt(node.start_byte)

    def heredoc(self, node: Node, command: Command) -> list[Node]:
        """Reads the body, and returns those parts of the first line that belong to the command."""
        line = [child for child in node.children if child.type not in {"heredoc_body", "heredoc_end"}]
        own = next((i for i, part in enumerate(line) if part.type in {"pipeline", "&&", "||"}), len(line))
        self.later(line[own:])
        if any(self.gap(a.end_byte, b.start_byte).strip(b" \t") for a, b in pairwise(line)):
            self.doubt(node.start_byte)
        start = next((part for part in line if part.type == "heredoc_start"), node)
        delimiter = _DELIMITER.fullmatch(self.source, start.start_byte, start.end_byte)
        newline = self.source.find(b"\n", start.end_byte, node.end_byte)
        if not delimiter or newline < line[-1].end_byte:
            self.doubt(node.start_byte)
            return line[:own]
        indent = rb"\n\t*" if any(part.type == "<<-" for part in line) else rb"\n"
        ending = re.compile(indent + re.escape(delimiter[2]) + rb"(?!\w)")
        last = ending.search(self.source, newline, node.end_byte)
        if not last or last.end() != node.end_byte or self.source[last.end() : last.end() + 1] not in b"\n":
            self.doubt(node.start_byte)
        if self.source[line[-1].end_byte : newline].strip(b" \t"):
            self.doubt(node.start_byte)
        end = last.start() if last else node.end_byte
        if delimiter[1]:
            command.input = self.source[newline:end].decode(errors="replace")
        else:
            bodies = [child for child in node.children if child.type == "heredoc_body"]
            command.input = self.expand(bodies, newline, end + 1, command, document=True).text
        return line[:own]

    def word(self, node: Node, command: Command) -> Word:
        if self.source[node.start_byte : node.start_byte + 1] == b"#":
            self.doubt(node.start_byte)
        return self.expand([node], node.start_byte, node.end_byte, command)

    def expand(
        self, nodes: Sequence[Node], start: int, end: int, command: Command, document: bool = False
    ) -> Word:
        holes, stack = {}, list(nodes)
        while stack:
            node = stack.pop()
            if node.type not in SUBSTITUTIONS:
                stack += node.children
            elif (opening := node.children[0]).type in OPERATORS:
                holes[opening.end_byte - 2] = node.end_byte
                self.later([node])
        reading = read_word(self.source, start, end, holes, document=document)
        if not reading.sound:
            self.doubt(start)
        command.scripts += reading.scripts
        return reading.word
