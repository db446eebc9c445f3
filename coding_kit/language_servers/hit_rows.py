"""Lines of many files, laid out as a search shows its hits."""

import json
from itertools import groupby

from coding_kit.base.replies import count
from coding_kit.finding.excerpts import Excerpt
from coding_kit.finding.hit_page import MOST_CONTEXT
from coding_kit.language_servers.sources import Hits, Sources, Word


def total(hits: Hits) -> int:
    return sum(map(len, hits.values()))


def extent(hits: Hits, noun: str) -> str:
    """`3 uses in 2 files`."""
    return f"{count(total(hits), noun)} in {count(len(hits), 'file')}"


def without(hits: Hits, *others: Hits) -> Hits:
    left = {
        name: {n: at for n, at in lines.items() if not any(n in o.get(name, ()) for o in others)}
        for name, lines in hits.items()
    }
    return {name: lines for name, lines in left.items() if lines}


def page(
    sources: Sources, hits: Hits, wanted: slice, budget: int, context: int = 0
) -> tuple[list[str], int]:
    """The rows of as many of the wanted hits as fit, at least one, and how many those are."""
    chosen = [(name, number) for name, lines in hits.items() for number in sorted(lines)][wanted]
    while True:
        rows: list[str] = []
        for name, group in groupby(chosen, key=lambda hit: hit[0]):
            columns = {number + 1: hits[name][number] for _, number in group}
            excerpt = Excerpt(name, len(hits[name]), min(context, MOST_CONTEXT))
            excerpt.take(sources.text(name), columns)
            rows += excerpt.rows(list(range(len(columns))))
        length = sum(map(len, rows)) + len(rows)
        if length <= budget or len(chosen) <= 1:
            return rows, len(chosen)
        chosen = chosen[: max(1, len(chosen) * budget // length)]


def unresolved(word: Word, hits: Hits, lead: str, most: int, budget: int, tool: str) -> list[str]:
    """The first lines on which the word stands beside its uses. `tool` precedes the arguments."""
    rows, shown = page(word.sources, hits, slice(most), budget)
    if more := total(hits) - shown:
        rows.append(f"[{more:,} more; {tool}{search_for(word.text)} lists all]")
    kinds = "as text, another symbol or a use that could not be resolved"
    return [f"{lead} on {extent(hits, 'line')}, {kinds}:", *rows]


def search_for(word: str) -> str:
    """The arguments of search_code that list every line with the word."""
    # RE2's word boundary knows only ASCII.
    before, after = (
        r"\b" if end.isascii() and end not in "#$" else "" for end in (word[0], word[-1])
    )
    pattern = before + word.replace("$", r"\$") + after
    return f"query={json.dumps(pattern, ensure_ascii=False)} regex=true case_sensitive=true"
