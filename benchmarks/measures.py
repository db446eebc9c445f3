"""The rows of the table. Each times both sides in turn, and checks what they answer.

Ten copies hold more text than the cache, so a quarter is read again on each search.
"""

import itertools
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.client import Server, expect
from benchmarks.inputs import Inputs, program

FILE = "django/utils/text.py"
OLD = 'value = re.sub(r"[^\\w\\s-]", "", value.lower())'
NEW = 'value = re.sub(r"[^\\w\\s-]", "", value.casefold())'
TESTS = ["tests/runtests.py", "utils_tests.test_text"]


class Row(NamedTuple):
    measure: str
    ours: float
    # None where the target is a plain amount.
    theirs: float | None
    unit: str
    target: float | None


class Query(NamedTuple):
    text: str
    regex: bool = False


QUERIES = {
    "literal": Query("slugify"),
    "regex": Query(r"def \w+_set\(", regex=True),
    "19,000 hits": Query("return"),
}
HARDER = {
    "regex with no fixed start": Query(r"\w+Error\(.*required", regex=True),
    "regex with 39,000 hits": Query(r"assert\w+\(", regex=True),
}
TARGETS = {"regex with 39,000 hits": 1.3}
NEW_WORDS = """
    get_or_create urlencode csrf_token mark_safe select_related FileField Paginator make_password
    timezone.now ValidationError reverse_lazy Subquery gettext_noop send_mail BaseCommand
    prefetch_related HttpResponseRedirect cached_property bulk_create is_authenticated format_html
    ContentType SuspiciousOperation get_queryset DecimalField render_to_string import_string
    OuterRef MiddlewareMixin ImproperlyConfigured parse_datetime
"""
EDIT_WORDS = """
    get_user_model JsonResponse never_cache get_current_site force_bytes StreamingHttpResponse
    on_commit URLValidator capfirst get_random_string InlineModelAdmin lru_cache SimpleLazyObject
    login_required FileSystemStorage
"""


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def in_turn(
    rounds: int, ours: Callable[[], object], theirs: Callable[[], object]
) -> tuple[float, float]:
    """The median milliseconds of each, after one round that is not counted."""
    return medians([(timed(ours), timed(theirs)) for _ in range(rounds + 1)][1:])


def medians(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    ours, theirs = zip(*pairs, strict=True)
    return statistics.median(ours), statistics.median(theirs)


def search_pair(inputs: Inputs, server: Server, folder: Path, query: Query) -> tuple[float, float]:
    """One search on each side. They must count the same lines."""
    flags = ["-n", "-i", "--hidden", "--glob=!.git", *([] if query.regex else ["-F"])]
    ripgrep = program("rg")
    began = time.perf_counter()
    reply = server.call("search_code", query=query.text, regex=query.regex)
    between = time.perf_counter()
    output = inputs.run(folder, ripgrep, *flags, "-e", query.text, ".")
    ended = time.perf_counter()
    lines = output.count(b"\n")
    expect(reply.startswith(f"{lines:,} hit"), f"rg has {lines} for {query}; we say {reply[:80]}")
    return (between - began) * 1000, (ended - between) * 1000


def _swaps() -> Iterator[tuple[str, str]]:
    return itertools.cycle([(OLD, NEW), (NEW, OLD)])


def search(inputs: Inputs) -> Iterator[Row]:
    folder = inputs.django
    with inputs.ours(folder) as server:
        pair = partial(search_pair, inputs, server, folder)
        pair(Query("def __init__"))
        times = [pair(Query(word)) for word in NEW_WORDS.split()]
        yield Row("Search for a word not asked before", *medians(times), "ms", 1)
        times = []
        # Each edit adds a hit, so a stale answer would differ from ripgrep's.
        for word in EDIT_WORDS.split():
            server.call("write_file", path=FILE, content=f"# {word}\n", mode="append")
            times.append(pair(Query(word)))
        inputs.run(folder, program("git"), "checkout", FILE)
        yield Row("The same, after an edit", *medians(times), "ms", None)
        # The server remembers no matches, so each of these scans all the text.
        queries = QUERIES | HARDER
        rounds = [{name: pair(query) for name, query in queries.items()} for _ in range(11)]
        for name in queries:
            times = [each[name] for each in rounds]
            yield Row(f"Search: {name}", *medians(times), "ms", TARGETS.get(name))


def first(inputs: Inputs) -> Iterator[Row]:
    times = []
    for _ in range(8):
        with inputs.ours(inputs.django) as server:
            times.append(search_pair(inputs, server, inputs.django, QUERIES["literal"]))
    yield Row("First search after start", *medians(times[1:]), "ms", 4)


def large(inputs: Inputs) -> Iterator[Row]:
    folder = inputs.ten_copies
    with inputs.ours(folder) as server:
        server.call("search_code", query="the first search, which fills the cache")
        pair = partial(search_pair, inputs, server, folder)
        rounds = [{name: pair(query) for name, query in QUERIES.items()} for _ in range(5)]
        for name in QUERIES:
            times = [each[name] for each in rounds]
            yield Row(f"Ten copies: {name.replace('19,', '190,')}", *medians(times), "ms", 2)
        yield Row("Ten copies: peak resident memory", server.resident_mb(), None, "MB", 512)


def files(inputs: Inputs) -> Iterator[Row]:
    folder = inputs.django
    # The peer gets a copy, so that each side's edits find their text.
    (copy := folder / "peer_copy.py").write_bytes((folder / FILE).read_bytes())
    with inputs.ours(folder) as ours, inputs.peer(folder) as peer:
        read = partial(ours.call, "read_file", path=FILE)
        peer_read = partial(peer.call, "read_text_file", path=str(copy))
        expect(OLD in read() and OLD in peer_read(), "a read did not show the file")
        yield Row("Read of a 15 KB file", *in_turn(300, read, peer_read), "ms", 2)
        yield Row("Its response", ours.wire_bytes, peer.wire_bytes, "bytes", 0.6)
        our_swaps, peer_swaps = _swaps(), _swaps()
        serial = itertools.count()

        def patch() -> None:
            # New text each time, as in real work: no store or parser has seen it.
            old, new = next(our_swaps)
            ours.call("patch_file", path=FILE, search=old, replace=f"{new} #{next(serial)}")

        def peer_patch() -> None:
            old, new = next(peer_swaps)
            edit = {"oldText": old, "newText": f"{new} #{next(serial)}"}
            peer.call("edit_file", path=str(copy), edits=[edit])

        yield Row("Patch, with journal and syntax check", *in_turn(61, patch, peer_patch), "ms", 4)
    copy.unlink()
    inputs.run(folder, program("git"), "checkout", FILE)


def start(inputs: Inputs) -> Iterator[Row]:
    folder, times = inputs.django, []
    for _ in range(10):
        with ExitStack() as servers:
            began = time.perf_counter()
            server = servers.enter_context(inputs.ours(folder))
            ours = (time.perf_counter() - began) * 1000
            times.append((ours, timed(lambda: servers.enter_context(inputs.empty()))))
            idle = server.resident_mb()
    yield Row("Start to tools/list", *medians(times[1:]), "ms", 1.25)
    yield Row("Idle resident memory", idle, None, "MB", 100)


def tail(inputs: Inputs) -> Iterator[Row]:
    (folder := inputs.scratch / "logs").mkdir()
    megabyte = b"".join(b"%07d GET /items 200 %s\n" % (n, b"." * 76) for n in range(10_000))
    for name, megabytes in (("large.log", 200), ("small.log", 2)):
        with (folder / name).open("wb") as log:
            log.writelines([megabyte] * megabytes + [b"the end\n"])
    with inputs.ours(folder) as server:

        def read(name: str) -> None:
            expect("|the end" in server.call("read_file", path=name, start_line=-50), "no tail")

        times = in_turn(51, partial(read, "large.log"), partial(read, "small.log"))
    yield Row("Tail of a 200 MB log, against a 2 MB one", *times, "ms", 2)


def job(inputs: Inputs) -> Iterator[Row]:
    inputs.run(inputs.django, inputs.python, *TESTS)
    fix = {"path": FILE, "search": OLD, "replace": NEW}
    with inputs.ours(inputs.django) as server:
        replies = [
            server.call("search_code", query="slugify", definitions=True),
            server.call("run_command", command=" ".join(["python3", *TESTS]), edits=[fix]),
        ]
    inputs.run(inputs.django, program("git"), "checkout", FILE)
    expect(FILE in replies[0] and OLD in replies[0], "the search did not show slugify's body")
    passed = re.match(r"(?s)Patched .*\nexit code 0.*\nOK", replies[1])
    expect(passed, f"the patch or the tests failed: {replies[1]}")
    used = sum(len(reply.encode()) for reply in replies)
    yield Row("Find, patch and test slugify in 2 calls: reply text", used, None, "bytes", 1800)


def commands(inputs: Inputs) -> Iterator[Row]:
    folder, python = inputs.django, inputs.python
    inputs.run(folder, python, *TESTS)
    time.sleep(2)
    inputs.run(folder, program("git"), "status")
    with inputs.ours(folder) as server:

        def run(*words: str) -> None:
            reply = server.call("run_command", command=" ".join(words))
            expect(reply.startswith("exit code 0"), reply)
            expect(
                "unconfined" not in reply, "no sandbox works here, so its cost would be left out"
            )

        bare = partial(inputs.run, folder)
        times = in_turn(31, partial(run, "git", "status"), partial(bare, program("git"), "status"))
        yield Row("git status, against the bare command", *times, "ms", 1.6)
        times = in_turn(31, partial(run, "python3", *TESTS), partial(bare, python, *TESTS))
        yield Row("utils_tests.test_text, against the bare command", *times, "ms", 1.25)


MEASURES = {
    measure.__name__: measure
    for measure in (search, first, large, files, start, tail, job, commands)
}
