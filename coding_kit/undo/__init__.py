"""Taking changes back, and their net effect for the owner's review. `History` is the way in."""

from coding_kit.undo.comparing import NetFile
from coding_kit.undo.history import History, LineCounts, NetEffect, UndoPreview
from coding_kit.undo.hunks import endings_in, has_hunks_to_undo, hunks_of, undo_hunk, version_of
from coding_kit.undo.merging import merge_marked
from coding_kit.undo.planner import UndoRequest
from coding_kit.undo.whole_tasks import to_take_back

__all__ = [
    "History",
    "LineCounts",
    "NetEffect",
    "NetFile",
    "UndoPreview",
    "UndoRequest",
    "merge_marked",
    "to_take_back",
]
__all__ += ["endings_in", "has_hunks_to_undo", "hunks_of", "undo_hunk", "version_of"]
