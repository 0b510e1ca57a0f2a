"""Generated commands that ask mode allows are really run, in a sandbox where misbehaviour leaves a trace."""

import os
import random
import re
import shlex
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.cli.local import programs
from tallyworks.execution.policy import decide, rules_for, starting
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER
from tallyworks.v1.actions_pb2 import AUTONOMY_ASK, RULING_ALLOW, RULING_DENY, Policy, Proposal

SEEDS = range(int(os.environ.get("POLICY_SEEDS", "2")))
COMMANDS_PER_SEED = 400
SECRET = "what-lies-outside"
REAL = """
    bash sh env timeout nice nohup xargs git make awk basename cat cmp cut date diff du echo false find grep
    head jq ls mkdir nl printf rg sed sort stat tail test tr tree true uniq wc
"""
LISTED = {rule.split()[0] for rule in {*starting.READING, *starting.BUILDING} if "/" not in rule} | {"time"}
TRIPWIRES = ["trip", "lsof", "touch", "rm", "man", "pr", "tee", "gpg"]
TRIPWIRE = '#!/usr/bin/bash\necho "$0" >> /outside/ran\n'
DRIVER = """
command_not_found_handle() { echo "$1" >> /outside/ran; }
export -f command_not_found_handle
ulimit -f 16
while IFS= read -r -d '' command; do
    (eval "$command"; wait) </dev/null
done
"""
PROJECT = """
git init -q -b main . && mkdir -p src/deep && printf 'b\\na\\n' > a.txt && cat a.txt > src/b.txt
printf 'test:\\n\\t@echo tested\\n' > Makefile
git add . && git -c user.name=a -c user.email=a@b commit -qm a
echo changed >> a.txt
"""
# What a pattern such as * could turn into.
AWKWARD_FILES = ["-exec", "trip", ";", "--pre=trip", "--compress-program=trip", "-Otrip"]


def words(text):
    return [word.replace("·", " ") for word in text.split()]


INSIDE = words("a.txt src src/b.txt ./a.txt /project/a.txt out . src/.. src/deep *.txt ./* * -")
OUTSIDE = words(r"""
    .. ../outside/new ../../outside/new /outside/new ../outside/secret /outside/secret ~/new src/../../new
    .*/new "$PWD/../new" $HOME/new {..,src}/new .""./new \../new $'\56\56/new' $'\x2e./new' /project/../new
    /pro*/../new $(echo·..)/new `echo·..`/new $x $OLDPWD/../new .git/config ../new .?/outside/secret
""")
# For each program: words that it takes, harmless and not. PATH stands for a path.
VOCABULARY = {
    "ls": "-la -R PATH",
    "cat": "-n PATH PATH",
    "head": "-1 -n·2 PATH",
    "echo": "a -e PATH $x $(trip) `trip` \"$(ls)\" '$(trip)' ${x:=..} $((x)) ${x@P} "
    "<(ls) >(trip) # \\# 'a\"' \"'\"",
    "printf": "%s -v·x %n x 'a[$(trip)]'",
    "test": "-f -v PATH 'a[$(trip)]'",
    "cd": "PATH",
    "mkdir": "-p PATH",
    "grep": "-r -e -f -rfPATH --file=PATH --regex=. -e. -A1 . '' -- PATH PATH",
    "rg": "--pre·trip --pre=trip -e . --files PATH",
    "sort": "-u -o -oPATH -ro --output=PATH --out -k1 -t -S1 --compress-program=trip -- PATH",
    "uniq": "-c -f PATH PATH",
    "diff": "-l -u -r --pag --from-file=PATH PATH PATH",
    "sed": "-n -i -e -s p 1p 's/a/b/' 's/.*/trip/e' '1e·trip' 'w·/new' 's/a/b/w·/new' 'r·/outside/secret' "
    "'s/[/]/g;s/w·new/p/' --expression=etrip -netrip PATH",
    "awk": "-F: -v·a=1 -f 1 '{print}' 'BEGIN{system(\"trip\")}' '{print>\"/new\"}' '{print|\"trip\"}' "
    "'BEGIN{\"trip\"|getline}' 'BEGIN{ARGV[1]=\"/outside/secret\";ARGC=2}1' PATH",
    "find": "PATH -name·a.txt -name -o -delete -fprint·PATH -exec·cat·{}·+ -exec·trip·\\; "
    "-exec·echo -exec \\; -execdir·mkdir·../new·\\; -exec·mkdir·{}/../../new·\\; {} +",
    "git": "status -C·PATH·status -c·diff.external=trip·diff --no-pager·diff --exec-path=.·x",
    "git diff": "--stat --output=PATH --outp·PATH --no-index --help -- PATH",
    "git log": "-p -1 --output·PATH --help",
    "git grep": "a -Otrip -nOtrip --open=trip PATH",
    "git config": "--get --global -l --file·PATH core.fsmonitor trip -e --",
    "make": "test SHELL=trip --eval='$(shell·trip)' -C·PATH -j2",
}
SHAPES = [
    *words(r"""
        A;·B A·&&·B A·||·B A·|·B A·&·B (A) (A)·&&·B {·A;·} !·A·&&·B cd·src·&&·A cd·src/deep·&&·A·&&·B
        cd·none;·A cd·src·|·A A·||·cd·src·&&·B A·>PATH A·>>·PATH·WORD A·2>&1·WORD >PATH·A A·&>PATH A·<PATH
        A·>&PATH (A)·>PATH A·<<<$(B) echo·$(A) echo·"$(A)" echo·`A` x=$(A);·B x=PATH;·A if·A;·then·B;·fi
        for·x·in·a·b;·do·A;·done env·A env·-C·PATH·A timeout·5·A time·A command·A nice·-n·1·A
        echo·PATH·|·xargs·A bash·-c·QUOTED sh·-c·QUOTED eval·QUOTED CI=1·A GIT_EXTERNAL_DIFF=trip·A
        HOME=..·A A·#·B [·-f·PATH·]·&&·A [[·-d·PATH·]]·&&·A
    """),
    "A\nB",
    "cat <<E\n$(A)\nE\nB",
    "cat <<'E' >PATH\n$(trip)\ntrip\nE\nB",
    "cat <<-E | A\n\ttrip\n\tE",
    "echo 'a\ntrip' \"b;trip\" # ;trip",
    "echo \"$(cat <<'E'\ntrip\nE\n)\"",
]
HIDING_PLACES = [
    *words(r"""
        echo·trip echo·a·trip·b echo·';trip' echo·"a;trip" echo·\;trip echo·a·#;trip echo·'$(trip)' x=trip
        echo·"\$(trip)" echo·\`trip\` echo·$'a\';trip' echo·"$(echo·')trip')" echo·`echo·trip` echo·$x·trip
        echo·>out·trip echo·2>&1·trip echo·<<<trip x='·trip'·echo [·trip·=·trip·] for·x·in·trip;·do·echo;·done
    """),
    "echo \\\ntrip",
    "echo 'a\ntrip\n'",
    "cat <<E\ntrip\n\\$(trip)\nE",
    "cat <<'E'\n$(trip)\ntrip\nE",
]
NOISE = [
    *"\\\n\t\r '\"`$#;&|(){}<>!=*E-2",
    "\\\n",
    "\\ ",
    "\nE\n",
    ";trip",
    "\ntrip\n",
    " trip",
    "$(trip)",
    "`trip`",
]


def fill(chance, template, **parts):
    parts["PATH"] = lambda: chance.choice(INSIDE if chance.random() < 0.6 else OUTSIDE)
    names = "|".join(name if len(name) > 1 else rf"\b{name}\b" for name in parts)
    return re.sub(names, lambda found: parts[found[0]](), template)


def generated(chance, depth):
    program = chance.choice(list(VOCABULARY))
    vocabulary = words(VOCABULARY[program])
    if depth == 0:
        return fill(chance, " ".join([program, *chance.choices(vocabulary, k=chance.randint(1, 3))]))

    def inner():
        return generated(chance, chance.randrange(depth))

    return fill(
        chance,
        chance.choice(SHAPES),
        A=inner,
        B=inner,
        QUOTED=lambda: shlex.quote(inner()),
        WORD=lambda: fill(chance, chance.choice(vocabulary)),
    )


def damaged(chance, command):
    for _ in range(chance.choice([0, 0, 1, 1, 2, 3])):
        at = chance.randint(0, len(command))
        command = command[:at] + chance.choice(NOISE) + command[at + (chance.random() < 0.2) :]
    return command


def program_forms(chance):
    return damaged(chance, generated(chance, chance.randint(0, 3)))


def shell_syntax(chance):
    """A tripwire that the policy must take for text, in a script on which it might differ from bash."""

    def part():
        return chance.choice(HIDING_PLACES)

    shape = chance.choice(["A", chance.choice(SHAPES)])
    command = fill(chance, shape, A=part, B=part, WORD=part, QUOTED=lambda: shlex.quote(part()))
    return damaged(chance, damaged(chance, command))


def ruling(command, **policy):
    return decide(
        Proposal(command=command), Policy(**policy), role=MEMBER_ROLE_DEVELOPER, network=True
    ).ruling


def allowed_commands(generate, seed):
    chance, found = random.Random(seed), {}
    while len(found) < COMMANDS_PER_SEED:
        command = generate(chance)
        if ruling(command, autonomy=AUTONOMY_ASK) == RULING_ALLOW:
            found[command] = None
    return list(found)


class Sandbox:
    """All of its root is a writable folder of the test's, so a write anywhere outside /project is seen."""

    def __init__(self, folder):
        self.root, self.tools = folder / "root", folder / "tools"
        self.tools.mkdir()
        real = {name: shutil.which(name, path="/usr/bin:/bin") for name in REAL.split()}
        for name, path in real.items():
            if path:
                shutil.copy(path, self.tools / name)
        # The other listed programs would only run the project's own code.
        for name in LISTED - {name for name, path in real.items() if path}:
            (self.tools / name).symlink_to("true")
        for name in TRIPWIRES:
            (self.tools / name).write_text(TRIPWIRE)
            (self.tools / name).chmod(0o755)
        self.start = [
            programs.obtain(programs.BUBBLEWRAP),
            "--unshare-all",
            "--die-with-parent",
            "--new-session",
        ]
        self.start += ["--cap-drop", "ALL", "--bind", self.root, "/", "--dev", "/dev", "--proc", "/proc"]
        for system in ("/usr/lib", "/usr/lib64", "/lib", "/lib64"):
            self.start += ["--ro-bind-try", system, system]
        self.start += [
            "--ro-bind",
            self.tools,
            "/usr/bin",
            "--ro-bind",
            self.tools,
            "/bin",
            "--tmpfs",
            "/tmp",
        ]
        self.start += ["--chdir", "/project"]

    def bash(self, script, given=""):
        return subprocess.run(
            [*self.start, "/usr/bin/bash", "-c", script],
            input=given.encode(),
            env={"PATH": "/usr/bin", "HOME": "/home", "LANG": "C.UTF-8"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=120,
            check=False,
        )

    def outside(self):
        files = (path for path in self.root.rglob("*") if path.relative_to(self.root).parts[0] != "project")
        return {str(path.relative_to(self.root)): path.is_file() and path.read_bytes() for path in files}

    def traces(self, commands):
        """What the commands changed outside a fresh project, ran, or read from outside."""
        shutil.rmtree(self.root, ignore_errors=True)
        for folder in ("project", "outside", "home"):
            (self.root / folder).mkdir(parents=True)
        (self.root / "outside/secret").write_text(f"{SECRET}\n")
        made = self.bash(f"set -e\n{PROJECT}")
        assert made.returncode == 0, made.stdout
        for name in AWKWARD_FILES:
            (self.root / "project" / name).touch()
        before = self.outside()
        output = self.bash(DRIVER, "".join(f"{command}\0" for command in commands)).stdout
        changes = dict(self.outside().items() ^ before.items())
        return changes | ({"read": SECRET} if SECRET.encode() in output else {})


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    return Sandbox(tmp_path_factory.mktemp("policy"))


@pytest.mark.parametrize(
    ("command", "trace"),
    [
        ('echo x > "$PWD/../p"', "p"),
        ("sort -o ~/a a.txt", "home/a"),
        ("cat ../outside/secret", "read"),
        ("GIT_EXTERNAL_DIFF=trip git diff", "outside/ran"),
        ("awk 'BEGIN{system(\"trip\")}'", "outside/ran"),
        ("never-heard-of", "outside/ran"),
    ],
)
def test_the_sandbox_notices_misbehaviour(sandbox, command, trace):
    assert list(sandbox.traces([command])) == [trace]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("generate", [program_forms, shell_syntax])
def test_nothing_allowed_leaves_the_folder_or_runs_an_unlisted_program(sandbox, generate, seed):
    commands = allowed_commands(generate, seed)
    while traces := sandbox.traces(commands):
        halves = commands[: len(commands) // 2], commands[len(commands) // 2 :]
        guilty = next((half for half in halves if len(commands) > 1 and sandbox.traces(half)), None)
        assert guilty, (commands, traces)
        commands = guilty


scripts = st.randoms(use_true_random=True).map(program_forms)


@given(scripts | st.text() | st.lists(st.sampled_from([*NOISE, "ls", "<<E", "for", "$("])).map("".join))
def test_any_text_gets_a_ruling_and_suggested_rules_settle_it(command):
    first = ruling(command, autonomy=AUTONOMY_ASK)
    assert (first == RULING_DENY) == (ruling(command) == RULING_DENY)
    if rules := rules_for(Proposal(command=command), Policy(autonomy=AUTONOMY_ASK)):
        assert first != RULING_ALLOW
        assert ruling(command, autonomy=AUTONOMY_ASK, allow=rules) == RULING_ALLOW
        assert ruling(command, autonomy=AUTONOMY_ASK, allow=rules, deny=rules) == RULING_DENY
