"""List and search one folder of the project. Names start at that folder."""

import math
import stat
from collections.abc import Iterator
from contextlib import closing
from itertools import filterfalse
from pathlib import Path

from coding_kit.base.tables import IgnoreTables
from coding_kit.finding import globs
from coding_kit.finding.batches import Batches
from coding_kit.finding.changed_files import changed
from coding_kit.finding.file_text import FileTexts
from coding_kit.finding.file_tree import FileTree, Listing
from coding_kit.finding.matching import Matcher
from coding_kit.finding.scan import Results, Scan
from coding_kit.finding.text_cache import TextCache, pack
from coding_kit.git import Git
from coding_kit.workspace import watching
from coding_kit.workspace.cursor import Cursor, open_cursor
from coding_kit.workspace.disk import parent_of
from coding_kit.workspace.encodings import Encodings
from coding_kit.workspace.exclusions import Exclusions
from coding_kit.workspace.platform_cloud import is_placeholder
from coding_kit.workspace.project import Folder
from coding_kit.workspace.tree import Tree


class FolderFinder:
    def __init__(self, folder: Folder, git: Git, tables: IgnoreTables) -> None:
        self.folder, self._tables = folder, tables
        self._tree = FileTree(folder, git, tables)
        self._cache, self._cached_under = TextCache(), folder.settings
        self._unwatchable: Tree | None = None

    def survey(self) -> Listing:
        """All its names, at one `lstat` a folder. The lists for AI tools play no part."""
        with open_cursor(self.folder.disk) as cursor:
            return self._tree.walk(cursor) or Listing()

    def file_names(self) -> list[str]:
        """Files and links as a listing has them, hidden ones included."""
        found = self.listing(self.folder.root)
        return found.files + found.others

    def listing(
        self, path: Path, *, include_ignored: bool = False, deadline: float = math.inf
    ) -> Listing:
        with open_cursor(self.folder.disk) as cursor:
            return self._select(cursor, path, include_ignored, deadline, is_shown=True)

    def search(
        self,
        path: Path,
        matcher: Matcher,
        deadline: float,
        *,
        include_ignored: bool,
        encoding: str,
        glob: str = "",
        is_shown: bool = True,
    ) -> tuple[Results, Listing]:
        """What matches, and what the path covers. A glob is written for the project's names.

        Without `is_shown` it has the source that listings leave out, which a rename must not miss.
        """
        folder, lead = self.folder, self.folder.lead
        with open_cursor(folder.disk) as cursor, self._scan(cursor, matcher, deadline) as scan:
            everything = path == folder.root and not glob.strip()
            if everything:
                # The cache holds little else, so work on it need not wait for the walk.
                scan.start(self._cache.entries.copy())
            chosen = self._select(cursor, path, include_ignored, deadline, is_shown=is_shown)
            names = chosen.files
            if glob.strip():
                matching = globs.matching(glob, [lead + n for n in names], lead + chosen.start)
                names = [name.removeprefix(lead) for name in matching]
            results = scan.run(
                names,
                FileTexts(cursor, Encodings(folder, encoding, chosen.listed_folders)),
                keep=not chosen.with_ignored,
                everything=everything and chosen.complete,
            )
        chosen.unreadable += results.unreadable
        chosen.complete &= results.complete
        return results, chosen

    def search_among(
        self, names: list[str], matcher: Matcher, deadline: float, listed_folders: list[str] | None
    ) -> Results:
        with open_cursor(self.folder.disk) as cursor, self._scan(cursor, matcher, deadline) as scan:
            texts = FileTexts(cursor, Encodings(self.folder, "", listed_folders))
            return scan.run(names, texts, keep=True, everything=False)

    @property
    def may_read_ahead(self) -> bool:
        """Only once where nothing watches the folder, since a search checks every file anyway."""
        return self._unwatchable is not self.folder.tree

    def read_ahead(self) -> Iterator[None]:
        """Bring the cache up to date, in short steps, and download nothing for it."""
        folder, tree, cache = self.folder, self.folder.tree, self._current_cache()
        found = self.listing(folder.root)
        is_watched = yield from watching.renew(folder, found.files)
        held = cache.lookup(found.files)
        stamped = tree.unwatched(held, [stamp for stamp, _ in held.values()])
        if outdated := changed(folder.root, stamped):
            cache.forget(outdated)
        with open_cursor(folder.disk) as cursor:
            texts = FileTexts(cursor, Encodings(folder, "", found.listed_folders))
            # Lazily, since a search may read them between two steps.
            missing = (name for name in found.files if name not in cache.entries)
            local = (
                n for n in missing if not any(map(is_placeholder, cursor.statuses([n]).values()))
            )
            for batch in Batches(folder.rules, texts).of(local):
                cache.keep(pack(batch), batch)
                if cache.is_full:
                    break
                yield
        self._unwatchable = None if is_watched else tree

    def _current_cache(self) -> TextCache:
        # The owner may have hidden a file whose text is cached.
        if self._cached_under is not self.folder.settings:
            self._cache, self._cached_under = TextCache(), self.folder.settings
        return self._cache

    def _scan(self, cursor: Cursor, matcher: Matcher, deadline: float) -> closing[Scan]:
        return closing(Scan(cursor, self.folder, self._current_cache(), matcher, deadline))

    def _select(
        self, cursor: Cursor, path: Path, include_ignored: bool, deadline: float, *, is_shown: bool
    ) -> Listing:
        name = self.folder.relative(path)
        if not stat.S_ISDIR(cursor.lstat(name).st_mode):
            return Listing(parent_of(name), files=[name], with_ignored=True)
        start = "" if name == "." else name + "/"
        found = None if include_ignored else self._tree.walk(cursor, start, deadline)
        # A folder asked for by name is served even if it, or all that it holds, is ignored.
        if found is None or (start and found.ignored and not found.files):
            found = self._tree.walk_all(cursor, start, deadline)
        withheld = self.folder.withheld(found.listed_folders)
        if not withheld.is_empty:
            # Not even the names stay.
            found.withheld_files = sum(n[-1] != "/" for n in found.take_out(withheld.covers))
            found.ignored = list(filterfalse(withheld.covers, found.ignored))
        left_out = Exclusions(self.folder.root, self._tables.list_name, found.listed_folders)
        if is_shown and not (found.with_ignored or left_out.covers(start) or left_out.is_empty):
            names = found.take_out(left_out.covers)
            found.ignored += [n for n in names if not left_out.covers(parent_of(n))]
        return found
