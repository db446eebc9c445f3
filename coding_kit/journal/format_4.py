"""Up to format 3 the journal held English. This gives each of those texts its kind and fields."""

import json
import re
import sqlite3
from typing import Any

from coding_kit.base.messages import Message, verbatim

_SUMMARIES = {
    "run (?P<command>.*)": "change.run",
    "(?P<verb>patch|write|replace|create|delete) (?P<names>.*)": "change.{verb}",
    "append to (?P<names>.*)": "change.append",
    "(?P<verb>move|copy|rename) (?P<old>.*?) to (?P<new>.*)": "change.{verb}",
    "undo (?P<what>.*)": "change.undo",
    "make room in the journal": "change.make_room",
    "set a damaged journal aside": "change.set_aside",
}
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
_MARKED = re.compile(r"(.*) \((created|changed|deleted)\)")


def migrate(database: sqlite3.Connection) -> None:
    for number, summary, notices in database.execute(
        "SELECT number, summary, notices FROM changes"
    ).fetchall():
        values = (_summary(summary), [*map(_notice, json.loads(notices))])
        update = "UPDATE changes SET summary = ?, notices = ? WHERE number = ?"
        database.execute(update, (*map(json.dumps, values), number))
    for key, text in database.execute("SELECT key, record FROM commands").fetchall():
        record = json.loads(text)
        record["command"] = record.pop("summary").removeprefix("run ")
        record["notices"] = [*map(_notice, record["notices"])]
        database.execute("UPDATE commands SET record = ? WHERE key = ?", (json.dumps(record), key))
    for old, new in _REASONS.items():
        # In `unwatched` a reason is a value, and a name is a key.
        database.execute("UPDATE snapshot SET entry = replace(entry, ?, ?)", (old, new))
        update = "UPDATE snapshot_info SET unwatched = replace(unwatched, ?, ?)"
        database.execute(update, (f': "{old}"', f': "{new}"'))


def _summary(text: str) -> dict[str, Any]:
    for pattern, kind in _SUMMARIES.items():
        if found := re.fullmatch(pattern, text, re.DOTALL):
            fields = found.groupdict()
            kind = kind.format(verb=fields.pop("verb", ""))
            return {"kind": kind, "fields": fields, "english": text}
    return verbatim(text).stored()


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
        code = _REASONS.get(detail)
        new["detail"] = (Message(f"unkept.{code}") if code else verbatim(detail)).stored()
    return new
