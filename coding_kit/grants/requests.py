"""The refusals that wait for a grant, for the owner to see. A record here grants nothing."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.file_locks import sole_writer
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message, verbatim
from coding_kit.base.replies import clip, valid_unicode
from coding_kit.base.stores import read_record, write_record
from coding_kit.grants import checks
from coding_kit.grants.set_aside import SetAside
from coding_kit.workspace.project import Project

# Format 1 held each reason as English.
_FORMAT = 2
_NAME = "waiting.json"
_MOST = 20
_REASON_CHARS = 300


@dataclass(frozen=True)
class Request:
    grant: Grant
    # What the model was told. It can hold names that the model chose.
    reason: Message
    # When it was last refused, and how often in all.
    time: float
    count: int


def offer(project: Project, reason: Message, wanted: Grant | None) -> str:
    """A note that ends with the grant's line, which then waits. Without a grant, the reason."""
    grant = wanted and checks.grantable(project, wanted)
    if not grant:
        return str(reason)
    add_request(project, grant, reason)
    return f"{reason} {grant.offer}"


def add_request(project: Project, wanted: Grant, reason: Message) -> None:
    """Never fails. What the owner could not grant is left out, and so is every secret."""
    if project.masked(wanted.value) != wanted.value:
        return
    reason = reason.for_storing(project.masked)
    with suppress(Refusal), sole_writer(requests_path(project)):
        grant, before = checks.checked(project, wanted), stored_requests(project)
        count = 1 + sum(request.count for request in before if request.grant == grant)
        reason = reason.with_texts(lambda text: clip(valid_unicode(text), _REASON_CHARS))
        others = [request for request in before if request.grant != grant]
        _write(project, [Request(grant, reason, time.time(), count), *others][:_MOST])


def remove_request(project: Project, grant: Grant) -> bool:
    """Gives whether it was waiting."""
    if all(request.grant != grant for request in stored_requests(project)):
        return False
    with sole_writer(requests_path(project)):
        _write(project, [request for request in stored_requests(project) if request.grant != grant])
    return True


def stored_requests(project: Project) -> list[Request]:
    """The latest first."""
    requests = []
    try:
        for row in (read_record(requests_path(project), _FORMAT) or {}).get("requests", []):
            said = row["reason"]
            reason = verbatim(said) if isinstance(said, str) else Message.load(said)
            requests.append(Request(Grant(**row["grant"]), reason, row["time"], row["count"]))
    except (TypeError, KeyError, AttributeError):
        raise Refusal.of("store.damaged", path=str(requests_path(project))) from None
    if all(request.grant.kind != "restore" for request in requests):
        return requests
    # `allow edit` may have put it back.
    aside = {each.grant for each in SetAside(project).stored() if not each.is_back}
    return [each for each in requests if each.grant.kind != "restore" or each.grant in aside]


def projects_with_requests(state_dir: Path) -> list[Path]:
    """The folders in which something has waited."""
    found = []
    for file in state_dir.glob(f"workspaces/*/{_NAME}"):
        with suppress(Refusal, KeyError, TypeError):
            found.append(Path((read_record(file, _FORMAT) or {})["project"]))
    return sorted(set(found))


def _write(project: Project, requests: list[Request]) -> None:
    rows = [
        vars(each) | {"grant": vars(each.grant), "reason": each.reason.stored()}
        for each in requests
    ]
    write_record(requests_path(project), _FORMAT, {"project": str(project.root), "requests": rows})


def requests_path(project: Project) -> Path:
    return project.state_dir / _NAME
