"""Generated texts and histories."""

import codecs
import re
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from coding_kit.base import text
from coding_kit.base.errors import Refusal
from coding_kit.editing import matching
from coding_kit.editing.patching import Edit, patch_text
from coding_kit.editing.text_file import TextFile
from coding_kit.server.call import Call
from tests.harness import open_parts, write_tree
from tests.trees import snapshot

ENDINGS = st.sampled_from([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"], ["\n", "\r\n", "\r"]])
ENCODINGS = [
    (b"", "utf-8", "é日😀"),
    (codecs.BOM_UTF8, "utf-8", "é日😀"),
    (codecs.BOM_UTF16_LE, "utf-16-le", "é日😀\u0a0d"),
    (codecs.BOM_UTF16_BE, "utf-16-be", "é日😀\u0d0a"),
    (b"", "cp1252", "é“€"),
    (b"", "cp1251", "яжй"),
    (b"", "cp932", "表ソ日"),
    (b"", "gbk", "丂中文"),
    (b"", "big5", "功能許"),
]
SCRAPS = ["a", "b", "a:", " ", "  ", "    ", "\t", "\n", "\n", "\r\n", "\r", "“", '"', "\xa0"]


def scraps(most, pieces=SCRAPS):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def patch(old, search, replace, replace_all=False):
    file = TextFile("f", old.encode(), text.UTF8)
    return patch_text(old, file, Edit(Path("f"), search, replace, replace_all)).text


@settings(max_examples=200)
@given(st.data(), st.sampled_from(ENCODINGS), ENDINGS, st.sampled_from(["", "  ", "\t", "\t\t"]))
def test_only_the_matched_line_changes(data, encoding, endings, margin):
    bom, codec, letters = encoding

    def ended(line):
        return line + data.draw(st.sampled_from(endings))

    def filler():
        lines = data.draw(st.lists(st.text(letters + "xy \t\\", min_size=1), max_size=3))
        return "".join(map(ended, lines))

    head = filler() + ended(f"{margin}first {letters} " + data.draw(st.sampled_from(["", " \t"])))
    tail = ended("") + ended(f"{margin}last") + filler() + data.draw(st.sampled_from(["", "end"]))
    before, after = (bom + f"{head}{margin}{word}{tail}".encode(codec) for word in ("old", "new"))
    old, found = text.decode(before)
    # The search is what a read shows, at any depth and without the trailing space.
    shown = next(line.strip(" \t") for line in text.split_lines(old) if "first" in line)
    indent = data.draw(st.sampled_from([margin, "", "    ", "\t"]))
    search = f"{indent}{shown}\n{indent}old\n{indent}last"
    file = TextFile("f", before, found)
    patched = patch_text(old, file, Edit(Path("f"), search, search.replace("old", "new")))
    assert file.encode(patched.text) == after


@settings(max_examples=300)
@given(scraps(12, ["a", "b", "é", " ", "\t", "\n"]), scraps(6, ["x", "a", " ", "\n"]), st.data())
def test_an_exact_match_after_text_is_replaced_byte_for_byte(body, replace, data):
    start = data.draw(st.integers(0, len(body)))
    head, search, tail = body[:start] + ".", "<" + body[start:] + ">", body
    assert patch(head + search + tail, search, replace) == head + replace + tail


@settings(max_examples=600)
@given(scraps(14), scraps(5), scraps(6, [*SCRAPS, "X"]), st.booleans())
def test_any_edit_is_refused_or_changes_only_what_it_names(old, search, replace, replace_all):
    def letters(sample):
        return re.sub('[\\s“"]', "", sample)

    with suppress(Refusal):
        new = letters(patch(f"<\n{old}\n>", search, replace, replace_all))
        whole, gone, come = letters(f"<{old}>"), letters(search), letters(replace)
        if replace_all:
            assert new[0] + new[-1] == "<>" and set(new) <= set(whole + come)
        else:
            spots = (at for at in range(len(whole)) if whole.startswith(gone, at))
            assert new in [whole[:at] + come + whole[at + len(gone) :] for at in spots]


@settings(max_examples=200)
@given(scraps(40), st.data())
def test_a_search_finds_the_same_matches_far_down_a_large_text(old, data):
    start = data.draw(st.integers(0, len(old)))
    search = old[start : start + data.draw(st.integers(1, 8))].replace("\t", " ")
    assume(search.strip())
    small, filler = f"<{old}", (" " * 999 + "x\r\n") * 40
    for tolerance in matching.tolerances(small, search, punctuation=True):
        near = matching.find(small, search, tolerance)
        far = matching.find(filler + small, search, tolerance)
        assert list(far) == [(len(filler) + first, len(filler) + last) for first, last in near]


NAMES = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/f", "g/h"])
OPERATIONS = st.one_of(
    st.tuples(st.just("write"), NAMES, st.sampled_from(["x\n", "y\n", ""])),
    st.tuples(st.sampled_from(["append", "patch", "delete", "folder"]), NAMES),
    st.tuples(st.just("move"), NAMES, NAMES),
    st.tuples(st.just("undo"), st.sampled_from(["", "c2", "c3", "c4", "c5"]), st.booleans()),
)


def perform(parts, kind, name, other=None):
    editor, path = parts.editor(Call()), parts.workspace.root / name
    {
        "write": lambda: editor.write(path, other, "replace"),
        "append": lambda: editor.write(path, "x\n", "append"),
        "patch": lambda: editor.patch([Edit(path, "x", "y", True)], dry_run=False),
        "delete": lambda: editor.delete(path),
        "folder": lambda: editor.create_directory(path),
        "move": lambda: editor.move(path, parts.workspace.root / other),
        "undo": lambda: parts.history.undo(name, and_later=other),
    }[kind]()


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(OPERATIONS, min_size=4, max_size=12), st.booleans(), st.data())
def test_any_history_undone_restores_the_tree(tmp_path_factory, environ, operations, at_once, data):
    root = tmp_path_factory.mktemp("project").resolve()
    write_tree(root, {"a": "x\r\n", "d/a": b"\xff\xfex\0", "d/e/f": b"\0x"})
    (root / "a").chmod(0o755)
    (root / "d/a").chmod(0o600)
    parts, tree_before = open_parts(root, environ), {}
    with closing(parts.journal):
        for operation in [("folder", "first"), *operations]:
            # Walking back one at a time retraces the history only if no undo was out of turn.
            if operation[0] == "undo" and operation[1] and not at_once:
                continue
            before, mark = snapshot(root), parts.journal.mark()
            with suppress(Refusal):
                perform(parts, *operation)
            if made := parts.journal.changes_since(mark):
                tree_before[made[0].id] = before
            else:
                assert snapshot(root) == before
        final = snapshot(root)
        if not at_once:
            with pytest.raises(Refusal, match="No change is left"):
                for _ in range(len(tree_before) + 1):
                    parts.history.undo()
            assert snapshot(root) == tree_before["c1"]
            return
        target = data.draw(st.sampled_from(list(tree_before)))
        assume(final != tree_before[target])
        parts.history.undo(target, and_later=True)
        assert snapshot(root) == tree_before[target]
        parts.history.undo(parts.journal.find().id)
        assert snapshot(root) == final


@settings(max_examples=400)
@given(scraps(60), scraps(8), scraps(60), st.sampled_from(["x", " x", "x ", "\nx\n"]), st.data())
def test_a_tolerant_match_is_the_same_in_a_stretch_as_in_all_the_text(head, part, tail, word, data):
    at = data.draw(st.integers(0, len(part)))
    search = part[:at] + word + part[at:]
    old = head + search.replace(" ", data.draw(st.sampled_from([" ", "  ", ""]))) + tail
    for tolerance in matching.tolerances(old, search, punctuation=True):
        found = [*matching.find(old, search, tolerance)]
        with mock.patch.object(matching, "_ANCHORS", 0):
            assert found == [*matching.find(old, search, tolerance)]
