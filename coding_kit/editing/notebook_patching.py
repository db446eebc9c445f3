"""One edit of a notebook: in a cell's source, or else in JSON that the search quotes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from coding_kit.base.errors import Refusal
from coding_kit.editing.patching import NoMatch, Patched
from coding_kit.structure.notebooks import BREAK, Notebook


def patch_notebook(
    name: str, raw: str, notebook: Notebook, search: str, patch: Callable[[str], Patched]
) -> Patched:
    """`patch` applies the edit to a text."""
    try:
        patched = patch(notebook.text)
    except Refusal as error:
        # Plain words could match an output, which is never what an edit of a cell means.
        if isinstance(error, NoMatch) and ('"' in search or "\\" in search):
            with suppress(NoMatch):
                return _still_a_notebook(name, patch(raw))
        error.quote = notebook.labelled(error.quote)
        raise
    if patched.text.count(BREAK) != len(notebook.cells) or BREAK in search:
        raise Refusal.of("notebook.across_cells", name=name)
    return replace(patched, text=notebook.with_text(patched.text))


def _still_a_notebook(name: str, patched: Patched) -> Patched:
    try:
        Notebook(patched.text)
    except Refusal as error:
        raise Refusal.of("notebook.spoils", name=name, why=error.reason) from None
    return replace(patched, notes=[*patched.notes, "Matched in the JSON, not in a cell."])
