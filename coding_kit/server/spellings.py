"""The arguments that models bring from other agents' tools, and what each means here.

The names are those of Gemini CLI, Claude Code, Codex, opencode, Cline, Aider and the reference
filesystem server, and others that can mean only one thing. A call is respelled before its schema
sees it, so all that follows knows only our own names.
"""

import math
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.lists import items_in, strings_in
from coding_kit.base.replies import clip
from coding_kit.editing.patch_formats import edits_in
from coding_kit.editing.places import Place

Values = dict[str, Any]
# From a value, and the arguments so far, to ours. ValueError says that it means something else.
Reading = Callable[[Any, Values], Values]

_flag = TypeAdapter(bool).validate_python
_text = TypeAdapter(str).validate_python
_SHELL = re.compile(r"(/bin/|/usr/bin/)?(ba|z)?sh -l?c")
_LISTS = {"edits", "changes", "replacements", "files"}
_OPERATORS = ("&&", "||", "|", ">", ">>", "2>&1")
_HERE = r"""<< ?(?P<quote>['"]?)(?P<end>\w+)(?P=quote) *\n"""
_HERE += r"""(?P<body>(?:(?!\n(?P=end)(?:\n|\Z)).)*+)\n(?P=end)"""
_CODE = re.compile(
    rf"""(?P<lead>[^'"\n]*\b(?:python[\d.]*|node))(?: -)? ?{_HERE}(?P<rest>)\s*""", re.DOTALL
)
_MESSAGE = re.compile(rf"""(?P<lead>[^'"\n]*)"\$\(cat {_HERE}\n\s*\)"(?P<rest>.*)""", re.DOTALL)
_HERE_DOCUMENT_CHARS = 100_000
_MODES = {"w": "replace", "write": "replace", "overwrite": "replace", "rewrite": "replace"}
_MODES |= {"a": "append", "x": "create"}


class Spelling(NamedTuple):
    tools: str
    # In any letter case, with or without `_` and `-`.
    names: str
    # Our name for the same value, or how the value is read.
    meaning: str | Reading
    # Whether it adds to an argument that is there. Otherwise a second value for one is refused.
    adds: bool = False


def _number(value: Any, least: float = 0) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError(value)
    if not least <= float(str(value)) < 1e15:
        raise ValueError(value)
    return float(value)


def _count(value: Any, least: float = 0) -> int:
    return math.ceil(_number(value, least))


def _nothing(value: Any, values: Values) -> Values:
    return {}


def _nothing_if(usual: Any) -> Reading:
    """For a setting of which we have only one value."""

    def read(value: Any, values: Values) -> Values:
        if (_flag(value) if isinstance(usual, bool) else value) != usual:
            raise ValueError(value)
        return {}

    return read


def _not(name: str) -> Reading:
    return lambda value, _: {name: not _flag(value)}


def _either(name: str, if_true: Any, if_false: Any) -> Reading:
    return lambda value, _: {name: if_true if _flag(value) else if_false}


# ── Reading and finding ──


def _lines_from_start(value: Any, values: Values) -> Values:
    start = _count(values.get("start_line", 1), -math.inf) or 1
    end = start + _count(value, 1) - 1
    return {"end_line": end if start > 0 or end < 0 else 0}


def _range(value: Any, values: Values) -> Values:
    """`[3, 9]`, `3-9` or `3`."""
    ends = value if isinstance(value, list) else re.split(" *[-,:] *", str(value).strip("[] "))
    first, last = ends * 2 if len(ends) == 1 else ends
    return {"start_line": _count(first), "end_line": _count(last, -math.inf)}


def _paths(value: Any, values: Values) -> Values:
    """Cline gives each file its own range."""
    if not any(isinstance(item, dict) for item in items_in(value)):
        return {"paths": strings_in(value)}
    paths = []
    for item in items_in(value):
        own = ("path", "start_line", "end_line")
        file = respelled("read_file", item, own) if isinstance(item, dict) else {"path": item}
        if file.keys() - own:
            raise ValueError(item)
        lines = f":{_count(file.get('start_line', 1))}-{_count(file.get('end_line', 0))}"
        paths.append(_text(file.get("path")) + lines.removesuffix(":1-0"))
    return {"paths": paths}


def _pattern(value: Any, values: Values) -> Values:
    """It is a regular expression to every one of them. One that is malformed is plain text."""
    if "regex" not in values and re.search(r"[][.^$*+?{}|()\\]", _text(value)):
        with suppress(re.error, RecursionError, OverflowError):
            return {"query": value, "regex": bool(re.compile(value))}
    return {"query": _text(value)}


def _regex(value: Any, values: Values) -> Values:
    with suppress(ValueError):
        return {"regex": _flag(value)}
    return {"query": _text(value), "regex": True}


def _queries(value: Any, values: Values) -> Values:
    return _pattern("|".join(map(_text, strings_in(value))), values)


def _globs(value: Any, values: Values) -> Values:
    return {"glob": ",".join(map(_text, value)) if isinstance(value, list) else value}


def _excluded(value: Any, values: Values) -> Values:
    left_out = [f"!{_text(glob)}" for glob in strings_in(value)]
    return {"glob": ",".join(filter(None, [_text(values.get("glob", "")), *left_out]))}


def _context(value: Any, values: Values) -> Values:
    return {"context": max(_count(value), _count(values.get("context", 0)))}


def _most_results(value: Any, values: Values) -> Values:
    return {"max_results": min(_count(value) or limits.REPLY_ENTRIES, limits.REPLY_ENTRIES)}


# ── Writing ──


def _joined_lines(name: str) -> Reading:
    def read(value: Any, values: Values) -> Values:
        lines = (_text(line).removesuffix("\n") for line in strings_in(value))
        return {name: "".join(f"{line}\n" for line in lines), "place": Place()}

    return read


def _expected(value: Any, values: Values) -> Values:
    return {"replace_all": True, "times": _count(value, 1)} if _count(value, 1) > 1 else {}


def _inserted(value: Any, values: Values) -> Values:
    """Before that line, as Cline has it."""
    text = _text(values.get("replace")).removesuffix("\n") + "\n"
    if values.get("search"):
        raise ValueError(value)
    return {"search": "", "replace": text, "place": Place(_count(value, 1))}


def _patch(value: Any, values: Values) -> Values:
    return {"edits": edits_in(_text(value), _text(values.get("path", "")) or None)}


def _edits(value: Any, values: Values) -> Values:
    """An item may hold a patch."""
    edits: list[Any] = []
    for item in _items("patch_file", value, ("path", "search", "replace", "replace_all")):
        is_patch = "edits" in item and item.keys() <= {"path", "edits"}
        edits += item["edits"] if is_patch else [item]
    return {"edits": edits}


def _files(value: Any, values: Values) -> Values:
    return {"files": _items("write_file", value, ("path", "content", "executable"))}


def _items(tool: str, value: Any, known: Collection[str]) -> list[Values]:
    items = [*items_in(value)]
    if not all(isinstance(item, dict) and _LISTS.isdisjoint(map(_plain, item)) for item in items):
        raise ValueError(value)
    return [respelled(tool, item, known) for item in items]


# ── Commands ──


def _quoted(words: Any) -> str:
    """An operator stays one, and is refused as in a line."""
    words = [str(word) if type(word) is int else _text(word) for word in words]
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


def _then(value: Any, values: Values) -> Values:
    return {"then": [*map(_line, strings_in(value))]}


def _most_commits(value: Any, values: Values) -> Values:
    if not (found := re.match(r"(git )?log\b", _text(values.get("command")))):
        raise ValueError(value)
    return {"command": f"{found[0]} -{_count(value, 1)}{found.string[found.end() :]}"}


def _command(value: Any, values: Values) -> Values:
    """A list is one command's words, unless it starts with a whole command."""
    words = strings_in(value) if isinstance(value, str) and value.startswith('["') else value
    if not isinstance(words, list) or not words:
        return {"command": _without_here_document(value)}
    # Codex wraps every line so. No shell runs: the line is judged like any other.
    if len(words) == 3 and _SHELL.fullmatch(_quoted(words[:2])):
        return {"command": _without_here_document(words[2])}
    if re.match(r"[^\s/\\]+\s", _text(words[0])):
        return _commands(words, values)
    return {"command": _quoted(words)}


def _commands(value: Any, values: Values) -> Values:
    first, *rest = map(_line, [value] if isinstance(value, dict) else strings_in(value))
    return {"command": first} | ({"then": rest} if rest else {})


def _line(item: Any) -> str:
    command = respelled("run_command", item, ["command"]) if isinstance(item, dict) else None
    if command and command.keys() != {"command"}:
        raise ValueError(item)
    return _text(command["command"] if command else _without_here_document(item))


def _arguments(value: Any, values: Values) -> Values:
    words = strings_in(value) if isinstance(value, str) and value.startswith('["') else value
    more = _quoted(words) if isinstance(words, list) else _text(words)
    return {"command": f"{_text(values.get('command', ''))} {more}".strip()}


def _variables(value: Any, values: Values) -> Values:
    if not isinstance(value, dict) or not all(re.fullmatch(r"[A-Za-z_]\w*", n) for n in value):
        raise ValueError(value)
    lead = "".join(f"{name}={_quoted([text])} " for name, text in value.items())
    lines = [values.get("command"), *strings_in(values.get("then", []))]
    return _commands([lead + _text(line) for line in lines], values)


def _seconds(value: Any) -> float:
    """Other tools count milliseconds. 3,000 and 120,000 are such, but 3,600 is an hour."""
    number = _number(value)
    is_milliseconds = number >= 10_000 or (number > limits.JOB_SECONDS and not number % 1_000)
    return number / 1_000 if is_milliseconds else number


def _timeout(seconds: float) -> Values:
    wanted = max(math.ceil(seconds) or limits.TIMEOUT_SECONDS, limits.MIN_TIMEOUT_SECONDS)
    if wanted <= limits.MAX_TIMEOUT_SECONDS:
        return {"timeout_seconds": wanted}
    return {"job_seconds": min(wanted, limits.JOB_SECONDS)}


def _wait(seconds: float) -> Values:
    return {"seconds": min(math.ceil(seconds), limits.FOREGROUND_SECONDS)}


_ON_FILE = "read_file write_file patch_file delete_file rename_symbol"
_ON_FOLDER = "create_directory delete_directory"
_FIND = "list_files search_code"
_MOVE = "move_or_rename_file copy_file"
_RUN = "run_command inspect_git"
_JOB = "wait_command stop_command"
_OURS = f"workspace_info undo_patch {_ON_FILE} {_ON_FOLDER} {_FIND} {_MOVE} {_RUN} {_JOB}"

# A row sees what the rows above it have made of the call.
TABLE = [
    # What only a person or the client was meant to read.
    Spelling("*", "wait_for_previous", _nothing),
    Spelling(_OURS, "description explanation instruction justification reason", _nothing),
    Spelling(_OURS, "task_progress", _nothing),
    Spelling(f"{_ON_FILE} {_FIND}", "file file_path filename absolute_path target_file", "path"),
    Spelling(f"{_ON_FOLDER} {_FIND}", "dir dir_path directory directory_path folder", "path"),
    Spelling(_ON_FOLDER, "folder_path name", "path"),
    Spelling("delete_directory", "recursive", _nothing_if(True)),
    Spelling("create_directory", "recursive parents exist_ok", _nothing),
    # read_file
    Spelling(
        "read_file", "path", lambda v, _: _paths(v, _) if isinstance(v, list) else {"path": v}
    ),
    Spelling("read_file", "paths files file_paths include", _paths),
    Spelling("read_file", "offset start line from_line line_start", "start_line"),
    Spelling("read_file", "end to_line line_end", "end_line"),
    Spelling("read_file", "tail", lambda value, _: {"start_line": -_count(value, 1)}),
    Spelling("read_file", "limit head max_lines num_lines line_count", _lines_from_start),
    Spelling("read_file", "view_range range line_range pages", _range),
    Spelling("read_file", "allow_large", _nothing),
    # list_files and search_code
    Spelling(_FIND, "glob include include_pattern file_pattern glob_pattern", _globs),
    Spelling("list_files", "pattern", _globs),
    Spelling(_FIND, "exclude exclude_patterns ignore", _excluded, adds=True),
    Spelling(_FIND, "no_ignore", "include_ignored"),
    Spelling(_FIND, "respect_git_ignore", _not("include_ignored")),
    Spelling("list_files", "max_depth", "depth"),
    Spelling("list_files", "recursive", lambda value, _: {} if _flag(value) else {"depth": 1}),
    Spelling("search_code", "regex", _regex),
    Spelling("search_code", "is_regex use_regex is_regexp", "regex"),
    Spelling("search_code", "fixed_strings literal", _not("regex")),
    Spelling("search_code", "text search search_term search_text keyword", "query"),
    Spelling("search_code", "pattern", _pattern),
    Spelling("search_code", "queries", _queries),
    Spelling("search_code", "-i ignore_case case_insensitive", _not("case_sensitive")),
    Spelling("search_code", "-C context_lines", "context"),
    Spelling("search_code", "-A -B after before", _context, adds=True),
    Spelling("search_code", "max_results limit head_limit total_max_matches", _most_results),
    Spelling("search_code", "-n", _nothing),
    Spelling("search_code", "output_mode", _nothing_if("content")),
    Spelling("search_code", "recursive", _nothing_if(True)),
    # write_file
    Spelling("write_file", "text contents data body code file_text file_content", "content"),
    Spelling("write_file", "new_text new_content", "content"),
    Spelling("write_file", "mode", lambda value, _: {"mode": _MODES.get(_text(value), value)}),
    Spelling("write_file", "append", lambda value, _: {"mode": "append"} if _flag(value) else {}),
    Spelling("write_file", "overwrite", _either("mode", "replace", "create")),
    Spelling("write_file", "create_dirs create_directories", _nothing_if(True)),
    Spelling("write_file", "files", _files),
    # patch_file
    Spelling("patch_file", "old old_text old_string old_str old_content", "search"),
    Spelling("patch_file", "find search_text original", "search"),
    Spelling("patch_file", "new new_text new_string new_str new_content", "replace"),
    Spelling("patch_file", "replacement replace_text replace_with", "replace"),
    Spelling("patch_file", "original_lines", _joined_lines("search")),
    Spelling("patch_file", "updated_lines", _joined_lines("replace")),
    Spelling("patch_file", "allow_multiple all global", "replace_all"),
    Spelling("patch_file", "expected_replacements", _expected),
    Spelling("patch_file", "insert_line", _inserted, adds=True),
    Spelling("patch_file rename_symbol", "preview", "dry_run"),
    Spelling("patch_file run_command", "edits changes replacements", _edits),
    Spelling("patch_file run_command", "patch diff patch_text", _patch),
    Spelling("patch_file", "input", _patch),
    # The other changes
    Spelling(_MOVE, "src from path file_path source_path old_path old_name", "source"),
    Spelling(_MOVE, "dst dest to target destination_path target_path", "destination"),
    Spelling(_MOVE, "dest_path new_path", "destination"),
    Spelling(_MOVE, "overwrite", _nothing_if(False)),
    Spelling("rename_symbol", "old_name symbol_name", "symbol"),
    Spelling("undo_patch", "id change_id", "change"),
    Spelling("undo_patch", "path file file_path", "only"),
    # Commands
    Spelling(_RUN, "command cmd command_line", _command),
    Spelling("run_command", "commands", _commands),
    Spelling("run_command", "then", _then),
    Spelling(_RUN, "args arguments", _arguments, adds=True),
    Spelling("run_command", "env", _variables, adds=True),
    Spelling(_RUN, "cwd dir dir_path workdir working_dir working_directory", "directory"),
    Spelling("inspect_git", "limit max_count", _most_commits, adds=True),
    Spelling("inspect_git", "repo_path", "directory"),
    Spelling("run_command", "timeout_seconds timeout", lambda value, _: _timeout(_seconds(value))),
    Spelling("run_command", "timeout_ms", lambda value, _: _timeout(_number(value) / 1_000)),
    Spelling("run_command", "is_background run_in_background", "background"),
    # How long and how much to report, or whom to ask, which is not the model's to say here.
    Spelling("run_command", "yield_time_ms delay_ms max_output_tokens", _nothing),
    Spelling("run_command", "requires_approval prefix_rule login", _nothing),
    Spelling("run_command", "tty dangerously_disable_sandbox", _nothing_if(False)),
    Spelling("run_command", "sandbox_permissions", _nothing_if("use_default")),
    Spelling(_JOB, "id job_id task_id shell_id bash_id session_id pid", "job"),
    Spelling("wait_command", "seconds timeout timeout_seconds", lambda v, _: _wait(_seconds(v))),
    Spelling("wait_command", "yield_time_ms delay_ms", lambda v, _: _wait(_number(v) / 1_000)),
]


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


@cache
def _rows_of(tool: str) -> dict[str, tuple[int, Spelling]]:
    rows = [row for row in TABLE if {tool, "*"} & {*row.tools.split()}]
    return {_plain(name): (at, row) for at, row in enumerate(rows) for name in row.names.split()}


def respelled(tool: str, given: Mapping[str, Any], known: Collection[str]) -> Values:
    """In the `known` names. What has no certain meaning is left as it is, for the schema."""
    rows, own = _rows_of(tool), {_plain(name): name for name in known}
    values: Values = {}
    spelled_as: dict[str, str] = {}
    for name in sorted(given, key=lambda name: rows.get(_plain(name), (-1,))[0]):
        value, plain = given[name], _plain(name)
        row = rows[plain][1] if plain in rows else Spelling(tool, name, own.get(plain, name))
        if value is None:
            continue
        meant = {own.get(plain, name): value}
        if isinstance(row.meaning, str):
            meant = {row.meaning: value}
        else:
            with suppress(ValueError, RecursionError):
                meant = row.meaning(value, values)
        for ours, new in meant.items():
            if not row.adds and str(values.get(ours, new)) != str(new):
                one, other = clip(spelled_as[ours], 40), clip(name, 40)
                raise Refusal.of("argument.two_values", name=ours, one=one, other=other)
            values[ours], spelled_as[ours] = new, name
    return values
