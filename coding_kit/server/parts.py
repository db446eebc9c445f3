"""Builds the parts that work on one workspace, and hands each what it needs."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message
from coding_kit.base.tables import Tables
from coding_kit.commands import running
from coding_kit.git import Git
from coding_kit.grants import SetAside
from coding_kit.programs.toolchains import Programs
from coding_kit.server.call import Call
from coding_kit.server.idle import Idle
from coding_kit.workspace import identity
from coding_kit.workspace.project import Project
from coding_kit.workspace.seen import Seen

if TYPE_CHECKING:
    from coding_kit.commands.recorder import Recorder
    from coding_kit.commands.runner import Commands
    from coding_kit.editing.editor import Editor
    from coding_kit.finding.finder import Finder
    from coding_kit.journal.journal import Journal
    from coding_kit.journal.tasks import Tasks
    from coding_kit.language_servers.questions import Questions
    from coding_kit.pages.viewer import Viewer
    from coding_kit.sandbox.known_secrets import KnownSecrets
    from coding_kit.sandbox.sandbox import Sandbox
    from coding_kit.server.activity import Activity
    from coding_kit.server.questions import Questions as OwnersQuestions
    from coding_kit.undo import History

T = TypeVar("T")


class _on_first_use(cached_property[T]):
    """Parallel calls get the same object."""

    def __get__(self, parts: Parts, owner: Any = None) -> T:  # type: ignore[override]
        with parts._building:
            return super().__get__(parts, owner)


class Parts:
    """The larger parts are imported on first use, so that start-up pays for none."""

    def __init__(self, workspace: Project, tables: Tables) -> None:
        self.workspace = workspace
        self.programs = Programs(workspace, tables.programs)
        self.git = Git(workspace.main, self.programs)
        self.seen, self.idle = Seen(), Idle()
        # What was found out before a call, for its reply.
        self._notes: list[str] = []
        self._is_claimed = False
        self._tables = tables
        self._building = threading.RLock()

    @_on_first_use
    def activity(self) -> Activity:
        from coding_kit.server.activity import Activity

        return Activity(self.workspace.state_dir)

    @_on_first_use
    def journal(self) -> Journal:
        from coding_kit.journal.journal import Journal

        return Journal(self.workspace, self.seen)

    @_on_first_use
    def tasks(self) -> Tasks:
        from coding_kit.journal.tasks import Tasks

        return Tasks(self.journal)

    def editor(self, call: Call) -> Editor:
        from coding_kit.editing.editor import Editor

        return Editor(self.workspace, self.journal, self.seen, call.approval, call.task)

    @_on_first_use
    def finder(self) -> Finder:
        from coding_kit.finding.finder import Finder

        return Finder(self.workspace, self.git, self._tables.ignored)

    @_on_first_use
    def sandbox(self) -> Sandbox:
        from coding_kit.sandbox.sandbox import Sandbox

        secrets, tables = self.secrets, self._tables.sandbox
        return Sandbox(self.workspace, self.programs, self.git, self.finder, secrets, tables)

    @_on_first_use
    def secrets(self) -> KnownSecrets:
        from coding_kit.sandbox.known_secrets import KnownSecrets

        return KnownSecrets(self.workspace, self._tables.sandbox)

    @_on_first_use
    def history(self) -> History:
        from coding_kit.undo import History

        return History(self.workspace, self.journal, self.git)

    @_on_first_use
    def recorder(self) -> Recorder:
        from coding_kit.commands.recorder import Recorder

        return Recorder(self.workspace, self.journal, self.finder, self._tables.rebuildable)

    @_on_first_use
    def commands(self) -> Commands:
        from coding_kit.commands.runner import Commands

        others = self.tasks, self.secrets, self.activity.record_hosts
        return Commands(self.workspace, self.programs, self.sandbox, self.recorder, *others)

    @_on_first_use
    def language_servers(self) -> Questions:
        from coding_kit.language_servers.questions import Questions
        from coding_kit.language_servers.servers import Servers

        tables = self._tables.language_servers
        servers = Servers(self.workspace, self.programs, self.sandbox, tables)
        return Questions(self.workspace, self.finder, servers)

    @_on_first_use
    def pages(self) -> Viewer:
        from coding_kit.pages.viewer import Viewer

        browsers = self._tables.browsers
        return Viewer(
            self.workspace,
            self.programs,
            self.sandbox,
            self.finder,
            browsers,
            lambda: self.commands.jobs,
        )

    @_on_first_use
    def questions(self) -> OwnersQuestions:
        from coding_kit.server.questions import Questions

        return Questions(self.workspace)

    def reopened(self) -> Parts:
        """New parts, for the folder that has taken this one's place."""
        return Parts(self.workspace.reopened(), self._tables)

    def recover(self) -> None:
        """Finish the change, and record the command, of a server that died. Never fails."""
        self.journal.recover()
        if self.journal.awaits_git():
            self._notes += map(str, self.history.recover())
        if running.abandoned_keys(self.workspace.state_dir) or SetAside(self.workspace).has_news():
            self._notes += self.recorder.recover()

    def prepare(self) -> None:
        """Before each call."""
        with refusing(Message("call.open_moved")):
            if self.workspace.disk.was_replaced():
                raise Refusal.of("call.replaced")
        if not self._is_claimed:
            # From now on the history follows this folder, and no other that is made at its path.
            self._is_claimed = True
            identity.claim(self.workspace.state_dir, self.workspace.root)
        self.recover()
        self.secrets.learn()
        if sys.platform == "win32":
            # The level goes by the project's toolchains, so a model must not add one first.
            with suppress(Refusal):
                _ = self.sandbox.choice

    def keep_notes(self, notes: Sequence[str]) -> None:
        """Of a reply that is not sent, for the next."""
        self._notes += notes

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        if "commands" in vars(self):
            notes += self.commands.restart_notes()
        return notes + self.journal.take_warnings()

    async def close(self) -> None:
        """End every running command, then close the stores."""
        # First, since a job may be waiting for an answer.
        await self.questions.close()
        await asyncio.to_thread(self.idle.close)
        # The watches are given back now, and not at some later garbage collection.
        self.workspace.main.tree.watched = dict
        if "commands" in vars(self):
            await self.commands.close()
        for name in ("pages", "language_servers", "journal", "activity"):
            if name in vars(self):
                vars(self)[name].close()
