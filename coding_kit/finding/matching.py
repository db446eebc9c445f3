"""Finding the lines that match a query, in UTF-8 text whose lines end in LF."""

import re
import sys
import time
import unicodedata
from typing import Any

import re2

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, verbatim
from coding_kit.base.replies import clip

QUERY_CHARS = 10_000

# Where each line starts, and where each ends.
Lines = tuple[list[int], list[int]]

# A call to RE2 cannot be interrupted, and at worst takes a step for each byte and instruction.
_STEPS = 50_000_000
_ANYWHERE = re2._Anchor.UNANCHORED
_REGEX_TOKEN = re.compile(r"\\Q.*?(?:\\E|$)|\\u[0-9a-fA-F]{4}|\\.", re.DOTALL)
# Texts are searched many at a time, so the anchors of a whole text can only mean those of a line.
_RESPELLED = {r"\A": "^", r"\z": "$", r"\Z": "$", r"\<": r"\b", r"\>": r"\b"}
_PLAIN = re.compile(r"(?:[^\\.^$*+?()\[\]{}|]|\\[\\.^$*+?()\[\]{}|/ -])+")
_LEADING_WORDS = re.compile(r"(?:[A-Za-z0-9_ ]|\\[^A-Za-z0-9])*")


def compile_lines(source: str, *, case_sensitive: bool) -> Any:
    """A pattern whose matches stay within a line."""
    options = re2.Options()
    options.log_errors = False
    options.never_nl = True
    options.never_capture = True
    options.case_sensitive = case_sensitive
    pattern = re2.compile(f"(?m){source}".encode(), options)
    # The module would keep 128 patterns alive, each with megabytes of automaton.
    re2.purge()
    return pattern


class Matcher:
    def __init__(self, query: str, *, regex: bool, case_sensitive: bool) -> None:
        query = checked_query(query)
        self.case_sensitive = case_sensitive
        # The text to find, unless the query needs a regular expression.
        self.literal: str | None = query
        if regex:
            self.literal = re.sub(r"\\(.)", r"\1", query) if _PLAIN.fullmatch(query) else None
        if self.literal is None:
            self.source = _REGEX_TOKEN.sub(_respelled, query)
        else:
            # An accent may be a character of its own, as in text that came from a Mac's file names.
            forms = {unicodedata.normalize(form, self.literal) for form in ("NFC", "NFD")}
            self.source = "|".join(map(re2.escape, sorted({self.literal, *forms})))
        try:
            # On its own first, so that an error quotes only the query.
            self.size: int = compile_lines(self.source, case_sensitive=case_sensitive).programsize
            source = self.source if case_sensitive else _with_ascii_start(self.source)
            self._pattern = compile_lines(source, case_sensitive=case_sensitive)
        except re2.error as error:
            raise Refusal.of("search.bad_regex", regex=clip(query, 80), why=_why(error)) from None

    def lines(
        self, data: bytes, start: int, end: int, deadline: float, enough: int = sys.maxsize
    ) -> Lines:
        """The lines with a match in `data[start:end]`, until the deadline or there are enough."""
        ends: list[int] = []
        # The binding under `search`, whose match objects would double the time of each hit.
        find, first_match = data.find, self._pattern._regexp.Match
        while start < end and len(ends) < enough and time.monotonic() < deadline:
            stride_end = find(b"\n", start + _STEPS // self.size, end) + 1 or end
            for _ in range(enough - len(ends)):
                at = first_match(_ANYWHERE, data, start, stride_end)[0][0]
                # None is -1, and an empty one may follow the last line.
                if not 0 <= at < stride_end:
                    break
                start = find(b"\n", at) + 1 or len(data) + 1
                ends.append(start - 1)
                if start >= stride_end:
                    break
            start = max(start, stride_end)
        return [data.rfind(b"\n", 0, line_end) + 1 for line_end in ends], ends

    def position(self, data: bytes, start: int, end: int) -> int:
        """Where the first match in `data[start:end]` begins."""
        match = self._pattern.search(data, start, end)
        return int(match.start()) if match else start


def _with_ascii_start(source: str) -> str:
    """RE2 skips ahead to a pattern's first letters only if their cases are all ASCII.

    It pairs s with ſ and k with K, which makes most searches four times slower.
    """

    def spelled_out(words: re.Match[str]) -> str:
        letters = re.sub("[sS]", "(?-i:[sS])", words[0])
        return re.sub("[kK]", "(?-i:[kK])", letters)

    return _LEADING_WORDS.sub(spelled_out, source, count=1)


def checked_query(query: str) -> str:
    line = query.strip("\r\n")
    if not line:
        raise Refusal.of("search.empty_query")
    if len(line) > QUERY_CHARS:
        raise Refusal.of("search.too_long", argument="query", n=QUERY_CHARS)
    if "\n" in line or "\r" in line:
        raise Refusal.of("search.several_lines")
    return line


def _respelled(token: re.Match[str]) -> str:
    if token[0].startswith(r"\u") and len(token[0]) > 2:
        return f"\\x{{{token[0][2:]}}}"
    if token[0].startswith(r"\Q"):
        # Left open, it would quote what is put after the query.
        return token[0].removesuffix(r"\E") + r"\E"
    return _RESPELLED.get(token[0], token[0])


def _why(error: Exception) -> Message:
    said = error.args[0]
    said = (said.decode("utf-8", "replace") if isinstance(said, bytes) else said).replace(
        "(?m)", ""
    )
    if re.search(r": \(\?<?[=!]", said):
        return Message("search.no_lookaround")
    if re.search(r"escape sequence: \\[1-9k]", said):
        return Message("search.no_backreferences")
    return verbatim(clip(said, 160))
