"""The git side of an execute session: before a turn, after it, and at the close."""

import os
import shlex
import subprocess
from pathlib import Path

from coding_apps.delegate.repository import Repository
from coding_apps.delegate.scanning import Hit, scan
from coding_apps.delegate.sessions import Session, Sessions
from coding_apps.delegate.worktree import Worktree
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import count, join_limited, printable
from coding_kit.base.stores import private_folder
from coding_kit.programs.toolchains import Programs
from coding_kit.workspace.project import Project


class Execution:
    """For the holder of the session's lock. What the reply should say gathers in `notes`."""

    def __init__(
        self, project: Project, programs: Programs, sessions: Sessions, session: Session
    ) -> None:
        self._ws, self._sessions, self._session = project, sessions, session
        self._repository = repository = Repository(programs, session.workspace)
        path = sessions.worktree(session).parent.resolve() / session.id
        index = private_folder(sessions.folder(session)).resolve() / "index"
        self._worktree = Worktree(
            repository, path, index, session.branch, sessions.lock("worktrees")
        )
        self._prefix = session.workspace.relative_to(repository.top)
        self.cwd = path / self._prefix
        self.notes: list[str] = []
        # Why nothing was committed, if that is so.
        self.blocked = ""
        # Until `finish` has looked, the worktree may hold work.
        self.untouched = False
        self._ignored_before: set[str] = set()

    def begin(self) -> None:
        if self._session.tip:
            self._resume()
            self._ignored_before = set(self._worktree.ignored())
        else:
            self._create()
        self._worktree.set_branch(self._session.tip)
        self.cwd.mkdir(parents=True, exist_ok=True)

    def finish(self, message: str, known_secrets: tuple[str, ...]) -> None:
        """Commit what the worktree holds, unless something blocks that."""
        session, worktree = self._session, self._worktree
        self._repository.reread_config()
        if not (in_use := worktree.branch_is_in_use):
            self._set_own_commits_aside()
        changes = worktree.changes(session.tip)
        hits = scan(worktree, session.tip, changes.written, known_secrets, self._ws.main.rules)
        if blocking := [hit for hit in hits if hit.blocks]:
            self._block(f"The scan found {join_limited(blocking, 30)}")
        elif in_use:
            self._block(f"{session.branch} is checked out elsewhere, and stays as it is")
        else:
            self._commit(worktree.stage(changes), message, hits)
        worktree.settle(session.tip)
        ignored = [name for name in worktree.ignored() if name not in self._ignored_before]
        left = changes.names or changes.nested or ignored
        self.untouched = session.tip == session.base and not left
        if ignored:
            self.notes.append(f"Left out, as git ignores them: {listed(ignored)}")
        if changes.nested:
            self.notes.append(f"Left out, as repositories of their own: {listed(changes.nested)}")
        if session.tip != session.base and not self.blocked:
            self._summarise()

    def discard(self) -> None:
        """Take away a worktree and branch in which nothing was done."""
        self._worktree.remove()
        if self._session.base:
            self._worktree.delete_branch(self._session.base)

    def review(self) -> list[str]:
        """What only the worktree holds, once the branch is rid of a cut-off turn's commits."""
        session, worktree = self._session, self._worktree
        if session.status == "interrupted" and worktree.is_on_branch:
            self._set_own_commits_aside()
            worktree.changes(session.tip)
            worktree.settle(session.tip)
        if (found := worktree.branch_tip or session.tip) != session.tip:
            self.notes.append("The branch has moved since the last scanned commit")
        changes = worktree.changes(found)
        ignored = [f"{name} (ignored)" for name in worktree.ignored()]
        return [*changes.names, *changes.nested, *ignored]

    def remove_worktree(self) -> None:
        self._worktree.remove()

    def _create(self) -> None:
        session, repository = self._session, self._repository
        if not (base := repository.resolve("HEAD^{commit}")):
            raise Refusal("The repository has no commit yet, and a worktree starts from one.")
        if self._prefix.parts and not repository.resolve(f"{base}:{self._prefix.as_posix()}"):
            raise Refusal("No file of the workspace is committed yet, so a worktree would lack it.")
        if self._worktree.path.is_relative_to(repository.top):
            raise Refusal(
                "The state folder is inside the repository, and a worktree must be outside. "
                "The owner can name another in MCP_STATE_DIR."
            )
        private_folder(self._worktree.path.parent)
        self._worktree.create(base)
        session.base = session.tip = base
        self._sessions.save(session)
        if missing := repository.uncommitted(session.workspace):
            self.notes.append(
                f"The worktree starts at {base[:8]} and lacks the uncommitted work in "
                + listed(missing)
            )

    def _resume(self) -> None:
        session, worktree = self._session, self._worktree
        if worktree.branch_is_in_use:
            raise Refusal(
                f"{session.branch} is checked out, and a turn would change that checkout. "
                "The session can go on once it is switched to another branch."
            )
        found = worktree.branch_tip
        if found not in (None, session.tip):
            if worktree.is_on_branch:
                # Between turns this is the owner's review. In a turn cut off, it was the agent.
                if session.status == "interrupted":
                    self._set_own_commits_aside()
                else:
                    session.tip = found
            elif (
                self._repository.text_or_none("merge-base", "--is-ancestor", found, session.tip)
                is None
            ):
                raise Refusal(
                    f"{session.branch} has commits that were not made in this session's worktree, "
                    "and a turn would undo them. A call without session_id starts a new session."
                )
        worktree.changes(session.tip)
        worktree.settle(session.tip)

    def _set_own_commits_aside(self) -> None:
        tip, worktree = self._session.tip, self._worktree
        found = {worktree.head, worktree.branch_tip}
        if moved := sorted(commit[:8] for commit in found if commit and commit != tip):
            self.notes.append(
                f"The agent committed or switched branch itself ({join_limited(moved)}). "
                f"Only the files that it left count; no commit of its own is on "
                f"{self._session.branch}"
            )
        worktree.set_branch(tip)

    def _block(self, reason: str) -> None:
        self.blocked = (
            f"Nothing was committed. {reason}. The work stays for review in "
            f"{printable(str(self._worktree.path))}; another turn of this session tries again."
        )

    def _commit(self, tree: str, message: str, guesses: list[Hit]) -> None:
        session = self._session
        if tree == self._repository.resolve(f"{session.tip}^{{tree}}"):
            self.notes.append("Nothing to commit in this turn")
            return
        name = f"{session.agent} (mcp-coding-agent)"
        session.tip = self._repository.commit(tree, session.tip, message, name)
        # In this order, a kill in between leaves the branch behind, which the next turn mends.
        self._sessions.save(session)
        self._worktree.set_branch(session.tip)
        self.notes.append(f"Committed {session.tip[:8]} to {session.branch}")
        if guesses:
            self.notes.append(f"Committed, but worth a look: {join_limited(guesses)}")

    def _summarise(self) -> None:
        session, top = self._session, self._repository.top
        rows = self._repository.line_counts(session.base, session.tip)
        files = [
            f"{printable(name)} " + ("(binary)" if plus == "-" else f"+{plus} -{minus}")
            for plus, minus, name in rows
        ]
        self.notes.append(f"The branch changes {count(len(rows), 'file')}: {join_limited(files)}")
        names = [name for _, _, name in rows]
        if outside := [name for name in names if not Path(name).is_relative_to(self._prefix)]:
            self.notes.append(f"Outside the workspace: {listed(outside)}")
        if unasked := [name for name in names if self._ws.rules.is_protected(name)]:
            self.notes.append(f"Protected, or run by other programs unasked: {listed(unasked)}")
        quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
        git = "git" if self._ws.root.is_relative_to(top) else quoted(["git", "-C", str(top)])
        self.notes.append(
            f"`{git} diff {session.base[:8]} {session.branch}` shows it, and "
            f"`{git} merge {session.branch}` takes it. The worktree is "
            + printable(str(self._worktree.path))
        )


def listed(names: list[str]) -> str:
    return join_limited([printable(name) for name in names])
