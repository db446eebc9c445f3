"""How the value of another agent's argument is read, where its shape is not ours."""

import math
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from coding_kit.base import limits
from coding_kit.base.lists import strings_in
from coding_kit.editing.patch_formats import edits_in
from coding_kit.editing.places import Place

Values = dict[str, Any]
# From a value, and the arguments so far, to ours. ValueError says that it means something else.
Reading = Callable[[Any, Values], Values]

_flag = TypeAdapter(bool).validate_python
as_text = TypeAdapter(str).validate_python
_SHELL = re.compile(r"(/bin/|/usr/bin/)?(ba|z)?sh -l?c")
_LINE = re.compile(r"[^\s/\\-][^\s/\\]*\s")
_CD = re.compile(r"cd [^&]*&& *")
_FOR_GIT = re.compile("GIT_|TZ$|LANG$|LC_")
_OPERATORS = ("&&", "||", "|", ">", ">>", "2>&1")
_HERE = r"""<< ?(?P<quote>['"]?)(?P<end>\w+)(?P=quote) *\n"""
_HERE += r"""(?P<body>(?:(?!\n(?P=end)(?:\n|\Z)).)*)\n(?P=end)"""
_CODE = re.compile(
    rf"""(?P<lead>[^'"\n]*\b(?:python[\d.]*|node))(?: -)? ?{_HERE}(?P<rest>)\s*""", re.DOTALL
)
_MESSAGE = re.compile(rf"""(?P<lead>[^'"\n]*)"\$\(cat {_HERE}\n\s*\)"(?P<rest>.*)""", re.DOTALL)
_HERE_DOCUMENT_CHARS = 100_000
_MODES = {"w": "replace", "write": "replace", "overwrite": "replace", "rewrite": "replace"}
_MODES |= {"a": "append", "x": "create"}


def as_number(value: Any, least: float = 0) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError(value)
    if not least <= float(str(value)) < 1e15:
        raise ValueError(value)
    return float(value)


def as_count(value: Any, least: float = 0) -> int:
    return math.ceil(as_number(value, least))


def nothing(value: Any, values: Values) -> Values:
    return {}


def nothing_if(usual: Any) -> Reading:
    """For a setting of which we have only one value."""

    def read(value: Any, values: Values) -> Values:
        if (_flag(value) if isinstance(usual, bool) else value) != usual:
            raise ValueError(value)
        return {}

    return read


def opposite(name: str) -> Reading:
    return lambda value, _: {name: not _flag(value)}


def by_flag(if_true: Values, if_false: Values) -> Reading:
    return lambda value, _: if_true if _flag(value) else if_false


def if_id(name: str, pattern: str) -> Reading:
    """A bare number would be read as a change's, and a `task` may be the user's request."""

    def read(value: Any, values: Values) -> Values:
        if not re.fullmatch(pattern, as_text(value), re.IGNORECASE):
            raise ValueError(value)
        return {name: value}

    return read


# ── Reading and finding ──


def lines_from_start(value: Any, values: Values) -> Values:
    start = as_count(values.get("start_line", 1), -math.inf) or 1
    end = start + as_count(value, 1) - 1
    return {"end_line": end if start > 0 or end < 0 else 0}


def last_lines(value: Any, values: Values) -> Values:
    return {"start_line": -as_count(value, 1)}


def line_range(value: Any, values: Values) -> Values:
    """`[3, 9]`, `3-9` or `3`."""
    ends = value if isinstance(value, list) else re.split(" *[-,:] *", str(value).strip("[] "))
    first, last = ends * 2 if len(ends) == 1 else ends
    return {"start_line": as_count(first), "end_line": as_count(last, -math.inf)}


def pattern(value: Any, values: Values) -> Values:
    """It is a regular expression to every one of them, but `Cart.total` as a definition is not."""
    is_told = "regex" in values or _flag(values.get("definitions", False))
    return {"query": as_text(value)} | ({"regex": True} if not is_told and _is_regex(value) else {})


def _is_regex(value: Any) -> bool:
    """One that is malformed is plain text."""
    with suppress(re.error, RecursionError, OverflowError):
        return bool(re.search(r"[][.^$*+?{}|()\\]", as_text(value)) and re.compile(value))
    return False


def regex(value: Any, values: Values) -> Values:
    with suppress(ValueError):
        return {"regex": _flag(value)}
    return {"query": as_text(value), "regex": True}


def queries(value: Any, values: Values) -> Values:
    if len(queries := strings_in(value)) == 1:
        return pattern(queries[0], values)
    either = "|".join(each if _is_regex(each) else re.escape(each) for each in queries)
    return {"query": either, "regex": True}


def globs(value: Any, values: Values) -> Values:
    return {"glob": ",".join(map(as_text, value)) if isinstance(value, list) else value}


def excluded(value: Any, values: Values) -> Values:
    left_out = [f"!{as_text(glob)}" for glob in strings_in(value)]
    return {"glob": ",".join(filter(None, [as_text(values.get("glob", "")), *left_out]))}


def context(value: Any, values: Values) -> Values:
    return {"context": max(as_count(value), as_count(values.get("context", 0)))}


def most_results(value: Any, values: Values) -> Values:
    return {"max_results": min(as_count(value) or limits.REPLY_ENTRIES, limits.REPLY_ENTRIES)}


# ── Writing ──


def mode(value: Any, values: Values) -> Values:
    return {"mode": _MODES.get(as_text(value), value)}


def joined_lines(name: str) -> Reading:
    def read(value: Any, values: Values) -> Values:
        lines = (as_text(line).removesuffix("\n") for line in strings_in(value))
        return {name: "".join(f"{line}\n" for line in lines), "place": Place()}

    return read


def expected(value: Any, values: Values) -> Values:
    times = as_count(value, 1)
    return {"times": times} | ({"replace_all": True} if times > 1 else {})


def inserted(value: Any, values: Values) -> Values:
    """Before that line, as Cline has it."""
    text = as_text(values.get("replace")).removesuffix("\n") + "\n"
    if values.get("search"):
        raise ValueError(value)
    return {"search": "", "replace": text, "place": Place(as_count(value, 1))}


def patch_text(value: Any, values: Values) -> Values:
    path = as_text(values.get("path", "")) or None
    return {"edits": edits_in(value, path)} if as_text(value) else {}


def new_name(value: Any, values: Values) -> Values:
    """A bare name for a file in a folder could be meant there, or at the top."""
    if "/" in as_text(values.get("source")) and "/" not in as_text(value):
        raise ValueError(value)
    return {"destination": value}


# ── Commands ──


def _quoted(words: Any) -> str:
    """An operator stays one, and is refused as in a line."""
    words = [str(word) if type(word) is int else as_text(word) for word in words]
    return " ".join(word if word in _OPERATORS else shlex.quote(word) for word in words)


def _without_here_document(line: Any) -> Any:
    """Code for Python or Node, or a commit's message, becomes a quoted argument."""
    is_short = isinstance(line, str) and "<<" in line and len(line) < _HERE_DOCUMENT_CHARS
    if not (found := is_short and (_CODE.fullmatch(line) or _MESSAGE.fullmatch(line))):
        return line
    # Without quotes around its end mark, a shell would expand these.
    if not found["quote"] and re.search(r"[$`\\]", found["body"]):
        return line
    option = "" if found.re is _MESSAGE else " -e " if found["lead"].endswith("node") else " -c "
    return found["lead"] + option + shlex.quote(found["body"]) + found["rest"]


def then(value: Any, values: Values) -> Values:
    return {"then": [*map(_line, strings_in(value))]}


def most_commits(value: Any, values: Values) -> Values:
    if not (found := re.match(r"(git )?log\b", as_text(values.get("command")))):
        raise ValueError(value)
    return {"command": f"{found[0]} -{as_count(value, 1)}{found.string[found.end() :]}"}


def git_paths(value: Any, values: Values) -> Values:
    command = as_text(values.get("command"))
    if not re.match(r"(git )?(diff|log|show|blame)\b", command) or " -- " in command:
        raise ValueError(value)
    return {"command": f"{command} -- {_quoted(strings_in(value))}"}


def command_line(value: Any, values: Values) -> Values:
    """A list is one command's words, unless every item is a whole command."""
    words = strings_in(value) if isinstance(value, str) and value.startswith('["') else value
    if not isinstance(words, list) or not words:
        return {"command": _without_here_document(value)}
    # Codex wraps every line so. No shell runs: the line is judged like any other.
    if len(words) == 3 and _SHELL.fullmatch(_quoted(words[:2])):
        return {"command": _without_here_document(words[2])}
    if not _LINE.match(as_text(words[0])):
        return {"command": _quoted(words)}
    if len(words) > 1 and str(words[1]).startswith("-"):
        return {"command": f"{words[0]} {_quoted(words[1:])}"}
    if all(_LINE.match(as_text(word)) for word in words):
        return commands(words, values)
    # In `["git add", "a.py"]` and `["ruff check", "mypy"]`, nothing tells which is meant.
    raise ValueError(value)


def commands(value: Any, values: Values) -> Values:
    first, *rest = map(_line, [value] if isinstance(value, dict) else strings_in(value))
    return {"command": first} | ({"then": rest} if rest else {})


def _line(item: Any) -> str:
    """Cline gives a command as a line, or as a program and its arguments."""
    if isinstance(item, dict) and item.keys() <= {"command", "args"}:
        item = arguments(item.get("args", []), item)["command"]
    return as_text(_quoted(item) if isinstance(item, list) else _without_here_document(item))


def arguments(value: Any, values: Values) -> Values:
    words = strings_in(value) if isinstance(value, str) and value.startswith('["') else value
    more = _quoted(words) if isinstance(words, list) else as_text(words)
    return {"command": f"{as_text(values.get('command', ''))} {more}".strip()}


def variables(value: Any, values: Values) -> Values:
    if not isinstance(value, dict) or not all(re.fullmatch(r"[A-Za-z_]\w*", n) for n in value):
        raise ValueError(value)

    def with_variables(line: str) -> str:
        at = cd.end() if (cd := _CD.match(line)) else 0
        # Git is refused the variables that were meant for the commands beside it.
        names = filter(_FOR_GIT.match, value) if line.startswith("git ", at) else value
        assignments = "".join(f"{name}={_quoted([value[name]])} " for name in names)
        return line[:at] + assignments + line[at:]

    lines = [values.get("command"), *strings_in(values.get("then", []))]
    return commands([with_variables(as_text(line)) for line in lines], values)


def as_seconds(value: Any) -> float:
    """Other tools count milliseconds. 3,000 and 120,000 are such, but 3,600 is an hour."""
    number = as_number(value)
    is_milliseconds = number >= 10_000 or (number > limits.JOB_SECONDS and not number % 1_000)
    return number / 1_000 if is_milliseconds else number


def as_milliseconds(value: Any) -> float:
    return as_number(value) / 1_000


def timeout(in_seconds: Callable[[Any], float]) -> Reading:
    def read(value: Any, values: Values) -> Values:
        asked = math.ceil(in_seconds(value)) or limits.TIMEOUT_SECONDS
        asked = min(max(asked, limits.MIN_TIMEOUT_SECONDS), limits.JOB_SECONDS)
        if asked <= limits.MAX_TIMEOUT_SECONDS:
            return {"timeout_seconds": asked}
        return {"timeout_seconds": limits.MAX_TIMEOUT_SECONDS, "job_seconds": asked}

    return read


def wait(in_seconds: Callable[[Any], float]) -> Reading:
    most = limits.FOREGROUND_SECONDS
    return lambda value, _: {"seconds": min(math.ceil(in_seconds(value)), most)}
