"""What was probably meant by a path that does not exist."""

from typing import Literal

from coding_kit.base.messages import Message
from coding_kit.base.replies import printable
from coding_kit.journal.changes import folders_above

PathKind = Literal["file", "folder"]


def likely_meant(missing: str, kind: PathKind | None, files: list[str]) -> Message:
    from rapidfuzz import fuzz, process

    names = [] if kind == "folder" else list(files)
    if kind != "file":
        above = {folder for name in files for folder in folders_above(name)}
        names += [folder for folder in above if not f"/{folder}".endswith("/..")]
    names = [printable(name) for name in names]
    wanted = missing[-200:].lower()
    base = wanted.rpartition("/")[2]
    # The right name in the wrong folder is as common a slip as a typo.
    bases = [name.rpartition("/")[2].lower() for name in names]
    near = process.extract(base, bases, scorer=fuzz.ratio, score_cutoff=70, limit=None)
    ranked = sorted(
        (-score - fuzz.ratio(wanted, names[at].lower()), names[at]) for _, score, at in near
    )
    closest = [name for _, name in ranked[:3]]
    return Message("search.closest", names=closest) if closest else Message("search.by_name")
