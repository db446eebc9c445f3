"""What is too big to keep: the paths that the sandbox locks, and the words for them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from coding_kit import grants
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message, listed
from coding_kit.base.replies import join_limited, printable
from coding_kit.journal import databases
from coding_kit.journal.changes import is_under
from coding_kit.journal.notices import why_unkept
from coding_kit.sandbox.denial_notes import DENIED
from coding_kit.workspace.project import Project

# Each costs a mount, and shares the sandbox's limit with the never-written paths.
_MOST_LOCKS = 100
_DENIED = re.compile(f"read-?only|{DENIED.pattern}", re.IGNORECASE)


def paths_to_lock(project: Project, not_kept: Mapping[str, str]) -> dict[str, str]:
    """Names, each with why it is not kept. Where there are too many, folders stand in for files."""
    granted = [path.resolve() for path in project.settings.grants.write]
    reasons = {
        name: reason
        for found, reason in not_kept.items()
        if not any(
            project.path(databases.main_file(found)).is_relative_to(path) for path in granted
        )
        # A write to the log alone would change the database.
        for name in databases.files_of(databases.main_file(found))
        if project.path(name).exists()
    }
    while len(reasons) > _MOST_LOCKS:
        parents = Counter(name.rpartition("/")[0] for name in reasons if "/" in name)
        parents = Counter({parent: n for parent, n in parents.items() if project.split(parent)})
        if not parents:
            break
        # The fullest folder, and of equally full ones the deepest.
        folder = max(parents, key=lambda parent: (parents[parent], parent.count("/")))
        inside = [reasons.pop(name) for name in list(reasons) if is_under(name, folder)]
        reasons[folder] = inside[0]
    return dict(sorted(reasons.items()))


def risk_warning(names: Iterable[str]) -> str:
    shown = join_limited([printable(name) for name in names], 5)
    return f"At risk, as too big to keep and writable by commands at this sandbox level: {shown}"


def likely_cause(project: Project, locked: Mapping[str, str], output: str, *, failed: bool) -> str:
    """Why the command could not write, if its output complains of that; else ""."""
    complaints = "\n".join(line for line in output.split("\n") if _DENIED.search(line))
    words = set(re.findall(r"[^\s/\\'\"`:,]+", complaints))
    named = [name for name in locked if name.rpartition("/")[2] in complaints]
    named = named or [name for name in locked if words.intersection(name.split("/"))]
    if not named and locked:
        # The command may have reached it through a link.
        spelled = set(re.findall(r"[^\s'\"`:,\0]+", complaints))
        reached = {os.path.realpath(project.root / path) for path in spelled}
        named = [name for name in locked if str(project.path(name)) in reached]
    # SQLite does not say which database it could not write.
    if not named and failed and "database" in complaints:
        named = list(locked)
    if not named:
        return ""
    names, why = listed([*map(printable, named)], 3), why_unkept(locked[named[0]])
    reason = Message("denial.likely", cause=Message("denial.too_big", names=names, why=why))
    wanted = Grant("write", str(project.path(databases.main_file(named[0]))))
    return grants.offer(project, reason, wanted)
