"""The rows of the table. Each times both sides in turn, and checks what they answer."""

import itertools
import re
import shutil
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.client import Server, expect
from benchmarks.inputs import Inputs, flush_disks, program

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
    # Of our side's processes, on average.
    cpu_ms: float = 0


class Query(NamedTuple):
    text: str
    regex: bool = False


QUERIES = {
    "regex": Query(r"def \w+_set\(", regex=True),
    "19,000 hits": Query("return"),
    "regex with no fixed start": Query(r"\w+Error\(.*required", regex=True),
    "regex with 39,000 hits": Query(r"assert\w+\(", regex=True),
}
TARGETS = {"regex with 39,000 hits": 1}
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
) -> Iterator[tuple[float, float]]:
    """The milliseconds of each, after one round that is made at once and not counted."""
    ours(), theirs()
    return ((timed(ours), timed(theirs)) for _ in range(rounds))


def compared(
    measure: str, server: Server, pairs: Iterable[tuple[float, float]], target: float | None
) -> Row:
    """`pairs` takes the times of both sides as it is read."""
    before, times = server.cpu_ms(), [*pairs]
    return Row(measure, *medians(times), "ms", target, (server.cpu_ms() - before) / len(times))


def medians(pairs: Iterable[tuple[float, float]]) -> tuple[float, float]:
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

        def after_edit(word: str) -> tuple[float, float]:
            # Each edit adds a hit, so a stale answer would differ from ripgrep's.
            server.call("write_file", path=FILE, content=f"# {word}\n", mode="append")
            return pair(Query(word))

        server.call("workspace_info")
        before = server.cpu_ms()
        inputs.think(server)
        yield Row("CPU time used in the first pause", server.cpu_ms() - before, None, "ms", None)
        words = map(Query, NEW_WORDS.split())
        yield compared("Search for a word not asked before", server, map(pair, words), 0.5)
        edited = map(after_edit, EDIT_WORDS.split())
        yield compared("The same, at once after an edit", server, edited, None)
        inputs.run(folder, program("git"), "checkout", FILE)
        server.call("workspace_info")
        inputs.think(server)
        # The server remembers no matches, so each of these scans all the text.
        for name, query in QUERIES.items():
            yield compared(f"Search: {name}", server, map(pair, [query] * 11), TARGETS.get(name))


def first(inputs: Inputs) -> Iterator[Row]:
    for when, seconds, target in (("at once", 0, 3), ("2 s after workspace_info", 2, 1)):
        times = []
        for _ in range(6):
            forget_state(inputs)
            with inputs.ours(inputs.django) as server:
                if seconds:
                    server.call("workspace_info")
                    time.sleep(seconds)
                times.append(search_pair(inputs, server, inputs.django, Query("slugify")))
        yield Row(f"First search, {when}", *medians(times[1:]), "ms", target)


def forget_state(inputs: Inputs) -> None:
    shutil.rmtree(inputs.environ["MCP_STATE_DIR"], ignore_errors=True)


def large(inputs: Inputs) -> Iterator[Row]:
    folder = inputs.ten_copies
    with inputs.ours(folder) as server:
        server.call("workspace_info")
        inputs.think(server)
        flush_disks()
        pair = partial(search_pair, inputs, server, folder)
        words = map(Query, NEW_WORDS.split()[:7])
        yield compared("Ten copies: a word", server, map(pair, words), 0.8)
        dense = [QUERIES["19,000 hits"]] * 5
        yield compared("Ten copies: 190,000 hits", server, map(pair, dense), None)
        server.call("run_command", command="python3 --version", timeout_seconds=180)
        yield Row("Ten copies: peak memory, with a command", server.resident_mb(), None, "MB", 512)


def files(inputs: Inputs) -> Iterator[Row]:
    folder = inputs.django
    # The peer gets a copy, so that each side's edits find their text.
    (copy := folder / "peer_copy.py").write_bytes((folder / FILE).read_bytes())
    with inputs.ours(folder) as ours, inputs.peer(folder) as peer:
        read = partial(ours.call, "read_file", path=FILE)
        peer_read = partial(peer.call, "read_text_file", path=str(copy))
        expect(OLD in read() and OLD in peer_read(), "a read did not show the file")
        inputs.think(ours)
        yield compared("Read of a 15 KB file", ours, in_turn(300, read, peer_read), 1.5)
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

        times = in_turn(61, patch, peer_patch)
        yield compared("Patch, with journal and syntax check", ours, times, 1.8)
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
        yield compared("Tail of a 200 MB log, against a 2 MB one", server, times, 2)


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
        run("python3", *TESTS)
        inputs.think(server)
        times = in_turn(31, partial(run, "git", "status"), partial(bare, program("git"), "status"))
        yield compared("git status", server, times, 1.6)
        times = in_turn(31, partial(run, "python3", *TESTS), partial(bare, python, *TESTS))
        yield compared("A test run", server, times, 1.15)

        def edit_and_run() -> None:
            server.call("write_file", path="notes.txt", content="A line\n", mode="append")
            run("python3", *TESTS)

        times = in_turn(15, edit_and_run, partial(bare, python, *TESTS))
        yield compared("An edit and at once a test run", server, times, None)
    (folder / "notes.txt").unlink()


MEASURES = {
    measure.__name__: measure
    for measure in (search, first, large, files, start, tail, job, commands)
}
