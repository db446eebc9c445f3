"""Output meant for a terminal, as plain text."""

import codecs
import io
import locale
import re
import sys

_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[ -/]{0,4}[0-~])"
)
_UNFINISHED_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|\][^\x07\x1b\n]{0,2000}\x1b?|[ -/]{0,4})\Z"
)
_LONGEST_ESCAPE = 2_010
_DROPPED = bytes((*range(1, 9), 11, 12, *range(14, 32), 127))
# NUL separates the names that `git -z` prints.
_NUL_AS_NEWLINE = bytes.maketrans(b"\0", b"\n")
_AFTER_LINE_END = re.compile(rb"(?<=[\r\n])")
_REDRAW = re.compile(r"\r[^\n]")
_LONGEST_HELD = 8_000
# On Windows, javac and the system's own programs print in a code page, and others in UTF-8.
_LOCAL_CODE_PAGE = locale.getencoding() if sys.platform == "win32" else ""


class Cleaner:
    """Drops escape codes and control characters, and keeps only the last state of a redrawn line.

    The text is the same however the bytes are split, for lines of ordinary length.
    """

    def __init__(self, code_page: str = _LOCAL_CODE_PAGE) -> None:
        self._to_utf8 = _ToUtf8(code_page)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._escape = ""
        # The unfinished line, held back because a carriage return may yet replace it.
        self._line = ""
        self._mid_line = False

    def feed(self, data: bytes, *, final: bool = False) -> str:
        return self._cleaned(self._to_utf8.feed(data, final), final)

    def flush(self) -> str:
        """Give up the unfinished line, for a reader who wants all there is."""
        return self._cleaned(self._to_utf8.flush(), False) + self._take_line()

    def _cleaned(self, data: bytes, final: bool) -> str:
        text = self._decoder.decode(data, final)
        if self._escape or len(data.translate(None, b"\0" + _DROPPED)) < len(data):
            text, self._escape = self._escape + text, ""
            if unfinished := _UNFINISHED_ESCAPE.search(text, max(0, len(text) - _LONGEST_ESCAPE)):
                text, self._escape = text[: unfinished.start()], unfinished[0]
            # As bytes, since `str.translate` is twenty times slower once a character is not ASCII.
            text = _ESCAPE.sub("", text).encode().translate(_NUL_AS_NEWLINE, _DROPPED).decode()
        text = self._line + text
        if "\r" in text:
            text = self._redrawn(text) if _REDRAW.search(text) else _with_lf(text)
        lines, newline, self._line = text.rpartition("\n")
        self._mid_line = self._mid_line and not newline
        if final or len(self._line) > _LONGEST_HELD:
            return lines + newline + self._take_line()
        return lines + newline

    def _take_line(self) -> str:
        shown = self._line.rstrip("\r")
        self._line = self._line[len(shown) :]
        self._mid_line = self._mid_line or bool(shown)
        return shown

    def _redrawn(self, text: str) -> str:
        lines = text.split("\n")
        first = lines[0].rstrip("\r")
        kept = [line.rstrip("\r").rpartition("\r")[2] for line in lines]
        if text.endswith("\r"):
            kept[-1] += "\r"
        # What a reader has seen cannot be taken back, so its replacement starts a new line.
        if self._mid_line and "\r" in first:
            kept.insert(0, "")
        return "\n".join(kept)


def _with_lf(text: str) -> str:
    """For text whose only carriage returns end lines. A last one stays, as it may yet redraw."""
    lines = io.IncrementalNewlineDecoder(None, translate=True).decode(text)
    return lines + "\r" if text.endswith("\r") else lines


class _ToUtf8:
    """Converts each line that is not UTF-8 from a code page. Without one, it changes nothing."""

    def __init__(self, code_page: str) -> None:
        self._code_page = code_page
        # The unfinished line. Only a whole one shows which it is: many GBK pairs are valid UTF-8.
        self._held = b""

    def feed(self, data: bytes, final: bool) -> bytes:
        data, self._held = self._held + data, b""
        if not self._code_page or data.isascii():
            return data
        *lines, rest = _AFTER_LINE_END.split(data)
        converted = b"".join(self._converted(line, final=True) for line in lines)
        if final or len(rest) > _LONGEST_HELD:
            return converted + self._converted(rest, final)
        self._held = rest
        return converted

    def flush(self) -> bytes:
        """The unfinished line, but for a last character that is cut in two."""
        return self._converted(self._held, final=False)

    def _converted(self, line: bytes, final: bool) -> bytes:
        decoder: codecs.IncrementalDecoder = codecs.getincrementaldecoder("utf-8")()
        try:
            text = decoder.decode(line, final)
        except UnicodeDecodeError:
            decoder = codecs.getincrementaldecoder(self._code_page)("replace")
            text = decoder.decode(line, final)
        self._held = decoder.getstate()[0]
        return text.encode()
