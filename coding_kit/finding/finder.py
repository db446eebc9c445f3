"""What the tools and the rest of the kit ask about the files of a project, in its names."""

import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, count, printable
from coding_kit.base.tables import IgnoreTables
from coding_kit.finding import globs, listing, no_hits
from coding_kit.finding.definitions import Definitions, NameQuery
from coding_kit.finding.file_text import FileTexts
from coding_kit.finding.file_tree import Listing
from coding_kit.finding.folder_finder import FolderFinder
from coding_kit.finding.hit_page import page_rows, totals
from coding_kit.finding.matching import Matcher
from coding_kit.finding.missing_paths import PathKind, likely_meant
from coding_kit.finding.ranking import FileHits
from coding_kit.git import Git
from coding_kit.structure import parser_process
from coding_kit.workspace.cursor import open_cursor
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.locating import LITERAL_PATHS, mode_of
from coding_kit.workspace.project import Folder, Project


class Finder:
    """Every answer is checked against the disk when it is asked for."""

    def __init__(self, project: Project, git: Git, tables: IgnoreTables) -> None:
        self._project, self._git, self._tables = project, git, tables
        self._finders: dict[str, FolderFinder] = {}

    def of(self, folder: Folder) -> FolderFinder:
        finder = self._finders.get(folder.lead)
        if finder is None or finder.folder is not folder:
            finder = FolderFinder(folder, self._git.of(folder), self._tables)
            self._finders[folder.lead] = finder
        return finder

    def survey(self, others: Iterable[Folder] = ()) -> Listing:
        """The names in the whole workspace and in `others`, at one `lstat` a folder."""
        found = self.of(self._project.main).survey()
        for folder in others:
            found.add_other(folder.lead, self.of(folder).survey())
        return found

    def file_names(self) -> list[str]:
        """Of the workspace alone."""
        return self.of(self._project.main).file_names()

    def require(self, path: Path, kind: PathKind | None = None) -> Path:
        """The path, if it exists and is of that kind."""
        mode, name = mode_of(self._project, path), self._project.name(path)
        if not mode:
            hint = LITERAL_PATHS if "*" in name else likely_meant(name, kind, self._all_names())
            raise Refusal.of("search.not_found", name=clip(name, 300), hint=hint)
        if kind and stat.S_ISDIR(mode) != (kind == "folder"):
            raise Refusal.of(f"search.not_a_{kind}", name=name)
        return path

    def _all_names(self) -> list[str]:
        """A name from a command's output lacks the way to the folder that the command ran in."""
        folders = [each for each in self._project.folders if os.path.isdir(each.root)]
        return [each.lead + name for each in folders for name in self.of(each).file_names()]

    def scan(self, survey: Listing) -> dict[str, os.stat_result]:
        """A fresh `lstat` of every file and link that is not ignored, hidden ones included."""
        with open_cursor(self._project.disk) as cursor:
            found = cursor.statuses(survey.files + survey.others)
        kinds = (stat.S_IFREG, stat.S_IFLNK)
        return {name: each for name, each in found.items() if stat.S_IFMT(each.st_mode) in kinds}

    def tree_map(self, budget: int) -> str:
        """A line for each of the upper folders: `src/: app/ (12), main.py`."""
        main = self._project.main
        return listing.FolderTree(self._project, self.of(main).listing(main.root)).map(budget)

    def list_files(
        self,
        path: Path,
        *,
        depth: int,
        glob: str,
        include_ignored: bool,
        offset: int,
        room: int = listing.PAGE_CHARS,
    ) -> str:
        room = min(room, listing.PAGE_CHARS)
        project, deadline = self._project, time.monotonic() + limits.SEARCH_SECONDS
        folder, path = self._place_of(glob, path)
        found = self.of(folder).listing(path, include_ignored=include_ignored, deadline=deadline)
        found = found.under(folder.lead)
        start = found.start
        with open_cursor(project.disk) as cursor:
            if not found.folders and found.files:
                return listing.flat_page(project, cursor, found.files, 0, room)[0]
            if glob.strip():
                names = globs.matching(glob, listing.entries_of(project, found), start)
                if depth:
                    names = [name for name in names if name.count("/", len(start)) < depth]
                head = f"{count(len(names), 'file')} matching {clip(printable(glob), 80)}"
                head += f" within depth {depth}" if depth else ""
                rows = listing.flat_page(project, cursor, names, offset, room)
                rows = rows or [f"[{globs.EXAMPLES}]"]
            else:
                folders = listing.FolderTree(project, found)
                head = f"{printable(start) or './'} ({count(folders.totals[start], 'file')})"
                rows = folders.page(cursor, depth, offset, room)
        notes = listing.notes_on(found) + listing.link_notes(project, found, glob)
        notes += listing.left_out_notes(project, found)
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
        room: int = listing.PAGE_CHARS,
    ) -> str:
        room = min(room, listing.PAGE_CHARS)
        project, deadline = self._project, time.monotonic() + limits.SEARCH_SECONDS
        folder, path = self._place_of(glob, path)
        # What is left of the time goes to the page.
        scan_until = deadline - limits.SEARCH_SECONDS / 10
        parser_process.start_early()
        reading = {"regex": regex, "case_sensitive": case_sensitive}
        name = NameQuery(query, **reading) if definitions else None
        matcher = name.matcher if name else Matcher(query, **reading)
        results, chosen = self.of(folder).search(
            path, matcher, scan_until, include_ignored=include_ignored, encoding=encoding, glob=glob
        )
        results, chosen = results.under(folder.lead), chosen.under(folder.lead)
        found = results.found
        rows: list[str] = []
        notes: list[str] = []
        with open_cursor(project.disk) as cursor:
            texts = FileTexts(cursor, Encodings(project, encoding, chosen.listed_folders))
            if name:
                places = Definitions(texts, name, found, deadline)
                rows = places.page(offset, max_results, room)
                notes += places.notes()
                chosen.complete &= places.complete
            elif found:
                rows = page_rows(
                    texts, matcher, found, context, offset, max_results, deadline, room
                )
        notes += listing.notes_on(chosen)
        links = listing.link_notes(project, chosen, glob)
        notes += links or listing.unsearched_links(project, chosen, glob)
        if not (rows and query.isascii()):
            notes += no_hits.encoding_notes(results, encoding)
        if not rows:
            extent, skipped = no_hits.extent(results, glob, folder)
            extent = extent if chosen.complete else "so far"
            rows = [f"No {'definition' if name else 'hits'} {extent}"]
            if found:
                notes.append(f"Without definitions: {totals(found)}")
            notes += no_hits.query_notes(query, **reading)
            notes += [*skipped, *listing.left_out_notes(project, chosen)]
            if path == project.root and project.others:
                others = listing.named([*project.others])
                notes.append(f"Not searched, unless given as path: {others}")
        return "\n".join([*rows, *(f"[{note}]" for note in notes)])

    def _place_of(self, glob: str, path: Path) -> tuple[Folder, Path]:
        """With no path, a glob such as `../api/**/*.py` names the folder to look in."""
        project = self._project
        if path == project.root and (found := project.split(glob.strip())):
            return found[0], found[0].root
        return project.holding(path) or project.main, path

    def matching(self, matcher: Matcher, files: list[str], survey: Listing) -> list[str]:
        """Those of a survey's files that match, with no new walk. It notes what was not read."""
        found: list[str] = []
        deadline = time.monotonic() + limits.SEARCH_SECONDS
        for folder in self._project.folders:
            lead = folder.lead
            own = [n[len(lead) :] for n in files if n.startswith(lead) and (lead or n[:3] != "../")]
            lists = None if lead else survey.listed_folders
            results = self.of(folder).search_among(own, matcher, deadline, lists)
            found += (lead + name for name in results.found)
            survey.unreadable += (lead + name for name in results.unreadable)
            survey.complete &= results.complete
        withheld = self._project.withheld(survey.listed_folders)
        return [name for name in found if not withheld.covers(name)]

    def hits(
        self, matcher: Matcher, *, include_ignored: bool, encoding: str
    ) -> tuple[dict[str, FileHits], Listing]:
        """The files of all the project's folders that match, and all that were looked at."""
        parser_process.start_early()
        found: dict[str, FileHits] = {}
        for folder in self._project.folders:
            results, listed = self.of(folder).search(
                folder.root,
                matcher,
                time.monotonic() + limits.SEARCH_SECONDS,
                include_ignored=include_ignored,
                encoding=encoding,
                is_shown=False,
            )
            found |= results.under(folder.lead).found
            if not folder.lead:
                chosen = listed
                chosen.stamps = {name: stamp for name, (stamp, _) in results.unchanged.items()}
            else:
                chosen.add_other(folder.lead, listed)
        return found, chosen
