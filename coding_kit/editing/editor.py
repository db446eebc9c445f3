"""The tools that write, patch, move, copy and delete: plan a change, and word the reply."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from coding_kit.base import limits, masking, messages, text
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.messages import Message, verbatim
from coding_kit.base.replies import count, size
from coding_kit.base.text import BOM
from coding_kit.editing import dotenv_writing, endings, placeholder_checks, tree_steps
from coding_kit.editing.drafts import Draft, patch_reply, warnings_about, write_reply
from coding_kit.editing.notebook_patching import patch_notebook
from coding_kit.editing.patching import Patched, patch_text
from coding_kit.editing.text_file import TextFile
from coding_kit.journal import entries
from coding_kit.journal.changes import Change, State, Step, digest_of
from coding_kit.journal.entries import Entry
from coding_kit.journal.journal import Journal
from coding_kit.journal.store import NewChange
from coding_kit.journal.transaction import CrossesDisks, Overtaken
from coding_kit.structure import notebooks
from coding_kit.workspace import locating
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.project import Project
from coding_kit.workspace.seen import Seen, fingerprint

_MISSES_SHOWN = 3
_ATTEMPTS = 3


@dataclass(frozen=True)
class Edit:
    path: Path
    search: str
    replace: str
    replace_all: bool = False


@dataclass(frozen=True)
class NewFile:
    path: Path
    content: str
    executable: bool = False


class Editor:
    def __init__(self, ws: Project, journal: Journal, seen: Seen) -> None:
        self._ws, self._journal, self._seen = ws, journal, seen
        # Recent edits, each hashed with the content that it left its file in.
        self._applied: deque[int] = deque(maxlen=5 * limits.EDITS)

    # ── write_file ──

    def write(self, path: Path, content: str, mode: str, *, encoding: str = "") -> str:
        return self.write_files([NewFile(path, content)], mode, encoding=encoding)

    def write_files(self, files: Sequence[NewFile], mode: str, *, encoding: str = "") -> str:
        length = sum(len(file.content.encode()) for file in files)
        if length > limits.CONTENT_BYTES:
            raise Refusal(
                f"content is {size(length)}, over the limit of {size(limits.CONTENT_BYTES)}."
            )
        tree_steps.check_distinct(self._ws, [file.path for file in files])
        encodings = Encodings(self._ws, encoding)
        names = messages.listed([self._ws.name(file.path) for file in files], 3)
        with self._journal.changing(), refusing(f"write {names}"):
            drafts = [self._drafted(file, mode, encodings) for file in files]
            verb = "append" if mode == "append" else "replace"
            if not all(draft.entry for draft in drafts):
                verb = "write" if any(draft.entry for draft in drafts) else "create"
            change = self._save(Message(f"change.{verb}", names=names), drafts)
            dotenv_writing.mark_for_undo(self._ws, drafts)
        self._warn(drafts, change)
        return write_reply(drafts, change, appended=mode == "append")

    def _drafted(self, file: NewFile, mode: str, encodings: Encodings) -> Draft:
        path, content = file.path, file.content
        if mode == "create" and entries.status_of(self._ws.disk, path):
            raise Refusal(
                f"{self._ws.name(path)} already exists. patch_file changes part of it, and "
                'mode="replace" all of it.'
            )
        draft = self._open(path, encodings, as_text=mode == "append")
        is_dotenv = self._ws.rules.is_dotenv(self._ws.relative(path))
        content = (
            dotenv_writing.new_text(self._ws, draft, content, mode)
            if is_dotenv
            else _unmasked(draft, content)
        )
        _check_new_text(draft, content)
        if is_dotenv:
            draft.new = content
        elif draft.entry is None:
            self._seen.forget(path)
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
        if not self._seen.is_current(draft.path, *versions) and new != draft.old:
            problem = (
                "was read only as an outline, a symbol or cells, and replacing it loses the rest"
                if self._seen.has_only_outline(draft.path)
                else "has changed on disk since it was last read or written here, and replacing "
                "it would lose that change"
            )
            raise Refusal(
                f"{draft.name} {problem}. It can be replaced after read_file has shown all its "
                "lines; patch_file needs only its match."
            )
        if draft.old:
            placeholder_checks.refuse_line_numbers(draft.name, "content", draft.old, content, 1)
            way_out = "patch_file changes a part; write_file needs the whole text."
            placeholder_checks.refuse_placeholder(draft.name, draft.old, content, way_out)
        self._seen.whole(draft.path, entry.state.digest)
        return new

    # ── patch_file ──

    def patch(
        self,
        edits: Sequence[Edit],
        *,
        dry_run: bool,
        encoding: str = "",
        review: Callable[[Sequence[Draft]], str] | None = None,
    ) -> str:
        """What `review` says about the drafts ends the reply. It runs outside the lock."""
        length = sum(len(edit.replace.encode()) for edit in edits)
        if length > limits.CONTENT_BYTES:
            raise Refusal(
                f"The new text is {size(length)}, over the limit of {size(limits.CONTENT_BYTES)}."
            )
        encodings = Encodings(self._ws, encoding)
        if dry_run:
            drafts, change = self._patched(edits, encodings), None
            for draft in drafts:
                draft.file.encode(draft.new)
        else:
            drafts, change = self._save_patch(edits, encodings)
        self._warn(drafts, change)
        reply = patch_reply(drafts, len(edits), change)
        return "\n".join(filter(None, [reply, review and review(drafts)]))

    def _save_patch(
        self, edits: Sequence[Edit], encodings: Encodings
    ) -> tuple[list[Draft], Change]:
        attempts = _ATTEMPTS
        while True:
            try:
                with self._journal.changing():
                    drafts = self._patched(edits, encodings)
                    # One patch overwrites only text that it quotes, which spares a second fsync.
                    change = self._save(_patch_summary(drafts), drafts, durable=len(drafts) > 1)
                    if not change:
                        raise Refusal("The edit leaves every byte as it is.")
                    left = {draft.path: draft.digest for draft in drafts}
                    self._applied.extend(hash((edit, left.get(edit.path))) for edit in edits)
                return drafts, change
            except Overtaken:
                # A patch needs only its match, so it can go onto what was just saved.
                attempts -= 1
                if not attempts:
                    raise

    def _patched(self, edits: Sequence[Edit], encodings: Encodings) -> list[Draft]:
        """The files that the edits change. After a miss, other files are still checked."""
        drafts: dict[Path, Draft] = {}
        failures: dict[Path, str] = {}
        for number, edit in enumerate(edits, 1):
            if edit.path in failures or len(failures) == _MISSES_SHOWN:
                continue
            try:
                if edit.path not in drafts:
                    with refusing(f"read {self._ws.name(edit.path)}"):
                        drafts[edit.path] = self._open(edit.path, encodings, as_text=True)
                    self._refuse_repeat(drafts[edit.path], edit)
                _apply(drafts[edit.path], edit, number)
            except Refusal as error:
                if len(edits) == 1:
                    raise
                draft = drafts.get(edit.path)
                moved = draft and draft.new != draft.old
                stage = ", on the text as the earlier edits leave it" if moved else ""
                failures[edit.path] = f"Edit {number} of {len(edits)}{stage}: {error}"
        if failures:
            raise Refusal("\n".join(["No file changed.", *failures.values()]))
        changed = [draft for draft in drafts.values() if draft.new != draft.old]
        for draft in changed:
            self._settle_encoding(draft, encodings)
        if changed:
            return changed
        why = "search and replace are the same" if len(edits) == 1 else "The edits cancel out"
        raise Refusal(f"{why}, so there is nothing to change.")

    def _refuse_repeat(self, draft: Draft, edit: Edit) -> None:
        # With its own place gone, a resent edit could match a similar one tolerantly.
        digest = draft.entry and draft.entry.state.digest
        if not edit.replace_all and hash((edit, digest)) in self._applied:
            raise Refusal(
                f"This edit seems applied already: {draft.name} is just as the same edit left it. "
                "For another place, a search that quotes that place works."
            )

    # ── For other parts ──

    def rewrite(
        self,
        summary: Message,
        paths: Sequence[Path],
        new_text: Callable[[Path, str], str],
        *,
        dry_run: bool,
    ) -> Change | None:
        """Give each guarded file the text that `new_text` makes of its own, as one change."""
        encodings, drafts = Encodings(self._ws), []
        with nullcontext() if dry_run else self._journal.changing():
            for path in dict.fromkeys(paths):
                with refusing(f"read {self._ws.name(path)}"):
                    draft = self._open(path, encodings, as_text=True)
                if draft.entry is None:
                    raise Refusal(f"{draft.name} not found. Nothing was changed.")
                draft.new = new_text(path, draft.new)
                draft.file.encode(draft.new)
                drafts.append(draft)
            return None if dry_run else self._save(summary, drafts)

    # ── Shared by all ──

    def _open(
        self, path: Path, encodings: Encodings, *, as_text: bool, to_change: bool = True
    ) -> Draft:
        ws, name = self._ws, self._ws.name(path)
        entry = entries.read(ws.disk, path, limits.EDIT_FILE_BYTES if as_text else None)
        if entry and entry.state.kind != "file":
            raise Refusal(f"{name} is a {entry.state.kind}, not a file. Nothing was changed.")
        if entry and to_change:
            self._refuse_read_only(path, entry)
        encoding = encodings.of(ws.relative(path), entry.data) if entry else None
        if entry is None or (encoding is None and not as_text):
            return Draft(path, name, entry, None, "", TextFile(name, b"", text.UTF8))
        if encoding is None:
            raise Refusal(f"{name} is binary, {size(len(entry.data))}. Only text can be edited.")
        marked = text.sniff(entry.data)
        if marked and marked.bom and encodings.contradicts(marked):
            if as_text:
                raise Refusal(
                    f"{name} starts with the byte order mark of {marked.codec}, and is edited "
                    "without encoding. write_file with encoding converts it."
                )
            encoding = marked
        file = TextFile(name, entry.data, encoding)
        if encodings.asked and not as_text and file.has_strays:
            # The file is being converted, and its old text is in the encoding that it had.
            own = Encodings(ws).of(ws.relative(path), entry.data) or encoding
            other = TextFile(name, entry.data, own)
            file = file if other.has_strays else other
        return Draft(path, name, entry, file.text, file.text, file)

    def _settle_encoding(self, draft: Draft, encodings: Encodings) -> None:
        """A file keeps its encoding, unless the call or its new declaration names another."""
        name, old, file = self._ws.relative(draft.path), draft.old, draft.file
        wanted = encodings.for_new(name, draft.new)
        if not old and not file.encoding.bom:
            is_converted = True
        elif encodings.asked:
            is_converted = encodings.contradicts(file.encoding)
        else:
            is_converted = wanted.codec != file.encoding.codec and file.follows_declaration(wanted)
        if is_converted:
            draft.file = TextFile(draft.name, b"", wanted)
        if is_converted and old and not draft.new.isascii():
            draft.warnings.append(f"Converted from {file.encoding.codec} to {wanted.codec}.")
        else:
            draft.warnings += draft.file.remarks(draft.new)

    def _refuse_read_only(self, path: Path, entry: Entry) -> None:
        # The rename would succeed regardless, and `access` lets root write anything.
        if not entry.status.st_mode & 0o222 or not os.access(path, os.W_OK):
            raise Refusal(
                f"{self._ws.name(path)} is read-only (mode {entry.state.mode:o}). Nothing was "
                "changed. Its owner can make it writable."
            )

    def _warn(self, drafts: Sequence[Draft], change: Change | None) -> None:
        for draft in drafts:
            draft.warnings += warnings_about(draft)
        if change:
            told = [f"{draft.name}: {warning}" for draft in drafts for warning in draft.warnings]
            self._journal.add_warnings(change, [*map(verbatim, told)])

    def _save(
        self, summary: Message, drafts: Sequence[Draft], *, durable: bool = True
    ) -> Change | None:
        """Write the drafts as one change; None if all are on disk already."""
        folders: dict[str, Step] = {}
        steps: list[Step] = []
        contents = {}
        for draft in drafts:
            data, entry = draft.file.encode(draft.new), draft.entry
            digest, name = digest_of(data), self._ws.relative(draft.path)
            after = entry.state.holding(digest) if entry else State("file", digest)
            if draft.executable:
                after = tree_steps.executable(after)
            if entry and after == entry.state:
                continue
            contents[digest], draft.digest = data, digest
            if entry:
                contents[entry.state.digest] = entry.data
            else:
                missing = tree_steps.folder_steps(self._ws, draft.path.parent)
                folders |= {step.name: step for step in missing}
            steps.append(Step(name, entry.state if entry else None, after))
        if not steps:
            return None
        steps = [*folders.values(), *steps]
        return self._journal.apply(NewChange(summary, steps), contents, durable=durable)

    # ── The tree ──

    def move(self, source: Path, destination: Path) -> str:
        ws = self._ws
        names = f"{ws.name(source)} to {ws.name(destination)}"
        summary = Message("change.move", old=ws.name(source), new=ws.name(destination))
        with self._journal.changing(), refusing(summary):
            tree_steps.check_destination(ws, source, destination, "move")
            folders = tree_steps.folder_steps(ws, destination.parent)
            rename = Step(ws.relative(source), moved_to=ws.relative(destination))
            try:
                change = self._journal.apply(NewChange(summary, [*folders, rename]), {})
            except CrossesDisks:
                kept = tree_steps.KeptTree(ws, self._journal, source, "move to another disk")
                steps = kept.creations_at(destination) + kept.removals()
                change = self._journal.apply(NewChange(summary, [*folders, *steps]), {})
        return f"Moved {names} (change {change.id})."

    def delete(self, path: Path) -> str:
        ws, name = self._ws, self._ws.name(path)
        with self._journal.changing(), refusing(f"delete {name}"):
            entry = entries.read(ws.disk, path)
            if entry is None:
                raise Refusal(f"{name} not found.")
            if entry.state.kind == "folder":
                raise Refusal(
                    f"{name} is a folder. delete_file deletes one file at a time, and "
                    "delete_directory, where it is offered, a folder."
                )
            if entry.state.kind == "file":
                self._refuse_read_only(path, entry)
            step = Step(ws.relative(path), entry.state, None)
            change = self._journal.apply(
                NewChange(Message("change.delete", names=name), [step]),
                {entry.state.digest: entry.data},
            )
        what = "only the link" if entry.state.kind == "link" else size(len(entry.data))
        return f"Deleted {name}, {what} (change {change.id})."

    def copy(self, source: Path, destination: Path) -> str:
        ws = self._ws
        names = f"{ws.name(source)} to {ws.name(destination)}"
        summary = Message("change.copy", old=ws.name(source), new=ws.name(destination))
        with self._journal.changing(), refusing(summary):
            tree_steps.check_destination(ws, source, destination, "copy")
            kept = tree_steps.KeptTree(ws, self._journal, source, "copy")
            folders = tree_steps.folder_steps(ws, destination.parent)
            steps = folders + kept.copies_at(destination)
            change = self._journal.apply(NewChange(summary, steps), {})
        return f"Copied {names}: {kept.extent} (change {change.id})."

    def copy_to_dotenv(self, source: Path, destination: Path) -> str:
        """As `.env.example` is copied. The model can read it, so this is as if it wrote it."""
        ws = self._ws
        with refusing(f"read {ws.name(source)}"):
            tree_steps.check_destination(ws, source, destination, "copy")
            draft = self._open(source, Encodings(ws), as_text=True, to_change=False)
        return self.write(destination, draft.new, "create")

    def delete_directory(self, path: Path) -> str:
        ws, name = self._ws, self._ws.name(path)
        with self._journal.changing(), refusing(f"delete {name}"):
            if not locating.is_folder(ws, path):
                raise Refusal(f"{name} is a file or a link, not a folder. delete_file deletes it.")
            kept = tree_steps.KeptTree(ws, self._journal, path, "delete")
            for inner, entry in kept.entries.items():
                if entry.state.kind == "file":
                    self._refuse_read_only(path / inner, entry)
            change = self._journal.apply(
                NewChange(Message("change.delete", names=f"{name}/"), kept.removals()), {}
            )
        return f"Deleted the folder {name}: {kept.extent} (change {change.id})."

    def create_directory(self, path: Path) -> str:
        ws, name = self._ws, self._ws.name(path)
        with self._journal.changing(), refusing(f"create {name}"):
            steps = tree_steps.folder_steps(ws, path)
            if not steps:
                return f"The folder {name} already exists."
            change = self._journal.apply(
                NewChange(Message("change.create", names=f"{name}/"), steps), {}
            )
        return f"Created the folder {name} (change {change.id})."


def _patch_summary(drafts: Sequence[Draft]) -> Message:
    return Message("change.patch", names=messages.listed([draft.name for draft in drafts], 3))


def _unmasked(draft: Draft, given: str) -> str:
    """A mask that a read of this file showed stands for what the file holds there."""
    return masking.unmasked(given, lambda secret: secret in (draft.old or ""))


def _check_new_text(draft: Draft, new: str, search: str = "") -> None:
    placeholder_checks.refuse_mask(draft.name, draft.new, new)
    placeholder_checks.refuse_nul(draft.name, search or draft.new, new)
    placeholder_checks.refuse_cut_text(draft.name, search or draft.new, new)
    if "\\n" not in search and (warning := placeholder_checks.escapes_warning(draft.name, new)):
        draft.warnings.append(warning)


def _apply(draft: Draft, edit: Edit, number: int) -> None:
    edit = replace(
        edit, search=_unmasked(draft, edit.search), replace=_unmasked(draft, edit.replace)
    )
    placeholder_checks.refuse_mask(draft.name, draft.new, edit.search)

    def patch(old: str) -> Patched:
        return patch_text(draft.name, old, draft.file, edit.search, edit.replace, edit.replace_all)

    if notebook := notebooks.parsed(draft.name, draft.new):
        patched = patch_notebook(draft.name, draft.new, notebook, edit.search, patch)
    else:
        patched = patch(draft.new)
    _check_new_text(draft, edit.replace, edit.search)
    draft.new = patched.text
    notes = [f"Replaced {count(patched.replaced, 'place')}."] if edit.replace_all else []
    kinds = " and ".join(dict.fromkeys(patched.tolerated))
    if kinds:
        kept = "indentation" in kinds or kinds == "line endings"
        style = "; written in the style of the file" if kept else ""
        notes.append(f"Matched ignoring {kinds}{style}.")
    draft.notes += [(number, note) for note in notes + patched.notes]


def _appended(draft: Draft, content: str) -> str:
    old = draft.old or ""
    ending = endings.ending_near(old, len(old))
    if ending:
        content = content.replace("\r\n", "\n").replace("\n", ending)
    if text.lacks_final_ending(old) and content[:1] not in ("", "\r", "\n"):
        draft.warnings.append("The last line had no ending, so the new text continues it.")
    return old + (content.removeprefix(BOM) if old else content)
