import codecs
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inline_snapshot import snapshot

from coding_kit import grants
from coding_kit.base import limits, text
from coding_kit.editing import reading
from coding_kit.workspace.seen import Seen
from tests.harness import open_workspace, write_tree

STRAYS = "bytes that are not UTF-8 are shown as cp1252; encoding names another"
MARKED = {
    "utf-8": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-32-le": codecs.BOM_UTF32_LE,
}


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("a.ts", b"let a", "1|let a"),
        ("a.png", b"hello", "1|hello"),
        ("b.txt", b"\x00\x01\x02", "b.txt: binary, 3 bytes"),
        ("empty", b"", "[empty file]"),
        ("blank", b"\n", "1|"),
        ("mixed", b"a\r\nb\rc\n", "1|a\n2|b\n3|c"),
        ("feeds", "a\fb\u2028c\x85d".encode(), "1|a\fb\u2028c\x85d"),
        ("legacy", b"caf\xe9 \x80", f"1|café €\n[{STRAYS}]"),
        *[(codec, bom + "é\r\n中".encode(codec), "1|é\n2|中") for codec, bom in MARKED.items()],
    ],
)
def test_content_decides_what_is_shown(connect, root, name, data, expected):
    write_tree(root, {name: data})
    assert connect("--read-only").ok("read_file", path=name) == expected


def test_ranges(agent, root):
    write_tree(root, {"f": "a\nb\nc\nd"})
    assert agent.ok("read_file", path="f", start_line=-1) == "4|d\n[lines 4 to 4 of 4]"
    assert agent.ok("read_file", path="f", start_line=-9, end_line=99) == "1|a\n2|b\n3|c\n4|d"
    assert agent.ok("read_file", path="f", start_line=-3, end_line=-2).startswith("2|b\n3|c\n[")
    assert "has 4 lines" in agent.refused("read_file", path="f", start_line=5)
    assert "has 4 lines" in agent.refused("read_file", path="f", start_line=9, end_line=-1)
    agent.refused_as("reading.order", "read_file", path="f", start_line=3, end_line=2)
    agent.refused_as("search.not_a_file", "read_file", path=".")


def test_following_the_pages_gives_the_whole_file(agent, root):
    lines = [f"line {number} " + "x" * (number % 90) for number in range(3000)]
    write_tree(root, {"f": "\n".join(lines)})
    got, start = [], 1
    while start:
        page = agent.ok("read_file", path="f", start_line=start)
        assert len(page) <= limits.REPLY_CHARS
        *rows, note = page.split("\n")
        got += [row.partition("|")[2] for row in rows]
        start = (found := re.search(r"start_line=(\d+) continues", note)) and int(found[1])
    assert got == lines


def test_a_line_of_five_megabytes_is_paged_by_column(agent, root):
    write_tree(root, {"f": "x" * 5_000_000 + "END\nnext\n"})
    first = agent.ok("read_file", path="f")
    assert len(first) < 2200 and first.endswith("start_line=1, start_column=2001]\n2|next")
    assert agent.ok("read_file", path="f", start_column=4_999_999) == "1|xxEND\n2|next"
    assert "5,000,003 characters" in agent.refused("read_file", path="f", start_column=6_000_000)


def test_a_200_megabyte_log_is_read_in_constant_memory(root, environ):
    log = root / "log"
    with log.open("wb") as file:
        for _ in range(200):
            file.write((b"x" * 99 + b"\n") * 10_000)
        file.write(b"last but one\nlast\n")
    ws = open_workspace(root, environ)
    tracemalloc.start()
    try:
        page, tail, middle = (
            reading.read_lines(ws, Seen(), log, reading.Window(start, end))
            for start, end in [(1, 0), (-2, 0), (2_000_001, 2_000_001)]
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        log.unlink()
    assert re.search(r"of a 200 MB file; start_line=\d+ continues\]$", page)
    assert tail.startswith("-2|last but one\n-1|last\n[") and "numbered from the end" in tail
    assert middle.startswith("2000001|last but one\n[")
    assert peak < 5_000_000


@pytest.mark.parametrize("huge", [False, True])
def test_any_page_agrees_with_splitting_the_whole_text(root, environ, monkeypatch, huge):
    monkeypatch.setattr(reading, "_BLOCK", 16)
    if huge:
        monkeypatch.setattr(limits, "EDIT_FILE_BYTES", 0)
    ws = open_workspace(root, environ)

    @settings(max_examples=250)
    @given(
        st.text("ab\r\né😀\u0a0d", min_size=1, max_size=60),
        st.sampled_from([("utf-8", b""), *MARKED.items()]),
        st.data(),
    )
    def check(content, encoding, data):
        (root / "f").write_bytes(encoding[1] + content.encode(encoding[0]))
        lines = text.split_lines(content)
        start = data.draw(st.integers(-len(lines) - 2, len(lines)).filter(bool))
        page = reading.read_lines(ws, Seen(), root / "f", reading.Window(start or 1))
        rows = re.findall(r"^(-?\d+)\|(.*)$", page, re.MULTILINE)
        assert [line for _, line in rows] == lines[start - 1 if start > 0 else start :]
        assert int(rows[-1][0]) == (-1 if huge and start < 0 else len(lines))

    check()


def test_several_files_come_in_one_reply(agent, root):
    write_tree(root, {"a.py": "a\nb\nc\n", "b.py": "x\n", ".env": "KEY=sk-live-0123456789\n"})
    reply = agent.ok("read_file", paths=["b.py", "a.py:2-2", "c.py", "a.py:3", "b.py"])
    assert reply == snapshot("""\
== b.py ==
1|x
== a.py:2-2 ==
2|b
[lines 2 to 2 of 3]
== c.py ==
[c.py not found. Closest: a.py, b.py.]
== a.py:3 ==
3|c
[lines 3 to 3 of 3]\
""")
    assert "sk-live" not in agent.ok("read_file", paths=["a.py", ".env", ".env:1", "../x:1-2"])
    agent.refused_as("path.outside", "read_file", paths=["../a.py", "../b.py"])
    agent.refused_as("tool.read_needs", "read_file", paths=[])
    agent.refused_as("tool.too_many_files", "read_file", paths=["a.py"] * 201)
    assert agent.ok("read_file", path="a.py:2-2") == "2|b\n[lines 2 to 2 of 3]"


@pytest.mark.parametrize("paths", [["a.py", "id_rsa"], ["absent", "id_rsa"], ["id_rsa"]])
def test_a_hidden_file_among_several_leaves_one_request(agent, root, environ, paths):
    write_tree(root, {"a.py": "a\n", "id_rsa": "key\n"})
    agent.call("read_file", paths=paths)
    (request,) = grants.waiting(open_workspace(root, environ))
    assert (request.grant.value, request.count) == ("./id_rsa", 1)


def test_files_that_do_not_fit_are_named_and_count_as_unread(agent, root):
    long = "".join(f"line {number} of a long file\n" for number in range(700))
    write_tree(root, dict.fromkeys("abcd", "old\n"))
    agent.ok("read_file", paths=[*"abcd"])
    write_tree(root, dict.fromkeys("abcd", long))
    reply = agent.ok("read_file", paths=[*"abcd"])
    assert len(reply) <= limits.REPLY_CHARS and "left out" not in reply
    assert re.search(r'start_line=\d+ continues\]\n\[No room for paths=\["c","d"\]\]$', reply)
    agent.ok("write_file", path="a", content="new\n")
    for name in "bc":
        agent.refused_as("edit.read_first", "write_file", path=name, content="new\n")
