"""The tools as a small window is told of them: a few words, and the arguments that most calls use.

The tools themselves are the same, and take their other arguments too.
"""

from typing import NamedTuple

from coding_apps.chat.models.base import ToolSpec


class _Short(NamedTuple):
    description: str
    required: str
    optional: str = ""


# No job is done without these, so they are offered whatever the window.
_ESSENTIAL = {
    "list_files": _Short("List a folder.", "", "path offset"),
    "read_file": _Short(
        "Read a file. In `12|text`, `12|` is the line number.", "path", "start_line end_line"
    ),
    "search_code": _Short("Find text in the files.", "query", "path offset"),
    "patch_file": _Short(
        "Replace text that occurs once in a file. Leave out line numbers.", "path search replace"
    ),
    "write_file": _Short("Write a whole new file.", "path content"),
    "run_command": _Short("Run one command, such as the tests. No shell.", "command"),
    "wait_command": _Short("Show more of a command's output.", "job", "offset"),
    "read_more": _Short("Show text that was left out.", "id"),
    "finish_step": _Short("Mark a step of the mission done, with what it found.", "step note"),
}
# As far as there is room, in this order.
_FURTHER = {
    "delete_file": _Short("Delete a file.", "path"),
    "move_or_rename_file": _Short("Move a file or folder.", "source destination"),
    "undo_patch": _Short("Take back the latest change.", "", "change"),
    "stop_command": _Short("End a job.", "job"),
    "load_skill": _Short("Read the instructions of a skill.", "id", "file"),
    "inspect_git": _Short("Run git status, diff, log or show.", "command"),
    "delete_directory": _Short("Delete a folder.", "path"),
    "rename_symbol": _Short("Rename a symbol in all files.", "path symbol new_name"),
}


def shortened(specs: dict[str, ToolSpec]) -> tuple[list[ToolSpec], list[ToolSpec]]:
    """Of these, the essential ones and the further ones."""
    essential, further = (
        [_spec(specs[name], short) for name, short in table.items() if name in specs]
        for table in (_ESSENTIAL, _FURTHER)
    )
    return essential, further


def _spec(whole: ToolSpec, short: _Short) -> ToolSpec:
    required = short.required.split()
    properties = {
        name: {"type": whole.schema["properties"][name]["type"]}
        for name in (*required, *short.optional.split())
    }
    schema = {"type": "object", "properties": properties, "required": required}
    return ToolSpec(whole.name, short.description, schema)
