"""For the page: what the owner has allowed this project, and the refusals that wait for that."""

from dataclasses import asdict
from typing import Any

from coding_kit import grants
from coding_kit.base.grant import Grant
from coding_kit.base.replies import printable
from coding_kit.server.parts import Parts
from coding_kit.workspace.project import Project


def allow(parts: Parts, grant: Grant) -> None:
    grants.require_level(grant, lambda: parts.sandbox.level)
    grants.grant(parts.workspace, grant)


def waiting(project: Project) -> list[dict[str, Any]]:
    return [
        _row(request.grant)
        | {"reason": request.reason, "time": request.time, "count": request.count}
        for request in grants.waiting(project)
    ]


def allowed(project: Project) -> list[dict[str, Any]]:
    return [
        _row(given.grant) | {"everywhere": given.everywhere} for given in grants.granted(project)
    ]


def _row(grant: Grant) -> dict[str, Any]:
    return {
        "grant": asdict(grant),
        "line": printable(f"allow {grant}"),
        "meaning": grants.meaning(grant),
    }
