"""The tools that write, patch, move, copy and delete: plan a change, and word the reply."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from coding_kit.base import limits, masking, text
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message, listed
from coding_kit.base.replies import size
from coding_kit.base.text import BOM
from coding_kit.editing import (
    dotenv_writing,
    endings,
    media,
    patching,
    placeholder_checks,
    tree_steps,
)
from coding_kit.editing.drafts import Draft, checked, patch_reply, write_reply
from coding_kit.editing.patching import Edit
from coding_kit.editing.text_file import TextFile
from coding_kit.journal import entries
from coding_kit.journal.changes import Change, NewChange, State, Step, digest_of
from coding_kit.journal.entries import Entry
from coding_kit.journal.holding import Approval
from coding_kit.journal.journal import Journal
from coding_kit.journal.task_rows import TaskStart
from coding_kit.journal.transaction import CrossesDisks, Overtaken
from coding_kit.structure import notebooks
from coding_kit.workspace import locating
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.project import Project
from coding_kit.workspace.seen import Seen, fingerprint

_MISSES_SHOWN = 3
_ATTEMPTS = 3


class NewFile(NamedTuple):
    path: Path
    content: str
    executable: bool = False


@dataclass(frozen=True)
class Editor:
    """It serves one call. What the model knows is in `seen`."""

    project: Project
    journal: Journal
    seen: Seen
    approval: Approval
    task: TaskStart | None = None

    def _carry_out(
        self, summary: Message, steps: Sequence[Step], contents: Mapping[str, bytes] | None = None
    ) -> Change:
        change = NewChange(summary, steps, during=self.task)
        return self.journal.apply(change, contents or {}, self.approval)

    # ── write_file ──

    def write(self, path: Path, content: str, mode: str) -> str:
        return self.write_files([NewFile(path, content)], mode)

    def write_files(self, files: Sequence[NewFile], mode: str, *, encoding: str = "") -> str:
        length = sum(len(file.content.encode()) for file in files)
        if length > limits.CONTENT_BYTES:
            raise Refusal.of("edit.content_too_big", n=length, most=limits.CONTENT_BYTES)
        tree_steps.check_distinct(self.project, [file.path for file in files])
        encodings = Encodings(self.project, encoding)
        names = listed([self.project.name(file.path) for file in files], 3)
        with self.journal.changing(), refusing(Message("change.write", names=names)):
            drafts = [self._drafted(file, mode, encodings) for file in files]
            verb = "append" if mode == "append" else "replace"
            if not all(draft.entry for draft in drafts):
                verb = "write" if any(draft.entry for draft in drafts) else "create"
            change = self._save(Message(f"change.{verb}", names=names), drafts)
            dotenv_writing.mark_for_undo(self.project, drafts)
        self._warn(drafts, change)
        return write_reply(drafts, change, appended=mode == "append")

    def _drafted(self, file: NewFile, mode: str, encodings: Encodings) -> Draft:
        path, content = file.path, file.content
        if mode == "create" and entries.status_of(self.project.disk, path):
            raise Refusal.of("edit.exists", name=self.project.name(path))
        draft = self._open(path, encodings, as_text=mode == "append")
        is_dotenv = self.project.rules.is_dotenv(self.project.relative(path))
        if is_dotenv:
            content = dotenv_writing.new_text(self.project, draft, content, mode)
        else:
            content = _unmasked(draft, content)
        _check_new_text(draft, content)
        if draft.entry is None:
            self.seen.forget(path)
        if is_dotenv or draft.entry is None:
            draft.new = content
        elif mode == "append":
            draft.new = _appended(draft, content)
        else:
            draft.new = self._replacement(draft, draft.entry, content)
        # Windows goes by a file's suffix.
        draft.executable = file.executable and os.name != "nt"
        self._settle_encoding(draft, encodings)
        return draft

    def _replacement(self, draft: Draft, entry: Entry, content: str) -> str:
        new = endings.with_endings_of(draft.old or "", content)
        versions = (entry.state.digest, fingerprint(entry.status, lambda: [entry.data]))
        if not self.seen.is_current(draft.path, *versions) and new != draft.old:
            is_partial = self.seen.has_only_outline(draft.path)
            why = Message("edit.only_outline" if is_partial else "edit.stale", name=draft.name)
            raise Refusal.of("edit.read_first", why=why)
        if draft.old:
            placeholder_checks.refuse_line_numbers(draft.name, "content", draft.old, content, 1)
            hint = Message("edit.whole_text")
            placeholder_checks.refuse_placeholder(draft.name, draft.old, content, hint)
        self.seen.whole(draft.path, entry.state.digest)
        return new

    # ── patch_file ──

    def patch(
        self,
        edits: Sequence[Edit],
        *,
        dry_run: bool,
        encoding: str = "",
        review: Callable[[Sequence[Draft]], str] | None = None,
    ) -> tuple[str, Change | None]:
        """What `review` says about the drafts ends the reply. It runs outside the lock."""
        length = sum(len(edit.replace.encode()) for edit in edits)
        if length > limits.CONTENT_BYTES:
            raise Refusal.of("edit.text_too_big", n=length, most=limits.CONTENT_BYTES)
        encodings = Encodings(self.project, encoding)
        if dry_run:
            drafts, change = self._patched(edits, encodings), None
            for draft in drafts:
                draft.file.encode(draft.new)
        else:
            drafts, change = _until_saved(lambda: self._save_patch(edits, encodings))
        self._warn(drafts, change)
        reply = patch_reply(drafts, len(edits), change)
        return "\n".join(filter(None, [reply, review and review(drafts)])), change

    def _save_patch(
        self, edits: Sequence[Edit], encodings: Encodings
    ) -> tuple[list[Draft], Change]:
        with self.journal.changing():
            drafts = self._patched(edits, encodings)
            summary = Message("change.patch", names=listed([draft.name for draft in drafts], 3))
            # One patch overwrites only text that it quotes, which spares a second fsync.
            change = self._save(summary, drafts, durable=len(drafts) > 1)
            if not change:
                raise Refusal.of("patch.same_bytes")
            dotenv_writing.mark_for_undo(self.project, drafts)
            left = {draft.path: draft.digest for draft in drafts}
            self.seen.edits.extend(hash((edit, left.get(edit.path))) for edit in edits)
        return drafts, change

    def _patched(self, edits: Sequence[Edit], encodings: Encodings) -> list[Draft]:
        """The files that the edits change. After a miss, other files are still checked."""
        drafts: dict[Path, Draft] = {}
        failures: dict[Path, Refusal] = {}
        for number, edit in enumerate(edits, 1):
            if edit.path in failures or len(failures) == _MISSES_SHOWN:
                continue
            try:
                if edit.path not in drafts:
                    fresh = drafts[edit.path] = self._read(edit.path, encodings)
                    dotenv_writing.refuse_patch(self.project, edit.path)
                    if not fresh.entry:
                        self.seen.forget(edit.path)
                    # With its own place gone, a resent edit could match a similar one tolerantly.
                    sent = hash((edit, fresh.entry and fresh.entry.state.digest))
                    if not edit.replace_all and sent in self.seen.edits:
                        raise Refusal.of("patch.resent", name=fresh.name)
                _apply(drafts[edit.path], edit, number)
            except Refusal as error:
                if len(edits) == 1:
                    raise
                draft = drafts.get(edit.path)
                stage = Message("patch.later") if draft and draft.new != draft.old else None
                why = Message("patch.edit", n=number, of=len(edits), stage=stage, why=error.reason)
                failures[edit.path] = Refusal(why, wanted=error.wanted, quote=error.quote)
        if failures:
            first, *others = failures.values()
            rest = "\n".join(filter(None, [first.quote, *map(str, others)]))
            raise Refusal.of("patch.batch", first=first.reason, wanted=first.wanted, quote=rest)
        changed = [draft for draft in drafts.values() if draft.new != draft.old]
        if not changed:
            raise Refusal.of("patch.same" if len(edits) == 1 else "patch.cancel_out")
        tree_steps.check_distinct(
            self.project, [draft.path for draft in changed if not draft.entry]
        )
        for draft in changed:
            if self.project.rules.is_dotenv(self.project.relative(draft.path)):
                draft.new = dotenv_writing.new_text(self.project, draft, draft.new, "replace")
            self._settle_encoding(draft, encodings)
        return changed

    # ── rename_symbol ──

    def rewrite(
        self, summary: Message, texts: Mapping[Path, tuple[str, str]], *, dry_run: bool
    ) -> Change | None:
        """Take each guarded file from the text that a language server read to a new one."""
        with nullcontext() if dry_run else self.journal.changing():
            drafts = [self.redrafted(path, old, new) for path, (old, new) in texts.items()]
            return None if dry_run else self._save(summary, drafts)

    def redrafted(self, path: Path, old: str | None, new: str) -> Draft:
        """The file must hold `old`, which is None for a new one, and be able to take `new`."""
        draft = self._read(path, Encodings(self.project))
        if draft.old != old:
            raise Refusal.of("rename.overtaken" if draft.entry else "edit.gone", name=draft.name)
        draft.new = new
        draft.file.encode(new)
        return draft

    # ── Shared by all ──

    def _read(self, path: Path, encodings: Encodings) -> Draft:
        with refusing(Message("reading.read", name=self.project.name(path))):
            return self._open(path, encodings, as_text=True)

    def _open(
        self, path: Path, encodings: Encodings, *, as_text: bool, to_change: bool = True
    ) -> Draft:
        name = self.project.name(path)
        most = notebooks.most_bytes(name) if as_text else None
        entry = entries.read(self.project.disk, path, most)
        if to_change and media.is_document(name, (entry and entry.data) or None):
            raise Refusal.of("edit.document", name=name)
        if entry and entry.state.kind != "file":
            raise Refusal.of(f"edit.is_{entry.state.kind}", name=name)
        if entry and to_change:
            self._refuse_read_only(path, entry)
        encoding = encodings.of(self.project.relative(path), entry.data) if entry else None
        if entry is None or (encoding is None and not as_text):
            return Draft(path, name, entry, None, "", TextFile(name, b"", text.UTF8))
        if encoding is None:
            raise Refusal.of("edit.binary", name=name, n=len(entry.data))
        marked = text.sniff(entry.data)
        if marked and marked.bom and encodings.contradicts(marked):
            if as_text:
                raise Refusal.of("edit.marked", name=name, codec=marked.codec)
            encoding = marked
        file = TextFile(name, entry.data, encoding)
        if encodings.asked and not as_text and file.has_strays:
            # The file is being converted, and its old text is in the encoding that it had.
            own = Encodings(self.project).of(self.project.relative(path), entry.data) or encoding
            other = TextFile(name, entry.data, own)
            file = file if other.has_strays else other
        return Draft(path, name, entry, file.text, file.text, file)

    def _settle_encoding(self, draft: Draft, encodings: Encodings) -> None:
        """A file keeps its encoding, unless the call or its new declaration names another."""
        had = draft.file.encoding
        wanted = encodings.for_new(self.project.relative(draft.path), draft.new)
        if encodings.asked:
            differs = encodings.contradicts(had)
        else:
            differs = wanted.codec != had.codec and draft.file.follows_declaration(wanted)
        is_converted = differs or not (draft.old or had.bom)
        if is_converted:
            draft.file = TextFile(draft.name, b"", wanted)
        if is_converted and draft.old and not draft.new.isascii():
            draft.warnings.append(Message("written.converted", old=had.codec, new=wanted.codec))
        else:
            draft.warnings += draft.file.remarks(draft.new)

    def _refuse_read_only(self, path: Path, entry: Entry) -> None:
        # The rename would succeed regardless, and `access` lets root write anything.
        is_file, mode = entry.state.kind == "file", entry.status.st_mode
        if is_file and not (mode & 0o222 and os.access(path, os.W_OK)):
            raise Refusal.of("edit.read_only", name=self.project.name(path), mode=entry.state.mode)

    def _warn(self, drafts: Sequence[Draft], change: Change | None) -> None:
        if (warnings := checked(drafts)) and change:
            self.journal.add_warnings(change, warnings)

    def _save(
        self, summary: Message, drafts: Sequence[Draft], *, durable: bool = True
    ) -> Change | None:
        """Write the drafts as one change; None if all are on disk already."""
        steps, contents = self._writes(drafts)
        if not steps:
            return None
        parents = dict.fromkeys(draft.path.parent for draft in drafts if not draft.entry)
        missing = (step for each in parents for step in tree_steps.folder_steps(self.project, each))
        folders = {step.name: step for step in missing}
        change = NewChange(summary, [*folders.values(), *steps], during=self.task)
        return self.journal.apply(change, contents, self.approval, durable=durable)

    def _writes(self, drafts: Sequence[Draft]) -> tuple[list[Step], dict[str, bytes]]:
        """A step for each draft that is not on disk already, and the contents by digest."""
        steps: list[Step] = []
        contents = {}
        for draft in drafts:
            data, entry = draft.file.encode(draft.new), draft.entry
            digest, name = digest_of(data), self.project.relative(draft.path)
            after = entry.state.holding(digest) if entry else State("file", digest)
            if draft.executable:
                after = tree_steps.executable(after)
            if entry and after == entry.state:
                continue
            contents[digest], draft.digest = data, digest
            if entry:
                contents[entry.state.digest] = entry.data
            steps.append(Step(name, entry.state if entry else None, after))
        return steps, contents

    # ── The tree ──

    def move(
        self, source: Path, destination: Path, plan: Callable[[], Sequence[Draft]] = list
    ) -> str:
        """`plan` gives the edits that belong to the same change, at the paths before the move."""
        old, new = self.project.name(source), self.project.name(destination)
        summary = Message("change.move", old=old, new=new)
        with self.journal.changing(), refusing(summary):
            tree_steps.check_destination(self.project, source, destination, "move")
            folders = tree_steps.folder_steps(self.project, destination.parent)
            rename = Step(
                self.project.relative(source), moved_to=self.project.relative(destination)
            )
            writes, contents = self._writes(plan())
            writes = [tree_steps.following(rename, step) for step in writes]
            try:
                change = self._carry_out(summary, [*folders, rename, *writes], contents)
            except CrossesDisks:
                kept = tree_steps.KeptTree(self.project, self.journal, source, "cross")
                steps = tree_steps.merged(kept.creations_at(destination), writes) + kept.removals()
                change = self._carry_out(summary, [*folders, *steps], contents)
        return f"Moved {old} to {new} (change {change.id})."

    def delete(self, path: Path) -> str:
        name = self.project.name(path)
        summary = Message("change.delete", names=name)
        with self.journal.changing(), refusing(summary):
            entry = entries.read(self.project.disk, path)
            if entry is None or entry.state.kind == "folder":
                raise Refusal.of("moving.no_file" if entry else "moving.missing", name=name)
            self._refuse_read_only(path, entry)
            step = Step(self.project.relative(path), entry.state, None)
            removal = NewChange(summary, [step], during=self.task)
            change = self.journal.apply(removal, {entry.state.digest: entry.data}, self.approval)
        what = "only the link" if entry.state.kind == "link" else size(len(entry.data))
        return f"Deleted {name}, {what} (change {change.id})."

    def copy(self, source: Path, destination: Path) -> str:
        old, new = self.project.name(source), self.project.name(destination)
        summary = Message("change.copy", old=old, new=new)
        with self.journal.changing(), refusing(summary):
            tree_steps.check_destination(self.project, source, destination, "copy")
            kept = tree_steps.KeptTree(self.project, self.journal, source, "copy")
            folders = tree_steps.folder_steps(self.project, destination.parent)
            change = self._carry_out(summary, folders + kept.copies_at(destination))
        return f"Copied {old} to {new}: {kept.extent} (change {change.id})."

    def copy_to_dotenv(self, source: Path, destination: Path) -> str:
        """As `.env.example` is copied. The model can read it, so this is as if it wrote it."""
        with refusing(Message("reading.read", name=self.project.name(source))):
            tree_steps.check_destination(self.project, source, destination, "copy")
            draft = self._open(source, Encodings(self.project), as_text=True, to_change=False)
        return self.write(destination, draft.new, "create")

    def delete_directory(self, path: Path) -> str:
        name = self.project.name(path)
        with self.journal.changing(), refusing(Message("change.delete", names=name)):
            if not locating.is_folder(self.project, path):
                raise Refusal.of("moving.no_folder", name=name)
            kept = tree_steps.KeptTree(self.project, self.journal, path, "delete")
            for inner, entry in kept.entries.items():
                self._refuse_read_only(path / inner, entry)
            change = self._carry_out(Message("change.delete", names=f"{name}/"), kept.removals())
        return f"Deleted the folder {name}: {kept.extent} (change {change.id})."

    def create_directory(self, path: Path) -> str:
        name = self.project.name(path)
        with self.journal.changing(), refusing(Message("change.create", names=name)):
            steps = tree_steps.folder_steps(self.project, path)
            if not steps:
                return f"The folder {name} already exists."
            change = self._carry_out(Message("change.create", names=f"{name}/"), steps)
        return f"Created the folder {name} (change {change.id})."


def _until_saved(save: Callable[[], tuple[list[Draft], Change]]) -> tuple[list[Draft], Change]:
    """A patch needs only its match, so it can go onto what another program has just saved."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(Overtaken):
            return save()
    return save()


def _unmasked(draft: Draft, given: str) -> str:
    """A mask that a read of this file showed stands for what the file holds there."""
    return masking.unmasked(given, lambda secret: secret in (draft.old or ""))


def _check_new_text(draft: Draft, new: str, search: str = "") -> None:
    placeholder_checks.refuse_mask(draft.name, draft.new, new)
    placeholder_checks.refuse_damaged(draft.name, search or draft.new, new)
    if "\\n" not in search and (warning := placeholder_checks.escapes_warning(draft.name, new)):
        draft.warnings.append(warning)


def _apply(draft: Draft, edit: Edit, number: int) -> None:
    search, replace = _unmasked(draft, edit.search), _unmasked(draft, edit.replace)
    placeholder_checks.refuse_mask(draft.name, draft.new, search)
    unmasked = edit._replace(search=search, replace=replace)
    new, notes = patching.patch(draft.new, draft.file, unmasked)
    _check_new_text(draft, replace, search)
    draft.new = new
    draft.notes += [(number, note) for note in notes]


def _appended(draft: Draft, content: str) -> str:
    old = draft.old or ""
    ending = endings.ending_near(old, len(old))
    if ending:
        content = content.replace("\r\n", "\n").replace("\n", ending)
    if text.lacks_final_ending(old) and content[:1] not in ("", "\r", "\n"):
        draft.warnings.append(Message("written.continues_line"))
    return old + (content.removeprefix(BOM) if old else content)
