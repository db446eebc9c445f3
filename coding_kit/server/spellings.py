"""The arguments that models bring from other agents' tools, and what each means here.

The names are those of Gemini CLI, Claude Code, Codex, opencode, Cline, Aider and the reference
filesystem server, and others that can mean only one thing. A call is respelled before its schema
sees it, so all that follows knows only our own names.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from coding_kit.base.errors import Refusal
from coding_kit.base.lists import items_in, strings_in
from coding_kit.base.replies import clip
from coding_kit.server import readings as read
from coding_kit.server.readings import Reading, Values

_LISTS = {"edits", "changes", "replacements", "files"}


class Spelling(NamedTuple):
    tools: str
    # In any letter case, with or without `_` and `-`.
    names: str
    # Our name for the same value, or how the value is read.
    meaning: str | Reading
    # Whether it adds to an argument that is there. Otherwise a second value for one is refused.
    adds: bool = False


# The items of these lists are respelled in their turn.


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
        first, last = map(read.as_count, (file.get("start_line", 1), file.get("end_line", 0)))
        paths.append(read.as_text(file.get("path")) + f":{first}-{last}".removesuffix(":1-0"))
    return {"paths": paths}


def _path_or_paths(value: Any, values: Values) -> Values:
    return _paths(value, values) if isinstance(value, list) else {"path": value}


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
    items = [*items_in(value or [])]
    if not all(isinstance(item, dict) and _LISTS.isdisjoint(map(_plain, item)) for item in items):
        raise ValueError(value)
    return [respelled(tool, item, known) for item in items]


_ON_FILE = "read_file write_file patch_file delete_file rename_symbol"
_ON_FOLDER = "create_directory delete_directory"
_FIND = "list_files search_code"
_MOVE = "move_or_rename_file copy_file"
_RUN = "run_command inspect_git"
_JOB = "wait_command stop_command"
_OURS = f"workspace_info undo_patch {_ON_FILE} {_ON_FOLDER} {_FIND} {_MOVE} {_RUN} {_JOB}"
_OURS += " view_page"

# A row sees what the rows above it have made of the call.
TABLE = [
    # What only a person or the client was meant to read.
    Spelling("*", "wait_for_previous", read.nothing),
    Spelling(_OURS, "description explanation instruction justification reason", read.nothing),
    Spelling(_OURS, "task_progress", read.nothing),
    Spelling(f"{_ON_FILE} {_FIND}", "file file_path filename absolute_path target_file", "path"),
    Spelling(f"{_ON_FOLDER} {_FIND}", "dir dir_path directory directory_path folder", "path"),
    Spelling(_ON_FOLDER, "folder_path name", "path"),
    Spelling("delete_directory", "recursive", read.nothing_if(True)),
    Spelling("create_directory", "recursive parents exist_ok", read.nothing),
    # read_file
    Spelling("read_file", "path", _path_or_paths),
    Spelling("read_file", "paths files file_paths include", _paths),
    Spelling("read_file", "offset start line from_line line_start", "start_line"),
    Spelling("read_file", "end to_line line_end", "end_line"),
    Spelling("read_file", "tail", read.last_lines),
    Spelling("read_file", "limit head max_lines num_lines line_count", read.lines_from_start),
    Spelling("read_file", "view_range range line_range pages", read.line_range),
    Spelling("read_file", "allow_large", read.nothing),
    # list_files and search_code
    Spelling(_FIND, "glob include include_pattern file_pattern glob_pattern", read.globs),
    Spelling("list_files", "pattern", read.globs),
    Spelling(_FIND, "exclude exclude_patterns ignore", read.excluded, adds=True),
    Spelling(_FIND, "no_ignore", "include_ignored"),
    Spelling(_FIND, "respect_git_ignore", read.opposite("include_ignored")),
    Spelling("list_files", "max_depth", "depth"),
    Spelling("list_files", "recursive", read.by_flag({}, {"depth": 1})),
    Spelling("search_code", "regex", read.regex),
    Spelling("search_code", "is_regex use_regex is_regexp", "regex"),
    Spelling("search_code", "fixed_strings literal", read.opposite("regex")),
    Spelling("search_code", "text search search_term search_text keyword", "query"),
    Spelling("search_code", "pattern", read.pattern),
    Spelling("search_code", "queries", read.queries),
    Spelling("search_code", "-i ignore_case case_insensitive", read.opposite("case_sensitive")),
    Spelling("search_code", "-C context_lines", "context"),
    Spelling("search_code", "-A -B after before", read.context, adds=True),
    Spelling("search_code", "max_results limit head_limit total_max_matches", read.most_results),
    Spelling("search_code", "-n", read.nothing),
    Spelling("search_code", "output_mode", read.nothing_if("content")),
    Spelling("search_code", "recursive", read.nothing_if(True)),
    # write_file
    Spelling("write_file", "text contents data body code file_text file_content", "content"),
    Spelling("write_file", "new_text new_content", "content"),
    Spelling("write_file", "mode", read.mode),
    Spelling("write_file", "append", read.by_flag({"mode": "append"}, {})),
    Spelling("write_file", "overwrite", read.by_flag({"mode": "replace"}, {"mode": "create"})),
    Spelling("write_file", "create_dirs create_directories", read.nothing_if(True)),
    Spelling("write_file", "files", _files),
    # patch_file
    Spelling("patch_file", "old old_text old_string old_str old_content", "search"),
    Spelling("patch_file", "find search_text original", "search"),
    Spelling("patch_file", "new new_text new_string new_str new_content", "replace"),
    Spelling("patch_file", "replacement replace_text replace_with", "replace"),
    Spelling("patch_file", "original_lines", read.joined_lines("search")),
    Spelling("patch_file", "updated_lines", read.joined_lines("replace")),
    Spelling("patch_file", "allow_multiple all global", "replace_all"),
    Spelling("patch_file", "expected_replacements", read.expected),
    Spelling("patch_file", "insert_line", read.inserted, adds=True),
    Spelling("patch_file rename_symbol", "preview", "dry_run"),
    Spelling("patch_file run_command", "edits changes replacements", _edits),
    Spelling("patch_file run_command", "patch diff patch_text", read.patch_text),
    Spelling("patch_file", "input", read.patch_text),
    # The other changes
    Spelling(_MOVE, "src from path file_path source_path old_path old_name", "source"),
    Spelling(_MOVE, "dst dest to target destination_path target_path", "destination"),
    Spelling(_MOVE, "dest_path new_path", "destination"),
    Spelling(_MOVE, "new_name", read.new_name),
    Spelling(_MOVE, "overwrite", read.nothing_if(False)),
    Spelling("move_or_rename_file", "fix_imports rewrite_imports update_refs", "update_imports"),
    Spelling("move_or_rename_file", "update_references update_import_paths", "update_imports"),
    Spelling("rename_symbol", "old_name symbol_name", "symbol"),
    Spelling("undo_patch", "id change_id", "change"),
    Spelling("undo_patch", "task task_id", read.if_id("change", r"t\d+")),
    Spelling("workspace_info", "id task task_id change change_id", read.if_id("show", r"[tc]\d+")),
    Spelling("undo_patch", "path file file_path", "only"),
    # Commands
    Spelling(_RUN, "command cmd command_line", read.command_line),
    Spelling("run_command", "commands", read.commands),
    Spelling("run_command", "then", read.then),
    Spelling(_RUN, "args arguments", read.arguments, adds=True),
    Spelling("run_command", "env", read.variables, adds=True),
    Spelling(_RUN, "cwd dir dir_path workdir working_dir working_directory", "directory"),
    Spelling("inspect_git", "path paths file file_path", read.git_paths, adds=True),
    Spelling("inspect_git", "limit max_count", read.most_commits, adds=True),
    Spelling("inspect_git", "repo_path", "directory"),
    Spelling("run_command", "timeout_seconds", read.timeout(read.as_number)),
    Spelling("run_command", "timeout", read.timeout(read.as_seconds)),
    Spelling("run_command", "timeout_ms", read.timeout(read.as_milliseconds)),
    Spelling("run_command", "is_background run_in_background", "background"),
    # How long and how much to report, or whom to ask, which is not the model's to say here.
    Spelling("run_command", "yield_time_ms delay_ms max_output_tokens", read.nothing),
    Spelling("run_command", "requires_approval prefix_rule login", read.nothing),
    Spelling("run_command", "tty dangerously_disable_sandbox", read.nothing_if(False)),
    Spelling("run_command", "sandbox_permissions", read.nothing_if("use_default")),
    Spelling(_JOB, "id job_id task_id shell_id bash_id session_id pid", "job"),
    Spelling("wait_command", "seconds timeout timeout_seconds", read.wait(read.as_seconds)),
    Spelling("wait_command", "yield_time_ms delay_ms", read.wait(read.as_milliseconds)),
    # view_page
    Spelling("view_page", "path file file_path uri address page", "url"),
    Spelling("view_page", "actions", "steps"),
    Spelling("view_page", "viewport_width", "width"),
    Spelling("view_page", "take_screenshot", "screenshot"),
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
            # Some models send every argument, and leave empty those that they do not use.
            if new == []:
                continue
            if ours in values and not row.adds and str(values[ours]) != str(new):
                one, other = clip(spelled_as[ours], 40), clip(name, 40)
                raise Refusal.of("argument.two_values", name=ours, one=one, other=other)
            values[ours], spelled_as[ours] = new, name
    return values
