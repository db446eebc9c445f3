"""A listing in words: the folded tree, the matches of a glob, and the compact map."""

import os
import stat
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, count, join_limited, printable, size, take_within
from coding_kit.finding.file_tree import Listing
from coding_kit.workspace.cursor import Cursor
from coding_kit.workspace.disk import parent_of
from coding_kit.workspace.project import Project

# Leaves room for the notes.
PAGE_CHARS = limits.REPLY_CHARS - 2_500
_DETAIL_CHARS = len(" (1,000,000 files)")


def named(names: list[str], most: int = 3) -> str:
    return join_limited([clip(printable(name), 100) for name in names[:most]] + names[most:], most)


def notes_on(listing: Listing) -> list[str]:
    """What a walk could not see."""
    notes = []
    if listing.unreadable:
        notes.append(f"Skipped as unreadable: {named(listing.unreadable)}")
    if not listing.complete:
        notes.append(
            f"Partial: stopped at the limit of {limits.SEARCH_SECONDS} s. A narrower path is faster"
        )
    return notes


def link_notes(project: Project, listing: Listing, glob: str) -> list[str]:
    """For a glob that leads through a link to a folder, which no walk follows."""
    notes = []
    for link in listing.others if "/" in glob else ():
        spellings = (link, link[len(listing.start) :], "**/" + link.rpartition("/")[2])
        spelled = next((each for each in spellings if f"{each}/" in glob), None)
        target = Path(os.path.realpath(project.path(link))) if spelled else None
        if spelled and target and project.holding(target) and target.is_dir():
            name, rest = project.name(target), glob.partition(f"{spelled}/")[2]
            notes.append(
                f"{printable(link)} is a link to {name}, and links are not followed; "
                f"path={name} with glob=./{clip(printable(rest), 80)} looks there"
            )
    return notes[:3]


def unsearched_links(project: Project, listing: Listing, glob: str) -> list[str]:
    """For links that lead out of the folder that was searched, to another place in the project."""
    folder = listing.start or parent_of(glob.strip().removeprefix("./").partition("*")[0] + "*")
    links, start = [], Path(os.path.normpath(project.root / folder))
    for link in (name for name in listing.others if folder and name.startswith(folder)):
        target = Path(os.path.realpath(project.path(link)))
        if not (project.holding(target) and target.exists()) or target.is_relative_to(start):
            continue
        name = project.relative(target)
        if not (any(map(project.rules.is_hidden, (link, name))) or project.withheld().covers(name)):
            links.append(f"{link} -> {name}")
    return (
        [f"Links are not followed: {named(links, 5)}. As path, a link is searched"] if links else []
    )


def left_out_notes(project: Project, listing: Listing) -> Iterator[str]:
    if listing.withheld_files:
        yield f"Withheld by {project.withholding_list}: {count(listing.withheld_files, 'file')}"
    bases = {name: name[len(parent_of(name)) :] for name in listing.ignored}
    kinds = dict.fromkeys(base for base in bases.values() if base[-1] == "/" and base != ".git/")
    files = sum(
        base[-1] != "/" and base != ".git" and not project.rules.is_hidden(name)
        for name, base in bases.items()
    )
    parts = ([named(list(kinds), 5)] if kinds else []) + ([count(files, "file")] if files else [])
    if parts:
        yield f"Ignored: {'; '.join(parts)}. include_ignored=true adds them"


def entries_of(project: Project, listing: Listing) -> list[str]:
    """All but folders. A hidden file is named even if ignored, as `.env` nearly always is."""
    hidden = [name for name in listing.ignored if name[-1] != "/" and project.rules.is_hidden(name)]
    return [*listing.files, *listing.others, *hidden]


def _detail(project: Project, cursor: Cursor, name: str) -> str:
    if project.rules.is_hidden(name):
        return "(hidden)"
    try:
        status = cursor.lstat(name)
    except OSError:
        return "(unreadable)"
    if stat.S_ISREG(status.st_mode):
        return size(status.st_size) if status.st_size >= 1000 else f"{status.st_size} B"
    if not stat.S_ISLNK(status.st_mode) and not stat.S_ISDIR(status.st_mode):
        return "(pipe, socket or device)"
    target = Path(os.path.realpath(project.path(name)))
    if not project.holding(target):
        return "(link out of the workspace)"
    return f"-> {clip(project.name(target), 200)}" + (
        "" if os.path.exists(target) else " (missing)"
    )


def _page_of(names: list[str], offset: int) -> list[str]:
    if offset and offset >= len(names):
        raise Refusal.of("search.past_entries", offset=offset, n=len(names))
    return names[offset:][: limits.REPLY_ENTRIES]


def _continuation(noun: str, offset: int, shown: int, total: int) -> Iterator[str]:
    if (after := offset + shown) < total:
        yield f"[{noun} {offset + 1} to {after} of {total:,}; offset={after} continues]"


def flat_page(
    project: Project, cursor: Cursor, names: list[str], offset: int, room: int
) -> list[str]:
    """Whole paths, shallowest first."""
    page = _page_of(sorted(names, key=lambda name: (name.count("/"), name)), offset)
    rows = take_within((f"{printable(n)} {_detail(project, cursor, n)}" for n in page), room)
    return [*rows, *_continuation("Files", offset, len(rows), len(names))]


class FolderTree:
    """A listing as nested folders, with the number of files below each."""

    def __init__(self, project: Project, listing: Listing) -> None:
        self._project, self._start = project, listing.start
        self._unreadable = set(listing.unreadable)
        self._files: defaultdict[str, list[str]] = defaultdict(list)
        self._folders: defaultdict[str, list[str]] = defaultdict(list)
        for name in entries_of(project, listing):
            self._files[parent_of(name)].append(name)
        self.totals = Counter({folder: len(names) for folder, names in self._files.items()})
        inner = {*listing.folders, *listing.unreadable} - {listing.start, "./"}
        for folder in sorted(inner, reverse=True):
            self._folders[parent_of(folder)].append(folder)
            self.totals[parent_of(folder)] += self.totals[folder]

    def _is_closed(self, folder: str) -> bool:
        return folder in self._unreadable or self._project.rules.is_hidden(folder[:-1])

    def _children(self, folder: str, *, joined: bool = True) -> list[str]:
        """Folders, then files. With `joined`, a chain like main/java/com/ is one entry."""
        children = []
        for child in reversed(self._folders[folder]):
            while joined and not self._files[child] and len(self._folders[child]) == 1:
                if self._is_closed(child):
                    break
                child = self._folders[child][0]
            children.append(child)
        return children + sorted(self._files[folder])

    def _folded(self, folder: str) -> str:
        if self._is_closed(folder):
            return "(unreadable)" if folder in self._unreadable else "(hidden)"
        return f"({count(self.totals[folder], 'file')})"

    def page(self, cursor: Cursor, depth: int, offset: int, room: int) -> list[str]:
        every = self._children(self._start, joined=not depth)
        opened, folded = self._open_levels(_page_of(every, offset), depth, room)
        rows = take_within(self._rows(cursor, opened), room)
        shown = sum(not row.startswith("  ") for row in rows)
        if folded:
            rows.append("[A folder with a count is folded; as path it opens, and glob finds names]")
        return [*rows, *_continuation("Entries", offset, shown, len(every))]

    def _open_levels(
        self, top: list[str], depth: int, room: int
    ) -> tuple[dict[str, list[str]], bool]:
        """Open folders level by level, while they fit: first those with most files to a row.

        Gives the children of each open folder, and whether any stayed folded for lack of room.
        """
        opened = {self._start: top}
        entries = limits.REPLY_ENTRIES - len(top)
        chars = room - _width(top, self._start, 0)
        level, indent, folded = top, 1, False
        while level and indent != depth:
            below = {name: self._children(name, joined=not depth) for name in self._openable(level)}
            level = []
            for folder in sorted(below, key=lambda f: len(below[f]) / (self.totals[f] + 1)):
                children = below[folder]
                width = _width(children, folder, indent)
                if len(children) > entries or width > chars:
                    folded = True
                elif children:
                    entries, chars = entries - len(children), chars - width
                    opened[folder] = children
                    level += children
            indent += 1
        return opened, folded

    def _openable(self, names: list[str]) -> list[str]:
        return [name for name in names if name[-1] == "/" and not self._is_closed(name)]

    def _rows(self, cursor: Cursor, opened: dict[str, list[str]]) -> Iterator[str]:
        pending = [(name, self._start, "") for name in reversed(opened[self._start])]
        while pending:
            name, folder, indent = pending.pop()
            label = indent + printable(name[len(folder) :])
            if name in opened:
                yield label
                pending += [(child, name, indent + "  ") for child in reversed(opened[name])]
            elif name[-1] == "/":
                yield f"{label} {self._folded(name)}"
            else:
                yield f"{label} {_detail(self._project, cursor, name)}"

    def map(self, budget: int) -> str:
        """One line a folder, level by level and the largest first, in `budget` characters."""
        lines: dict[str, str] = {}
        level, share = [self._start], budget // 2
        while level:
            folders, level = sorted(level, key=lambda folder: -self.totals[folder]), []
            for folder in folders:
                children = self._children(folder)
                line, shown = self._map_line(folder, children, min(share, budget))
                # A few of many files say little about an inner folder.
                if shown and (
                    not lines or shown == len(children) or children[shown - 1][-1] == "/"
                ):
                    lines[folder] = line
                    budget -= len(line) + 1
                    level += self._openable(children[:shown])
                share = max(budget // 4, 200)
        return "\n".join(lines[folder] for folder in sorted(lines))

    def _map_line(self, folder: str, children: list[str], budget: int) -> tuple[str, int]:
        def labels() -> Iterator[str]:
            for name in children:
                label = printable(name[len(folder) :])
                if self._project.rules.is_hidden(name.rstrip("/")):
                    yield f"{label} (hidden),"
                else:
                    yield f"{label} ({self.totals[name]:,})," if name[-1] == "/" else f"{label},"

        head = f"{printable(folder) or './'}:"
        shown = take_within(labels(), budget - len(head) - len(" and 1,000,000 more"))
        more = f" and {len(children) - len(shown):,} more" if len(shown) < len(children) else ""
        return f"{head} {' '.join(shown)[:-1]}{more}", len(shown)


def _width(names: list[str], folder: str, indent: int) -> int:
    return sum(len(name) - len(folder) + 2 * indent + _DETAIL_CHARS for name in names)
