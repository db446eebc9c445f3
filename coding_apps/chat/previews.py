"""What a person is shown of a change or a command before saying yes."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from coding_kit.base.replies import count, printable
from coding_kit.base.text import split_lines
from coding_kit.journal.change_text import DiffItem, FileDiff
from coding_kit.journal.changes import Step
from coding_kit.journal.holding import Held

# These write no text of the model's own, and may touch thousands of files.
_SHOWN_BY_NAME = ("copy_file", "delete_directory")
_MOST_NAMES = 200
_MOST_DELETED_LINES = 40
# The journal words what has happened, and a question is about what would.
_WOULD = {
    "difference.moved": "Move {old} to {new}",
    "difference.new_folder": "Create the folder {name}",
    "difference.folder_gone": "Remove the folder {name}",
}


def of_arguments(arguments: Mapping[str, Any]) -> str:
    return json.dumps(arguments, indent=2, ensure_ascii=False)


def of_commands(checked: Mapping[str, Any]) -> str:
    """Every command, one a line, then the other arguments."""
    rows = [checked["command"], *(f"then: {command}" for command in checked.get("then") or ())]
    shown = ("command", "then", "edits")
    others = {name: value for name, value in checked.items() if name not in shown}
    return "\n".join([*rows, *(f"{name}: {value}" for name, value in others.items())])


def of_change(tool: str, held: Held) -> str:
    return _by_name(held.steps) if tool in _SHOWN_BY_NAME else of_differences(held.differences)


def changed_lines(held: Held) -> list[str]:
    """The diff without its line numbers. Empty unless it only edits texts, and so says all."""
    rows = []
    for item in held.differences:
        if not isinstance(item, FileDiff) or None in (item.old, item.new):
            return []
        rows += [item.name, *(row for row in item.hunk_lines() if row[0] != "@")]
    return rows


def of_differences(differences: Iterable[DiffItem]) -> str:
    """Nobody should approve text that was cut, so only a deleted file's lines ever are."""
    return "\n".join(row for item in differences for row in _rows(item))


def _rows(item: DiffItem) -> Iterator[str]:
    if not isinstance(item, FileDiff):
        yield _WOULD[item.kind].format_map(item.fields) if item.kind in _WOULD else str(item)
    elif item.old is None:
        yield f"Create {item.name}"
        yield from (f"+{line}" for line in split_lines(item.new or ""))
    elif item.new is None:
        lines = split_lines(item.old)
        yield f"Delete {item.name}"
        yield from (f"-{line}" for line in lines[:_MOST_DELETED_LINES])
        if len(lines) > _MOST_DELETED_LINES:
            yield f"… and {count(len(lines) - _MOST_DELETED_LINES, 'more line')}"
    else:
        yield f"Change {item.name}"
        yield from item.hunk_lines()


def _by_name(steps: Sequence[Step]) -> str:
    files = sum(not step.on_folder for step in steps)
    verb, mark = ("Create", "+") if steps[0].after else ("Delete", "-")
    names = sorted(printable(step.name) + "/" * step.on_folder for step in steps)
    rows = [f"{verb} {count(files, 'file')} and {count(len(steps) - files, 'folder')}"]
    rows += [mark + name for name in names[:_MOST_NAMES]]
    if len(names) > _MOST_NAMES:
        rows.append(f"… and {len(names) - _MOST_NAMES:,} more")
    return "\n".join(rows)
