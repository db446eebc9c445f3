"""No answer is stale, whatever other programs do to the folder; and the cache stays in bounds."""

import errno
import mmap
import os
import random
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import mcp_coding_agent as server
from coding_kit.finding import batches, changed_files, text_cache
from coding_kit.workspace import cursor, stamps, tree, watching
from tests import harness
from tests.harness import git, linux_only, open_parts, posix_only, until, write_tree

WORDS = ["red", "tan", "sky"]
RULES = ["", "a\n", "b\n", "d/\n", "e/\n"]
TICK_NS = 15_000_000


def total(parts, query, **options):
    head = server.search_code(parts, server.Call(), query, max_results=1, **options).split()[0]
    return 0 if head == "No" else int(head.replace(",", ""))


def hits(parts, query, **options):
    reply = server.search_code(parts, server.Call(), query, max_results=500, **options)
    files = re.findall(r"(?m)^(\S+)\n((?:\d+\|.*\n?)+)", reply)
    found = {name: rows.split() for name, rows in files}
    # The rows come from the disk and the total from the cache, so both are checked.
    assert reply.startswith(f"{sum(map(len, found.values()))} hit" if found else "No hits")
    return found


def settle():
    began = time.time_ns()
    until(lambda: time.time_ns() > began + stamps.FINE_TICK_NS)


@pytest.fixture
def quick_clock(monkeypatch):
    monkeypatch.setattr(stamps, "FINE_TICK_NS", TICK_NS)


@pytest.fixture
def watched(monkeypatch):
    """On Linux, however small the project is, and whatever disk the tests run on."""
    if sys.platform == "linux":
        monkeypatch.setattr(watching, "_FEWEST_NAMES", 0)
        monkeypatch.setattr("coding_kit.workspace.watch_linux.is_on_local_disk", bool)


def read_ahead(parts):
    for _ in parts.finder.of(parts.workspace.main).read_ahead():
        pass


@pytest.fixture
def reads(monkeypatch):
    """The names of the files read whole."""
    names, read = [], cursor.Cursor.read
    monkeypatch.setattr(cursor.Cursor, "read", lambda c, n, m: names.append(n) or read(c, n, m))
    return names


def visible(folder, prefix="", ignored=frozenset()):
    """A plain model of the walk, for the simple rules of this test."""
    if (folder / ".gitignore").is_file():
        ignored |= set((folder / ".gitignore").read_text().split())
    for path in folder.iterdir():
        if path.is_symlink():
            continue
        if path.is_dir() and path.name + "/" not in ignored:
            yield from visible(path, f"{prefix}{path.name}/", ignored)
        elif path.is_file() and path.name not in ignored:
            yield prefix + path.name, path.read_text()


def disturb(chance, root, spare):
    """One thing that an editor, git or a script might do."""
    folders = sorted(root / here for here, _, _ in os.walk(root))
    files = [
        f / n for f in folders for n in "abc" if (f / n).is_file() and not (f / n).is_symlink()
    ]
    # Always the same size.
    content = "".join(word + "\n" for word in chance.choices(WORDS, k=3))
    folder, action = chance.choice(folders), chance.randrange(11)
    file = chance.choice(files) if files else None
    target, inner = folder / chance.choice("abc"), folder / chance.choice("def")
    if action < 2 or file is None:
        spare.write_text(content)
        spare.replace(target)
    elif action < 4:
        before = file.stat()
        file.write_text(content)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif action == 4:
        file.replace(target)
    elif action == 5:
        file.unlink()
        if chance.random() < 0.5:
            file.symlink_to(".gitignore")
    elif action == 6:
        (folder / ".gitignore").write_text(chance.choice(RULES))
    elif action == 7:
        (folder / ".gitignore").unlink(missing_ok=True)
    elif action == 8 or folder == root:
        write_tree(inner, {"a": content} if not inner.exists() else {})
    elif action == 9:
        other = folder.with_name(chance.choice("def"))
        folder.rename(spare)
        if other.exists():
            other.rename(folder)
        spare.rename(other)
    else:
        shutil.rmtree(folder)


@posix_only
@pytest.mark.parametrize("seed", harness.seeds(4))
def test_outside_edits_renames_and_ignore_changes_are_always_seen(
    root, tmp_path, environ, monkeypatch, quick_clock, watched, seed
):
    chance = random.Random(seed)
    monkeypatch.setattr(text_cache, "_PLAIN_BYTES", [10**6, 0][seed % 2])
    monkeypatch.setattr(batches, "_BLOCK_BYTES", [1000, 10**6][seed % 2])
    monkeypatch.setattr(text_cache, "CACHE_BYTES", [10**6, 3000][seed // 2])
    monkeypatch.setattr(changed_files, "_SHARED_FROM", [1, 10**6][seed % 3 % 2])
    write_tree(root, {f + n: "red\ntan\nsky\n" for f in ("", "d/", "d/e/", "f/") for n in "abc"})
    parts = open_parts(root, environ)
    for _ in range(150):
        for _ in range(chance.randint(1, 2)):
            disturb(chance, root, tmp_path / "spare")
        if chance.random() < 0.4:
            settle()
        truth, word = dict(visible(root)), chance.choice(WORDS)
        rows = {
            name: [f"{n}|{word}" for n, line in enumerate(text.split(), 1) if line == word]
            for name, text in truth.items()
            if word in text
        }
        assert hits(parts, word) == rows
        assert sorted(parts.finder.survey().files) == sorted(truth)
        if below := {name: found for name, found in rows.items() if name.startswith("d/")}:
            assert hits(parts, word, path="d") == below
        assert parts.finder.of(parts.workspace.main)._cache.weight <= text_cache.CACHE_BYTES
        if chance.random() < 0.5:
            read_ahead(parts)


@pytest.mark.parametrize("second_process", ["works", "is killed", "cannot start"])
def test_a_change_in_either_half_of_a_long_list_is_seen(
    root, environ, monkeypatch, quick_clock, reads, second_process
):
    monkeypatch.setattr(changed_files, "_SHARED_FROM", 1)
    names = [f"{n} é" for n in range(8)]
    write_tree(root, dict.fromkeys(names, "red"))
    settle()
    parts = open_parts(root, environ)
    until(lambda: reads.clear() or (total(parts, "absent") == 0 and not reads))
    assert total(parts, "tan") == 0
    if second_process != "works":
        changed_files._checker.process.kill()
    if second_process == "cannot start":
        monkeypatch.setattr("sys.executable", str(root / "missing"))
    write_tree(root, {names[0]: "tan", names[-1]: "tan"})
    (root / names[-2]).unlink()
    assert (total(parts, "tan"), total(parts, "red")) == (2, 5)


def test_each_reading_of_a_query_gets_its_own_answer(root, environ, quick_clock):
    write_tree(root, {"a": "a.c\nA.C\nabc\n"})
    settle()
    parts = open_parts(root, environ)
    for _ in range(2):
        assert total(parts, "a.c") == 2
        assert total(parts, "a.c", regex=True) == 3
        assert total(parts, "a.c") == total(parts, "a.c") == 2
        assert total(parts, "a.c", case_sensitive=True) == 1


def test_a_search_cut_short_is_not_remembered(root, environ, monkeypatch, quick_clock):
    write_tree(root, {"a": "red\n"})
    settle()
    parts = open_parts(root, environ)
    assert total(parts, "tan") == 0
    with monkeypatch.context() as patch:
        patch.setattr("coding_kit.base.limits.SEARCH_SECONDS", 0)
        assert server.search_code(parts, server.Call(), "red", path="a").startswith(
            "No hits so far\n[Partial"
        )
    assert total(parts, "red") == 1


def test_an_unchanged_file_is_not_read_again(root, environ, quick_clock, reads):
    write_tree(root, {"a": "red", "d/b": "red", "binary": b"\0"})
    parts = open_parts(root, environ)
    # A time that happens to be round is given the long wait.
    until(lambda: reads.clear() or (total(parts, "absent") == 0 and not reads))
    write_tree(root, {"a": "tan!"})
    assert total(parts, "absent") == 0
    assert reads == ["a"]
    assert server.search_code(parts, server.Call(), "absent").endswith(
        "[Not searched: 1 binary file]"
    )


@pytest.mark.parametrize(("stamped", "age"), [(5_000_000_001, 50_000_000), (5 * 10**9, 2 * 10**9)])
def test_a_change_within_the_same_tick_is_seen(root, environ, monkeypatch, stamped, age):
    """As on a disk whose clock has not moved since the copy was made."""
    monkeypatch.setattr(stamps, "_changed", lambda status: stamped)
    clock = SimpleNamespace(time_ns=lambda: stamped + age, monotonic=time.monotonic)
    for module in (stamps, tree):
        monkeypatch.setattr(module, "stamp", lambda status: (0, 0, 0, 0))
    for module in (batches, tree):
        monkeypatch.setattr(module, "time", clock)
    write_tree(root, {"a": "red"})
    parts = open_parts(root, environ)
    assert total(parts, "tan") == 0
    write_tree(root, {"a": "tan", "b": "tan"})
    assert total(parts, "tan") == 2


def test_the_cache_is_bounded_and_frees_the_text_of_deleted_files(
    root, environ, monkeypatch, quick_clock
):
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 20_000)
    monkeypatch.setattr(text_cache, "CACHE_BYTES", 100_000)
    parts = open_parts(root, environ)
    for folder in "de":
        write_tree(root, {f"{folder}/{n}": "red\n" + "." * 5000 for n in range(60)})
        settle()
        assert [total(parts, "red") for _ in range(3)] == [60] * 3
        held = parts.finder.of(parts.workspace.main)._cache.entries
        assert {name[0] for name in held} == {folder}
        assert 50_000 < sum(len(b.stored) for b in {b for _, b in held.values()}) <= 100_000
        shutil.rmtree(root / folder)


def test_searches_on_many_threads_during_edits_agree(
    root, tmp_path, environ, monkeypatch, quick_clock
):
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 2000)
    write_tree(root, {f"d{n % 5}/{n}": "red\n" for n in range(60)})
    parts = open_parts(root, environ)
    with ThreadPoolExecutor(4) as pool:
        totals = [pool.submit(total, parts, "red") for _ in range(80)]
        while not totals[-1].done():
            with (root / f"d0/{random.randrange(12) * 5}").open("a") as file:
                file.write("tan\n")
            time.sleep(0.002)
    assert {future.result() for future in totals} == {60}


def test_the_way_without_dir_fd_gives_the_same_answers(
    root, environ, monkeypatch, quick_clock, reads
):
    """Windows takes this way."""
    write_tree(root, {".gitignore": "b", "d/a": "red", "d/b": "red"})
    monkeypatch.setattr("coding_kit.workspace.disk.HAS_DIR_FD", False)
    monkeypatch.setattr(os, "supports_dir_fd", set())
    parts = open_parts(root, environ)
    until(lambda: reads.clear() or (total(parts, "absent") == 0 and "d/a" not in reads))
    assert hits(parts, "red") == {"d/a": ["1|red"]}
    write_tree(root, {"d/a": "tan"})
    assert (hits(parts, "red"), hits(parts, "tan")) == ({}, {"d/a": ["1|tan"]})
    assert sorted(parts.finder.scan(parts.finder.survey())) == [".gitignore", "d/a"]


@pytest.fixture
def checked(monkeypatch):
    """The names that get an `lstat` to compare their stamps."""
    names = []

    def differing(root, asked, known):
        names.extend(asked)
        return stamps.differing(root, asked, known)

    monkeypatch.setattr(changed_files, "differing", differing)
    return names


@pytest.fixture
def warm(root, environ, quick_clock, watched, reads):
    def start():
        write_tree(root, {"a": "red\n", "d/e/b": "red\n"})
        parts = open_parts(root, environ)
        until(lambda: reads.clear() or read_ahead(parts) or not reads)
        return parts

    return start


def through_a_new_hard_link(root):
    os.link(root / "d/e/b", root.parent / "link")
    (root.parent / "link").write_text("tan\n")


def through_a_memory_map(root):
    with (root / "d/e/b").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:3] = b"tan"


def by_swapping_a_folder_above(root):
    write_tree(root.parent / "other", {"e/b": "tan\n"})
    (root / "d").rename(root.parent / "old")
    (root.parent / "other").rename(root / "d")


def after_a_flood_of_events(root):
    for _ in range(20_000):
        os.utime(root / "a")
    (root / "d/e/b").write_text("tan\n")


@linux_only
@pytest.mark.parametrize(
    "write",
    [
        through_a_new_hard_link,
        through_a_memory_map,
        by_swapping_a_folder_above,
        after_a_flood_of_events,
    ],
)
def test_a_watched_tree_needs_no_check_until_the_instant_of_a_write(root, warm, checked, write):
    parts = warm()
    until(lambda: read_ahead(parts) or checked.clear() or (total(parts, "red") and not checked))
    write(root)
    assert (total(parts, "tan"), total(parts, "red")) == (1, 1)


@linux_only
@pytest.mark.parametrize("obstacle", ["a network disk", "too many files", "no watches left"])
def test_a_tree_that_cannot_be_watched_is_checked(root, warm, checked, monkeypatch, obstacle):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "no watches")

    replaced = {
        "a network disk": ("is_on_local_disk", lambda _: False),
        "too many files": ("_SHARE", 1e-9),
        "no watches left": ("INotify.add_watch", refuse),
    }[obstacle]
    monkeypatch.setattr(f"coding_kit.workspace.watch_linux.{replaced[0]}", replaced[1])
    parts = warm()
    until(lambda: checked.clear() or (total(parts, "red") == 2 and "d/e/b" in checked))
    assert not parts.workspace.main.tree.watched()


def test_rules_from_outside_the_tree_are_followed_although_no_folder_changed(root, environ, warm):
    git(root, environ, "init")
    parts = warm()
    assert total(parts, "red") == 2
    write_tree(root, {".git/info/exclude": "b\n"})
    assert total(parts, "red") == 1
    git(root, environ, "add", "--force", "d/e/b")
    assert total(parts, "red") == 2
