"""Files of patterns in the form of `.gitignore`."""

import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import re2

from coding_kit.workspace import wildcards
from coding_kit.workspace.disk import read_small

IGNORE_FILE_BYTES = 1_000_000

# As `git init` sets core.ignoreCase on these systems' usual disks.
_CASE_SENSITIVE = sys.platform not in ("darwin", "win32")
_PATTERNS_PER_SET = 500
_WITHOUT_TRAILING_SPACES = re.compile(r"(?: *+(?:\\.|[^ ]))*+")


class IgnoreFile:
    """The patterns of one ignore file. RE2 runs them, so that none can freeze the server."""

    def __init__(self, content: bytes) -> None:
        rules = []
        for line in re.split(r"\r?\n", content.decode("utf-8-sig", "replace")):
            trimmed = _WITHOUT_TRAILING_SPACES.match(line)
            pattern = trimmed[0].removeprefix("!") if trimmed else ""
            if line.startswith("#") or not pattern.strip("/"):
                continue
            body = pattern.removesuffix("/")
            source = (
                ("" if "/" in body else "(?:.*/)?")
                + wildcards.translate(body.removeprefix("/"))
                # A folder is asked about with a final NUL, the one character that no name holds.
                + (r"\x00" if pattern.endswith("/") else r"\x00?")
            )
            rules.append((source, not line.startswith("!")))
        self.is_empty = not rules
        self._sets: list[tuple[re2.Set, list[bool]]] = []
        for start in range(0, len(rules), _PATTERNS_PER_SET):
            self._add(rules[start : start + _PATTERNS_PER_SET])

    def _add(self, rules: list[tuple[str, bool]]) -> None:
        patterns = re2.Set.FullMatchSet(wildcards.options(case_sensitive=_CASE_SENSITIVE))
        verdicts = []
        for source, ignores in rules:
            # Git passes over a malformed pattern too.
            with suppress(re2.error):
                patterns.Add(source.encode())
                verdicts.append(ignores)
        with suppress(re2.error):
            patterns.Compile()
            self._sets.insert(0, (patterns, verdicts))

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """Whether the last pattern that matches ignores the path; None if none matches."""
        asked = (path + "\0" if is_folder else path).encode("utf-8", "replace")
        for patterns, verdicts in self._sets:
            matched = patterns.Match(asked)
            if matched:
                return verdicts[int(max(matched))]
        return None


@dataclass(frozen=True, eq=False)
class Rules:
    """An ignore file and those above it. The file sees a name as `lead + name[cut:]`."""

    file: IgnoreFile
    lead: str
    cut: int
    above: "Rules | None"
    _covered: dict[str, bool] = field(default_factory=dict)

    def covers(self, name: str) -> bool:
        """The verdict, remembered, for a name that ends in a slash if it is a folder's."""
        if name not in self._covered:
            self._covered[name] = bool(self.verdict(name.removesuffix("/"), name.endswith("/")))
        return self._covered[name]

    def verdict(self, name: str, is_folder: bool) -> bool | None:
        rules: Rules | None = self
        while rules:
            verdict = rules.file.verdict(rules.lead + name[rules.cut :], is_folder)
            if verdict is not None:
                return verdict
            rules = rules.above
        return None


_parsed = lru_cache(maxsize=512)(IgnoreFile)


@lru_cache(maxsize=4096)
def with_file(above: Rules | None, content: bytes, lead: str = "", cut: int = 0) -> Rules | None:
    """The same files give the same object, which tells a folder that its verdicts still hold."""
    file = _parsed(content)
    return above if file.is_empty else Rules(file, lead, cut, above)


def from_above(top: Path, root: Path, excludes: bytes) -> Rules | None:
    """The rules that the repository at `top` has for its subfolder `root`.

    Rules that ignore the subfolder, or everything as a dotfiles repository's do, are dropped.
    """
    parts = root.relative_to(top).parts
    from_top = with_file(None, excludes)
    rules = with_file(None, excludes, "/".join(parts) + "/")
    for depth in range(len(parts)):
        content = read_small(top.joinpath(*parts[:depth], ".gitignore"))
        from_top = with_file(from_top, content, cut=sum(len(part) + 1 for part in parts[:depth]))
        rules = with_file(rules, content, "/".join(parts[depth:]) + "/")
        if from_top and from_top.verdict("/".join(parts[: depth + 1]), True):
            return None
    return None if rules and rules.verdict("any name at all", False) else rules
