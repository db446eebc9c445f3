"""Files of patterns in the form of `.gitignore`."""

import re
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from coding_kit.workspace.disk import read_small
from coding_kit.workspace.wildcards import PatternList, placed

IGNORE_FILE_BYTES = 1_000_000

# As `git init` sets core.ignoreCase on these systems' usual disks.
_CASE_SENSITIVE = sys.platform not in ("darwin", "win32")
_WITHOUT_TRAILING_SPACES = re.compile(r"(?: *+(?:\\.|[^ ]))*+")


@lru_cache(maxsize=512)
def _parsed(content: bytes) -> PatternList[bool]:
    """Each pattern's value is whether it ignores."""
    rules = []
    for line in re.split(r"\r?\n", content.decode("utf-8-sig", "replace")):
        trimmed = _WITHOUT_TRAILING_SPACES.match(line)
        pattern = trimmed[0].removeprefix("!") if trimmed else ""
        if pattern.strip("/") and not line.startswith("#"):
            # A folder is asked about with a final NUL, the one character that no name holds.
            ending = r"\x00" if pattern.endswith("/") else r"\x00?"
            rules.append((placed(pattern.removesuffix("/")) + ending, not line.startswith("!")))
    return PatternList(rules, case_sensitive=_CASE_SENSITIVE)


@dataclass(frozen=True, eq=False)
class Rules:
    """An ignore file and those above it. The file sees a name as `lead + name[cut:]`."""

    file: PatternList[bool]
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
        """Whether the last pattern that matches ignores it; None if none matches."""
        asked = name + "\0" if is_folder else name
        rules: Rules | None = self
        while rules:
            verdict = rules.file.value_for(rules.lead + asked[rules.cut :])
            if verdict is not None:
                return verdict
            rules = rules.above
        return None


@lru_cache(maxsize=4096)
def with_file(above: Rules | None, content: bytes, lead: str = "", cut: int = 0) -> Rules | None:
    """The same files give the same object, which tells a folder that its verdicts still hold."""
    file = _parsed(content)
    return Rules(file, lead, cut, above) if file.values else above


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
