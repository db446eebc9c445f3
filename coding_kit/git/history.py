"""What a command does to a repository: recorded if it is surely its own work, and kept if lost."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, printable
from coding_kit.git import state
from coding_kit.git.arguments import GitCommand
from coding_kit.git.repository import Repository, is_unlinked
from coding_kit.git.state import HEAD, OPERATION, STASH, State, Values, commit_of, differing, lines
from coding_kit.journal.change_text import listed_names
from coding_kit.journal.git_changes import Commit, GitChange
from coding_kit.journal.notices import Notice, short_list

_MOST_COMMITS = 10
# More would not fit on a Windows command line.
_MOST_NAMES = 100
_MOST_BLOB_BYTES = 200 * limits.MB
_INDEX_ONLY, _REFS_ONLY = ("add", "mv", "restore"), ("branch", "tag")
# These can make any number of commits.
_REPLAYING = ("merge", "rebase", "cherry-pick", "revert", "pull", "am")
_POPPED = "kept/popped"
_REFLOG_ENTRY = re.compile(r"(?m)^(\w+) (\w+) [^\t\n]*\t?([\w-]*)")

KeepContents = Callable[[Iterable[bytes]], list[str]]


@dataclass(frozen=True)
class Witness:
    """Of one command, from just before it starts. `command` is None if the program is not git."""

    before: State
    command: GitCommand | None
    # The length of HEAD's reflog.
    logged: int

    @staticmethod
    def begin(repository: Repository | None, command: GitCommand | None) -> "Witness | None":
        if not repository:
            return None
        logged = len(_reflog(repository)) if command else 0
        before = State.read(repository, with_index=bool(command))
        return Witness(before, command, logged) if before else None

    @property
    def commits(self) -> set[str]:
        return {*state.tips(self.before.values)}

    def end(
        self, exit_code: int | None, keep: KeepContents
    ) -> tuple[GitChange | None, list[Notice], list[str]]:
        """Its own work, what the owner is told, and the notes for its reply."""
        repository, command, old = self.before.repository, self.command, self.before.values
        if not (after := State.read(repository, with_index=bool(command))):
            return None, [], []
        keys = differing(old, after.values)
        if command:
            keys = [key for key in keys if _may_change(command, key, old, after.values)]
        is_staging = command and command.subcommand not in _REFS_ONLY
        index = self.before.index_differences(after) if is_staging else {}
        if not keys and not index:
            return None, [], []
        new = {**old, **{key: after.values.get(key, "") for key in keys}}
        made = _new_commits(repository, old, new, command)
        commits = [*dict.fromkeys(commit for each in made.values() for commit in each)]
        told = [*moves(repository, old, new, index, made)]
        pops = bool(command and command.name == "stash pop")
        kept = keep_lost(repository, old, after.values, pops=pops) if command else []
        notes = [str(Message("refs.kept", names=short_list(kept)))] if kept else []
        if command and self._is_alone(command, exit_code, len(commits)):
            change = replace(change_between(repository, old, new, index), commits=commits)
            with suppress(Refusal):
                change = with_blobs(repository, change, keep)
            return change, [Notice("git", (), line) for line in told], notes
        told = [Message("refs.meanwhile", what=line) for line in told]
        notes += [str(Message("refs.not_alone"))] if command else []
        return None, [Notice("git", (), line) for line in told], notes

    def _is_alone(self, command: GitCommand, exit_code: int | None, commits: int) -> bool:
        """Whether all that has moved HEAD meanwhile is what such a command does."""
        name = command.subcommand
        if name in _INDEX_ONLY:
            return True
        most = (name == "commit" and exit_code == 0) or command.has("--continue")
        added = _REFLOG_ENTRY.findall(_reflog(self.before.repository)[self.logged :])
        verbs = [verb.lower() for old, new, verb in added if old != new or verb == "checkout"]
        own = {name, "commit"}
        own |= {"checkout"} if name in ("switch", "bisect", "rebase") else set()
        own |= {"reset"} if command.has("--abort", "--skip") else set()
        is_counted = name in _REPLAYING or commits <= most
        return is_counted and verbs.count("commit") <= most and own.issuperset(verbs)


def _reflog(repository: Repository) -> str:
    """HEAD's, as its file has it. A table of refs has no such file."""
    if repository.has_reftable:
        rows = repository.text("log", "-g", "--format=%H \t%gs", HEAD, "--").split("\n")[-2::-1]
        return "".join(f"{old.split()[0]} {new}\n" for old, new in pairwise(["0", *rows]))
    with suppress(OSError):
        if (path := repository.git_dir / "logs/HEAD").is_file():
            return path.read_text("latin-1")
    return ""


def _may_change(command: GitCommand, key: str, before: Values, after: Values) -> bool:
    """What else has changed meanwhile is the owner's work."""
    name = command.subcommand
    if name in _INDEX_ONLY:
        return False
    if key == STASH:
        return name in ("stash", *_REPLAYING)
    if key in (HEAD, OPERATION) or key.startswith("refs/bisect/"):
        return True
    if key.startswith("branch."):
        key = "refs/heads/" + key.removeprefix("branch.").rpartition(".")[0]
    is_named = name in _REFS_ONLY and key.split("/", 2)[2] in command.plain
    return is_named or key in (before[HEAD], after[HEAD])


def _commits(repository: Repository, tip: str, known: Iterable[str], *more: str) -> list[Commit]:
    """Oldest first, but for those that a remote has."""
    options = ("--format=%h %s", "--reverse", "--stdin", tip, "--not", "--remotes", *more, "--")
    hidden = "".join(f"^{commit}\n" for commit in known).encode()
    text = (repository.output("log", *options, stdin=hidden) or b"").decode(errors="replace")
    rows = (row.partition(" ") for row in text.split("\n")[:-1])
    return [Commit(short, clip(printable(subject), 150)) for short, _, subject in rows]


def _new_commits(
    repository: Repository, before: Values, after: Values, command: GitCommand | None
) -> dict[str, list[Commit]]:
    """By the branch that has them, or by HEAD if it is on none."""
    keys = [key for key in differing(before, after) if key.startswith("refs/heads/")]
    may_commit = not command or command.subcommand in ("commit", *_REPLAYING)
    if may_commit and before[HEAD] != after[HEAD] == commit_of(after):
        keys.append(HEAD)
    known, kept = state.tips(before), "--glob=refs/kept"
    news = (key for key in keys if after.get(key) and after[key] not in known)
    return {key: _commits(repository, after[key], known, kept) for key in news}


def change_between(
    repository: Repository, before: Values, after: Values, index: Mapping[str, Sequence[str]]
) -> GitChange:
    changed, unpushed = differing(before, after), list[str]()
    for key in changed:
        if (key == HEAD or key.startswith("refs/heads/")) and after.get(key, "").isalnum():
            # Only a branch that has moved takes over what another had.
            known = [before[key]] if key != HEAD and before.get(key) else state.tips(before)
            if after[key] not in known:
                brought = _commits(repository, after[key], known)
                unpushed += [commit.id for commit in brought[:_MOST_COMMITS]]
    heads = (each[HEAD] for each in (before, after) if each[HEAD].startswith("refs/"))
    keys, folder = sorted({HEAD, OPERATION, *heads, *changed}), repository.git.folder
    directory = folder.project.relative(folder.root if repository.is_above else repository.top)
    old, new = ({key: each.get(key, "") for key in keys} for each in (before, after))
    return GitChange(directory, old, new, index, unpushed=unpushed)


def with_blobs(repository: Repository, change: GitChange, keep: KeepContents) -> GitChange:
    """With a copy of what only the index held. No ref leads to that, so `git gc` may drop it."""
    blobs = {blob for old, _ in change.index.values() for blob in state.blobs_in(old)}
    if blobs and (commit := commit_of(change.before)):
        names = change.index if len(change.index) <= _MOST_NAMES else ()
        blobs -= {*repository.text("ls-tree", "-r", commit, "--", *names).split()}
    if not blobs:
        return change
    sizes = repository.text("cat-file", "--batch-check", stdin="\n".join(blobs).encode())
    rows = sorted((int(size), blob) for blob, size in re.findall(r"(\w+) blob (\d+)", sizes))
    room = _MOST_BLOB_BYTES
    fitting = {blob: size for size, blob in rows if (room := room - size) >= 0}
    data = repository.output("cat-file", "--batch", stdin="\n".join(fitting).encode())
    contents, at = list[bytes](), 0
    for size in fitting.values() if data else ():
        assert data
        start = data.index(b"\n", at) + 1
        contents.append(data[start : start + size])
        at = start + size + 1
    return replace(change, blobs=dict(zip(fitting, keep(contents), strict=False)))


def moves(
    repository: Repository,
    before: Values,
    after: Values,
    index: Mapping[str, Sequence[str]],
    made: Mapping[str, Sequence[Commit]] | None = None,
) -> Iterator[Message]:
    """In words. `made` is given for a command, and not for an undo."""
    told = [*_ref_moves(before, after, made or {})]
    # The index follows a commit, a switch or a stash as a matter of course.
    if index and (made is None or not told):
        told.append(Message("refs.index", names=listed_names(sorted(index), 3)))
    for line in told:
        if lead := repository.git.folder.lead:
            line = Message("refs.elsewhere", folder=lead[:-1], what=line)
        yield line.with_texts(lambda text: clip(printable(text), 160))


def _ref_moves(
    before: Values, after: Values, made: Mapping[str, Sequence[Commit]]
) -> Iterator[Message]:
    staying = {key for key in before if before[key] and after.get(key)}
    for key in differing(before, after):
        name, old, new = short(key), before.get(key, ""), after.get(key, "")
        if commits := made.get(key, ())[-_MOST_COMMITS:]:
            yield from (Message("refs.commit", name=name, commit=" ".join(c)) for c in commits)
        elif key == HEAD and "/" in old and "/" not in new:
            yield Message("refs.detached", old=short(old))
        elif key == HEAD:
            yield Message("refs.switched", old=short(old), new=short(new))
        elif key == STASH:
            gone = (line for line in lines(old) if line not in lines(new))
            yield from (Message("refs.stash_gone", commit=line[:7]) for line in gone)
            if {*lines(new)} - {*lines(old)}:
                yield Message("refs.stash", commit=lines(new)[-1][:7])
        elif key == OPERATION:
            yield Message("refs.in_progress" if new else "refs.over", what=_operation(new or old))
        elif key.startswith(("branch.", "refs/bisect/")):
            # A bisect's marks come and go with it, and so do a branch's settings.
            branch = key.removeprefix("branch.").removesuffix(".merge")
            if f"refs/heads/{branch}" in staying:
                yield Message("refs.upstream", name=branch)
        elif not new:
            yield Message("refs.deleted", name=name, commit=old[:7])
        elif not old:
            yield Message("refs.created", name=name, commit=new[:7])
        else:
            yield Message("refs.moved", name=name, old=old[:7], new=new[:7])


def _operation(value: str) -> str:
    marks = {"rebase-": "rebase", "CHERRY_": "cherry-pick", "REVERT_": "revert", "BISECT": "bisect"}
    return next((word for mark, word in marks.items() if f'"{mark}' in value), "merge")


def short(name: str) -> str:
    """Of a ref or a commit."""
    is_commit = "/" not in name
    return name[:7] if is_commit else name.removeprefix("refs/heads/").removeprefix("refs/")


def remote_with(repository: Repository, commits: Sequence[str]) -> str:
    """A remote's branch that has one of them, as far as the last fetch or push has shown."""
    options = ("--count=1", "--format=%(refname:short)", *(f"--contains={c}" for c in commits))
    return repository.text("for-each-ref", *options, "refs/remotes").strip() if commits else ""


def keep_lost(
    repository: Repository, before: Values, after: Values, *, pops: bool = False
) -> list[str]:
    """Give each earlier tip that nothing leads to afterwards a ref, and name these."""
    old, new, kept = state.tips(before), state.tips(after), []
    # This git is not confined, and a command may have put a link on its way.
    if not is_unlinked(repository.common, "refs/kept", "logs/refs/kept"):
        return []
    others = "".join(f"^{commit}\n" for commit in new).encode()
    for commit in sorted(old.keys() - new.keys()):
        asked = ("rev-list", "-1", "--stdin", commit, "--not", "--remotes", "--glob=refs/kept")
        if repository.output(*asked, "--", stdin=others) != b"":
            name = f"kept/{old[commit]}-{commit[:7]}"
            if pops and old[commit] == STASH and _add_to_popped(repository, commit):
                kept.append(_POPPED)
            elif repository.output("update-ref", "--no-deref", f"refs/{name}", commit) is not None:
                kept.append(name)
    return kept


def _add_to_popped(repository: Repository, stash: str) -> bool:
    """All share one ref, to a commit whose parents are the stash and the ref's earlier commit."""
    ref = f"refs/{_POPPED}"
    earlier = repository.text("rev-parse", "-q", "--verify", ref).strip()
    layout = "--format=tree %T%nparent %H%n{}author %an <%ae> %ad%ncommitter %cn <%ce> %cd%n%n%s"
    layout = layout.format(f"parent {earlier}%n" if earlier else "")
    text = repository.output("log", "-1", "--date=raw", "--encoding=UTF-8", layout, stash, "--")
    made = text and repository.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=text)
    if not made:
        return False
    return repository.output("update-ref", "--no-deref", ref, made.strip(), earlier) is not None
