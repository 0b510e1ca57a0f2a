"""The starting rules of ask mode: reading, building and testing, each in the forms that do only that."""

from tallyworks.execution.policy.forms import Except, Form, Only, Text


def _each(form: Form, names: str, prefix: str = "", suffix: str = "") -> dict[str, Form]:
    return {f"{prefix}{name}{suffix}": form for name in names.split()}


def _sed_script() -> str:
    """Prints, deletes and substitutes in the output, without the commands and flags e, r and w."""

    def regex(end: str) -> str:
        # Versions of sed differ on whether a delimiter inside brackets ends the expression.
        return rf"(?>(?:[^\\\[\n{end}]|\\[^\nc]|\[\^?+(?>(?:[^\]\[\\\n{end}]|\[:[a-z]+:\])+)\])*)"

    address = rf"(?:\d+|\$|/{regex('/')}/)"
    substitutions = "|".join(
        rf"s[{d}]{regex(d)}[{d}](?>(?:[^\\\n{d}]|\\[^\nc])*)[{d}][gIp\d]*" for d in "/|#"
    )
    command = rf" *+(?:{address}(?:,\+?{address})?)? *+!?(?:[pdq=l]|{substitutions}) *+"
    return rf"{command}(?>(?:;{command})*);?"


# Without these words, and with no > or | after a print, awk can only read its operands.
AWK_SCRIPT = r"(?!.*(?:system|getline|ARGV|SYMTAB|extension|@|\\\n))(?>(?:(?!print).)*)[^>|]*"
JQ_SCRIPT = r"(?!.*(?:import|include|modulemeta)).*"
TASKS = r"(?:tests?|check|build|compile|lint|typecheck|type-check|all)(?:[:_-](?:unit|all|ci|e2e|types))?"

SEARCH = """
    -NUMBER -a -b -c -F -H -h -I -i -l -n -o -P -q -s -v -w -x -A= -B= -C= -m= -e= -f@ --color? --count
    --after-context= --before-context= --context= --files-with-matches --files-without-match --fixed-strings
    --ignore-case --invert-match --line-number --max-count= --no-filename --null --only-matching --quiet
    --text --with-filename --word-regexp --line-buffered
"""
GREP = f"""{SEARCH} -E -G -L -R -r -Z -z --exclude= --exclude-dir= --extended-regexp --include= --perl-regexp
    --recursive --binary-files="""
RIPGREP = f"""{SEARCH} -N -S -U -u -0 -g= -t= -T= -M= -r= --color= --column --files --glob= --heading --hidden
    --json --max-depth= --max-columns= --multiline --no-heading --no-ignore --smart-case --sort= --type=
    --type-not= --vimgrep"""
GIT_LISTS = """
    -a -r -v -i -l --all --remotes --verbose --list --show-current --contains --no-contains --merged
    --no-merged --points-at= --sort= --format= --color? --no-color
"""
GIT_CONFIG = "--get --get-all --get-regexp --list -l --local --global --show-origin --name-only --bool -z"

READING: dict[str, Form | tuple[Form, ...]] = {
    **_each(Text(), ": basename dirname echo exit false id nproc pwd seq sleep tr true uname whoami"),
    **_each(Except(), "cat cmp comm cd column df expand fold head ls mkdir nl od paste printenv"),
    **_each(Except(), "readlink realpath rev stat tac tail type which"),
    **_each(Only("-b -t --tag", globs=True), "md5sum sha1sum sha256sum sha512sum"),
    **_each(Except("-v -R", whole=True), "test ["),
    **_each(Only(GREP, script=".*", globs=True), "grep egrep fgrep"),
    **_each(Only("-F= -v=", script=AWK_SCRIPT, options_first=True), "awk gawk mawk"),
    # Comparing numbers evaluates them as arithmetic, which can run a command.
    "[[": Except("-v -R -eq -ne -lt -le -gt -ge", whole=True),
    "command -v": Except(),
    "cut": Only("-b= -c= -d= -f= -s --complement --delimiter= --fields= --output-delimiter=", globs=True),
    "date": Only("-u -R -I? -d= --utc --date= --iso-8601?", operands=r"\+.*"),
    "diff": Except("-l --paginate"),
    "du": Only("-a -b -c -h -k -m -s -x -d= --apparent-size --exclude= --max-depth=", globs=True),
    "export": Only(most=0),
    "file": Only("-b -i -L --brief --mime --mime-type --mime-encoding"),
    "find": Except("-delete -execdir -ok -okdir -fls -fprint -fprint0 -fprintf -files0-from", whole=True),
    "jq": Only("-c -e -j -M -n -r -R -s -S --compact-output --raw-output --slurp --tab", script=JQ_SCRIPT),
    # %n, like -v, sets a variable.
    "printf": Text(first=r"(?!-)(?>(?:[^%]|%[-+ #\d.]*+[%bcdfiqsux])*)"),
    "rg": Only(RIPGREP, script=".*"),
    "sed": Only("-n -E -r -s -z -e= --quiet --regexp-extended", script=_sed_script()),
    "set": Only("-e -u -x -o", operands="pipefail|errexit|nounset"),
    "sort": Only("-b -d -f -g -h -n -r -s -u -V -z -k= -t= --key= --numeric-sort --reverse --unique"),
    "tree": Only("-a -d -f -F -h -i -s -L= -I= -P= --dirsfirst --gitignore --noreport --prune"),
    "uniq": Only("-c -d -i -u -f= -s= -w= --count", most=1),
    "wait": Only(most=0),
    "wc": Only("-c -l -L -m -w --bytes --chars --lines --words", globs=True),
    # --help starts man.
    **_each(
        Except("--output --ext-diff --show-signature --help"),
        "blame cat-file check-ignore describe diff diff-tree for-each-ref log ls-files ls-tree merge-base "
        "rev-list rev-parse shortlog show show-ref status",
        "git ",
    ),
    **_each(Except("--output --ext-diff --show-signature --help"), "list show", "git stash "),
    "git --version": Only(most=0),
    "git branch": (
        Only(GIT_LISTS, most=0),
        Only(GIT_LISTS, needs="-l --list --contains --no-contains --merged --no-merged"),
    ),
    # An option after the name would be the value to set.
    "git config": Only(GIT_CONFIG, operands=r"[^.]+\..*|\w+(?<!edit)", most=1, options_first=True),
    "git grep": Except("-O --open-files-in-pager --help"),
    "git reflog": Only("-NUMBER -n= --oneline --all --date=", operands="show|HEAD"),
    "git remote": Only("-v --verbose", most=0),
    "git remote get-url": Only("--all --push", most=1),
    "git tag": (
        Only("-n --sort=", most=0),
        Only("-n -l --list --sort= --contains", needs="-l --list --contains"),
    ),
    "git worktree list": Only("--porcelain -v", most=0),
}

_SCRIPTS = "-s -w= --silent --if-present --workspace= --workspaces --filter= --run --coverage"
_GRADLE = Only(
    "-q -i -x= --quiet --info --offline --no-daemon --stacktrace --continue --console= --tests=",
    operands=rf"(?:[\w:-]*:)?(?:{TASKS}|assemble|clean)",
)
_MAVEN = Only("-q -B -o -e --quiet --batch-mode --offline", operands="clean|compile|test|package|verify")
_PYTHON_TOOLS: dict[str, Form] = {
    "pytest": Except("--pastebin --pdbcls --tx"),
    "mypy": Except("--install-types --python-executable"),
    "flake8": Except(),
    "pylint": Except("--init-hook --evaluation"),
    "pyright": Except("--pythonpath"),
    "ruff check": Except(),
    "ruff format": Except(),
    "black": Except(),
}
_NODE_TOOLS: dict[str, Form] = _each(Except(), "eslint jest mocha prettier tsc vitest")

# These run the project's own code, so they also count when they come from its virtual environment.
BUILDING: dict[str, Form | tuple[Form, ...]] = {
    **_PYTHON_TOOLS,
    **{f"python -m {name}": form for name, form in _PYTHON_TOOLS.items()},
    **_each(Except(), "unittest compileall py_compile", "python -m "),
    **_each(Except("--python --log"), "list show freeze check", "pip "),
    **_NODE_TOOLS,
    **{f"npx {name}": form for name, form in _NODE_TOOLS.items()},
    **_each(Only(_SCRIPTS, operands=TASKS, most=1, passes_on=True), "npm pnpm yarn", suffix=" run"),
    **_each(Only(_SCRIPTS, passes_on=True), "npm pnpm yarn", suffix=" test"),
    **_each(Only(_SCRIPTS, most=0, passes_on=True), "build lint typecheck", "pnpm "),
    **_each(Only(_SCRIPTS, most=0, passes_on=True), "build lint typecheck", "yarn "),
    "node --test": Only(),
    "bun test": Except(),
    "deno test": Except(),
    **_each(Except("--config -Z"), "build check clippy fmt test tree", "cargo "),
    **_each(
        Except("-exec -toolexec -vettool -ldflags -gcflags -gccgoflags -compiler", whole=True),
        "build list test vet version",
        "go ",
    ),
    "gofmt": Except(),
    "make": Only("-k -s -B -n -j? -C@ --jobs? --keep-going --silent", operands=rf"{TASKS}|\d+"),
    "cmake --build": Only("-j? --parallel --config= --verbose"),
    "cmake": Only("-S@ -B@ -G=", most=1),
    "ctest": Only("-V -j= -R= -E= -C= --output-on-failure --test-dir@", most=0),
    **_each(_GRADLE, "gradle ./gradlew"),
    **_each(_MAVEN, "mvn ./mvnw"),
    **_each(Only("-c= -v= --configuration= --filter= --no-build --no-restore"), "build test", "dotnet "),
    **_each(Only("-v -c= --filter="), "build test", "swift "),
    **_each(Except(), "compile test", "mix "),
    **_each(Except(), "phpunit rspec rubocop"),
    "rake": Only(operands=f"spec|{TASKS}"),
    **{
        f"{name} --version": Only(most=0)
        for name in ("python", "node", "npm", "cargo", "rustc", "ruby", "uv")
    },
}
TOOL_FOLDERS = (".venv/bin/", "venv/bin/", "node_modules/.bin/", "vendor/bin/")

# Setting one of these changes nothing about which programs run.
VARIABLES = r"""
    CI | DEBUG | TZ | LANG | LC_ALL | LC_COLLATE | TERM | COLUMNS | NO_COLOR | FORCE_COLOR | NODE_ENV
    | RAILS_ENV | MIX_ENV | PYTHONPATH | PYTHONHASHSEED | PYTHONUNBUFFERED | PYTHONDONTWRITEBYTECODE
    | RUST_BACKTRACE | RUST_LOG | CGO_ENABLED | GOOS | GOARCH
"""
