"""search_code, through a real client."""

import itertools
import os
import re
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import pytest
from inline_snapshot import snapshot

from coding_kit.base import limits
from coding_kit.finding import batches, file_text, scan
from tests.harness import PROJECT, linux_only, posix_only, write_tree

CART = """\
from tax import total

class Cart:
    def add(self):
        return total(self)

print(total)
"""


def test_hits_are_grouped_with_definitions_first_and_name_their_symbol(root, agent):
    write_tree(
        root,
        {
            "README.md": "The total\n",
            "a/tests/test_cart.py": "total()\n",
            "cart.py": CART,
            "tax.py": "def total(cart):\n    return 0\n",
            "model.py": "class Total:\n    pass\n",
        },
    )
    assert agent.ok("search_code", query="total").split("\n") == [
        "7 hits in 5 files",
        "tax.py",
        "1|def total(cart):",
        "model.py",
        "1|class Total:",
        "cart.py",
        "1|from tax import total",
        "in Cart.add:",
        "5|        return total(self)",
        "at top level:",
        "7|print(total)",
        "a/tests/test_cart.py",
        "1|total()",
        "README.md",
        "1|The total",
    ]


def test_context_lines_are_marked_and_never_repeated(root, agent):
    write_tree(root, {"f": "1\nhit\n3\nhit\n5\n6\n7\nhit"})
    assert agent.ok("search_code", query="hit", context=1).split("\n")[2:] == (
        ["1-1", "2|hit", "3-3", "4|hit", "5-5", "7-7", "8|hit"]
    )


def test_a_noisy_file_does_not_fill_the_page_and_its_definition_shows(root, agent):
    write_tree(root, {"a.py": "word()\n" * 300 + "def word(): pass\n"})
    write_tree(root, {f"b{n}.py": "word()\n" for n in range(10)})
    reply = agent.ok("search_code", query="word", max_results=15)
    assert reply.startswith("311 hits in 11 files\na.py (5 of 301 hits)\n")
    assert "301|def word(): pass" in reply
    assert reply.endswith("b9.py\n1|word()\n[Hits 1 to 15; offset=15 continues]")


@pytest.mark.parametrize(("width", "most"), [(0, 1), (0, 13), (230, 500)])
def test_pages_fit_and_together_hold_every_hit_once(root, agent, width, most):
    sizes = [3, 1, 12, 7] if most < 500 else [200, 3, 90]
    tags = [[f"tag{file}_{n}" for n in range(size)] for file, size in enumerate(sizes)]
    for file, own in enumerate(tags):
        shapes = itertools.cycle(["word()", "word()", "def word(): pass"])
        write_tree(root, {f"{file}.py": "".join(f"{next(shapes)} #{t:{width}}\n" for t in own)})
    seen, offset = [], [0]
    while offset:
        reply = agent.ok("search_code", query="word", max_results=most, offset=offset[0])
        seen += re.findall(r"tag\w+", reply)
        offset = re.findall(r"offset=(\d+) continues", reply)
    assert sorted(seen) == sorted(itertools.chain(*tags))
    agent.refused_as("search.past_hits", "search_code", query="word", offset=len(seen))


def test_a_hit_of_the_next_page_is_only_context_on_a_page_that_was_cut(root, agent):
    write_tree(root, {"f": f"word {'x' * 200}\n" * 300})
    reply = agent.ok("search_code", query="word", context=2, max_results=300)
    assert f"offset={reply.count('|word')} continues" in reply


def test_a_small_page_is_shared_and_names_the_size_that_continues_it(root, agent):
    write_tree(root, dict.fromkeys("ab", "word\n" * 9))
    assert agent.ok("search_code", query="word", max_results=2).endswith(
        "b (1 of 9 hits)\n1|word\n[Hits 1 to 2; offset=2 continues with max_results=2]"
    )


def test_any_context_fits_the_reply(root, agent):
    write_tree(root, {"f": ("x" * 999 + "\n") * 100 + "hit\n" + ("x" * 999 + "\n") * 100})
    reply = agent.ok("search_code", query="hit", context=10**9)
    assert "101|hit" in reply
    assert "left out" not in reply
    assert reply.endswith("[context is at most 40]")


def test_dot_folders_are_searched(root, agent):
    write_tree(root, {".github/workflows/ci.yml": "run: pytest\n"})
    assert ".github/workflows/ci.yml\n1|run: pytest" in agent.ok("search_code", query="pytest")


def test_glob_and_case_narrow_a_search(root, agent):
    write_tree(root, {"a.py": "Été Word\nété word\n", "a.js": "Word\n"})

    def search(query, **more):
        return agent.ok("search_code", query=query, glob="*.py", **more).split("\n")

    assert search("word")[0] == search("ÉTÉ")[0] == "2 hits in 1 file"
    assert search("Word", case_sensitive=True)[2:] == ["1|Été Word"]
    assert search("WORD", case_sensitive=True) == [
        "No hits in 1 file matching *.py",
        "[Letter case was matched exactly]",
    ]


@pytest.mark.parametrize("query", ["caf\u00e9", "cafe\u0301"])
def test_plain_text_matches_both_spellings_of_an_accent(root, agent, query):
    write_tree(root, {"f": "caf\u00e9\ncafe\u0301\ncafe\n"})
    assert agent.ok("search_code", query=query, case_sensitive=True).startswith("2 hits")


@pytest.mark.parametrize("filler", ["x", "é"])
def test_a_long_line_shows_a_window_that_read_file_can_follow(root, agent, filler):
    write_tree(root, {"f": filler * 500_000 + "FINDME" + filler * 500_000})
    row = agent.ok("search_code", query="FINDME").split("\n")[2]
    shown, column = re.fullmatch(r"1\|…(.*FINDME.*)… \[start_column=(\d+)\]", row).groups()
    assert len(shown) == limits.HIT_LINE_CHARS
    assert agent.ok("read_file", path="f", start_column=column).startswith("1|" + shown)


def test_an_explosive_regex_is_answered(root, agent):
    write_tree(root, {"f": "a" * 40 + "\nlet a;\n"})
    assert agent.ok("search_code", query=r"^(\w+\s?)+;$", regex=True).endswith("f\n2|let a;")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("(?<=a)b", "lookbehind"),
        ("a(?!b)", "lookahead"),
        ("foo(", "missing )"),
        (r"(a)\1", "backreferences"),
        ("*.py", "repetition"),
        ("a{2000}", "repetition"),
        ("", "empty"),
        ("a\nb", "several lines"),
        ("a" * 10_001, "limit"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_a_bad_query_is_refused_with_its_cause(agent, query, cause):
    for definitions in (False, True):
        reply = agent.refused("search_code", query=query, regex=True, definitions=definitions)
        assert cause in reply


@pytest.mark.parametrize("query", ["a|b", r"a\|b", "a.*b"])
def test_a_plain_query_that_looks_like_a_regex_says_how_it_was_read(root, agent, query):
    write_tree(root, {"f": "a b\n"})
    assert "read as plain text; regex=true" in agent.ok("search_code", query=query)


@pytest.mark.parametrize("query", [r"\Aé\z", r"^\u00e9$", r"\Qé", r"(?P<n>é)"])
def test_other_spellings_of_a_regex_match_in_every_file(root, agent, query):
    write_tree(root, {"a": "x\né\n", "b": "é"})
    assert agent.ok("search_code", query=query, regex=True).startswith("2 hits in 2 files")


@pytest.fixture(params=["whole", "streamed"])
def any_size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(file_text, "WHOLE_BYTES", 20)
        monkeypatch.setattr(file_text, "_READ_BYTES", 7)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_is_searched_as_read_file_shows_it(root, agent, any_size, codec, ending):
    write_tree(root, {"f": ending.join(["one", "a\fb", "café €", "", "five", ""]).encode(codec)})
    read = agent.ok("read_file", path="f")
    reply = agent.ok("search_code", query="^(one|CAFÉ €|)$", regex=True).split("\n")
    assert reply[2:] == ["1|one", "3|café €", "4|"]
    assert set(reply[2:]) <= set(read.split("\n"))
    assert reply[1].startswith("f (bytes that are not UTF-8") == (codec == "cp1252")


def test_content_decides_what_is_binary(root, agent, any_size):
    write_tree(root, {"a.png": "hello", "b.txt": b"\0\1\2hello" * 9})
    assert agent.ok("search_code", query="hello") == "1 hit in 1 file\na.png\n1|hello"
    write_tree(root, {"empty": "", "marked": "".encode("utf-32")})
    assert agent.ok("search_code", query="x") == "No hits in 3 files\n[Not searched: 1 binary file]"


def test_no_hits_names_the_documents_whose_text_was_not_searched(root, agent):
    write_tree(root, {"a.docx": b"PK\3\4\0\0\1" * 9, "b.PDF": "%PDF-1.4", "c.pot": "text"})
    assert agent.ok("search_code", query="refund").endswith(": a.docx, b.PDF]")


def test_a_huge_file_is_streamed(root, agent):
    with (root / "big.log").open("wb") as log:
        log.writelines([(b"." * 99 + b"\n") * 10_000] * 60 + [b"before\nthe needle\nafter"])
    agent.ok("search_code", query="warm", glob="nothing")
    tracemalloc.start()
    try:
        reply = agent.ok("search_code", query="needle", context=1)
        assert tracemalloc.get_traced_memory()[1] < 15_000_000
    finally:
        tracemalloc.stop()
    assert reply.split("\n")[2:] == ["600001-before", "600002|the needle", "600003-after"]


def test_a_line_too_long_to_hold_is_searched_in_pieces(root, agent, monkeypatch):
    for name, value in (("WHOLE_BYTES", 700), ("OVERLAP_CHARS", 50), ("_READ_BYTES", 100)):
        monkeypatch.setattr(file_text, name, value)
    for at in range(690, 810, 7):
        write_tree(root, {"f": "top\n" + "é" * at + "needle" + "x" * 2000 + "needle\nneedle"})
        reply = agent.ok("search_code", query="needle").split("\n")
        assert reply[0] == "2 hits in 1 file"
        assert reply[3] == "3|needle"
        shown, column = re.fullmatch(r"2\|…(é*needlex*)… \[start_column=(\d+)\]", reply[2]).groups()
        assert int(column) + shown.index("needle") == at + 1
    assert agent.ok("search_code", query="^x|[xé]$", regex=True).startswith("No hits")


def test_past_the_time_limit_the_reply_is_what_was_found_marked_partial(root, agent, monkeypatch):
    write_tree(root, {f"{n:02}": "word\n" for n in range(40)})
    clock = itertools.count(scan.time.monotonic() + 8)
    slow = SimpleNamespace(monotonic=clock.__next__, time_ns=scan.time.time_ns)
    for module in (batches, scan):
        monkeypatch.setattr(module, "time", slow)
    reply = agent.ok("search_code", query="word")
    assert 0 < int(reply.split()[0]) < 40
    assert "00\n1|word" in reply
    assert "Partial: stopped at the limit of 20 s" in reply


def test_hidden_files_are_never_searched(root, connect):
    files = [".env", "conf/.env.local", "k.pem", ".ssh/config", "private/a", ".env.example"]
    write_tree(root, dict.fromkeys(files, "TOKEN=1\n"))
    agent = connect(config='hide = ["private"]')
    for more in ({}, {"include_ignored": True}, {"glob": "*"}):
        reply = agent.ok("search_code", query="token", **more)
        assert reply == "1 hit in 1 file\n.env.example\n1|TOKEN=1"
    assert "Not searched: 5 hidden files" in agent.ok("search_code", query="absent")
    assert "hidden" in agent.refused("search_code", query="token", path=".env")


@posix_only
def test_pipes_and_links_are_skipped(root, tmp_path, agent):
    write_tree(tmp_path, {"outside/canary": "word", "project/a": "word", "project/.env": "word"})
    os.mkfifo(root / "pipe")
    for name, target in (
        ("f", "../outside/canary"),
        ("d", "../outside"),
        ("e", ".env"),
        ("l", "."),
    ):
        (root / name).symlink_to(target)
    for include_ignored in (False, True):
        reply = agent.ok("search_code", query="word", include_ignored=include_ignored)
        assert reply == "1 hit in 1 file\na\n1|word"


@posix_only
def test_a_folder_swapped_for_a_link_during_a_search_is_not_read(
    root, tmp_path, agent, monkeypatch
):
    write_tree(tmp_path, {"outside/a": "word canary", "project/d/a": "word", "project/z/a": ""})
    run = scan.Scan.run

    def swap_then_run(*arguments, **options):
        (root / "d").rename(tmp_path / "moved")
        (root / "d").symlink_to(tmp_path / "outside")
        return run(*arguments, **options)

    monkeypatch.setattr(scan.Scan, "run", swap_then_run)
    assert agent.ok("search_code", query="word").startswith("No hits")


# Root reads anything, so the calls run in a process that gives up its rights first.
UNPRIVILEGED = """
import os, sys, mcp_coding_agent as server
from tests.harness import open_parts
parts = open_parts(sys.argv[1], os.environ)
server.search_code(parts, server.Call(), "word", glob="a")
os.chmod(parts.workspace.root / "locked", 0), os.chmod(parts.workspace.root / "shut.txt", 0)
if os.geteuid() == 0:
    os.setuid(65534)
options = dict(glob="", include_ignored=False, offset=0)
print(parts.finder.list_files(parts.workspace.root, depth=0, **options))
options |= dict(regex=False, case_sensitive=False, context=0, definitions=False, max_results=9)
print(parts.finder.search(parts.workspace.root, "word", **options))
"""


@linux_only
def test_what_is_unreadable_is_skipped_and_said(root, environ):
    write_tree(root, {"a": "word", "locked/b": "word", "shut.txt": "word"})
    command = [sys.executable, "-c", UNPRIVILEGED, str(root)]
    try:
        output = subprocess.check_output(command, env=environ, cwd=PROJECT, text=True)
    finally:
        (root / "locked").chmod(0o755)
    assert output.splitlines() == [
        "./ (2 files)",
        "locked/ (unreadable)",
        "a 4 B",
        "shut.txt 4 B",
        "[Skipped as unreadable: locked/]",
        "1 hit in 1 file",
        "a",
        "1|word",
        "[Skipped as unreadable: locked/, shut.txt]",
    ]


@posix_only
def test_a_link_that_leads_out_of_the_searched_folder_is_named(agent, root):
    write_tree(root, {"packages/ui/a.ts": "needle\n", "apps/web/b.ts": "", ".env": "K=needle\n"})
    for link, target in {"ui": "../../packages/ui", "c.ts": "b.ts", "env": "../../.env"}.items():
        (root / "apps/web" / link).symlink_to(target)
    assert agent.ok("search_code", query="needle", path="apps/web") == snapshot("""\
No hits in 1 file
[Links are not followed: apps/web/ui -> packages/ui. As path, a link is searched]\
""")
    assert "apps/web/ui -> " in agent.ok("search_code", query="needle", glob="apps/web/**")
    assert "packages/ui/a.ts\n1|needle" in agent.ok(
        "search_code", query="needle", path="apps/web/ui"
    )
