"""Take changes back in one repository: first on paper, then with git's plumbing.

That git is not confined. It reads no working file but through `Git.output`, which starts none of
the repository's programs, and it writes nothing while a link lies on the way.
"""

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import printable
from coding_kit.git import history, state
from coding_kit.git.asking import Git
from coding_kit.git.history import KeepContents, short
from coding_kit.git.repository import Repository, enclosing, is_unlinked
from coding_kit.git.state import HEAD, OPERATION, STASH, State, Values, commit_of, differing, lines
from coding_kit.journal.git_changes import GitChange
from coding_kit.journal.notices import short_list
from coding_kit.workspace.disk import read_small

_REASON = "undo"
# An editor runs `git status` whenever files change, and that holds a lock for a moment.
_LOCK_SECONDS = 3
_Content = Callable[[str], bytes | None]


class GoingBack:
    """Raises Refusal wherever it cannot go on, with the reason as a clause."""

    def __init__(self, git: Git, directory: str, content: _Content) -> None:
        """`content` reads the journal's copy by its digest."""
        project = git.folder.project
        folder, _ = project.split(directory) or (None, "")
        found = folder and folder.is_writable and enclosing(git.of(folder), project.path(directory))
        if not found or not (now := State.read(found)):
            raise Refusal.of("undo_git.unreadable")
        self._repository: Repository = found
        self._now, self._content, self._deadline = now, content, 0.0
        self._entries = state.entries(now.rows)
        # As they will be.
        self._values, self._index = dict(now.values), dict[str, str]()
        self._blobs: dict[str, str] = {}
        self._numbers: list[int] = []
        # The names whose entries stay, as staged or committed since.
        self.left: set[str] = set()

    # ── On paper ──

    def take(self, number: int, change: GitChange, *, with_files: bool) -> None:
        """Newest first. One that is refused leaves the plan as it was.

        `with_files` if it checked files out, which can go back only where HEAD does.
        """
        values = self._values_without(change)
        self._refuse_if_in_use(change, values)
        if remote := history.remote_with(self._repository, change.unpushed):
            raise Refusal.of("undo_git.pushed", remote=printable(remote))
        self._refuse_if_tag_is_out(values)
        if with_files and commit_of(values) != commit_of(change.before):
            raise Refusal.of("undo_git.moved", name=printable(short(values[HEAD])))
        index, left = self._entries_without(change, values)
        if left and not index and not differing(change.before, change.after):
            raise Refusal.of("undo_git.staged_since", names=short_list(left))
        self._refuse_if_gone(change, values, index)
        self._refuse_if_unsafe(differing(self._values, values))
        self._values = values
        self._index |= index
        self._blobs |= change.blobs
        self._numbers.append(number)
        self.left |= left

    def _values_without(self, change: GitChange) -> dict[str, str]:
        values = dict(self._values)
        for key in differing(change.before, change.after):
            old, new, now = change.before[key], change.after[key], values.get(key, "")
            if key == STASH:
                values[key] = "\n".join(_restacked(lines(now), lines(new), lines(old)))
            elif now in (old, new):
                values[key] = old
            elif key == OPERATION:
                raise Refusal.of("undo_git.busy")
            elif not key.startswith("branch."):
                raise Refusal.of("undo_git.moved", name=printable(short(key)))
        return values

    def _refuse_if_in_use(self, change: GitChange, values: Values) -> None:
        now, keys = self._values, differing(self._values, values)
        if taken := {*keys, values[HEAD] if HEAD in keys else ""} & {*self._now.elsewhere}:
            raise Refusal.of("undo_git.elsewhere", name=printable(short(min(taken))))
        if now[HEAD] in keys and now[HEAD] != change.after[HEAD]:
            raise Refusal.of("undo_git.checked_out", name=printable(short(now[HEAD])))
        # The files go back to what they were at one commit, and HEAD must end up at the same.
        for end, then in ((now, change.after), (values, change.before)) if HEAD in keys else ():
            if commit_of(end) != commit_of(then):
                raise Refusal.of("undo_git.moved", name=printable(short(end[HEAD])))
        is_here = change.index or {HEAD, now[HEAD]} & {*keys}
        if is_here and values[OPERATION] != change.before[OPERATION]:
            raise Refusal.of("undo_git.busy")

    def _refuse_if_tag_is_out(self, values: Values) -> None:
        """Git keeps no list of a remote's tags, but for those that the last fetch has named."""
        found = self._repository
        for key in differing(self._values, values):
            if key.startswith("refs/tags/") and (tag := self._values.get(key)):
                if remote := history.remote_with(found, [tag]):
                    raise Refusal.of("undo_git.pushed", remote=printable(remote))
                name = key.removeprefix("refs/tags/")
                fetched = lines(os.fsdecode(read_small(found.git_dir / "FETCH_HEAD")))
                if any(row.startswith(tag) and f"\ttag '{name}' of " in row for row in fetched):
                    raise Refusal.of("undo_git.tag_pushed", name=printable(name))

    def _entries_without(
        self, change: GitChange, values: Values
    ) -> tuple[dict[str, str], set[str]]:
        """An entry means something only beside HEAD's, so it stays if that differs from then."""
        index, left, committed = dict[str, str](), set[str](), set[str]()
        for end, then in ((self._values, change.after), (values, change.before)):
            if change.index and commit_of(end) != commit_of(then):
                rows = self._tree(commit_of(end)) ^ self._tree(commit_of(then))
                committed |= {row.partition("\t")[2] for row in rows}
        for name, (old, new) in change.index.items():
            now = self._index.get(name, self._entries.get(name, ""))
            if now == new and name not in committed:
                index[name] = old
            elif now != old:
                left.add(name)
        return index, left

    def _tree(self, commit: str) -> set[str]:
        listing = self._repository.text("ls-tree", "-r", "-z", commit) if commit else ""
        return {*listing.split("\0")}

    def _refuse_if_gone(self, change: GitChange, values: Values, index: Mapping[str, str]) -> None:
        blobs = (blob for entry in index.values() for blob in state.blobs_in(entry))
        needed = {*state.tips(values).keys() - state.tips(self._values).keys(), *blobs}
        for each in self._repository.missing(needed):
            if each not in change.blobs or self._content(change.blobs[each]) is None:
                raise Refusal.of("undo_git.gone", object=short(each))

    def _refuse_if_unsafe(self, keys: Iterable[str]) -> None:
        found = self._repository
        refs = [HEAD, "refs/stash", *(key for key in keys if key.startswith("refs/"))]
        refs += [self._values[HEAD]]
        names = [*refs, *(f"logs/{ref}" for ref in refs), "index", "config", "packed-refs"]
        names += ["objects", "reftable", *state.OPERATION_FOLDERS]
        is_redirected = found.git_dir == found.common and (found.git_dir / "commondir").exists()
        if is_redirected or not all(
            is_unlinked(up, *names) for up in (found.git_dir, found.common)
        ):
            raise Refusal.of("undo_git.linked")
        locks = [found.git_dir / name for name in ("index.lock", "HEAD.lock")]
        if not self._retried(lambda: not any(map(os.path.exists, locks))):
            raise Refusal.of("undo_git.locked")

    def _retried(self, attempt: Callable[[], bool]) -> bool:
        """All waits share one deadline, so that a lock left by a crash is waited for once."""
        while not attempt():
            self._deadline = self._deadline or time.monotonic() + _LOCK_SECONDS
            if time.monotonic() > self._deadline:
                return False
            time.sleep(0.01)
        return True

    def _index_differences(self) -> dict[str, list[str]]:
        pairs = {name: [self._entries.get(name, ""), new] for name, new in self._index.items()}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def effects(self) -> list[Message]:
        index = self._index_differences()
        return [*history.moves(self._repository, self._now.values, self._values, index)]

    def change(self, keep: KeepContents) -> GitChange:
        """For the undo's own record."""
        found, index = self._repository, self._index_differences()
        change = history.change_between(found, self._now.values, self._values, index)
        change = history.with_blobs(found, change, keep)
        return replace(change, blobs={**self._blobs, **change.blobs}, undoes=self._numbers)

    # ── For real ──

    def carry_out(self, change: GitChange) -> list[str]:
        """An undo's own change; after a crash, what is left of it. Names the refs that it kept."""
        backwards = replace(change, before=change.after, after=change.before)
        now, values = self._now.values, self._values_without(backwards)
        keys = differing(now, values)
        self._refuse_if_unsafe(keys)
        kept = history.keep_lost(self._repository, now, values)
        asked = change.index.items()
        index = {name: new for name, (old, new) in asked if self._entries.get(name, "") == old}
        refs = [key for key in keys if key.startswith("refs/")]
        # `a` must go before `a/b` can come. Git checks that each is still where it was.
        for group in ([k for k in refs if not values[k]], [k for k in refs if values[k]]):
            rows = (_update(key, now.get(key, ""), values[key]) for key in group)
            self._feed("".join(rows), "update-ref", "--no-deref", "-m", _REASON, "--stdin")
        if HEAD in keys:
            # In git's own words, by which `git switch -` finds the way back.
            why = f"checkout: moving from {short(now[HEAD])} to {short(values[HEAD])}"
            is_branch = values[HEAD].startswith("refs/")
            words = ["symbolic-ref"] if is_branch else ["update-ref", "--no-deref"]
            self._run(*words, "-m", why, HEAD, values[HEAD])
        self._write_index(index, change.blobs)
        for key in (key for key in keys if key.startswith("branch.")):
            self._run(
                "config", "--local", *([key, values[key]] if values[key] else ["--unset", key])
            )
        if STASH in keys:
            self._write_stashes(lines(now.get(STASH, "")), lines(values[STASH]))
        if OPERATION in keys:
            self._write_operation(*(json.loads(each[OPERATION] or "{}") for each in (now, values)))
        self._release(values)
        return kept

    def forget_sizes(self, paths: Iterable[Path]) -> None:
        """Git takes a file of another size than it has noted for changed, and does not read it."""
        self._refuse_if_unsafe(())
        names = (path.relative_to(self._repository.top).as_posix() for path in paths)
        entries = {name: self._entries.get(name, "") for name in names}
        self._write_index({name: entry for name, entry in entries.items() if entry[:1] == "H"}, {})

    def _write_index(self, index: Mapping[str, str], blobs: Mapping[str, str]) -> None:
        if not index:
            return
        needed = (blob for entry in index.values() for blob in state.blobs_in(entry))
        for blob in self._repository.missing(blobs.keys() & needed):
            content = self._content(blobs[blob]) or b""
            self._run("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
        listed = (self._entries[name] for name in index if name in self._entries)
        zeros = "0" * len(next(listed, "- - -").split()[2])
        rows = [f"0 {zeros}\t{name}\0" for name in index if name in self._entries]
        tags = {name: entry[:1] for name, entry in index.items()}
        for name, entry in index.items():
            stages = [] if tags[name] == state.INTENDED else lines(entry)
            rows += [f"{stage[2:]}\t{name}\0" for stage in stages]
        self._feed("".join(rows), "update-index", "-z", "--index-info")
        for option, marks in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
            names = "".join(f"{name}\0" for name, tag in tags.items() if tag and tag in marks)
            self._feed(names, "update-index", option, "-z", "--stdin")
        top = self._repository.top
        intended = (
            n for n, tag in tags.items() if tag == state.INTENDED and os.path.lexists(top / n)
        )
        paths = "".join(f":(literal){name}\0" for name in intended)
        self._feed(paths, "add", "-N", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
        # Or `merge --abort` would take each of these files for changed.
        self._repository.output(
            "update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh"
        )

    def _write_stashes(self, now: Sequence[str], wanted: Sequence[str]) -> None:
        """Git only adds at the top. None is dropped before its new place is taken."""
        stay = next((at for at, line in enumerate(wanted) if line not in now), len(wanted))
        for commit, _, message in (line.partition(" ") for line in wanted[stay:]):
            self._run("update-ref", "--create-reflog", "-m", message, "refs/stash", commit)
        for at, line in enumerate(now):
            if line not in wanted[:stay]:
                self._run(
                    "stash", "drop", "-q", f"stash@{{{len(now) + len(wanted) - stay - at - 1}}}"
                )

    def _write_operation(self, now: Values, wanted: Values) -> None:
        top = self._repository.git_dir
        for name in differing(*({k: f"={v}" for k, v in each.items()} for each in (now, wanted))):
            if name in state.OPERATION_REFS:
                words = [name, wanted[name].strip()] if name in wanted else ["-d", name]
                self._run("update-ref", "--no-deref", *words)
                continue
            (top / name).unlink(missing_ok=True)
            if name in wanted:
                (top / name).parent.mkdir(exist_ok=True)
                with open(top / name, "xb") as file:
                    file.write(wanted[name].encode("latin-1"))
        for folder in state.OPERATION_FOLDERS:
            with suppress(OSError):
                (top / folder).rmdir()

    def _release(self, values: Values) -> None:
        """What has a branch or a stash again needs no ref of ours."""
        layout = "--format=%(objectname) %(refname)"
        rows = map(
            str.split, lines(self._repository.text("for-each-ref", layout, "refs/kept")[:-1])
        )
        held = state.tips({**values, HEAD: "refs/"})
        deletions = "".join(_update(name, value, "") for value, name in rows if value in held)
        if is_unlinked(self._repository.common, "refs/kept", "logs/refs/kept"):
            self._feed(deletions, "update-ref", "--no-deref", "--stdin")

    def _feed(self, rows: str, *words: str) -> None:
        if rows:
            self._run(*words, stdin=os.fsencode(rows))

    def _run(self, *words: str, stdin: bytes = b"") -> None:
        if not self._retried(lambda: self._repository.output(*words, stdin=stdin) is not None):
            raise Refusal.of("undo_git.failed", command=words[0])


def _update(name: str, old: str, new: str) -> str:
    return f"{'update' if old and new else 'create' if new else 'delete'} {name} " + (
        " ".join(filter(None, (new, old))) + "\n"
    )


def _restacked(now: Sequence[str], start: Sequence[str], end: Sequence[str]) -> list[str]:
    """The stashes, with the difference from `start` to `end` made in them."""
    stack = [line for line in dict.fromkeys(now) if line in end or line not in start]
    for at, line in enumerate(end):
        if line not in start and line not in stack:
            stack.insert(at, line)
    return stack
