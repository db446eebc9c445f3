"""Which grants the owner may be asked for in place, and which were declined a short while ago."""

import re
import time
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from coding_kit.base import hosts, limits
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.stores import read_record, write_record
from coding_kit.grants import checks
from coding_kit.workspace.other_folders import is_outside
from coding_kit.workspace.project import Project

_FORMAT = 1
# Short enough to be shown whole, with no wildcard, and nothing that any toolkit reads as markup.
_PLAIN = re.compile(r"[\w./:@+=,() -]{0,120}")
# Blanks, and letters that look like them, could push the rest of a name onto a line of its own.
_PADDING = re.compile("  |[\u115f\u1160\u3164\uffa0]")
_RIGHT_TO_LEFT = {"R", "AL", "AN"}


@dataclass(frozen=True)
class NeverAsked:
    """The grants of commands that open more than a question can say."""

    # Those that hold one of these words.
    words: Collection[str]
    # Those for the whole of one of these.
    programs: Collection[str]


def askable(project: Project, wanted: Grant, never: NeverAsked) -> Grant | None:
    """The grant to ask for, if `wanted` opens no secret, no port and no path outside."""
    # Otherwise a yes would count only from the next start.
    if not project.settings.follows_config or not _reads_as_it_is(wanted.value):
        return None
    if project.masked(wanted.value) != wanted.value:
        return None
    if wanted.kind == "edit":
        name = wanted.value.removeprefix("./")
        # Whoever may edit the list can read all that it withholds.
        is_list = name.rpartition("/")[2].lower() == project.withholding_list
        if is_list or is_outside(name) or project.rules.is_hidden(name):
            return None
        return checks.for_name(project, "edit", name)
    if wanted.kind == "host":
        is_outside_host = hosts.split(wanted.value)[0] not in hosts.own_addresses()
        return checks.grantable(project, wanted) if is_outside_host else None
    if wanted.kind not in ("installs", "command"):
        return None
    words = [Path(word).stem.lower() for word in wanted.value.split()]
    if any(word in never.words for word in words) or " ".join(words) in never.programs:
        return None
    return checks.grantable(project, wanted)


def _reads_as_it_is(value: str) -> bool:
    in_order = _RIGHT_TO_LEFT.isdisjoint(map(unicodedata.bidirectional, value))
    return bool(_PLAIN.fullmatch(value)) and in_order and not _PADDING.search(value)


def is_declined(project: Project, grant: Grant) -> bool:
    return str(grant).casefold() in _declined(project)


def decline(project: Project, grant: Grant) -> None:
    """Only whoever shows the one question calls this, so it needs no lock."""
    times = _declined(project) | {str(grant).casefold(): time.time()}
    write_record(project.state_dir / "declined.json", _FORMAT, {"times": times})


def _declined(project: Project) -> dict[str, float]:
    with suppress(Refusal, KeyError, TypeError, AttributeError):
        times = (read_record(project.state_dir / "declined.json", _FORMAT) or {})["times"]
        now = time.time()
        return {name: at for name, at in times.items() if abs(now - at) < limits.DECLINED_SECONDS}
    return {}
