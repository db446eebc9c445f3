"""The one scanner: its views share each listing, and none of them is ever stale."""

import os
import random
import shutil
import time
from collections import Counter
from functools import partial

import pytest

from coding_kit.workspace import stamps, tree
from coding_kit.workspace.cursor import Cursor, open_cursor
from coding_kit.workspace.tree import Entries, Tree, Walk
from tests.command_support import script
from tests.harness import open_workspace, posix_only, until, write_config, write_tree


@pytest.fixture
def listed(monkeypatch):
    """How often each folder has been listed."""
    counts, entries = Counter(), Cursor.entries
    monkeypatch.setattr(Cursor, "entries", lambda c, p: counts.update([p]) or entries(c, p))
    # A folder whose time happens to be round would be listed every time.
    monkeypatch.setattr(stamps, "is_coarse", lambda status: False)
    return counts


@pytest.fixture
def cursor(root, environ):
    with open_cursor(open_workspace(root, environ).disk) as opened:
        yield opened


def settle():
    began = time.time_ns()
    until(lambda: time.time_ns() > began + stamps.FINE_TICK_NS)


def names_of(prefix, entries):
    return [prefix + name for name in entries.names]


def differing(root, names, known):
    return stamps.differing(str(root), names, known)


def stamped_differing(root, stamped):
    return differing(root, *stamped)


def test_a_first_search_and_a_first_command_list_each_folder_once(agent, root, listed):
    files = ("src/a.py", "src/app/b.py", "data/raw/c.csv", "dist/js/d.js", "keys/e.pem")
    write_tree(root, dict.fromkeys(files, "word") | {".gitignore": "data\ndist\n"})
    write_tree(root, {"package.json": "{}"})
    command = script(root, "print('ran')")
    settle()
    assert agent.ok("search_code", query="word").startswith("2 hits")
    assert "ran" in agent.ok("run_command", command=command)
    folders = ("", "src/", "src/app/", "data/", "data/raw/", "dist/", "dist/js/", "keys/")
    assert listed == dict.fromkeys(folders, 1)


def test_a_verdict_is_made_anew_only_when_its_folder_has_changed(root, cursor, listed):
    write_tree(root, {"d/a": ""})
    settle()
    look = partial(Tree().judged, cursor, names_of, "d/")
    assert look() is look()
    write_tree(root, {"d/b": ""})
    assert look() == ["d/a", "d/b"]
    assert listed == {"d/": 2}


def test_past_its_room_it_keeps_verdicts_and_no_names(root, cursor, listed, monkeypatch):
    monkeypatch.setattr(tree, "MOST_NAMES", 2)
    write_tree(root, dict.fromkeys(("d/a", "d/b", "e/c"), ""))
    settle()
    scanner = Tree()
    for _ in range(2):
        assert scanner.judged(cursor, names_of, "d/") == ["d/a", "d/b"]
        assert scanner.judged(cursor, names_of, "e/") == ["e/c"]
    assert listed == {"d/": 1, "e/": 1}
    assert [scanner.entries(cursor, each).files for each in ("d/", "e/")] == [("a", "b"), ("c",)]
    assert listed == {"d/": 1, "e/": 2}


def test_a_sweep_forgets_what_has_gone_and_frees_its_room(root, cursor, listed, monkeypatch):
    monkeypatch.setattr(tree, "MOST_NAMES", 2)
    write_tree(root, dict.fromkeys(("d/a", "e/b", "f/c"), ""))
    settle()
    scanner = Tree()
    for prefix in ("d/", "e/"):
        scanner.judged(cursor, names_of, prefix)
    shutil.rmtree(root / "d")
    revisions = [scanner.sweep(lambda stamped: differing(root, *stamped)) for _ in range(2)]
    assert revisions == [1, 1] and scanner.folders() == ["e"]
    assert scanner.entries(cursor, "f/") is scanner.entries(cursor, "f/")


@posix_only
def test_a_folder_that_became_a_link_is_not_listed_through_it(root, cursor, listed):
    write_tree(root, {"d/a": ""})
    settle()
    scanner = Tree()
    assert scanner.entries(cursor, "d/") == Entries(files=("a",))
    (root / "d").rename(root / "e")
    os.symlink("e", root / "d")
    assert scanner.entries(cursor, "") == Entries(folders=("e",), others=("d",))
    with pytest.raises(OSError, match=r"directory|links"):
        scanner.entries(cursor, "d/")


def test_a_walk_passes_over_what_has_gone_and_notes_what_it_cannot_see():
    errors = {"gone/": FileNotFoundError(), "shut/": PermissionError()}

    def look(prefix):
        if prefix in errors:
            raise errors[prefix]
        return [] if prefix else ["gone/", "shut/", "open/"]

    walk, seen = Walk(look), []
    for prefix, below in walk:
        seen.append(prefix)
        walk.enter(below)
    assert (seen, [*walk.unreadable]) == (["", "open/"], ["shut/"])


@pytest.mark.parametrize(
    "pattern",
    ["a/b", "/a", "./b/a/", "a/**", "**/b", "a/**/b", "a**b", "a**/b", "*/?", "É*", "b/*"],
)
@pytest.mark.parametrize("key", ["hide", "protect"])
def test_no_folder_with_a_guarded_name_is_taken_for_plain(root, environ, key, pattern):
    write_config(environ, f'{key} = ["{pattern}"]')
    rules, chance, guarded = open_workspace(root, environ).main.rules, random.Random(0), 0
    parts = ["a", "B", "ab", "x", "e\u0301x", ".env", ".vscode", "tasks.json", "local_settings.py"]
    for _ in range(1000):
        prefix = "".join(part + "/" for part in chance.choices(parts, k=chance.randrange(3)))
        name = chance.choice(parts)
        if any(
            is_so(prefix + name) for is_so in (rules.is_hidden, rules.is_protected, rules.is_mixed)
        ):
            guarded += 1
            assert rules.may_guard(prefix, ["first", name, "last"]), prefix + name
    assert guarded


def test_a_listing_that_a_sweep_has_overtaken_is_not_trusted(root, cursor, monkeypatch):
    """As when a slow thread has listed a folder just before a secret was put there."""
    shared, entries = Tree(), Cursor.entries

    def overtaken(*given):
        found = entries(*given)
        write_tree(root, {".env": "secret"})
        shared.sweep(partial(stamped_differing, root))
        return found

    with monkeypatch.context() as patch:
        patch.setattr(Cursor, "entries", overtaken)
        assert shared.judged(cursor, names_of, "") == []
    assert shared.after_sweep(cursor, names_of)("") == [".env"]


def test_a_watch_that_begins_during_a_sweep_is_not_trusted_once_it_has_ended(root, cursor, listed):
    settle()
    shared, check = Tree(), partial(stamped_differing, root)
    shared.judged(cursor, names_of, "")
    answers = iter([{}, {".": stamps.stamp(os.lstat(root))}])
    shared.watched = lambda: next(answers)
    before = shared.sweep(check)
    write_tree(root, {".env": "secret"})
    shared.watched = dict
    assert shared.sweep(check) != before
