"""One panel for each state folder: claim that place, or reach the panel that has it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.stores import private_folder, write_record
from coding_kit.server import running_panel


@dataclass(frozen=True)
class Invitation:
    """A running panel's folder, and two single-use links: for the browser and for a person."""

    port: int
    folder: str
    links: list[str]

    @classmethod
    def of(cls, port: int, folder: str, tickets: list[str]) -> Self:
        return cls(port, folder, [f"http://127.0.0.1:{port}/#ticket={each}" for each in tickets])


class Instance:
    """The system drops the lock with the process, so a killed panel blocks nothing."""

    def __init__(self, place: Path) -> None:
        """`place` is the state folder, or for a panel that serves nothing a project's share."""
        self._place, self._record = place, place / running_panel.RECORD
        self._lock = FileLock(private_folder(place) / "panel.lock", timeout=0, mode=0o600)

    def claim_or_join(self) -> Invitation | None:
        """None if this process is now the panel."""
        deadline = time.monotonic() + running_panel.START_SECONDS
        while time.monotonic() < deadline:
            with refusing(Message("panel.lock", path=self._lock.lock_file)), suppress(Timeout):
                self._lock.acquire()
                self.withdraw()
                return None
            if invitation := self._ask():
                return invitation
            time.sleep(0.1)
        raise Refusal.of("panel.no_answer")

    def publish(self, port: int, token: str) -> None:
        write_record(self._record, running_panel.RECORD_FORMAT, {"port": port, "token": token})

    def withdraw(self) -> None:
        self._record.unlink(missing_ok=True)

    def _ask(self) -> Invitation | None:
        answer = running_panel.post(self._place, "invite", {})
        if not answer or "tickets" not in answer:
            return None
        return Invitation.of(answer["port"], answer["folder"], answer["tickets"])
