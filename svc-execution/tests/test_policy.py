import re
from pathlib import Path

import pytest

from tallyworks.core.errors import Refusal
from tallyworks.execution import policy
from tallyworks.execution.policy import check_rule, decide, rules_for
from tallyworks.v1.accounts_pb2 import (
    MEMBER_ROLE_DEVELOPER,
    MEMBER_ROLE_OWNER,
    MEMBER_ROLE_UNSPECIFIED,
    MEMBER_ROLE_VIEWER,
)
from tallyworks.v1.actions_pb2 import AUTONOMY_ASK, AUTONOMY_SANDBOXED, Policy, Proposal, Ruling
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID

MODES = [AUTONOMY_SANDBOXED, AUTONOMY_ASK]
ACTIONS = {"setup": ":setup", "commit": ":commit", "push": ":push", "pull_request": ":pull-request"}


def proposal_of(what):
    return Proposal(command=what) if isinstance(what, str) else Proposal(**what)


def decision(what, mode=AUTONOMY_ASK, *, role=MEMBER_ROLE_DEVELOPER, network=False, **rules):
    return decide(proposal_of(what), Policy(autonomy=mode, **rules), role=role, network=network)


def ruling(*arguments, **options):
    return Ruling.Name(decision(*arguments, **options).ruling).removeprefix("RULING_").lower()


def commands(table):
    """One a line, or several with two spaces between them; ⏎ is a line break inside one."""
    found = [each.strip().replace("⏎", "\n") for line in table.splitlines() for each in line.split("  ")]
    return [each for each in found if each]


ALLOWED = commands(r"""
    ls -la  cd src && cat a.py  git branch -a  git config --get user.name  pytest -q 2>&1 | tail
    ls⏎pwd⏎  ls # rm -rf /  'ls' "-l"  l\s  ls \⏎ -l  cat *.py  wc -l src/*.py  cat /project/a  cat "é ü.txt"
    cd src && cat ../a.py  cd /project/src && ls ..  cd a && cd b && ls ../.. 2>&1 | head ../x  cd src; ls
    echo "rm -rf /"  echo $HOME "$(git rev-parse HEAD)" $?  echo `pwd`  echo "$a $(pwd)"  diff <(ls a) <(ls b)
    echo x > out.txt  ls 2>/dev/null >> log  ls >&2  sort < a | uniq -c  printf '%s\n' "$x" /etc
    cat > a.py <<'EOF'⏎$(rm -rf /) `x`⏎EOF  cat <<EOF > a⏎$x $(pwd) "⏎EOF⏎ls  cat <<E | wc -l⏎a⏎E  cat <<< a
    grep -rn "/api/" src --include=*.py  grep -e /a -e /b -A3 f  grep -n 'a$' *.py  grep "a$" f
    rg -n -t py '/v1'  sed -n '1,20p' a  sed 's/[a-z]/b/g;3q' a  sed -n '/^def/,/^$/p' a
    awk -F/ 'NR>1 {print $2}' a  cut -d/ -f1 a  find . -name '*.py' -not -path './x/*'
    find . -type f -exec grep -l x {} +  find src -exec cat {} \;  git status --short  git log --oneline -5
    git diff HEAD~1..HEAD -- src  git show HEAD@{1}:a  git -C src log  git --no-pager diff
    git branch --list 'x*'  git branch -vv  git remote -v  git tag  git stash list  git config user.name
    git config --list  git --version  jq -r .name package.json  command -v node  env
    if [ -f a ]; then cat a; else ls; fi  [[ -d a ]] && ls a  for f in a b; do echo $f; done  (ls; pwd) > a
    { ls; } 2>&1  ! grep -q a b  while false; do ls; done  set -euo pipefail; ls  x=$(pwd); echo "$x"
    timeout 60 pytest  env CI=1 npm test  time make -j4 test  bash -lc 'ls && pwd'  sh -c ls  export CI=1; ls
    PYTHONPATH=src python3 -m pytest tests/a.py::b -k 'a or b'  .venv/bin/pytest -x  uv run pytest
    npx tsc --noEmit  npm run build  npm test -- --watch=false  yarn test  cargo test --all
    go test ./... -run X  ./gradlew test  mvn -q test  bundle exec rspec
    mkdir -p build && cd build && cmake .. && make  ruff check .  ls | xargs echo
    find . \( -name a -o -name b \) -print  grep "a\|b" a || echo "no: $?"  ls -d */ 2>&-  git log --format=%h
    if ls; then⏎ # why⏎ ls⏎elif pwd; then ls⏎fi  cd a && bash -c 'ls ..'  ls &&⏎ls |⏎wc -l  echo "a⏎b" 'c'd
""")
ASKED = {
    "another program": r"""
        lsof  ./ls  /bin/ls  .venv/bin/ls  "git status"  git 'stash list'  ls; lsof  ls | sh  ls & lsof
        ls⏎lsof  python a.py  npm install  npm run deploy  make deploy  mvn test deploy  npx cowsay  npx ls
        ./env ls  sudo ls  eval ls  bash a.sh  zsh -c ls  timeout 5 lsof  find . -exec rm {} +  ls() { lsof; }
        git push
    """,
    "a hidden command": r"""
        V=$(touch m) ls  x=$(touch m)  echo "$(lsof)"  echo `lsof`  cat <(lsof)  ls > >(lsof)
        echo ${x:-`lsof`}  cat <<E⏎$(lsof)⏎E  cat <<E⏎`lsof`⏎E  cat <<E && lsof⏎a⏎E  cat <<< $(lsof)
        for x in $(lsof); do ls; done  echo $((x))  echo $[x]  echo ${x@P}  ((x))  [[ x -eq 1 ]]
        test -v 'a[$(lsof)]'  printf -v PATH .  printf %n PATH  ls >&'$(lsof)'  bash -c 'ls; lsof'
        sh -c 'echo &>a lsof'  wait -p PATH
    """,
    "text that the grammar and bash read differently": r"""
        ls\⏎of  echo a⏎\⏎lsof  ls⏎\lsof  echo \ #; lsof  echo "a"#; lsof  find . >a -delete
        find . 2>&1 -delete  cat <<E⏎ E⏎echo '⏎E⏎lsof⏎'  cat <<E⏎E\⏎⏎lsof⏎E  echo `echo \`lsof\``  echo "a
        ls {PATH}>a  ls <>../a
    """,
    "a variable that changes what runs": r"""
        GIT_EXTERNAL_DIFF=./m.sh git diff  PATH=. ls  PATH=.; ls  export PAGER=x  env LD_PRELOAD=a.so ls
        for PATH in .; do ls; done  export 'PATH=.'  npm_config_script_shell=x npm test  CDPATH=/ cd etc
    """,
    "a path outside": r"""
        echo x > "$PWD/../p"  cat ../../etc/passwd  cat /etc/passwd  ls ~  ls /project/..  ls /projects
        cat < ../a  cat $f  cat $(echo a)  cat {..,a}/b  cat .*/a  cat .''./a  cat $'\x2e\x2e/a'
        ls | xargs cat  ls >/tmp/a  cd ..  cd  cd -  cd a; cat ../b  cd a || cat ../b  (cd a) && cat ../b
        cd a | cat ../b  ! cd a && ls ..  ls || cd a && ls ..  cd a && ls; ls ..  cd a > ../b
        env cd a && ls ..  cd a && git -C .. diff ../b c  grep -f /etc/passwd a  grep -e a /etc/passwd
        grep -rf/etc/passwd  pytest --junitxml=../a  git -C .. log  PYTHONPATH=src:/opt pytest
        cat a > /dev/tcp/x/1  rg --files /etc  cd a && ls >b | ls ../..
        cd a && bash -c 'for i in 1 2; do ls ..; cd ..; done'  awk 1 -F /etc/passwd  grep /etc/passwd *
    """,
    "a form that writes or runs": r"""
        find . -delete  git branch -D x  git config user.name x  git branch x  git tag v1  git remote add a b
        git config user.name --get  git config edit  git stash  git reflog expire  git diff --output=a
        git diff --outp a  git -c core.pager=x log  git grep -nOx a  git log --help  find . -fprint a  find *
        sed -i s/a/b/ f  sed -n 'w a' f  sed s/a/b/e f  sed -e p -e '1e x' f  sed 's/[/]/g;s/w a/p/' f  sort *
        sort -o a b  sort -uoa b  sort --compress-program=x a  uniq a b  uniq a*  rg --pre x a  tree -o a
        awk 'BEGIN{system("x")}'  awk '{print > "a"}'  awk '{print | "x"}'  date -s 1  file -C  env -S lsof
        go test -exec x  cargo test --config a=b  make SHELL=x  make --eval=x  npm test --script-shell=x
        echo x >> .git/config  echo x > .gi?/config  cd .git; echo x > config  find . -exec echo $x -delete \;
        sed 's/[^]/a/;s/]/b/;w a/' f
    """,
}
DENIED = commands(r"""
    rm -r -f /  ls && rm -rf /  bash -lc 'rm -rf /'  rm -fr /*  rm --recursive --force /  rm / -R  rm -rf //
    /bin/rm -rf /  \rm -rf "/"  r''m -rf /tmp/..  rm -rf ~  rm -rf "$HOME"/  rm -rf /usr/  cd / && rm -rf *
    rm -rf ../*  rm -rf >a /  sudo -u root rm -rf /  env A=1 timeout 5 nice -n 1 rm -rf /  xargs rm -rf /
    echo $(rm -rf /)  echo `rm -rf /`  V=$(rm -rf /) ls  cat <<E⏎`rm -rf /`⏎E  eval 'rm -rf /'
    f() { rm -rf /; }  sh -c "bash -c 'rm -rf /'"  bash <<'E'⏎rm -rf /⏎E  find . -exec rm -rf / \;
    case a in a) rm -rf /;; esac  echo ${x:-$(rm -rf /)}  rm -rf /; echo "a  chmod -R 777 /
    dd if=a of=/dev/sda  mkfs.ext4 /dev/nvme0n1  reboot
""")
ORDINARY = commands(r"""
    rm -rf build  rm -rf /tmp/x  rm -rf ./*  rm -rf ~/.cache/x  rm -rf "$dir"/  rm -rf ""  cd a/b; rm -rf ../*
    cd $d && rm -rf ../*  cd /tmp/x && rm -rf *  rm -rf /var/tmp/x  chmod -R u+w .
    dd if=/dev/zero of=a count=1  mkfs.ext4 a.img  git commit -m 'rm -rf /'  grep reboot a
    python - <<'E'⏎rm -rf /⏎E  $x -rf /  echo "a  git push
    scripts/shutdown
""")


@pytest.mark.parametrize("command", ALLOWED)
def test_reading_building_and_testing_are_allowed_from_the_start(command):
    assert ruling(command) == "allow", decision(command).reason


@pytest.mark.parametrize(("kind", "command"), [(k, each) for k in ASKED for each in commands(ASKED[k])])
def test_ask_mode_asks_and_sandboxed_mode_does_not(kind, command):
    assert ruling(command) == "ask", kind
    assert ruling(command, AUTONOMY_SANDBOXED) == "allow"


@pytest.mark.parametrize("command", DENIED)
def test_built_in_deny_rules_win_in_both_modes(command):
    assert [ruling(command, mode, allow=["rm", "bash", "sudo"]) for mode in MODES] == ["deny", "deny"]


@pytest.mark.parametrize("command", ORDINARY)
def test_built_in_deny_rules_spare_ordinary_work(command):
    assert ruling(command, AUTONOMY_SANDBOXED) == "allow"


@pytest.mark.parametrize("role", [MEMBER_ROLE_UNSPECIFIED, MEMBER_ROLE_VIEWER])
@pytest.mark.parametrize("what", ["ls", {"commit": {}}, {"merge": {}}])
def test_below_developer_everything_is_denied(role, what):
    assert ruling(what, AUTONOMY_SANDBOXED, role=role) == "deny"


@pytest.mark.parametrize("mode", MODES)
def test_a_merge_always_asks(mode):
    assert ruling({"merge": {}}, mode, role=MEMBER_ROLE_OWNER, allow=[":merge", *ACTIONS.values()]) == "ask"
    assert rules_for(Proposal(merge={}), Policy(autonomy=mode)) == []


def test_an_empty_proposal_is_denied():
    assert ruling({}, AUTONOMY_SANDBOXED) == "deny"


@pytest.mark.parametrize(("kind", "rule"), ACTIONS.items())
def test_work_on_the_own_branch_follows_the_mode_and_the_rules(kind, rule):
    what = {kind: {}}
    assert ruling(what, 0, network=True) == "allow"
    assert ruling(what) == "ask"
    assert rules_for(proposal_of(what), Policy(autonomy=AUTONOMY_ASK)) == [rule]
    assert ruling(what, allow=[rule]) == "allow"
    assert [ruling(what, mode, allow=[rule], deny=[rule]) for mode in MODES] == ["deny", "deny"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git push origin x", "ask"),
        ("make && git -C a -c b=c push", "ask"),
        ("bash -c 'npm --registry x publish'", "ask"),
        ("python3 -m twine upload dist/*", "ask"),
        ("cargo +nightly publish", "ask"),
        ("docker buildx build --push .", "ask"),
        ("kubectl apply -f a.yaml", "ask"),
        ("git --no-pager stash push", "allow"),
        ("npm install publish", "allow"),
        ("echo git push", "allow"),
    ],
)
def test_publishing_asks_only_where_agents_have_network(command, expected):
    assert ruling(command, AUTONOMY_SANDBOXED, network=True) == expected
    assert ruling(command, AUTONOMY_SANDBOXED) == "allow"
    rules = rules_for(Proposal(command=command), Policy())
    assert ruling(command, AUTONOMY_SANDBOXED, network=True, allow=rules) == "allow"


@pytest.mark.parametrize(
    ("rule", "command", "expected"),
    [
        ("make deploy", "make deploy -s", "allow"),
        ("make deploy", "make deploy-all", "ask"),
        ("make deploy", "make deploy; lsof", "ask"),
        ("just", "timeout 5 just a", "allow"),
        ("just", "./just", "ask"),
        ("just", "just ../a", "ask"),
        ("just", "just $a", "ask"),
        ("sed -i", "sed -i s/a/b/ f", "allow"),
        ("uv run app", "uv run app --x", "allow"),
        ("uv run", "uv run app", "ask"),
        ("sudo", "sudo lsof", "ask"),
        ("MODE='a b'", "MODE='a b' pytest", "allow"),
        ("MODE=a", "MODE=a lsof", "ask"),
        ("MODE=a", "MODE=b pytest", "ask"),
    ],
)
def test_an_allow_rule_matches_whole_leading_words(rule, command, expected):
    assert ruling(command, allow=[rule]) == expected


@pytest.mark.parametrize(
    ("rule", "command", "denied"),
    [
        ("curl", "echo $(timeout 1 /usr/bin/curl x)", True),
        ("curl", "curlie x; echo curl", False),
        ("git push --force", "git -C a push origin --force", True),
        ("git push --force", "git push origin", False),
        ("rm -rf", "rm -f -r a", True),
        ("kubectl delete", "kubectl -n a delete pod", True),
        ("kubectl delete", "kubectl get delete", False),
        ("pip install", "python3.12 -m pip install a", True),
        ("nohup", "timeout 1 nohup ls", True),
        ("cat .env", "cat .env", True),
        ("MODE=live", "env MODE=live ls", True),
    ],
)
@pytest.mark.parametrize("mode", MODES)
def test_a_deny_rule_sees_through_spellings(mode, rule, command, denied):
    assert (ruling(command, mode, allow=[rule], deny=[rule]) == "deny") is denied


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("lsof -i && ls && lsof -i", ["lsof -i"]),
        ("git add a && git commit -m 'a b'", ["git add", "git commit"]),
        ("git branch -D x", ["git branch -D x"]),
        ("rm -rf build *.o", ["rm -rf build '*.o'"]),
        ("python3 -u tools/a.py --fast", ["python3 -u tools/a.py"]),
        ("python -m http.server 80", ["python -m http.server"]),
        ("python -c 'print(1)'", ["python -c 'print(1)'"]),
        ("bash -c 'npm run dev'", ["npm run dev"]),
        ("MODE=a env just b", ["MODE=a", "just b"]),
        *[
            (each, [])
            for each in commands(
                "bash  ls | sh  python  python -u -  python -W ignore  git  git -C a  rm -rf"
            )
        ],
        *[
            (each, [])
            for each in commands("ls  rm ../a  just; cat /etc/passwd  just $a  rm -rf /  A=$b ls  sudo -i")
        ],
        ("python - a.py <<'E'\nprint(1)\nE", []),
        ("just " + "a" * 600, []),
    ],
)
def test_always_allow_adds_narrow_rules_or_none(command, rules):
    assert rules_for(Proposal(command=command), Policy(autonomy=AUTONOMY_ASK)) == rules
    if rules:
        assert ruling(command, allow=rules) == "allow"


@pytest.mark.parametrize("rule", ["make test", " ls ", ":push", "A=b", "rm '*.o'", "./a.sh", "export"])
def test_a_rule_is_words_or_an_action(rule):
    assert check_rule(rule) is None


@pytest.mark.parametrize(
    "rule",
    ["", " ", ":merge", "a && b", "a | b", "a > b", "git *", "a $b", "a 'b", "A=b c", "# a", "a" * 501],
)
def test_a_rule_that_could_never_match_is_refused(rule):
    with pytest.raises(Refusal) as refused:
        check_rule(rule)
    assert refused.value.code == ERROR_CODE_INVALID


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("ls && lsof -i", "`lsof -i`"),
        ("cat ../a", "`../a`"),
        ("find . -delete", "`-delete`"),
        ("PAGER=x git log", "`PAGER`"),
        ("sort *.txt", "./"),
        ("ls; rm -rf /", "`rm -rf /`"),
        ("just '" + "a\n" * 999 + "'", "`just a a"),
    ],
)
def test_the_reason_is_one_short_line_that_names_the_cause(command, named):
    reason = decision(command).reason
    assert named in reason
    assert len(reason) < 200
    assert "\n" not in reason


@pytest.mark.parametrize(
    ("opening", "closing"), [("echo $(", ")"), ("( ", " )"), ("{ ", "; }"), ("ls && ", ""), ("ls | ", "")]
)
def test_deny_rules_see_to_any_depth(opening, closing):
    assert ruling(opening * 2000 + "rm -rf /" + closing * 2000, AUTONOMY_SANDBOXED) == "deny"


@pytest.mark.parametrize("wrapper", ["env ", "eval "])
def test_too_many_wrappers_are_unresolved(wrapper):
    assert [ruling(wrapper * 2000 + "ls", mode) for mode in MODES] == ["allow", "ask"]


@pytest.mark.parametrize("delimiter", ["'EOF'", "EOF"])
def test_a_long_heredoc_is_read_to_its_end(delimiter):
    command = f"cat > a <<{delimiter}\n" + "some $text in a line\n" * 10_000 + "EOF\n"
    assert ruling(command) == "allow"
    assert ruling(command + "rm -rf /", AUTONOMY_SANDBOXED) == "deny"


def test_a_line_that_the_grammar_would_reread_endlessly_is_unresolved():
    assert [ruling("cat <<E\n" + "a $b " * 40_000 + "\nE", mode) for mode in MODES] == ["allow", "ask"]


def test_any_character_may_follow_a_brace():
    assert ruling("echo " + " ".join("{" + chr(code) for code in range(0x10000, 0x110000, 997))) == "allow"


def test_a_command_past_the_size_limit_is_denied():
    assert ruling("echo " + "a" * 1_000_000, AUTONOMY_SANDBOXED) == "deny"


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5, such as Debian 12's, matches too much there. An atomic group does not."""
    for file in Path(policy.__file__).parent.glob("*.py"):
        assert not re.search(r"(?<!\\)\)[*+?]\+", file.read_text()), file.name
