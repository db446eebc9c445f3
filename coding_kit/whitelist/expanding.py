"""Expand a command's unquoted wildcards and braces, as a shell would."""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, join_limited, printable
from coding_kit.whitelist.command_line import UNQUOTED, Token

# Two levels of braces, and the commas of the outer. Before Python 3.11.5, `*+` would misread these.
_INNER = r"\0\{(?:(?!\0[{}]).)*\0\}"
_CHOICE = rf"(?:{_INNER}|(?!\0[{{,}}]).)*"
_BRACES = re.compile(
    rf"\0\{{(?:(\d{{1,9}})\.\.(\d{{1,9}})|((?:{_CHOICE}\0,)+{_CHOICE}))\0\}}", re.DOTALL
)
_WILDCARD = re.compile(r"\0[*?\[]")
_MOST_FOLDERS = 20_000


@dataclass
class Expansion:
    """For one command. Names are as it would be given them."""

    # The real place of a name, or None if the guard would refuse it.
    locate: Callable[[str], Path | None]
    # A name that is one of these is given as ./name.
    refused_words: Collection[str]
    # `**` does not enter these: undo keeps no copy of packages.
    packages: Collection[str] = ()
    # These words stay as they were typed.
    patterns: Collection[str] = ()
    _left_out: list[str] = field(default_factory=list)
    _listings: dict[str, list[os.DirEntry[str]]] = field(default_factory=dict)

    def words(self, tokens: Sequence[Token]) -> list[str]:
        words: list[str] = []
        for token in tokens:
            typed = token.text if token.text in self.patterns else token.pattern
            for pattern in _alternatives(typed):
                words += self._names(pattern) or [pattern.replace(UNQUOTED, "")]
                if len(words) - len(tokens) > limits.EXPANDED_NAMES:
                    raise _too_many(token.spelling)
        return words

    def notes(self) -> Iterator[str]:
        if self._left_out:
            names = join_limited([printable(name) for name in self._left_out], 5)
            yield f"Wildcards left out what is hidden, withheld or outside: {names}"

    def _names(self, pattern: str) -> list[str]:
        text = pattern.replace(UNQUOTED, "")
        if not _WILDCARD.search(pattern) or text.startswith("-"):
            return []
        # As for app/[id]/page.tsx.
        if (literal := self.locate(text)) and os.path.lexists(literal):
            return []
        names = []
        parts = pattern.replace(os.sep, "/").split("/")
        # Each further `**` would multiply the ways to one folder.
        if parts.count("\0*\0*") > 2 or len(parts) > limits.PATH_DEPTH:
            raise _too_many(text)
        for name in self._matches("", parts, text):
            if not (real := self.locate(name)):
                self._left_out.append(name)
            elif name and os.path.lexists(real):
                names.append(name)
            if len(names) > limits.EXPANDED_NAMES:
                raise _too_many(text)
        return [
            f"./{name}" if name[0] in "-+@~" or name in self.refused_words else name
            for name in sorted({*names})
        ]

    def _matches(self, lead: str, parts: Sequence[str], typed: str) -> Iterator[str]:
        part, *later = parts
        if not _WILDCARD.search(part):
            name = lead + part.replace(UNQUOTED, "")
            if later:
                yield from self._matches(name + "/", later, typed)
            elif not part or name[len(lead) :] in (each.name for each in self._listed(lead, typed)):
                yield name
            return
        if part == "\0*\0*":
            yield from self._matches(lead, later or ["\0*"], typed)
        shape = re.sub(r"\0(.)|([*?\[])", lambda m: m[1] or glob.escape(m[2]), part)
        for entry in self._listed(lead, typed):
            if (entry.name[0] == "." and shape[0] != ".") or not fnmatch(entry.name, shape):
                continue
            if part == "\0*\0*":
                if entry.is_dir(follow_symlinks=False) and entry.name not in self.packages:
                    yield from self._matches(f"{lead}{entry.name}/", parts, typed)
            elif not later:
                yield lead + entry.name
            elif os.path.isdir(entry):
                yield from self._matches(f"{lead}{entry.name}/", later, typed)

    def _listed(self, lead: str, typed: str) -> list[os.DirEntry[str]]:
        if lead not in self._listings:
            if len(self._listings) >= _MOST_FOLDERS:
                raise _too_many(typed)
            self._listings[lead] = []
            with suppress(OSError):
                if real := self.locate(lead or "."):
                    self._listings[lead] += os.scandir(real)
                else:
                    self._left_out.append(lead)
        return self._listings[lead]


def _alternatives(pattern: str) -> Iterator[str]:
    """`a{b,c}` is ab and ac, and `a{1..2}` a1 and a2."""
    pending = [pattern]
    while pending:
        if not (found := _BRACES.search(word := pending.pop())):
            yield word
            continue
        first, last, listed = found.groups()
        if listed:
            choices = re.findall(f"({_CHOICE})\0,", listed + "\0,", re.DOTALL)
        else:
            step, width = (1 if int(first) < int(last) else -1), len(first) * (first[0] == "0")
            numbers = range(int(first), int(last) + step, step)[: 2 * limits.EXPANDED_NAMES]
            choices = [str(number).zfill(width) for number in numbers]
        pending += [word[: found.start()] + each + word[found.end() :] for each in choices[::-1]]


def _too_many(pattern: str) -> Refusal:
    return Refusal.of(
        "no_shell.too_many_names", pattern=clip(pattern, 60), most=limits.EXPANDED_NAMES
    )
