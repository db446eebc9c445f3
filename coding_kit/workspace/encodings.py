"""Which encoding a project's file is in. It is named, never guessed."""

import dataclasses
import os
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from coding_kit.base import text
from coding_kit.base.encoding_names import declared_in, encoding_named
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, printable
from coding_kit.base.text import Encoding
from coding_kit.workspace.disk import parent_of, parents_in_repository, read_small
from coding_kit.workspace.other_folders import is_outside, split
from coding_kit.workspace.project import Folder, Project

if TYPE_CHECKING:
    from coding_kit.workspace.encoding_rules import EncodingRules

# In the order in which they are asked.
NAMING_FILES = (".gitattributes", ".editorconfig")
BY_CALL = Message("encoding_note.by_call")
SHIFTS_NOTE = 'it holds the escapes of ISO-2022; encoding names which, such as "iso-2022-jp"'

# The rules of one file, and how to get from a workspace name to the path that they see.
_Placed = tuple["EncodingRules", str, int]


class Encodings:
    """It serves one call, as it reads each of the project's naming files only once."""

    def __init__(
        self, top: Folder | Project, asked: str = "", listed_folders: Collection[str] | None = None
    ) -> None:
        """`listed_folders`, if known, are all in the workspace that may have a naming file."""
        self._root, self._listed_folders = top.root, listed_folders
        self.asked = _required(asked, BY_CALL)
        self._setting = _required(top.settings.encoding, Message("encoding_note.by_setting"))
        self._rules: dict[tuple[str, str], list[_Placed]] = {}
        others = top.others if isinstance(top, Project) else {}
        self._others = {lead: Encodings(folder) for lead, folder in others.items()}

    def of(self, name: str, head: bytes) -> Encoding | None:
        """For the file that starts with these bytes. None if it is binary."""
        marked = text.sniff(head)
        if marked and marked.bom and not self.contradicts(marked):
            return marked
        named = self.asked or declared_in(name, head) or self.of_project(name)
        if named is None:
            return marked
        if marked is None and (named.unit == 1 or "\0" in named.marked(head[: text.SNIFF_BYTES])):
            return None
        return dataclasses.replace(named, bom=b"") if named.bom else named

    def decode(self, name: str, data: bytes) -> tuple[str, Encoding] | None:
        """A whole file as every tool sees it, without its mark. None if it is binary."""
        encoding = self.of(name, data)
        return (encoding.decode(data[len(encoding.bom) :]), encoding) if encoding else None

    def for_new(self, name: str, content: str) -> Encoding:
        """For a file that is made with this text."""
        declared = declared_in(name, content[: text.SNIFF_BYTES].encode())
        return self.asked or declared or self.of_project(name) or text.UTF8

    def contradicts(self, other: Encoding) -> bool:
        """Whether the call names another. A byte order mark knows the order better."""
        if self.asked and other.bom and other.unit > 1:
            return self.asked.unit != other.unit
        return bool(self.asked and self.asked.codec != other.codec)

    def of_project(self, name: str) -> Encoding | None:
        if self._others and (found := split(name, self._others)):
            return found[0].of_project(found[1])
        if self.is_plain:
            return None
        folder = parent_of(name)
        for kind in NAMING_FILES:
            for rules, lead, cut in self._rules_for(kind, folder):
                value = rules.value_for(lead + name[cut:])
                if value is None:
                    continue
                if encoding := encoding_named(value, kind):
                    return encoding
                break
        return self._setting

    @cached_property
    def is_plain(self) -> bool:
        """Whether the call and the project are known to name nothing but UTF-8."""
        if self._listed_folders is None or any(map(is_outside, self._listed_folders)):
            return False
        named = [self.asked, self._setting] + [
            encoding_named(value, kind)
            for folder in ("", *self._listed_folders)
            for kind in NAMING_FILES
            for rules, _, _ in self._rules_for(kind, folder)
            for value in rules.values
        ]
        return all(each is None or each.codec == "utf-8" for each in named)

    def _rules_for(self, kind: str, folder: str) -> list[_Placed]:
        """The nearest first."""
        if (kind, folder) not in self._rules:
            is_known_bare = self._listed_folders is not None and folder not in self._listed_folders
            own = None if is_known_bare else _read(f"{self._root}/{folder}", kind)
            placed = [(own, "", len(folder))] if own else []
            if not (own and own.is_root):
                above = parent_of(folder)
                placed += self._rules_for(kind, above) if folder else self._rules_above(kind)
            self._rules[kind, folder] = placed
        return self._rules[kind, folder]

    def _rules_above(self, kind: str) -> Iterator[_Placed]:
        """Git looks up to the top of its repository, and editors up to `root = true`."""
        root = self._root
        for folder in parents_in_repository(root) if kind == ".gitattributes" else root.parents:
            if rules := _read(folder, kind):
                yield rules, root.relative_to(folder).as_posix() + "/", 0
                if rules.is_root:
                    return


def _read(folder: Path | str, kind: str) -> "EncodingRules | None":
    # Most folders have none, which `access` tells at a fifth of the cost of a failed `open`.
    path = os.path.join(folder, kind)
    if not (content := os.access(path, os.F_OK) and read_small(path)):
        return None
    # It imports RE2, which the owner's commands should not pay for in every project.
    from coding_kit.workspace.encoding_rules import parse

    return parse(kind, content)


def _required(name: str, source: Message) -> Encoding | None:
    encoding = encoding_named(name, source) if name.strip() else None
    if name.strip() and not encoding:
        raise Refusal.of("encoding_name.unknown", name=clip(printable(name), 40), source=source)
    return encoding


def misnamed_note(encoding: Encoding, body: bytes) -> Message | None:
    """For a file that was saved as UTF-8 against its name, which no stray byte need show."""
    if encoding.codec.startswith("utf") or body.isascii():
        return None
    return None if text.has_strays(text.UTF8.marked(body)) else Message("encoding_note.misnamed")


def note_on(encoding: Encoding, *, strays: bool) -> Message | None:
    """What a reply says about a file's encoding. Nothing for valid Unicode."""
    codec, source = encoding.codec, encoding.source
    if codec == "utf-8":
        return Message("encoding_note.not_utf8") if strays else None
    if strays:
        return Message("encoding_note.not_named", codec=codec, source=source)
    is_obvious = source in (BY_CALL, text.BY_MARK)
    return None if is_obvious else Message("encoding_note.named", codec=codec, source=source)
