"""The catalogues and the source agree, and no refusal is worded outside a catalogue."""

import ast
import functools
import re
import string
import tomllib

import pytest

from coding_kit.base.messages import CATALOGUE, LANGUAGES
from tests.harness import PROJECT

# The other apps speak only English, in a terminal.
TRANSLATED = (
    "mcp_coding_agent.py",
    "coding_kit/**/*.py",
    "coding_apps/panel/**/*.py",
    "coding_apps/remote/*.py",
)
FILES = sorted(
    path.relative_to(PROJECT).as_posix() for each in TRANSLATED for path in PROJECT.glob(each)
)
NOT_FIELDS = {"wanted", "quote"}


@functools.cache
def catalogue(language):
    return {
        f"{file.stem}.{name}": text
        for file in (CATALOGUE / language).glob("*.toml")
        for name, text in tomllib.loads(file.read_text("utf-8")).items()
        if file.stem != "joints"
    }


def forms_of(text):
    return {(name, form) for _, name, form, _ in string.Formatter().parse(text) if form}


def fields_of(text):
    return {name for _, name, _, _ in string.Formatter().parse(text) if name}


@functools.cache
def nodes(file):
    return [*ast.walk(ast.parse((PROJECT / file).read_bytes()))]


def calls(file):
    return [node for node in nodes(file) if isinstance(node, ast.Call) and node.args]


@functools.cache
def refusal_types():
    classes = [node for file in FILES for node in nodes(file) if isinstance(node, ast.ClassDef)]
    return {"Refusal"} | {
        each.name for each in classes if "Refusal" in map(ast.unparse, each.bases)
    }


def called(call):
    """`Outside.of` for `locating.Outside.of(…)`."""
    return ".".join(ast.unparse(call.func).split(".")[-2 if _is_of(call) else -1 :])


def _is_of(call):
    return isinstance(call.func, ast.Attribute) and call.func.attr == "of"


def messages_in(file):
    makers = {"Message", "explained", *(f"{name}.of" for name in refusal_types())}
    return [call for call in calls(file) if called(call) in makers]


def kinds_named(node):
    """A kind is a literal, a choice of literals, or a topic and a value: f"notice.{kind}"."""
    if isinstance(node, ast.IfExp):
        return kinds_named(node.body) | kinds_named(node.orelse)
    if isinstance(node, ast.JoinedStr):
        return {kind for kind in catalogue("en") if kind.startswith(node.values[0].value)}
    return {node.value} if isinstance(node, ast.Constant) else set()


def english_in(node):
    """Words in a literal that the expression may give, whole or as a part."""
    match node:
        case ast.Constant(value=str(text)):
            return re.findall(r"\b[a-z]{2,} [a-z]{2,}\b", text, re.IGNORECASE)
        case ast.JoinedStr(values=parts) | ast.BoolOp(values=parts) | ast.List(elts=parts):
            return [words for part in parts for words in english_in(part)]
        case ast.IfExp(body=one, orelse=other) | ast.BinOp(left=one, right=other):
            return english_in(one) + english_in(other)
        case ast.Call(func=ast.Name(id="count" | "size" | "join_limited")):
            return [ast.unparse(node)]
    return []


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_every_kind_is_translated(language):
    english, other = catalogue("en"), catalogue(language)
    assert other.keys() == english.keys()
    assert [
        kind for kind in english if not fields_of(other[kind]) <= fields_of(english[kind])
    ] == []
    # English needs some fields only to choose between "is" and "are".
    shown = {
        kind: fields_of(re.sub(r"\{\w+:[^{}]*\|[^{}]*\}", "", english[kind])) for kind in english
    }
    assert [kind for kind in english if not shown[kind] <= fields_of(other[kind])] == []
    has_words = (
        kind for kind in english if re.search("[a-z]{3}", re.sub(r"\{.*?\}", "", english[kind]))
    )
    assert [kind for kind in has_words if other[kind] == english[kind]] == []
    joints = [
        tomllib.loads((CATALOGUE / each / "joints.toml").read_text("utf-8"))
        for each in ("en", language)
    ]
    assert joints[0].keys() == joints[1].keys()
    # A form such as `:,` or `:size` fits only what English gives it to.
    assert [kind for kind in english if not forms_of(other[kind]) <= forms_of(english[kind])] == []


def test_every_kind_is_used():
    used = {
        kind for file in FILES for call in messages_in(file) for kind in kinds_named(call.args[0])
    }
    assert sorted(catalogue("en").keys() - used) == []


@pytest.mark.parametrize("file", [file for file in FILES if calls(file)])
def test_a_file_words_its_messages_by_the_catalogue(file):
    faults = []
    for call in messages_in(file) if file != "coding_kit/base/messages.py" else ():
        given = {each.arg: each.value for each in call.keywords if each.arg not in NOT_FIELDS}
        given |= {"reason": None} if called(call) == "explained" else {}
        kinds, place = kinds_named(call.args[0]), f"{file}:{call.lineno}"
        if not kinds and None not in given:
            faults.append(f"{place}: the kind is no literal")
        elif missing := kinds - catalogue("en").keys():
            faults.append(f"{place}: the catalogue lacks {missing}")
        elif None not in given and not isinstance(call.args[0], ast.JoinedStr):
            needed = set().union(*(fields_of(catalogue("en")[kind]) for kind in kinds))
            faults += [f"{place}: the entry's fields are {needed}"] * (needed != given.keys())
        faults += [
            f"{place}: English in a field: {words}"
            for name, value in given.items()
            if name != "line"
            for words in english_in(value)
        ]
    for call in calls(file):
        is_text = isinstance(call.args[0], ast.Constant | ast.JoinedStr)
        takes_a_message = called(call) in (*refusal_types(), "refusing")
        if takes_a_message and (is_text or english_in(call.args[0])):
            faults.append(f"{file}:{call.lineno}: {called(call)} is given text")
        elif called(call) == "verbatim" and english_in(call.args[0]):
            faults.append(f"{file}:{call.lineno}: our own words are not verbatim")
    assert faults == [], "\n".join(faults)
