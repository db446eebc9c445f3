"""The narrow list, which holds with no sandbox too, and how a command is split."""

import os
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coding_kit.whitelist import command_line
from mcp_coding_agent import REFUSED_ARGUMENTS, Refusal, validate_command
from tests.harness import git, need, open_workspace, posix_only, write_config, write_tree


@pytest.fixture
def validate(root, environ):
    write_tree(root, {"a.py": "", "a.js": "", "t/a b.py": "", ".env": "", "sub/s.py": ""})

    def check(command, *flags, directory="."):
        ws = open_workspace(root, environ, "--sandbox", "off", *flags)
        return validate_command(command, ws, directory=directory)

    return check


ALLOWED = """
flutter analyze
flutter test test/a_test.dart --plain-name /login
dart format .
pytest
pytest -q "t/a b.py" -k "a or b" --junitxml=out/r.xml -c /dev/null
pytest "a.py::test_x[../y]"
ruff check --fix .
ruff --version
flake8 sub --exclude=.git,.env
black --check .
mypy --strict -p shop.key
python3 -V
python3 a.py -c 1
python -B -W error -X dev a.py
python3 -m pytest -c a.py
python3 -munittest discover
node a.js -e 1
node --test
node --import tsx --test sub
npm test -- --grep /api/
npm run build
pnpm lint
yarn test
cargo test --workspace
go test ./... -run /Sub
go mod verify
make
make -j 4 -C sub test V=1
mvn -q -pl core clean test -Dtest=CartTest
gradle :app:testDebugUnitTest --tests com.x.Y -x lint
./gradlew clean build
git status -sb
git diff --stat HEAD~1 -- sub
git diff main...HEAD -U1
git log --oneline -5 -n 3 --format=%h:%s --grep=../x
git log -L 1,2:a.py
git show HEAD:a.py
git grep -n /api/
git branch -avv
git branch --merged main
git log -n -1 --grep=--x
git commit -am "- one"
git branch --list "f*"
git add -A
git commit -am "a; b && c | d > e"
git commit -m "/etc/hosts: push and reset" -m ../x
git commit
"""

REFUSED = r"""
ls => not an allowed program. This does the same: list_files(path=".", depth=1)
/bin/cat a => read_file(path="a")
cargo run => no sandbox here
source .venv/bin/activate => virtualenv is used without it
bash a.sh => No shell runs
frob => Allowed: flutter, dart, git
./git status => Named without its path
.venv/bin/pytest => Named without its path
CI=1 pytest => Only run_command takes variables
flutter run => Allowed after `flutter`: analyze
flutter => not allowed
dart run a.dart => not allowed
npm publish => allow command "npm publish"
npm install => allow installs
npm test --script-shell=x => not allowed
yarn => allow installs
cargo run => not allowed
cargo test --config x => not allowed
go test -exec=x => not allowed
go mod edit => not allowed
make test install => `make install` is not allowed
make "--eval=a:;b" => inline code
make -sE x => inline code
make test "CC=a b" => not allowed
mvn test deploy => not allowed
gradle test :lib:publish => not allowed
python3 => runs a script
python3 - => runs a script
python3 -c 1 => Inline code
python3 -Bc1 => Inline code
python3 -i a.py => not allowed
python3 -m timeit 1 => Allowed after `python3 -m`
python3 -m pip install x => allow installs
python3 -m mypy --install-types => not allowed
python3 b.py => not found
python3 ../a.py => outside
node -e 1 => Inline code
node --test -p 1 => Inline code
node --import=data:text/javascript,1 a.js => Inline code
node => runs a script
pytest; ls => no shell
pytest && ls => no shell
pytest|tail => no shell
pytest 2>&1 => no shell
pytest $(ls) => no shell
pytest `ls` => no shell
pytest "a => unclosed quote
pytest .. => outside
pytest --rootdir=/ => outside
pytest -c../x => outside
pytest @../x => outside
pytest --cov-report=xml:../x => outside
pytest -o cache_dir=../x => outside
pytest ~/x => outside
flake8 --show-source .env => hidden
git diff --output=../x => not allowed
git diff --outp=x => not allowed
git log --format --output=a.py => needs a value
git log -in --output=a.py => needs a value
git show --format -- --output=a.py => needs a value
git branch --merged -- -D old => only lists
git commit -m "$(cat <<EOF)" => no shell
npm --silent test => Options go after
git diff --no-index ../a b => not allowed
git diff ../a b => outside
git diff --ext-diff => Allowed options
git -c k=v status => no option before
git -C .. log => no option before
git checkout . => not allowed
git restore . => not allowed
git clean -d => not allowed
git stash => not allowed
git fetch => not allowed
git config a.b c => not allowed
git commit --interactive => not allowed
git commit -F .env => hidden
git add .env => hidden
git add -Af . => not allowed
git add :/ => repository's top
git branch new => only lists
git branch -D old => not allowed
git tag v1 => only lists
git show HEAD:.env.local => hidden
git log -L1,9:.env => hidden
git grep -Ovi x => not allowed
git blame --contents=.env a.py => not allowed
"""


@pytest.mark.parametrize("command", ALLOWED.replace("/dev/null", os.devnull).strip().split("\n"))
def test_what_checks_tests_builds_and_formats_is_allowed(validate, command):
    assert validate(command) == shlex.split(command)


@pytest.mark.parametrize("row", REFUSED.strip().split("\n"))
def test_a_refusal_names_its_cause(validate, row):
    command, cause = row.split(" => ")
    with pytest.raises(Refusal) as refusal:
        validate(command)
    assert cause in str(refusal.value)


def test_the_refused_words_count_in_any_position_and_only_whole(validate):
    assert {"--force", "-f", "push", "reset", "rm", "sudo", "eval", "exec"} == REFUSED_ARGUMENTS
    for word in REFUSED_ARGUMENTS:
        for command in (f"pytest {word}", f"pytest -q '{word}' a.py", f"git {word}", f"{word} x"):
            with pytest.raises(Refusal):
                validate(command)
        assert validate(f"pytest -k 'not {word}'")[-1] == f"not {word}"


@pytest.mark.parametrize(
    "command", ["", "  ", "pytest\nls", "pytest \0", "pytest " + "a" * 200_000], ids=len
)
def test_malformed_commands_are_refused(validate, command):
    with pytest.raises(Refusal):
        validate(command)


def test_paths_start_in_the_directory(validate):
    assert validate("python3 ../a.py s.py", directory="sub")
    with pytest.raises(Refusal, match="hidden"):
        validate("black ../.env", directory="sub")
    with pytest.raises(Refusal, match="outside"):
        validate("pytest", directory="..")


@posix_only
def test_a_link_out_is_no_argument(validate, root):
    (root / "out").symlink_to(root.parent)
    with pytest.raises(Refusal, match="outside"):
        validate("pytest --junitxml=out/new.xml")


def test_the_network_allows_installs_into_the_project_alone(validate):
    for command in ("npm install", "flutter pub get", "python3 -m pip install six", "go mod tidy"):
        assert validate(command, "--network")
    for command in (
        "npm install -g x",
        "python3 -m pip install --user x",
        "python3 -m pip config",
        "dart pub publish",
        "git fetch",
    ):
        with pytest.raises(Refusal):
            validate(command, "--network")


def test_the_config_file_adds_commands(validate, environ):
    write_config(
        environ, '[commands]\njust = ["test"]\nmake = true\npython3 = ["coverage"]\nnode = true'
    )
    for command in ("just test", "make docs", "python3 -m coverage run a.py", "python3 -m pytest"):
        assert validate(command)
    for command in ("just docs", "make rm", "python3 -c 1", "node -e 1"):
        with pytest.raises(Refusal):
            validate(command)


def test_quoted_operators_reach_the_program_as_text(agent, root, environ):
    write_tree(root, {"a": "x"})
    git(root, environ, "init", "-q")
    agent.ok("run_command", command="git add a")
    assert agent.ok("run_command", command='git commit -m "a; b && c"').startswith("exit code 0")
    assert git(root, environ, "log", "--format=%s") == "a; b && c\n"
    assert "a; b && c" in agent.ok("run_command", command="git --no-pager log")


@given(
    st.lists(
        st.text(
            st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("'\"\\;&|$( \n")
        )
    )
)
def test_any_quoted_arguments_come_back_unchanged(arguments):
    assert command_line.split(shlex.join(["x", *arguments]), escapes=True) == ["x", *arguments]


@posix_only
@settings(max_examples=40)
@given(
    st.lists(
        st.lists(
            st.sampled_from(
                ["a", "''", "'\\$'", "\\ ", "\\\n", "\\;", '"\\$\\`\\"\\\\"', '"\\d\\\n\n"']
            )
        ).map("".join)
    )
)
def test_quotes_escapes_and_continued_lines_mean_what_they_do_in_a_shell(words):
    command = " ".join(["x", *words, "z"])
    shell = subprocess.check_output([need("sh"), "-c", f"printf '%s\\0' {command}"], text=True)
    assert command_line.split(command) == shell.split("\0")[:-1]


def test_on_windows_a_backslash_is_part_of_a_path():
    assert command_line.split(r'.\gradlew.bat t\a "b c\"', escapes=False) == [
        "./gradlew",
        "t\\a",
        "b c\\",
    ]


@pytest.mark.parametrize(
    "command",
    [
        "make -k --directory=../sibling test",
        "make -k -C ../sibling test",
        "make -k DESTDIR=../sibling test",
        "gradle -m --project-dir=../sibling test",
        "pytest -k --rootdir=../sibling",
    ],
)
def test_an_option_that_takes_text_hides_no_path_behind_it(root, environ, command):
    with pytest.raises(Refusal, match="outside the workspace"):
        validate_command(command, open_workspace(root, environ))
