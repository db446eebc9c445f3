"""Which paths are hidden, and which are never written."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from coding_kit.base.settings import Settings
from coding_kit.base.tables import SecretTables
from coding_kit.workspace.other_folders import split

# HFS+ ignores these when it compares names, so `.g\u200cit` opens `.git` there.
_IGNORABLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def fold(name: str) -> str:
    """One spelling for all the names that some disk treats as the same."""
    if name.isascii():
        return name.lower()
    return unicodedata.normalize("NFC", _IGNORABLE.sub("", name).casefold())


class Patterns:
    """Patterns for workspace-relative POSIX paths, blind to letter case.

    A pattern matches at any depth unless it starts with `/`, and covers all that lies below a
    match. `*` and `?` stay within a name; `**` crosses folders.
    """

    def __init__(self, patterns: Iterable[str], literal_paths: Iterable[str] = ()) -> None:
        self.patterns = tuple(patterns)
        self.literal_paths = tuple(literal_paths)
        floating: list[str] = []
        anchored = [re.escape(fold(path)) for path in self.literal_paths]
        for pattern in self.patterns:
            pieces = re.split(r"(\*\*/|\*\*|\*|\?)", fold(pattern).removeprefix("./").strip("/"))
            source = "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces)
            (anchored if pattern.startswith(("/", "./")) else floating).append(source)
        anywhere, at_root = ("|".join(sources) or "(?!)" for sources in (floating, anchored))
        self._regex = re.compile(f"(?:/(?:{anywhere})|^/(?:{at_root}))/", re.DOTALL)

    def match(self, path: str) -> bool:
        return self._regex.search(f"/{fold(path)}/") is not None


GIT_FOLDER = Patterns([".git"])


class PathRules:
    """The server's lists, the owner's additions, and the server's own files in the workspace."""

    def __init__(
        self,
        root: Path,
        tables: SecretTables,
        protected: Iterable[str],
        settings: Settings,
        installed: Iterable[str],
    ) -> None:
        self._root, self.tables = root, tables
        self._installed, self._owner_protected = Patterns(installed), Patterns(settings.protect)
        own = (settings.state_dir, settings.config_path, settings.home)
        spellings = dict.fromkeys((*own, *(path.resolve() for path in own)))
        inside = [p.relative_to(root).as_posix() for p in spellings if p.is_relative_to(root)]
        self.own = Patterns((), inside)
        self.protected = Patterns((*protected, *settings.protect), inside)
        self._hidden = Patterns(each for each in tables.hidden if each[0] != "*")
        self._hidden_files = Patterns(each for each in tables.hidden if each[0] == "*")
        self._shown = Patterns((*tables.templates, *tables.source))
        self._source, self._dotenv = Patterns(tables.source), Patterns(tables.dotenv)
        self._labels = Patterns(tables.translations)
        self._mixed = Patterns(tables.mixed)
        self.owner_hidden = Patterns(settings.hide)
        self.owner_shown = Patterns(settings.show)
        self._linked = Patterns(())
        self._owner_editable = Patterns(settings.grants.edit)
        self._maybe_hidden = Patterns((*tables.hidden, *settings.hide), inside)

    def is_hidden(self, path: str) -> bool:
        if not self._maybe_hidden.match(path):
            return False
        if self.own.match(path):
            return True
        if self.owner_shown.match(path):
            return False
        if self.owner_hidden.match(path):
            return True
        folder, _, base = path.rpartition("/")
        # A folder called `.env` may be a virtualenv or hold source; one called `.ssh` does not.
        if self._shown.match(base) and (self._dotenv.match(folder) or not self.is_hidden(folder)):
            return False
        return not self._labels.match(path) and (
            self._hidden.match(path)
            or (self._hidden_files.match(base) and not os.path.isdir(self._root / path))
        )

    def may_guard(self, prefix: str, names: Iterable[str]) -> bool:
        """False if neither a folder nor these names in it can be hidden, mixed or never written."""
        return self._last_parts.match(prefix + "/".join(names))

    @cached_property
    def _last_parts(self) -> Patterns:
        """A path that matches a pattern holds a name that matches the pattern's last part."""
        lists = (self._maybe_hidden, self._mixed, self.protected)
        whole = (fold(p).strip("/") for each in lists for p in each.patterns + each.literal_paths)
        return Patterns({re.sub(r"(?s).*\*\*/?", "*", p).rpartition("/")[2] for p in whole})

    def is_source(self, path: str) -> bool:
        return self._source.match(path.rpartition("/")[2])

    def is_dotenv(self, path: str) -> bool:
        """Whether it is hidden as a dotenv file, and for no other reason."""
        folder, _, base = path.rpartition("/")
        if self.own.match(path) or self.owner_hidden.match(path) or not self.is_hidden(path):
            return False
        return self._dotenv.match(folder if self.is_hidden(folder) else base)

    def is_mixed(self, path: str) -> bool:
        """Of a file that is not hidden: whether secrets usually stand among its settings."""
        if not self._mixed.match(path) or self._mixed.match(path.rpartition("/")[0]):
            return False
        is_template = self._shown.match(path.rpartition("/")[2]) and not self.is_source(path)
        return not (is_template or self._labels.match(path) or self.owner_shown.match(path))

    def is_protected(self, path: str) -> bool:
        return self.protected.match(path)

    def tools_may_write(self, path: str) -> bool:
        """`allow edit` opens a never-written path to the tools. To commands it stays locked."""
        if not self.is_protected(path) and not self._linked.match(path):
            return True
        is_beyond_grants = self.own.match(path) or GIT_FOLDER.match(path)
        return self._owner_editable.match(path) and not is_beyond_grants

    def is_installed(self, path: str) -> bool:
        """Whether it came with a package, and only the server's usual lists could guard it."""
        closed = (self.own, self.owner_hidden, self._owner_protected, self._linked, GIT_FOLDER)
        return self._installed.match(path) and not any(each.match(path) for each in closed)

    def follow_links(self, protected: Iterable[str]) -> None:
        """Where one of these never-written paths is a link, its target is never written either."""
        links = filter(os.path.islink, (self._root / name for name in protected))
        targets = (Path(os.path.realpath(link)) for link in links)
        inside = [p.relative_to(self._root).as_posix() for p in targets if self._root in p.parents]
        if tuple(inside) != self._linked.literal_paths:
            self._linked = Patterns((), inside)

    def leads_to_protected(self, path: str) -> bool:
        """Whether a link at `path` would give a never-written path a second, writable name."""
        return any(
            self.protected.match(f"{path}/{'/'.join(parts[cut:])}")
            for pattern in self.protected.patterns + self.protected.literal_paths
            for parts in [pattern.strip("/").split("/")]
            for cut in range(1, len(parts))
            if not self.protected.match("/".join(parts[cut:]))
        )


def _in_its_folder(rule: Callable[[PathRules, str], bool]) -> "Callable[[ProjectRules, str], bool]":
    return lambda self, path: rule(*(split(path, self._others) or (self._main, path)))


class ProjectRules:
    """For the project's names: the rules of the folder that a name lies in judge it."""

    def __init__(self, main: PathRules, others: Mapping[str, PathRules]) -> None:
        self._main, self._others = main, others
        # No other folder can hold the server's own files.
        self.own = main.own

    is_hidden = _in_its_folder(PathRules.is_hidden)
    is_dotenv = _in_its_folder(PathRules.is_dotenv)
    is_protected = _in_its_folder(PathRules.is_protected)
    is_installed = _in_its_folder(PathRules.is_installed)
    tools_may_write = _in_its_folder(PathRules.tools_may_write)
    leads_to_protected = _in_its_folder(PathRules.leads_to_protected)
