"""One pass over many files: which of them match, how often, and whether in a definition."""

import bisect
import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from coding_kit.finding.batches import Batches
from coding_kit.finding.changed_files import start_check
from coding_kit.finding.file_text import FileTexts
from coding_kit.finding.matching import Lines, Matcher
from coding_kit.finding.ranking import DefinitionFinder, FileHits
from coding_kit.finding.text_cache import Block, Entry, TextCache, pack
from coding_kit.workspace.cursor import Cursor
from coding_kit.workspace.project import Folder

# Each hit needs the GIL. Past this many in a block, threads would only hold each other up.
_HITS_ON_THREADS = 12
_THREADS = min(4, os.cpu_count() or 1)


@dataclass
class Results:
    found: dict[str, FileHits] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    # Files with bytes that do not decode.
    undecoded: list[str] = field(default_factory=list)
    # The cache's entries that the disk confirmed.
    unchanged: dict[str, Entry] = field(default_factory=dict)
    # Of the files asked for, the hidden and the binary ones are not searched.
    asked: list[str] = field(default_factory=list)
    hidden: int = 0
    binary: int = 0
    complete: bool = True

    def under(self, lead: str) -> "Results":
        """With what a reply names in the project's names."""
        if not lead:
            return self
        found = {lead + name: hits for name, hits in self.found.items()}
        return replace(self, found=found, undecoded=[lead + name for name in self.undecoded])


class Scan:
    def __init__(
        self, cursor: Cursor, folder: Folder, cache: TextCache, matcher: Matcher, deadline: float
    ) -> None:
        self._cursor, self._cache = cursor, cache
        self._rules, self._tree = folder.rules, folder.tree
        self._matcher, self._definitions = matcher, DefinitionFinder(matcher)
        self._deadline = deadline
        self._results = Results()
        self._pool = ThreadPoolExecutor(_THREADS)
        self._cached: dict[str, Entry] = {}
        self._outdated: Callable[[], list[str]] = list
        self._first_hits: dict[Block, Future[Lines]] = {}

    def start(self, cached: dict[str, Entry]) -> None:
        """Begin on other cores: check these entries' stamps, and find each block's first hits.

        RE2 runs without the GIL.
        """
        self._cached = cached
        unsure = self._tree.unwatched(cached, [stamp for stamp, _ in cached.values()])
        self._outdated = start_check(self._pool, self._cursor.root, unsure)
        for block in dict.fromkeys([block for _, block in cached.values()]):
            self._first_hits[block] = self._pool.submit(self._first_lines, block)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def run(self, names: list[str], texts: FileTexts, *, keep: bool, everything: bool) -> Results:
        """Search these files. With `keep` their text may be cached; `everything` drops all else."""
        self._results.asked = names
        if not self._cached:
            self.start(self._cache.lookup(names))
        # From the last, so as to meet the threads halfway.
        by_block = {
            block: self._search_block(block, None if begun.cancel() else begun.result())
            for block, begun in reversed(self._first_hits.items())
        }
        self._results.unchanged = current = self._current_entries(names, texts, everything)
        for block, files in by_block.items():
            self._add_current(block, files, current)
        large = self._search_disk([name for name in names if name not in current], texts, keep)
        # Last, so that one huge log cannot use up the time of the source files.
        for name in sorted(large, key=large.__getitem__):
            try:
                if self._in_time():
                    self._search_large(name, texts)
            except OSError as error:
                self._note_failure(name, error)
        self._results.complete = self._in_time()
        return self._results

    def _current_entries(
        self, names: list[str], texts: FileTexts, everything: bool
    ) -> dict[str, Entry]:
        unwanted = self._cached.keys() - names
        outdated = set(self._outdated())
        if not texts.encodings.is_plain or any(block.codecs for block in self._first_hits):
            outdated.update(
                name
                for name, (_, block) in self._cached.items()
                if name not in unwanted and block.codecs.get(name, "") != texts.codec_named(name)
            )
        for name in unwanted | outdated:
            del self._cached[name]
        if everything:
            outdated |= unwanted
        if outdated:
            self._cache.forget(outdated)
        return self._cached

    def _add_current(
        self, block: Block, files: dict[str, FileHits], current: dict[str, Entry]
    ) -> None:
        """A block also holds files that were not asked for, and old versions of others."""

        def is_current(name: str) -> bool:
            return name in current and current[name][1] is block

        self._results.found.update({name: files[name] for name in files if is_current(name)})
        self._results.binary += sum(map(is_current, block.binary))
        self._results.undecoded += filter(is_current, block.undecoded)

    def _in_time(self) -> bool:
        return time.monotonic() < self._deadline

    def _first_lines(self, block: Block) -> Lines:
        data = block.text()
        return self._matcher.lines(data, 0, len(data), self._deadline, _HITS_ON_THREADS)

    def _search_block(self, block: Block, begun: Lines | None = None) -> dict[str, FileHits]:
        if begun and not begun[0]:
            return {}
        data, (starts, ends) = block.text(), begun or ([], [])
        if not begun or len(starts) >= _HITS_ON_THREADS:
            more = self._matcher.lines(data, ends[-1] + 1 if ends else 0, len(data), self._deadline)
            starts, ends = starts + more[0], ends + more[1]
        definitions = deque(self._definitions.among(data, starts, ends) if starts else ())
        files, first = {}, 0
        while first < len(starts):
            file = bisect.bisect_right(block.ends, starts[first])
            after = bisect.bisect_left(starts, block.ends[file], first)
            found = files[block.names[file]] = FileHits(after - first, [])
            while definitions and definitions[0][0] < after:
                index, rank = definitions.popleft()
                found.definitions.append((rank, index - first))
            first = after
        return files

    def _search_disk(self, names: list[str], texts: FileTexts, keep: bool) -> dict[str, int]:
        """Gives the sizes of the files that are too large to hold, and are yet to be searched."""
        batches = Batches(self._rules, texts, self._deadline)
        for batch in batches.of(names):
            block = pack(batch)
            self._results.binary += len(block.binary)
            self._results.undecoded += block.undecoded
            self._results.found.update(self._search_block(block))
            if keep:
                self._cache.keep(block, batch)
        self._results.hidden = batches.hidden
        for name, error in batches.errors.items():
            self._note_failure(name, error)
        return batches.large

    def _search_large(self, name: str, texts: FileTexts) -> None:
        hits, last_line, counted_until = 0, 0, time.monotonic()
        chunk = None
        for chunk in texts.chunks(name):
            starts, _ = self._matcher.lines(chunk.data, *chunk.bounds, self._deadline)
            if starts:
                hits += len(starts)
                # A line that is cut between two chunks counts once.
                if starts[0] == 0 and chunk.line == last_line:
                    hits -= 1
                last_line = chunk.line if starts[-1] == 0 else 0
                self._results.found[name] = FileHits(hits, [])
                if counted_until:
                    # Showing the first hit means reading this far again.
                    self._deadline -= time.monotonic() - counted_until
                    counted_until = 0
            if not self._in_time():
                return
        if chunk is None:
            self._results.binary += 1
        elif chunk.note:
            self._results.undecoded.append(name)

    def _note_failure(self, name: str, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self._results.unreadable.append(name)
