"""Up to format 3 the journal held English. This gives each of those texts its kind and fields."""

import json
import re
import sqlite3
from typing import Any

# Each gives a kind, for a text that it matches whole. The first that does counts.
_RUN = {"run {command}": "change.run"}
_SUMMARIES = {
    **_RUN,
    **{
        f"{verb} {{names}}": f"change.{verb}"
        for verb in ("patch", "write", "replace", "create", "delete")
    },
    "append to {names}": "change.append",
    **{f"{verb} {{old}} to {{new}}": f"change.{verb}" for verb in ("move", "copy", "rename")},
    "undo {undone}": "change.undo",
    "make room in the journal": "change.make_room",
    "set a damaged journal aside": "change.set_aside",
}
_UNDONE = {
    "part of {undone}": "undo.part_of",
    "{id} ({summary})": "undo.described",
    "{n} changes": "undo.many",
}
_REFS = {
    "in {folder}, {what}": "refs.elsewhere",
    "commit on {name}: {commit}": "refs.commit",
    "the newest stash is now {commit}": "refs.stash",
    "stash {commit} is gone": "refs.stash_gone",
    "{name} was deleted at {commit}": "refs.deleted",
    "{name} was created at {commit}": "refs.created",
    "{name} was moved from {old} to {new}": "refs.moved",
    "switched from {old} to no branch": "refs.detached",
    "switched from {old} to {new}": "refs.switched",
}
_NAMES = {"{items} and {n} more": "common.cut_list", "{items}": "common.list"}
# The fields that hold a message, and the forms of that.
_NESTED = {"summary": _SUMMARIES, "undone": _UNDONE, "what": _REFS, "names": _NAMES}
_REASONS = {
    "too big to keep": "too_big",
    "not a file": "special",
    "too big for the room left on the state folder's disk": "no_room",
    "written to all the while it was copied": "unsteady",
    "still being written": "growing",
    "made by a command": "made",
    "large build output": "large_output",
    "too many files": "too_many",
    "in build output that is too big": "crowded_output",
}
_DETAILS = {
    **{old: f"unkept.{new}" for old, new in _REASONS.items()},
    "unreadable": "unkept.unreadable",
    "the rest of its database was not kept": "unkept.database",
    "git's history is gone, and no copy of it was kept": "unkept.git_history",
    "the journal was full, and dropped the oldest changes before they were reviewed": (
        "unkept.journal_full"
    ),
    "What it changed cannot be undone: the journal was cleared or set aside while it ran": (
        "journal.cleared"
    ),
}
_MARKED = re.compile(r"(.*) \((created|changed|deleted)\)")


def migrate(database: sqlite3.Connection) -> None:
    for number, summary, steps, notices in database.execute(
        "SELECT number, summary, steps, notices FROM changes"
    ).fetchall():
        # If a file's name holds what stands between names, the summary cannot be taken apart.
        forms = _RUN if ", " in steps or " to " in steps else _SUMMARIES
        values = (_message(summary, forms), [*map(_notice, json.loads(notices))])
        update = "UPDATE changes SET summary = ?, notices = ? WHERE number = ?"
        database.execute(update, (*map(json.dumps, values), number))
    for key, text in database.execute("SELECT key, record FROM commands").fetchall():
        record = json.loads(text)
        record["command"] = record.pop("summary").removeprefix("run ")
        record["notices"] = [*map(_notice, record["notices"])]
        database.execute("UPDATE commands SET record = ? WHERE key = ?", (json.dumps(record), key))
    for old, new in _REASONS.items():
        update = "UPDATE snapshot SET entry = replace(entry, :old, :new) WHERE instr(entry, :old)"
        database.execute(update, {"old": old, "new": new})
        # In `unwatched` a reason is a value, and a name is a key.
        update = "UPDATE snapshot_info SET unwatched = replace(unwatched, ?, ?)"
        database.execute(update, (f': "{old}"', f': "{new}"'))


def _message(text: str, forms: dict[str, str]) -> dict[str, Any]:
    """As `Message.stored` gives it."""
    for form, kind in forms.items():
        pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>.*?)", re.escape(form))
        if found := re.fullmatch(pattern.replace("<n>.*?", "<n>[0-9][0-9,]*"), text, re.DOTALL):
            fields = {name: _field(name, value) for name, value in found.groupdict().items()}
            return {"kind": kind, "fields": fields, "english": text}
    return {"kind": "common.verbatim", "fields": {"text": text}, "english": text}


def _field(name: str, text: str) -> object:
    if name in _NESTED:
        return _message(text, _NESTED[name])
    return (
        int(text.replace(",", "")) if name == "n" else text.split(", ") if name == "items" else text
    )


def _notice(old: dict[str, Any]) -> dict[str, Any]:
    kind, names, detail = old["kind"], old["names"], old["detail"]
    new = {"kind": kind, "names": names, "detail": None, "value": "", "verbs": {}}
    if kind in ("taken_back", "left_in_place", "protected"):
        marked = [_MARKED.fullmatch(name) for name in names]
        new["names"] = [each[1] if each else name for name, each in zip(names, marked, strict=True)]
        new["verbs"] = {each[1]: each[2] for each in marked if each}
    if kind in ("taken_back", "output"):
        new["value"] = detail
    elif detail:
        new["detail"] = _message(detail, _REFS if kind == "git" else _DETAILS)
    return new
