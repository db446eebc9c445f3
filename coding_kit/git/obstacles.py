"""The files that a git command may not write, and the refusal that names them."""

import os
from collections.abc import Sequence

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.git.command import GitCommand
from coding_kit.git.forecast import Write
from coding_kit.git.hidden_files import Secrets, workspace_name
from coding_kit.git.repository import Repository
from coding_kit.journal.notices import short_list
from coding_kit.sandbox.policy import Policy, within
from coding_kit.workspace.project import Folder
from coding_kit.workspace.rules import Patterns

_OUTSIDE = "outside the workspace"
_HIDDEN = "hidden, and may hold secrets that no commit has"
_NEVER_WRITTEN = "never written, since other programs run or obey it unasked"
_TOO_BIG = "too big to keep a copy of"
_GIT_CONTROL = "one of git's own hooks or settings"
_GRANTS = {_NEVER_WRITTEN: "edit", _TOO_BIG: "write"}


class Obstacles:
    def __init__(
        self,
        ws: Folder,
        repository: Repository,
        secrets: Secrets,
        policy: Policy | None,
        too_big: Sequence[str],
    ) -> None:
        """Without a policy, nothing confines git."""
        self._ws, self._repository, self._secrets = ws, repository, secrets
        self._policy, self._too_big = policy, too_big
        self._unlocked: set[str] = set()

    def unlock_granted(self, writes: Sequence[Write]) -> None:
        """Where the owner lets the tools write a never-written path, git may too."""
        if not self._policy:
            return
        for name in self._among(writes).get(_NEVER_WRITTEN, ()):
            if self._ws.project.rules.tools_may_write(self._shown(name)):
                path = str(self._repository.top / name)
                self._policy.locked[:] = [
                    top for top in self._policy.locked if not within(path, top)
                ]
                self._unlocked.add(name)

    def refuse(
        self, command: GitCommand, writes: Sequence[Write], enters_index: Sequence[Write]
    ) -> None:
        found = self._among(writes, is_move=command.name == "mv")
        # A hidden file is masked only while git does not track it.
        hidden = self._among(enters_index).get(_HIDDEN)
        if hidden:
            found.setdefault(_HIDDEN, hidden)
        if not found:
            return
        # What no grant lifts comes first.
        reason = min(found, key=lambda reason: reason in _GRANTS)
        names = sorted({self._shown(name) for name in found[reason]})
        text = (
            f"Nothing was changed: git {command.name} would write what is {reason}: "
            f"{short_list(names)}."
        )
        if command.subcommand in ("stash", "restore") and command.name not in (
            "stash pop",
            "stash apply",
        ):
            text += " With paths after `--`, it takes only those."
        if reason not in _GRANTS:
            raise Refusal(f"{text} The owner can run the command.")
        raise Refusal(text, wanted=Grant(_GRANTS[reason], names[0]))

    def refuse_hidden_conflict(self, command: GitCommand) -> None:
        """Git would stage its conflict markers, or whatever the owner has typed there since."""
        if not self._secrets.conflicted or not command.writes:
            return
        if not command.has("--abort", "--skip", "--quit"):
            names = short_list([*map(self._shown, self._secrets.conflicted)])
            raise Refusal(
                f"There is a merge conflict in what is hidden: {names}. The owner can resolve and "
                "stage it; `--abort` gives up the merge, rebase or pick."
            )

    def read_only_among(self, writes: Sequence[Write]) -> list[str]:
        found = self._among(writes)
        return [
            name for why in (_NEVER_WRITTEN, _TOO_BIG, _GIT_CONTROL) for name in found.get(why, ())
        ]

    def _shown(self, name: str) -> str:
        return self._ws.project.relative(self._repository.top / name)

    def _among(self, writes: Sequence[Write], *, is_move: bool = False) -> dict[str, list[str]]:
        if not writes:
            return {}
        ws, policy = self._ws, self._policy
        too_big = Patterns((), self._too_big)
        guarded = [*policy.locked, *policy.masked] if policy else []
        inside = [
            os.path.relpath(p, ws.root) for p in guarded if p.startswith(f"{ws.root}{os.sep}")
        ]
        locked = Patterns((), inside)
        holders = {os.path.relpath(path, ws.root) for path in policy.pinned()} if policy else set()

        found: dict[str, list[str]] = {}
        for write in writes:
            path = self._repository.top / write.name
            name = workspace_name(ws, self._repository, write.name)
            is_secret = ws.rules.is_hidden(name) and (
                is_move
                or (os.path.lexists(path) and not self._secrets.is_safe_to_replace(write.name))
            )
            if is_secret:
                reason = _HIDDEN
            elif not path.is_relative_to(ws.root):
                reason = _OUTSIDE if policy else ""
            elif policy and ws.rules.is_protected(name) and write.name not in self._unlocked:
                reason = _NEVER_WRITTEN
            elif too_big.match(name):
                reason = _TOO_BIG
            elif locked.match(name):
                reason = _GIT_CONTROL
            elif name in holders and not is_move and not write.is_submodule:
                reason = "a folder that holds hidden or read-only files"
            else:
                reason = ""
            if reason:
                found.setdefault(reason, []).append(write.name)
        return found
