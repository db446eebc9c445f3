"""The refusals that wait for a grant, for the owner to see. A record here grants nothing."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from coding_kit.base.allow_lines import Grant
from coding_kit.base.errors import Refusal
from coding_kit.base.file_locks import sole_writer
from coding_kit.base.replies import clip, valid_unicode
from coding_kit.base.stores import read_record, write_record
from coding_kit.workspace import grant_checks, set_aside
from coding_kit.workspace.workspace import Workspace

_FORMAT = 1
_NAME = "waiting.json"
_MOST = 20
_REASON_CHARS = 300


@dataclass(frozen=True)
class Request:
    grant: Grant
    # What the model was told. It can hold names that the model chose.
    reason: str
    # When it was last refused, and how often in all.
    time: float
    count: int


def offer(ws: Workspace, reason: str, wanted: Grant | None) -> str:
    """A note that ends with the grant's line, which then waits. Without a grant, the reason."""
    grant = wanted and grant_checks.grantable(ws, wanted)
    if not grant:
        return reason
    add(ws, grant, reason)
    return f"{reason} {grant.offer}"


def add(ws: Workspace, wanted: Grant, reason: str) -> None:
    """Never fails. What the owner could not grant is left out."""
    with suppress(Refusal), sole_writer(record_path(ws)):
        grant, before = grant_checks.checked(ws, wanted), stored(ws)
        count = 1 + sum(request.count for request in before if request.grant == grant)
        reason = clip(valid_unicode(reason), _REASON_CHARS)
        others = [request for request in before if request.grant != grant]
        _write(ws, [Request(grant, reason, time.time(), count), *others][:_MOST])


def remove(ws: Workspace, grant: Grant) -> bool:
    """Gives whether it was waiting."""
    if all(request.grant != grant for request in stored(ws)):
        return False
    with sole_writer(record_path(ws)):
        _write(ws, [request for request in stored(ws) if request.grant != grant])
    return True


def stored(ws: Workspace) -> list[Request]:
    """The latest first."""
    rows = (read_record(record_path(ws), _FORMAT) or {}).get("requests", [])
    try:
        requests = [Request(**{**row, "grant": Grant(**row["grant"])}) for row in rows]
    except (TypeError, KeyError):
        raise Refusal(
            f"{record_path(ws)} is damaged. Once it is moved away, a new one is made."
        ) from None
    if all(request.grant.kind != "restore" for request in requests):
        return requests
    # `allow edit` may have put it back.
    aside = {each.grant for each in set_aside.stored(ws) if not each.is_back}
    return [each for each in requests if each.grant.kind != "restore" or each.grant in aside]


def projects(state_dir: Path) -> list[Path]:
    """The folders in which something has waited."""
    found = []
    for file in state_dir.glob(f"workspaces/*/{_NAME}"):
        with suppress(Refusal, KeyError, TypeError):
            found.append(Path((read_record(file, _FORMAT) or {})["project"]))
    return sorted(set(found))


def _write(ws: Workspace, requests: list[Request]) -> None:
    rows = [asdict(request) for request in requests]
    write_record(record_path(ws), _FORMAT, {"project": str(ws.root), "requests": rows})


def record_path(ws: Workspace) -> Path:
    return ws.state_dir / _NAME
