"""The files that a git command may not write, and the refusal that names them."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coding_kit.base.access import Access, within
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message, sentences
from coding_kit.git.arguments import GitCommand
from coding_kit.git.forecast import Write
from coding_kit.git.hidden_files import Secrets
from coding_kit.git.repository import Repository
from coding_kit.journal.notices import short_list
from coding_kit.workspace.rules import Patterns

# The kind of grant that lifts an obstacle.
_GRANTS = {"never_written": "edit", "too_big": "write"}
_READ_ONLY = (*_GRANTS, "git_control")


@dataclass(frozen=True)
class Obstacles:
    repository: Repository
    secrets: Secrets
    # None if nothing confines git.
    access: Access | None
    too_big: Sequence[Path]
    granted: Collection[str] = ()

    def check(
        self, command: GitCommand, writes: Sequence[Write], enters_index: Sequence[Write]
    ) -> Access:
        """Raises Refusal. Unlocks the never-written paths that the owner lets the tools write."""
        may_write = self.repository.git.folder.project.rules.tools_may_write
        names = self._among(writes).get("never_written", ())
        granted = {name for name in names if may_write(self._shown(name))}
        paths = [str(self.repository.top / name) for name in granted]
        locked = self.access.locked if self.access else ()
        piece = Access(unlocked={top for top in locked for path in paths if within(path, top)})
        left = replace(self, access=self.access and self.access + piece, granted=granted)
        found = left._among(writes, is_move=command.name == "mv")
        # A hidden file is masked only while git does not track it.
        if hidden := left._among(enters_index).get("hidden"):
            found.setdefault("hidden", hidden)
        if not found:
            return piece
        # What no grant lifts comes first.
        why = min(found, key=lambda why: why in _GRANTS)
        names, what = sorted({*map(self._shown, found[why])}), Message(f"git_run.is_{why}")
        is_unstash = command.name in ("stash pop", "stash apply")
        takes_paths = command.subcommand in ("stash", "restore") and not is_unstash
        shown = short_list(names)
        reason = sentences(
            Message("git_run.would_write", command=command.name, what=what, names=shown),
            Message("git_run.takes_paths") if takes_paths else None,
            None if why in _GRANTS else Message("git_run.owner_can_run"),
        )
        raise Refusal(reason, wanted=Grant(_GRANTS[why], names[0]) if why in _GRANTS else None)

    def refuse_hidden_conflict(self, command: GitCommand) -> None:
        """Git would stage its conflict markers, or whatever the owner has typed there since."""
        gives_up = command.has("--abort", "--skip", "--quit")
        if self.secrets.conflicted and command.writes and not gives_up:
            names = short_list([*map(self._shown, self.secrets.conflicted)])
            raise Refusal.of("git_run.hidden_conflict", names=names)

    def read_only_among(self, writes: Sequence[Write]) -> list[str]:
        found = self._among(writes)
        return [name for why in _READ_ONLY for name in found.get(why, ())]

    def _shown(self, name: str) -> str:
        return self.repository.git.folder.project.relative(self.repository.top / name)

    def _among(self, writes: Sequence[Write], *, is_move: bool = False) -> dict[str, list[str]]:
        """The names, by why each is an obstacle."""
        if not writes:
            return {}
        folder, access = self.repository.git.folder, self.access

        def inside(paths: Iterable[str]) -> list[str]:
            top = f"{folder.root}{os.sep}"
            return [folder.relative(Path(path)) for path in paths if path.startswith(top)]

        locked = Patterns((), inside([*access.locked, *access.masked] if access else ()))
        too_big = Patterns((), inside(map(str, self.too_big)))
        holders = {*inside(access.pinned() if access else ())}

        found: dict[str, list[str]] = {}
        for write in writes:
            path, why = self.repository.top / write.name, ""
            name = self.repository.name_in_folder(write.name)
            if folder.rules.is_hidden(name) and (
                is_move
                or (os.path.lexists(path) and not self.secrets.is_safe_to_replace(write.name))
            ):
                why = "hidden"
            elif not path.is_relative_to(folder.root):
                why = "outside" if access else ""
            elif access and folder.rules.is_protected(name) and write.name not in self.granted:
                why = "never_written"
            elif too_big.match(name):
                why = "too_big"
            elif locked.match(name):
                why = "git_control"
            elif name in holders and not is_move and not write.is_submodule:
                why = "holder"
            if why:
                found.setdefault(why, []).append(write.name)
        return found
