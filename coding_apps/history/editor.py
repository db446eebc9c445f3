"""The `editor` command: what an editor's extension tells and asks, as JSON Lines."""

import base64
import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from coding_kit.base.diffs import differing
from coding_kit.base.errors import Refusal
from coding_kit.base.settings import PROGRAM, Parser, config_path_of, state_dir_of
from coding_kit.base.text import LINE
from coding_kit.journal.editor_reports import EditorReports
from coding_kit.undo import merge_marked

_LABELS = "your unsaved edit", "changed on disk"


def main(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    parser = Parser(f"{PROGRAM} editor", "Take an editor's reports of the owner's own edits.")
    hint = "speak JSON Lines on stdin and stdout"
    parser.add_argument("--events", action="store_true", required=True, help=hint)
    parser.parse_args(arguments)
    with closing(EditorReports(state_dir_of(environ))) as reports:
        for line in sys.stdin.buffer:
            try:
                reply = _answer(json.loads(line), reports, environ)
            except (Refusal, OSError, ValueError, RecursionError) as error:
                reply = {"error": str(error)}
            print(json.dumps({"format": 1, **reply}), flush=True)
    return 0


def _answer(given: object, reports: EditorReports, environ: Mapping[str, str]) -> dict[str, Any]:
    match given:
        case {"type": "will_change", "paths": list(paths)}:
            reports.will_change([*map(_absolute, paths)])
        case {"type": "saved", "path": path, "before": str() | None as old, "after": str(new)}:
            before = None if old is None else base64.b64decode(old, validate=True)
            reports.saved(_absolute(path), before, base64.b64decode(new, validate=True))
        case {"type": "created", "path": path}:
            reports.created(_absolute(path))
        case {"type": "deleted", "path": path}:
            reports.deleted(_absolute(path))
        case {"type": "moved", "path": path, "to": to}:
            reports.moved(_absolute(path), _absolute(to))
        case {"type": "merge", "base": str(base), "unsaved": str(unsaved), "disk": str(disk)}:
            return _merge(base, unsaved, disk)
        case {"type": "config"}:
            return {"path": str(config_path_of(environ))}
        case _:
            raise Refusal("That is no known message, or it lacks a field.")
    return {}


def _absolute(path: object) -> str:
    if not (isinstance(path, str) and os.path.isabs(path)):
        raise Refusal("A path must be absolute.")
    return os.path.normpath(path)


def _merge(base: str, unsaved: str, disk: str) -> dict[str, Any]:
    """As edits of the unsaved text, so that the cursor and the selection stay where they are."""
    lines = LINE.findall(unsaved)
    merged, overlaps = merge_marked(LINE.findall(base), lines, LINE.findall(disk), _LABELS)
    edits = [
        {"start": gone.start, "stop": gone.stop, "text": "".join(merged[come.start : come.stop])}
        for gone, come in differing(lines, merged)
    ]
    return {"edits": edits, "overlaps": overlaps}
