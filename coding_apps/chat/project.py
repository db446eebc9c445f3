"""What the chat looks up in the project for itself: notes, skills and a mission's files.

A look-up passes the gate and the path guard, so it sees only what a tool could. It never counts as
the model's having read the file, which would let a stale write through.
"""

import os
from dataclasses import dataclass
from itertools import islice

import mcp_coding_agent
from coding_kit.base import limits, text
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, count, printable, take_within
from coding_kit.editing import media, several_files
from coding_kit.finding import globs
from coding_kit.server.gate import Gate
from coding_kit.server.parts import Parts
from coding_kit.workspace import notes_files
from coding_kit.workspace.locating import mode_of
from coding_kit.workspace.project import Project


class NotFound(Refusal):
    """Nothing is at the path."""


@dataclass(frozen=True)
class FirstLines:
    lines: list[str]
    is_whole_file: bool


class ChatProject:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    async def first_lines(self, path: str, pages: int = 1) -> FirstLines:
        """As much of a text file as that many replies hold. Raises Refusal."""
        budget = pages * limits.REPLY_CHARS
        return await self._gate.query(
            "read_file", path, lambda parts: first_lines(parts, path, budget)
        )

    async def notes(self) -> str:
        """The notes for agents, for the system prompt."""

        def read(parts: Parts) -> str:
            project, mask = parts.workspace, parts.secrets.masked
            self._gate.agent_notes.opened(project)
            return notes_files.shown(project, limits.REPLY_CHARS, one_each=True, mask=mask)

        try:
            return await self._gate.query("read_file", notes_files.NAMES[0], read)
        except Refusal:
            return ""

    async def matching(self, glob: str) -> list[str]:
        """The first page of the readable files that match, shallowest first."""

        def find(parts: Parts) -> list[str]:
            names = globs.matching(glob, parts.finder.file_names(), "")
            return _readable(parts.workspace, names)

        try:
            return await self._gate.query("list_files", ".", find)
        except Refusal:
            return []

    async def in_subfolders(self, folder: str, file_name: str) -> list[str]:
        """The readable files of this name one level below `folder`, even if git ignores them."""

        def find(parts: Parts) -> list[str]:
            project = parts.workspace
            names = [
                project.relative(path)
                for path in mcp_coding_agent.resolve_safe_path(folder, project).glob("*/*")
                if path.name.lower() == file_name.lower() and not path.parent.is_symlink()
            ]
            return _readable(project, names)

        try:
            return await self._gate.query("list_files", folder, find)
        except Refusal:
            return []


def name_of(parts: Parts, path: str) -> str:
    """The one name of a file, however it was spelled. Empty if the guard refuses it."""
    try:
        path = several_files.wanted(parts.workspace, path).path
        return parts.workspace.name(mcp_coding_agent.resolve_safe_path(path, parts.workspace))
    except Refusal:
        return ""


def first_lines(parts: Parts, name: str, budget: int) -> FirstLines:
    """As many as hold `budget` characters."""
    project = parts.workspace
    path = mcp_coding_agent.resolve_safe_path(name, project)
    try:
        parts.finder.require(path, "file")
    except Refusal as error:
        if mode_of(project, path):
            raise
        raise NotFound(str(error)) from None
    # No encoding takes more than four bytes a character, so a cut lies beyond the budget.
    most_bytes = 4 * budget + text.SNIFF_BYTES
    with project.disk.open(path) as file:
        data = file.read(most_bytes)
        length = file.seek(0, os.SEEK_END)
    if media.is_pdf(name, data) or media.is_document(name, data):
        raise Refusal(
            f"{project.name(path)} is a document: read_file shows it, with no line numbers"
        )
    content = _decoded(data, is_cut=len(data) < length)
    if content is None:
        raise Refusal(f"{project.name(path)}: binary, {count(length, 'byte')}")
    lines = text.split_lines(parts.secrets.masked(content))
    shown = take_within(lines, budget)
    is_whole_file = len(shown) == len(lines) and len(data) == length
    if lines and not shown:
        shown = [clip(lines[0], budget)]
    return FirstLines(shown, is_whole_file)


def _decoded(data: bytes, *, is_cut: bool) -> str | None:
    if not is_cut:
        decoded = text.decode(data)
        return decoded[0] if decoded else None
    # The cut may have split a character, which must not decide the encoding.
    encoding = text.sniff(data)
    return "".join(encoding.stream([data.removeprefix(encoding.bom)])) if encoding else None


def _readable(project: Project, names: list[str]) -> list[str]:
    def passes_guard(name: str) -> bool:
        try:
            mcp_coding_agent.resolve_safe_path(name, project)
        except Refusal:
            return False
        return True

    ordered = sorted(names, key=lambda name: (name.count("/"), name))
    return list(islice(filter(passes_guard, map(printable, ordered)), limits.REPLY_ENTRIES))
