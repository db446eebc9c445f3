"""The page of a search: which hits are on it, and how many fit."""

from collections.abc import Iterator
from contextlib import suppress

from coding_kit.base.errors import Refusal
from coding_kit.base.replies import count
from coding_kit.finding.excerpts import Excerpt
from coding_kit.finding.file_text import FileTexts
from coding_kit.finding.matching import Matcher
from coding_kit.finding.ranking import FileHits, ranked

# With more, one hit among long lines would not fit in a reply.
MOST_CONTEXT = 40
# Every file gets this many hits before any gets more.
_FIRST_ROUND = 5


def totals(found: dict[str, FileHits]) -> str:
    total = sum(file.hits for file in found.values())
    return f"{count(total, 'hit')} in {count(len(found), 'file')}"


def page_rows(
    texts: FileTexts,
    matcher: Matcher,
    found: dict[str, FileHits],
    context: int,
    offset: int,
    most: int,
    deadline: float,
    room: int,
) -> list[str]:
    page = _choose(found, offset, most)
    hits = sum(file.hits for file in found.values())
    if not page:
        raise Refusal.of("search.past_hits", offset=offset, hits=hits, files=len(found))
    excerpts: dict[str, Excerpt] = {}

    def rows_if_they_fit() -> list[str] | None:
        """Files are read and parsed only while there is room."""
        by_file: dict[str, list[int]] = {}
        for name, index in page:
            by_file.setdefault(name, []).append(index)
        rows: list[str] = []
        for name, indexes in by_file.items():
            if name not in excerpts:
                excerpts[name] = Excerpt(name, found[name].hits, min(context, MOST_CONTEXT))
                with suppress(OSError):
                    excerpts[name].read(texts, matcher, set(indexes), deadline)
            rows += excerpts[name].rows(indexes)
            if len(page) > 1 and sum(map(len, rows)) + len(rows) > room:
                return None
        return rows

    while (rows := rows_if_they_fit()) is None:
        page = page[: len(page) * 9 // 10]
    if context > MOST_CONTEXT:
        rows.append(f"[context is at most {MOST_CONTEXT}]")
    after = offset + len(page)
    if after < hits:
        same = f" with max_results={most}" if _share_of(most) < _FIRST_ROUND else ""
        rows.append(f"[Hits {offset + 1} to {after}; offset={after} continues{same}]")
    return [totals(found), *rows]


def _share_of(most: int) -> int:
    """The hits that each file gets in the first round. The order of all hits depends on it."""
    return max(1, min(_FIRST_ROUND, most // 2))


def _choose(found: dict[str, FileHits], offset: int, most: int) -> list[tuple[str, int]]:
    """The hits of one page, each as its file and its index among that file's hits."""
    names, share = ranked(found), _share_of(most)
    page: list[tuple[str, int]] = []
    for low, high in ((0, share), (share, None)):
        for name in names:
            places = range(found[name].hits)[low:high]
            wanted = places[offset:][: most - len(page)]
            offset = max(0, offset - len(places))
            if wanted:
                page += [(name, index) for index in _indexes(found[name], wanted)]
            if len(page) == most:
                return page
    return page


def _indexes(found: FileHits, places: range) -> Iterator[int]:
    """Within a file the definitions take the first places, and the other hits follow in order."""
    first = [index for _, index in sorted(found.definitions)]
    ascending = sorted(first)
    for place in places:
        if place < len(first):
            yield first[place]
            continue
        index = place - len(first)
        for taken in ascending:
            if taken > index:
                break
            index += 1
        yield index
