"""A file's text, and the bytes for its new text, in which all that is not edited stays as it is."""

import re
from collections import Counter
from functools import cached_property

from coding_kit.base import text
from coding_kit.base.encoding_names import BY_DECLARATION
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip
from coding_kit.base.text import BOM, Encoding
from coding_kit.editing.splicing import spliced
from coding_kit.workspace.encodings import BY_CALL, misnamed_note, note_on

_SAMPLE_BYTES = 1_000_000
_ASCII = bytes(range(128))
# Where the next byte may belong to the same character as the last, in some unnamed encoding.
_JOINT = re.compile(r"(?<=[^\0-\x7f])[^\0-/:-?]|(?<=[^\0-\x7f][0-9])[^\0-\x7f]")
_LAST_RUN = re.compile(r"(?:[^\0-\x7f][0-9]?)+\Z")
_WORD = re.compile(r"(?:[^\0-\x7f][@-~]?)+")
_LONE_ACCENT = re.compile(rb"(?<![\x80-\xff])[\xc0-\xff](?![\x80-\xff])")
_UNPAIRED = re.compile(rb"(?<![\x80-\xff])[\x80-\xa0\xe0-\xff](?![0-9@-\xff])")
_NON_LATIN = re.compile(rb"[\x80-\xff]{4}")
_NAME_IT = Message("edit.name_encoding")


class TextFile:
    def __init__(self, name: str, data: bytes, encoding: Encoding) -> None:
        self.name, self.encoding = name, encoding
        self._body = data[len(encoding.bom) :]
        self._marked = encoding.marked(self._body)
        self.has_strays = text.has_strays(self._marked)
        self.text = text.shown(self._marked)
        # A rule for all of a project's files says little about one whose bytes contradict it.
        is_stated = encoding.source in (BY_CALL, text.BY_MARK, BY_DECLARATION)
        self._is_unnamed = encoding.codec == "utf-8" and not is_stated
        # ISO-2022 passes for ASCII: between two escapes, each pair of bytes is a character.
        self._has_shifts = self._is_unnamed and text.has_shifts(self._body)

    def remarks(self, new: str) -> list[Message]:
        """For the reply to an edit."""
        if self.has_strays:
            return [Message("written.strays", note=note_on(self.encoding, strays=True))]
        if new.isascii():
            return []
        named = note_on(self.encoding, strays=False)
        if misnamed := misnamed_note(self.encoding, self._body):
            return [Message("written.encoding", notes=[named or self.encoding.codec, misnamed])]
        return [Message("written.encoding", notes=[named])] if named else []

    def follows_declaration(self, declared: Encoding) -> bool:
        """Whether an edit that leaves the file with this name converts it.

        Where the name only catches up with the bytes, they stay.
        """
        if self.encoding.source == BY_DECLARATION:
            return not self.has_strays and not misnamed_note(self.encoding, self._body)
        is_ascii = self._body.isascii() and self.encoding.unit == 1 and not self._has_shifts
        return declared.source == BY_DECLARATION and is_ascii and not self.encoding.bom

    @cached_property
    def _characters(self) -> Counter[str]:
        """Those beyond ASCII, with stray bytes marked."""
        return Counter(re.sub("[\0-\x7f]+", "", self._marked))

    @cached_property
    def _stray_share(self) -> float:
        """Of the characters beyond ASCII, in a file that has no name for its encoding."""
        if not (self._is_unnamed and self.has_strays):
            return 0
        strays = sum(times for char, times in self._characters.items() if text.has_strays(char))
        return strays / self._characters.total()

    @property
    def _is_unknown(self) -> bool:
        """Whether the file has no name for its encoding, and more stray bytes than UTF-8."""
        return self._stray_share > 0.5

    @cached_property
    def may_hold_pairs(self) -> bool:
        """Whether two bytes that are shown as two characters may be one.

        Not where they stand alone among ASCII, as the accents of Western text do.
        """
        if not self._is_unknown:
            return False
        sample = self._body[:_SAMPLE_BYTES]
        high = len(sample.translate(None, _ASCII))
        stand_alone = len(_LONE_ACCENT.findall(sample)) >= max(4, 0.6 * high)
        return not stand_alone and 20 * len(_UNPAIRED.findall(sample)) <= high

    def splits_character(self, current: str, position: int) -> bool:
        """Whether `position` may lie between two bytes of one character."""
        if self._has_shifts and (escape := current.rfind("\x1b", 0, position)) >= 0:
            return current.startswith("$", escape + 1) or position - escape < 3
        if not self._stray_share or not _JOINT.match(current, position):
            return False
        if self._is_unknown:
            return self.may_hold_pairs
        # Some pairs of GBK are valid UTF-8 by chance, so a file with few of them can pass for that.
        before = _LAST_RUN.search(current[max(0, position - 100) : position])
        strays = map(text.shown, filter(text.has_strays, self._characters))
        return self._stray_share > 0.1 and not set(strays).isdisjoint(before[0] if before else "")

    def encode(self, new: str) -> bytes:
        """The file's bytes for this whole new text."""
        encoding = self.encoding
        if encoding.bom and new.startswith(BOM) and not self.text.startswith(BOM):
            new = new[1:]
        if not new.isascii():
            self._refuse_unproven(new)
        if not self.has_strays and encoding.codec.startswith(("utf-8", "utf-16", "utf-32")):
            return encoding.bom + encoding.encode(new)
        body = spliced(self._body, encoding, self.text, new, self._encode_piece)
        if body is None:
            raise Refusal.of("edit.misread", name=self.name, hint=_NAME_IT)
        return encoding.bom + body

    def _refuse_unproven(self, new: str) -> None:
        """With no name for the encoding, only what the file holds is known to fit it."""
        if self._is_unknown and (self.may_hold_pairs or _NON_LATIN.search(self._body)):
            known = set(_WORD.findall(self.text))
            unproven = [word for word in _WORD.findall(new) if word not in known]
            if not self.may_hold_pairs:
                unproven = [word for word in unproven if word not in self.text]
        elif self._is_unknown or (self._has_shifts and "\x1b$" in new):
            unproven = sorted(char for char in set(new) - set(self.text) if not char.isascii())
        else:
            return
        if unproven:
            what = _spelled(unproven[0])
            raise Refusal.of("edit.unproven", name=self.name, what=what, hint=_NAME_IT)

    @cached_property
    def _as_strays(self) -> dict[int, str]:
        """The characters that this file spells with a stray byte."""
        marks = filter(text.has_strays, self._characters if self._is_unnamed else ())
        spelled = {text.shown(mark): mark for mark in marks}
        return {
            ord(char): mark
            for char, mark in spelled.items()
            if self._is_unknown or char not in self._characters
        }

    def _encode_piece(self, piece: str) -> bytes:
        codec = self.encoding.codec
        if self.has_strays and "\ufffd" in piece and "\ufffd" not in self._characters:
            raise Refusal.of("edit.invalid_bytes", name=self.name)
        if codec == "utf-8":
            return piece.translate(self._as_strays).encode(codec, "surrogateescape")
        data = piece.encode(codec, "replace")
        # Some code pages take a character for a similar one, as Shift-JIS takes ¥ for \.
        if self.encoding.decode(data) != piece:
            misfits = (c for c in piece if self.encoding.decode(c.encode(codec, "replace")) != c)
            what, source = _spelled(next(misfits, piece)), self.encoding.source
            raise Refusal.of("edit.misfit", name=self.name, codec=codec, by=source, what=what)
        return data


def _spelled(what: str) -> str:
    return clip(what, 40) + (f" (U+{ord(what):04X})" if len(what) == 1 else "")
