"""`@path`, `@glob` and `@skill:ID` in a prompt, and what an editor attaches to one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import mcp_coding_agent
from coding_apps.chat.conversation import CHARS_PER_TOKEN, IMAGE_TOKENS, Image, tokens_in
from coding_apps.chat.own_server import OwnServer, images_of
from coding_apps.chat.pages import Pages, page_chars
from coding_apps.chat.project import ChatProject
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import count, join_limited
from coding_kit.server.gate import Reply

FILES = 50
CHARS = 200_000
_LEAST_TOKENS = 150

_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|([^\s"]*[^\s".,;:!?)\']))')


@dataclass(frozen=True)
class Attachment:
    """A file or folder, some lines of a file, or with `text` what an editor shows of them."""

    path: str = ""
    start_line: int = 0
    end_line: int = 0
    text: str = ""

    def __str__(self) -> str:
        lines = f":{self.start_line or 1}-{self.end_line or ''}"
        return (self.path or "the selection") + (lines if self.start_line or self.end_line else "")


def _mentioned(prompt: str) -> list[str]:
    return list(dict.fromkeys(quoted or bare for quoted, bare in _MENTION.findall(prompt)))


def skills_in(prompt: str) -> list[str]:
    return [name.removeprefix("skill:") for name in _mentioned(prompt) if name.startswith("skill:")]


class Attachments:
    """Reads go to the model's own server, since the model does see these files."""

    def __init__(self, server: OwnServer, project: ChatProject, pages: Pages, tokens: int) -> None:
        self._server, self._project, self._pages = server, project, pages
        self.images: list[Image] = []
        self._room = min(tokens, CHARS // CHARS_PER_TOKEN)
        self._attached: dict[str, str] = {}
        self._left_out: list[str] = []
        self._problems: list[str] = []

    async def gather(self, prompt: str, given: Sequence[Attachment]) -> tuple[str, list[str]]:
        """The text for the model, and notes for the person."""
        for attachment in given:
            try:
                await self._attach_given(attachment)
            except Refusal as error:
                self._problems.append(f"{attachment} was not attached: {error}")
        for name in _mentioned(prompt):
            try:
                if not name.startswith("skill:"):
                    await self._attach(name)
            except Refusal as error:
                # `@staticmethod` and `@someone` are only words.
                if re.search(r"[./\\:*]", name):
                    self._problems.append(f"@{name} was not attached: {error}")
        if self._left_out:
            self._problems.append(
                f"Too much to attach, so {count(len(self._left_out), 'file')} stayed out: "
                f"{join_limited(self._left_out, 5)}."
            )
        text = "\n\n".join([*self._attached.values(), *(f"[{note}]" for note in self._problems)])
        attached = [f"Attached {join_limited(list(self._attached))}."] if self._attached else []
        return text, attached + self._problems

    async def _attach_given(self, given: Attachment) -> None:
        if given.text:
            # What is hidden from the tools is not sent from an editor's buffer either.
            if given.path:
                mcp_coding_agent.resolve_safe_path(given.path, self._server.parts.workspace)
            if self._has_room_for(str(given)):
                text = self._pages.fit(given.text, self._room)
                self._add(str(given), f'<selection of="{given}">\n{text}\n</selection>')
        elif given.start_line or given.end_line:
            await self._attach_file(given)
        else:
            await self._attach(given.path)

    async def _attach(self, name: str) -> None:
        try:
            await self._attach_file(Attachment(name))
        except Refusal:
            listing = await self._call("list_files", {"path": name, "depth": 1})
            is_glob = re.search(r"[*?\[{]", name)
            if is_glob and (listing.is_error or re.search(r"[*?]", name)):
                await self._attach_matches(name)
            elif listing.is_error:
                raise
            else:
                self._add(name, f'<folder path="{name}">\n{listing.text}\n</folder>')

    async def _attach_matches(self, glob: str) -> None:
        names = await self._project.matching(glob)
        if not names:
            raise Refusal("no file matches.")
        for name in names:
            await self._attach_file(Attachment(name))

    async def _attach_file(self, file: Attachment) -> None:
        if str(file) in self._attached or not self._has_room_for(str(file)):
            return
        lines = {"start_line": file.start_line or 1, "end_line": file.end_line}
        reply = await self._call("read_file", {"path": file.path, **lines})
        if reply.is_error:
            raise Refusal(reply.text)
        if images := images_of(reply):
            if self._room < IMAGE_TOKENS:
                self._left_out.append(str(file))
                return
            self.images += images
            self._room -= IMAGE_TOKENS
        self._add(str(file), f'<file path="{file.path}">\n{reply.text}\n</file>')

    async def _call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        room = max(self._room, _LEAST_TOKENS)
        reply = await self._server.call(name, arguments, page_chars(room))
        return replace(reply, text=self._pages.fit(reply.text, room))

    def _has_room_for(self, name: str) -> bool:
        has_room = len(self._attached) < FILES and self._room >= _LEAST_TOKENS
        if not has_room:
            self._left_out.append(name)
        return has_room

    def _add(self, name: str, text: str) -> None:
        self._attached[name] = text
        self._room -= tokens_in(text)
