"""What the tools and the rest of the kit ask about the files of a workspace."""

import math
import os
import stat
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.replies import clip, count, printable
from coding_kit.base.tables import IgnoreTables
from coding_kit.finding import excluding, globs, hit_page, listing, missing_paths, no_hits
from coding_kit.finding.definitions import Definitions, NameQuery
from coding_kit.finding.file_text import FileTexts
from coding_kit.finding.file_tree import FileTree, Listing
from coding_kit.finding.matching import Matcher
from coding_kit.finding.ranking import FileHits
from coding_kit.finding.scan import Results, Scan
from coding_kit.finding.text_cache import TextCache
from coding_kit.git import Git
from coding_kit.structure import parser_process
from coding_kit.workspace.cursor import Cursor, open_cursor
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.exclusions import Exclusions
from coding_kit.workspace.project import Folder, Project


class Finder:
    """Every answer is checked against the disk when it is asked for."""

    def __init__(self, ws: Project, git: Git, tables: IgnoreTables) -> None:
        self._ws, self._git, self._tables = ws, git, tables
        self._others: dict[str, Finder] = {}
        self._tree = FileTree(ws, git, tables)
        self._cache, self._cached_under = TextCache(), ws.settings

    def of(self, folder: Folder) -> "Finder":
        """The finder of one of the project's folders. Its names start at that folder."""
        finder = self._others.get(folder.lead) if folder.lead else self
        if finder is None or finder._ws is not folder:
            finder = Finder(folder, self._git.of(folder), self._tables)  # type: ignore[arg-type]
            self._others[folder.lead] = finder
        return finder

    def survey(self, others: Iterable[Folder] = ()) -> Listing:
        """The names in the whole workspace and in `others`, at one `lstat` a folder."""
        with open_cursor(self._ws.disk) as cursor:
            found = self._tree.walk(cursor) or Listing()
        for folder in others:
            found.add_other(folder.lead, self.of(folder).survey())
        return found

    def file_names(self) -> list[str]:
        """Files and links as a listing has them, hidden ones included."""
        found = self._listed()
        return found.files + found.others

    def _listed(self) -> Listing:
        with open_cursor(self._ws.disk) as cursor:
            return self._select(cursor, self._ws.root, False, math.inf)[0]

    def require(self, path: Path, kind: missing_paths.PathKind | None = None) -> Path:
        """The path, if it exists and is of that kind."""
        return missing_paths.require(self._ws, path, kind, self._names_in_all_folders)

    def _names_in_all_folders(self) -> list[str]:
        """A name from a command's output lacks the way to the folder that the command ran in."""
        folders = [each for each in self._ws.folders if os.path.isdir(each.root)]
        return [each.lead + name for each in folders for name in self.of(each).file_names()]

    def scan(self, survey: Listing | None = None) -> dict[str, os.stat_result]:
        """A fresh `lstat` of every file and link that is not ignored, hidden ones included."""
        survey = survey or self.survey()
        found = {}
        with open_cursor(self._ws.disk) as cursor:
            for name in survey.files + survey.others:
                with suppress(OSError):
                    status = cursor.lstat(name)
                    if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                        found[name] = status
        return found

    def tree_map(self, budget: int) -> str:
        """A line for each of the upper folders: `src/: app/ (12), main.py`."""
        return listing.FolderTree(self._ws, self._listed(), "").map(budget)

    def list_files(
        self, path: Path, *, depth: int, glob: str, include_ignored: bool, offset: int
    ) -> str:
        ws, deadline = self._ws, time.monotonic() + limits.SEARCH_SECONDS
        path = self._place_of(glob, path)
        with open_cursor(ws.disk) as cursor:
            found, start = self._select(cursor, path, include_ignored, deadline)
            if not found.folders and found.files:
                return listing.flat_page(ws, cursor, found.files, 0)[0]
            if glob.strip():
                names = globs.matching(glob, listing.entries_of(ws, found), start)
                if depth:
                    names = [name for name in names if name.count("/", len(start)) < depth]
                head = f"{count(len(names), 'file')} matching {clip(printable(glob), 80)}"
                head += f" within depth {depth}" if depth else ""
                rows = listing.flat_page(ws, cursor, names, offset) or [f"[{globs.EXAMPLES}]"]
            else:
                folders = listing.FolderTree(ws, found, start)
                head = f"{printable(start) or './'} ({count(folders.totals[start], 'file')})"
                rows = folders.page(cursor, depth, offset)
        notes = listing.notes_on(found) + listing.link_notes(ws, found, glob, start)
        notes += listing.withheld_note(ws, found) + listing.ignored_note(ws, found)
        return "\n".join([head, *rows, *(f"[{note}]" for note in notes)])

    def search(
        self,
        path: Path,
        query: str,
        *,
        regex: bool,
        case_sensitive: bool,
        glob: str,
        context: int,
        definitions: bool,
        include_ignored: bool,
        max_results: int,
        offset: int,
        encoding: str = "",
    ) -> str:
        ws, deadline = self._ws, time.monotonic() + limits.SEARCH_SECONDS
        path = self._place_of(glob, path)
        # What is left of the time goes to the page.
        scan_until = deadline - limits.SEARCH_SECONDS / 10
        parser_process.start_early()
        name = NameQuery(query, regex=regex, case_sensitive=case_sensitive) if definitions else None
        matcher = (
            name.matcher if name else Matcher(query, regex=regex, case_sensitive=case_sensitive)
        )
        rows: list[str] = []
        notes: list[str] = []
        with open_cursor(ws.disk) as cursor:
            results, chosen, names, texts = self._scan(
                cursor, path, glob, matcher, include_ignored, encoding, scan_until
            )
            if name:
                places = Definitions(texts, name, results.found, deadline)
                rows = places.page(offset, max_results, listing.PAGE_CHARS)
                notes += places.notes()
                chosen.complete &= places.complete
            elif results.found:
                page = hit_page.HitPage(texts, matcher, results.found, context, deadline)
                rows = page.rows(offset, max_results)
        start = "" if path == ws.root else ws.relative(path) + "/"
        notes += listing.notes_on(chosen) + listing.link_notes(ws, chosen, glob, start)
        if not (rows and query.isascii()):
            notes += no_hits.encoding_notes(results, encoding)
        if not rows:
            extent = no_hits.extent(results, names, glob) if chosen.complete else "so far"
            rows = [f"No {'definition' if name else 'hits'} {extent}"]
            if results.found:
                notes.append(f"Without definitions: {hit_page.totals(results.found)}")
            notes += no_hits.query_notes(query, regex=regex, case_sensitive=case_sensitive)
            notes += no_hits.file_notes(results, names, glob) + listing.withheld_note(ws, chosen)
            notes += listing.ignored_note(ws, chosen)
            if path == ws.root and ws.others:
                notes.append(f"Not searched, unless given as path: {listing.named([*ws.others])}")
        return "\n".join([*rows, *(f"[{note}]" for note in notes)])

    def _place_of(self, glob: str, path: Path) -> Path:
        """With no path, a glob such as `../api/**/*.py` names the folder to look in."""
        found = self._ws.split(glob.strip()) if path == self._ws.root else None
        return found[0].root if found else path

    def hits(
        self, matcher: Matcher, *, include_ignored: bool, encoding: str
    ) -> tuple[dict[str, FileHits], Listing]:
        """The files of all the project's folders that match, and all that were looked at."""
        deadline = time.monotonic() + limits.SEARCH_SECONDS
        parser_process.start_early()
        with open_cursor(self._ws.disk) as cursor:
            results, chosen, _, _ = self._scan(
                cursor,
                self._ws.root,
                "",
                matcher,
                include_ignored,
                encoding,
                deadline,
                is_shown=False,
            )
        chosen.stamps = {name: stamp for name, (stamp, _) in results.unchanged.items()}
        for folder in () if self._ws.lead else self._ws.others.values():
            found, listed = self.of(folder).hits(
                matcher, include_ignored=include_ignored, encoding=encoding
            )
            results.found |= {folder.lead + name: found[name] for name in found}
            chosen.add_other(folder.lead, listed)
        return results.found, chosen

    def _scan(
        self,
        cursor: Cursor,
        path: Path,
        glob: str,
        matcher: Matcher,
        include_ignored: bool,
        encoding: str,
        deadline: float,
        *,
        is_shown: bool = True,
    ) -> tuple[Results, Listing, list[str], FileTexts]:
        """What matches, what the path covers, the files of it that the glob leaves, their texts."""
        ws = self._ws
        # The owner may have hidden a file whose text is cached.
        if self._cached_under is not ws.settings:
            self._cache, self._cached_under = TextCache(), ws.settings
        with closing(Scan(cursor, ws.rules, self._cache, matcher, deadline)) as scan:
            everything = path == ws.root and not glob.strip()
            if everything:
                # The cache holds little else, so work on it need not wait for the walk.
                scan.start(self._cache.entries.copy())
            chosen, start = self._select(cursor, path, include_ignored, deadline, is_shown=is_shown)
            names = globs.matching(glob, chosen.files, start) if glob.strip() else chosen.files
            texts = FileTexts(cursor, Encodings(ws, encoding, chosen.listed_folders))
            results = scan.run(
                names,
                texts,
                keep=not chosen.with_ignored,
                everything=everything and chosen.complete,
            )
        chosen.unreadable += results.unreadable
        chosen.complete &= results.complete
        return results, chosen, names, texts

    def _select(
        self,
        cursor: Cursor,
        path: Path,
        include_ignored: bool,
        deadline: float,
        *,
        is_shown: bool = True,
    ) -> tuple[Listing, str]:
        """What a call covers, and the folder that it starts from.

        Without `is_shown` it has the source that listings leave out, which a rename must not miss.
        """
        folder = (None if self._ws.lead else self._ws.holding(path)) or self._ws
        if folder is not self._ws:
            with open_cursor(folder.disk) as own:
                inner, start = self.of(folder)._select(
                    own, path, include_ignored, deadline, is_shown=is_shown
                )
            chosen = Listing(listed_folders=[])
            chosen.add_other(folder.lead, inner)
            return chosen, folder.lead + start
        name = self._ws.relative(path)
        if not stat.S_ISDIR(cursor.lstat(name).st_mode):
            return Listing(files=[name], with_ignored=True), name[: name.rfind("/") + 1]
        start = "" if name == "." else name + "/"
        found = None if include_ignored else self._tree.walk(cursor, start, deadline)
        # A folder asked for by name is served even if it, or all that it holds, is ignored.
        if found is None or (start and found.ignored and not found.files):
            found = self._tree.walk_all(cursor, start, deadline)
        excluding.withhold(found, self._ws.withheld(found.listed_folders))
        left_out = Exclusions(self._ws.root, self._tables.list_name, found.listed_folders)
        if is_shown and not found.with_ignored and not left_out.covers(start):
            excluding.ignore(found, left_out)
        return found, start
