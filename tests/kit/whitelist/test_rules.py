"""Every rule's examples, the matcher against a plain model of it, and ALLOWED_COMMANDS."""

import shlex
from copy import deepcopy
from dataclasses import replace
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcp_coding_agent as server
from coding_kit.base.errors import Refusal
from coding_kit.base.toolchain import Rule
from coding_kit.whitelist import rules
from coding_kit.whitelist.whitelist import Whitelist
from tests.command_support import fake_program
from tests.harness import isolated_environ, open_parts, put_on_path, write_tree

RECORDS = {"general": server.WHITELIST, **server.TOOLCHAINS}
RULES = {
    f"{owner}.{field}": rule
    for owner, record in RECORDS.items()
    for field, rule in vars(record).items()
    if isinstance(rule, Rule) and rule.patterns
}


def members(text):
    return [each.strip() for each in text.split(",") if each.strip()]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules").resolve()
    write_tree(folder / "project", {"a.py": "", "a.js": "", ".venv/pyvenv.cfg": ""})
    fake_program(folder / "project/.venv/bin/pytest", "pytest")
    environ = isolated_environ(folder)
    put_on_path(environ, fake_program(folder / "home/.local/bin/docker", "docker").parent)
    return open_parts(folder / "project", environ)


def judged(parts, command, *, confined, tables=None):
    """The verdict, or the reason for the refusal. No real sandbox is needed."""
    whitelist = Whitelist(
        tables=tables or server.whitelist_tables(),
        project=parts.workspace,
        programs=parts.programs,
        confined=confined,
        hides_files=confined,
        cwd=parts.workspace.root,
    )
    try:
        return whitelist.check(shlex.split(command))
    except Refusal as refusal:
        return refusal.reason


def without(name):
    owner, _, field = name.rpartition(".")
    records = RECORDS | {owner: replace(RECORDS[owner], **{field: Rule()})}
    return replace(records.pop("general"), toolchains=records.values())


@pytest.mark.parametrize("name", RULES)
def test_a_rule_decides_what_it_matches_and_nothing_that_passes(parts, name):
    def is_decided(command):
        return any(
            judged(parts, command, confined=confined)
            != judged(parts, command, confined=confined, tables=without(name))
            for confined in (True, False)
        )

    matches, passes = members(RULES[name].matches), members(RULES[name].passes)
    assert matches and passes, "a rule needs examples of both kinds"
    assert [command for command in matches if not is_decided(command)] == []
    assert [command for command in passes if is_decided(command)] == []


@pytest.mark.parametrize("name", server.TOOLCHAINS)
def test_a_toolchain_speaks_only_of_its_own_programs(name):
    toolchain = server.TOOLCHAINS[name]
    named = {*toolchain.options, *toolchain.other_names.values(), *toolchain.with_goals}
    for rule in (each for each in vars(toolchain).values() if isinstance(each, Rule)):
        named |= {word for each in members(rule.patterns) for word in each.split()[0].split("|")}
    assert named <= {*toolchain.programs, *toolchain.runners}
    # An install gets the network, so each is spelled out.
    assert not any(wildcard in toolchain.installs.patterns for wildcard in ("*", "!", "..."))


PLAIN, UNKNOWN = ["a", "b", "c"], "-u"
OPTIONS = {"-k", "-v="}
ARGUMENTS = st.lists(st.sampled_from([*PLAIN, UNKNOWN, "-k", "-v c", "-v=a", "--x=b"]), max_size=7)
PATTERNS = st.lists(st.sampled_from(["a", "b", "a|c", "*|!a"]), min_size=1, max_size=3)


def readings(arguments):
    """The plain words, for each way in which the unknown options may take a value."""
    for takes in product((False, True), repeat=len(arguments)):
        before = ["", *arguments]
        yield [
            word
            for word, option, is_taken in zip(arguments, before, takes, strict=False)
            if word in PLAIN and not (option == UNKNOWN and is_taken)
        ]


def starts_with(words, pattern):
    choices = [["b", "c"] if each == "*|!a" else each.split("|") for each in pattern]
    return tuple(words[: len(pattern)]) in product(*choices)


@settings(max_examples=1000)
@given(PATTERNS, ARGUMENTS)
def test_a_match_is_some_reading_and_a_sure_one_is_every_reading(pattern, arguments):
    rule, command = Rule(" ".join(["p", *pattern])), " ".join(["p", *arguments]).split()
    outcomes = [starts_with(words, pattern) for words in readings(arguments)]
    found = rules.find([rule], command, OPTIONS)
    assert bool(found) == any(outcomes)
    for named, rest in ((each.named, each.rest) for each in found):
        assert starts_with(named, pattern) and command[-len(rest) - 1 :] == [named[-1], *rest]
    if rules.find([rule], command, OPTIONS, surely=True):
        assert all(outcomes)
    elif {UNKNOWN, "--x=b"}.isdisjoint(arguments):
        assert not any(outcomes)
    assert not rules.find([rule], ["q", *command[1:]], OPTIONS)


@given(ARGUMENTS, ARGUMENTS)
def test_an_option_is_found_anywhere_before_the_separator(before, after):
    def is_found(*words):
        return rules.find([Rule("p ... -g")], " ".join(["p", *words]).split(), OPTIONS)

    assert is_found(*before, "-g", *after) and is_found(*before, "-v -g=1", *after)
    assert not is_found(*before, "--", *after, "-g")


def runs(parts, command):
    """In a sandbox, and with none."""
    return tuple(hasattr(judged(parts, command, confined=each), "argv") for each in (True, False))


@pytest.fixture
def allowed(monkeypatch):
    monkeypatch.setattr(server, "ALLOWED_COMMANDS", deepcopy(server.ALLOWED_COMMANDS))
    return server.ALLOWED_COMMANDS


@pytest.mark.parametrize(
    ("program", "added", "command", "still_refused"),
    [
        ("frob", {"db check", "test-*"}, "frob test-all -x", "frob db wipe"),
        ("frob", None, "frob deploy", "frob --force"),
        ("docker", {"ps"}, "docker ps -a", "docker run x"),
        ("npm", {"run deploy"}, "npm run deploy", "npm run publish"),
        ("make", {"deploy"}, "make test deploy", "make deploy docker-up"),
        ("flutter", {"run"}, "flutter run", "flutter install"),
        ("python3", {"timeit"}, "python3 -m timeit 1", "python3 -m pdb"),
        ("node", None, "node --any-flag a.js", "node a.js --force"),
        ("git", {"fetch"}, "git fetch --all", "git pull"),
        ("git", {"commit --interactive"}, "git commit --interactive", "git commit -p"),
        ("git", None, "git stash drop", "git push"),
    ],
)
def test_an_addition_holds_with_and_without_a_sandbox(
    parts, allowed, program, added, command, still_refused
):
    assert not runs(parts, command)[1]
    allowed[program] = added and allowed.get(program, set()) | added
    assert runs(parts, command) == (True, True)
    assert runs(parts, still_refused) == (False, False)


def test_an_addition_takes_nothing_from_a_sandbox(parts, allowed):
    allowed["npm"].add("pack")
    allowed["uv"] = {"tree"}
    assert runs(parts, "npm root") == runs(parts, "uv run pytest") == (True, False)


@pytest.mark.parametrize(
    ("program", "left", "kept", "gone"),
    [
        ("npm", {"test"}, "npm test", "npm run build, npm root, npx npm ls, npm ci --offline"),
        ("cargo", set(), "go test", "cargo test, cargo -V"),
        ("pytest", {"a.py"}, "pytest a.py", "pytest -q, .venv/bin/pytest -q"),
        ("pytest", set(), "mypy", "pytest, .venv/bin/pytest, uv run pytest, py.test"),
        ("python3", {"unittest"}, "python3 a.py", "python3 -m pytest, python3.12 -m shop"),
        ("git", {"status"}, "git status", "git commit, git switch main"),
    ],
)
def test_what_is_taken_out_is_refused_in_a_sandbox_too(parts, allowed, program, left, kept, gone):
    assert all(runs(parts, command)[0] for command in members(gone))
    allowed[program] = left
    if not left:
        del allowed[program]
    assert runs(parts, kept) == (True, True)
    assert {runs(parts, command) for command in members(gone)} == {(False, False)}
