"""Who is asked what: the approval mode, a question about a call, and one about a grant."""

import asyncio
from dataclasses import dataclass, field, replace

from coding_apps.chat.events import Approval, Ask, Decision, Emit, Notice
from coding_apps.chat.keys import Keys
from coding_kit import grants
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.grants import Request
from coding_kit.workspace.project import Project

_NOBODY_TO_ASK = (
    "Declined, and nothing was done: this call needs approval, and there is nobody to ask in this "
    "run. The user can allow such calls with --approval-mode."
)


class Declined(Refusal):
    pass


@dataclass
class Approvals:
    mode: str
    keys: Keys
    emit: Emit
    # None where there is never anybody to ask.
    asker: Ask | None
    # A program that says yes to every question must not make lasting grants unawares.
    asks_for_grants: bool = False
    _refused_grants: set[Grant] = field(default_factory=set)

    async def ask(self, question: Approval) -> Decision | None:
        clean = replace(question, preview=self.keys.clean(question.preview))
        return await self.asker(clean) if self.asker else None

    async def require(self, question: Approval) -> None:
        decision = await self.ask(question)
        if decision is None:
            raise Declined(_NOBODY_TO_ASK)
        if not decision.approved:
            raise Declined(f"The user declined this call, and nothing was done.{_said(decision)}")

    async def offer_grants(
        self, id: str, project: Project, since: float
    ) -> tuple[list[Grant], list[str]]:
        """Ask for what was wanted since then. Gives the grants made, and notes on the others."""
        if not self.asks_for_grants or self.mode == "yolo":
            return [], []
        made, notes = [], []
        for request in await asyncio.to_thread(_wanted_since, project, since):
            grant = request.grant
            if grant in self._refused_grants:
                notes.append(f"The user has declined to allow {grant}.")
            elif decision := await self.ask(_grant_question(id, request)):
                if not decision.approved:
                    self._refused_grants.add(grant)
                    await asyncio.to_thread(grants.dismiss, project, grant)
                    notes.append(f"The user declined to allow {grant}.{_said(decision)}")
                elif await self._grant(grant, project):
                    made.append(grant)
        return made, notes

    async def _grant(self, grant: Grant, project: Project) -> bool:
        try:
            await asyncio.to_thread(grants.grant, project, grant)
        except Refusal as error:
            self.emit(Notice(str(error)))
            return False
        self.emit(Notice(f"Allowed for this project: {grant}"))
        return True


def _wanted_since(project: Project, since: float) -> list[Request]:
    try:
        return [request for request in reversed(grants.waiting(project)) if request.time >= since]
    except Refusal:
        return []


def _grant_question(id: str, request: Request) -> Approval:
    grant = request.grant
    rows = [f"allow {grant}", str(grants.meaning(grant)), f"The model was told: {request.reason}"]
    warning = "It lasts, for every client of this project, until `allow --remove` withdraws it."
    warning = "" if grant.kind == "restore" else warning
    return Approval(id, "allow", "text", "\n".join(rows), warning, str(grant))


def _said(decision: Decision) -> str:
    return f" They said: {decision.reason}" if decision.reason else ""
