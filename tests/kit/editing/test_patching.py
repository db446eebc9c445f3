"""patch_file: file, search, replace and the expected bytes."""
# ruff: noqa: E501 (each case of a table reads best on one line)

import codecs

import pytest

from tests.harness import write_tree


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


@pytest.fixture
def patched(agent, root):
    def patch(before, search, replace, name="f.txt", **more):
        write_tree(root, {name: before})
        reply = agent.ok("patch_file", path=name, search=search, replace=replace, **more)
        return (root / name).read_bytes(), reply

    return patch


@pytest.fixture
def refused(agent, root):
    def patch(before, search, replace, **more):
        write_tree(root, {"f.txt": before})
        reply = agent.refused("patch_file", path="f.txt", search=search, replace=replace, **more)
        assert (root / "f.txt").read_bytes() == as_bytes(before)
        return reply

    return patch


METHOD = "class A:\n    def f(self):\n        return 1\n\n    def g(self):\n        pass\n"
THREE = "def f(self):\n    x = 1\n    return x"
METHOD_AFTER = METHOD.replace("return 1", "x = 1\n        return x")

# fmt: off
APPLIED = {
    "crlf": ("a=1\r\nb=2\r\n", "a=1\nb=2", "a=1\nc=3\nb=2", "a=1\r\nc=3\r\nb=2\r\n"),
    "crlf, one-line search": ("a\r\nb\r\n", "a", "a\nc", "a\r\nc\r\nb\r\n"),
    "crlf, last line unended": ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
    "crlf sent to an lf file": ("a\nb\n", "a\r\nb", "a\r\nc\r\nb", "a\nc\nb\n"),
    "cr only": ("a\rb\r", "a\nb", "a\nc\nb", "a\rc\rb\r"),
    "mixed endings": ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nc\nD", "a\r\nB\nc\r\nD\n"),
    "mixed, line removed": ("a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nc\n", "a\r\nc\r\nd\n"),
    "search starts inside crlf": ("a\r\nb\r\n", "\nb", "", "a\r\n"),
    "search ends in cr": ("a\r\nb\r\n", "a\r", "x\r", "x\r\nb\r\n"),
    "bare cr is text": ("a\nb\n", "a", "x\ry", "x\ry\nb\n"),
    "no final newline": ("a\nb", "b", "c", "a\nc"),
    "final newline assumed": ("a\r\nb", "a\nb\n", "a\nc\n", "a\r\nc"),
    "the last line is the exact place": (
        "if x:\n  a\n  b\na\nb", "a\nb\n", "c\n", "if x:\n  a\n  b\nc"),
    "literal": ("x\n", "x", r"$$5 $& \1 \g<0>", "$$5 $& \\1 \\g<0>\n"),
    "json stays text": ("null\n", "null", '{"a": 1}', '{"a": 1}\n'),
    "form feed ends no line": ("a\fb\u2028c \nd\n", "b\u2028c\nd", "b\u2028c\ne", "a\fb\u2028c \ne\n"),
    "exact wins": ("x = 1 \ny\nx = 1\ny\n", "x = 1\ny", "z", "x = 1 \ny\nz\n"),
    "trailing space": ("a  \nb\t\nc\n", "a\nb\nc", "a\nB\nc", "a  \nB\nc\n"),
    "trailing space in search": ("x = 1\nx = 10\n", "x = 1 ", "x = 2", "x = 2\nx = 10\n"),
    "blank line with spaces": ("a\n  \nb\n", "a\n\nb", "a\n\nc", "a\n  \nc\n"),
    "closing quote's indent": ("a\nb\n", "\nb\n    ", "\nc\n    ", "a\nc\n"),
    "makefile": ("all:\n\techo hi\n", "    echo hi", "    echo ho", "all:\n\techo ho\n"),
    "makefile, new rule": (
        "all:\n\techo hi\n", "all:\n    echo hi", "all:\n    echo hi\nb:\n    echo b",
        "all:\n\techo hi\nb:\n\techo b\n"),
    "makefile, rule after recipe": (
        "all:\n\techo hi\n", "    echo hi\n", "    echo ho\n\nb:\n    echo b\n",
        "all:\n\techo ho\n\nb:\n\techo b\n"),
    "method": (METHOD, "def f(self):\n    return 1", THREE, METHOD_AFTER),
    "method, whole lines": (METHOD, "def f(self):\n    return 1\n", THREE + "\n", METHOD_AFTER),
    "method, leading newline": (METHOD, "\ndef f(self):\n    return 1", "\n" + THREE, METHOD_AFTER),
    "method, crlf": (
        METHOD.replace("\n", "\r\n"), "def f(self):\n    return 1", THREE,
        METHOD_AFTER.replace("\n", "\r\n")),
    "method, tabs": (
        METHOD.replace("    ", "\t"), "def f(self):\n    return 1", THREE,
        METHOD_AFTER.replace("    ", "\t")),
    "method on one line": (
        "class A:\n    def f(self): pass\n", "def f(self): pass", THREE,
        "class A:\n    def f(self):\n        x = 1\n        return x\n"),
    "half the indentation": (METHOD, "    return 1", "    x = 1\n    return x", METHOD_AFTER),
    "exact, later lines in full": (METHOD, "return 1", "x = 1\n        return x", METHOD_AFTER),
    "exact, then top level": (
        "def f():\n    return 1\n", "return 1", "return 2\n\nf()", "def f():\n    return 2\n\nf()\n"),
    "line deleted without its indent": ("if a:\n    b\n    c\n", "b\n", "", "if a:\n    c\n"),
    "first line trimmed": (
        METHOD.replace("    ", "\t"), "def f(self):\n        return 1",
        "def f(self):\n        return 2\n\n    def h(self):\n        pass",
        METHOD.replace("return 1", "return 2\n\n    def h(self):\n        pass").replace("    ", "\t")),
    "search too deep": ("a\nif b:\n    c\n", "    if b:\n        c", "    if b:\n        d\n    e",
        "a\nif b:\n    d\ne\n"),
    "four spaces for two": (
        "a {\n  b {\n    c\n  }\n}\n", "b {\n    c\n}", "b {\n    d {\n        c\n    }\n}",
        "a {\n  b {\n    d {\n      c\n    }\n  }\n}\n"),
    "one depth, two-space file": (
        "a {\n  b\n  c\n}\n", "b\nc", "if (x) {\n    b\n}\nc", "a {\n  if (x) {\n    b\n  }\n  c\n}\n"),
    "two levels apart": (
        "a {\n\tb {\n\t\t\tc\n\t}\n}\n", "        c\n}", "        c\n    d\n}",
        "a {\n\tb {\n\t\t\tc\n\t\td\n\t}\n}\n"),
    "out of a two-space block": ("if a:\n  b\n", "    b\n", "    c\nd\n", "if a:\n  c\nd\n"),
    "tabs sent to a space file": (
        "if a:\n    b\n", "\tb", "\tif c:\n\t\tb", "if a:\n    if c:\n        b\n"),
    "alignment is not scaled": (
        "if a:\n  b\n  c\n", "b\nc", "foo(1,\n    2)\nc", "if a:\n  foo(1,\n      2)\n  c\n"),
    "replacement already at depth": (METHOD, "def f(self):\n    return 1",
        "    def f(self):\n        x = 1\n        return x", METHOD_AFTER),
    "a new first line is at depth by chance": (
        "if a:\n    if b:\n        c\n    d\n    e\n", "d\ne", "    x\nd\ne",
        "if a:\n    if b:\n        c\n        x\n    d\n    e\n"),
    "the line that is left is at depth by chance": (
        "a {\n    b\n}\n", "        b\n    }", "    }", "a {\n}\n"),
    "two spaces for a tab": (
        "if a:\n\tb\nc\n", "  b\nc", "  if x:\n    b\nc", "if a:\n\tif x:\n\t\tb\nc\n"),
    "two spaces for four, stepping out": (
        "a:\n    b:\n        c:\n            d\n            e\n", "      d\n      e", "      d\n  f",
        "a:\n    b:\n        c:\n            d\n    f\n"),
    "one line grows into a call": (
        "\tf(a)\n\tg\n", "f(a)", "f(\n    a,\n)", "\tf(\n\t\ta,\n\t)\n\tg\n"),
    "exact, a bracket in full": ("    f(a)\n", "f(a)", "f(\n    a\n    )", "    f(\n    a\n    )\n"),
    "a block that starts with a comment": (
        "if a:\n    b\n", "b", "if c:\n    # why\n    b", "if a:\n    if c:\n        # why\n        b\n"),
    "a block, its first line in full": (
        "if a:\n    b\n", "b", "    if c:\n        b", "if a:\n    if c:\n        b\n"),
    "a line that moves up": ("if a:\n    b\n    c\n", "b\n    c", "    c", "if a:\n    c\n"),
    "replacement already in tabs": ("a:\n\tb\n", "a:\n    b", "a:\n\tc\n\td", "a:\n\tc\n\td\n"),
    "flattened, line for line": (
        METHOD, "def f(self):\nreturn 1", "def f(self):\nreturn 2", METHOD.replace("1", "2")),
    "starts mid-line": (
        "\tx = f(a,\n\t\tb)\n", "f(a,\n        b)", "g(a,\n        c)", "\tx = g(a,\n\t\tc)\n"),
    "curly quotes": ("a = “x”\nb = “y”\n", 'a = "x"', 'a = "z"', 'a = "z"\nb = “y”\n'),
    "curly context is kept": ("# it’s\na = 1\n", "# it's\na = 1", "# it's\na = 2", "# it’s\na = 2\n"),
    "words carried along keep their marks": (
        "a = 'it’s “so” — yes'\n", """a = 'it's "so" - yes'""", """b = 'it's "so" - yes' - 1""",
        "b = 'it’s “so” — yes' - 1\n"),
    "curled in transit": ('print("a")\n# “q”\n', "print(“a”)", "print(“b”)", 'print("b")\n# “q”\n'),
    "no-break spaces": ("if a:\n  b\n", "if a:\n\xa0\xa0b", "if a:\n\xa0\xa0c", "if a:\n  c\n"),
    "a longer name is no repeat": (
        "import os\nimport re.x\n", "import os", "import os\nimport re",
        "import os\nimport re\nimport re.x\n"),
    "one more blank line": ("a\n\nb\n", "a\n", "a\n\n", "a\n\n\nb\n"),
    "data that looks numbered": ("1|a\n2|b\n", "1|a\n2|b", "1|a\n2|c", "1|a\n2|c\n"),
    "aligned": ("port  = 80\n", "port = 80", "port = 81", "port  = 81\n"),
    "aligned, no spaces sent": ("  port  = 80\n", "port=80", "port=81", "  port  = 81\n"),
    "spaced brackets": ("x = f( a, b )\n", "f(a, b)", "f(a, c)", "x = f( a, c )\n"),
    "spaces, words stay apart": ("y=a+b\n", "a + b", "a and b", "y=a and b\n"),
    "spaces, several lines": (
        "if (a){\r\n\tb( 'x y' );\r\n}\r\n", "if (a) {\n    b('x y');", "if (a) {\n    b('x y');\n    c();",
        "if (a){\r\n\tb( 'x y' );\r\n\tc();\r\n}\r\n"),
    "blank first line": ("def f():\n    a\n", "\ndef f():\n    a", "\ndef g():\n    a", "def g():\n    a\n"),
    "blank first lines in the search alone": ("a\n  b\n", " \n\n  b", "  c", "a\n  c\n"),
    "brackets of a call": ("f(a, b)\n", "a, b", "(a, b)", "f((a, b))\n"),
    "brackets of a list": ("x = [1]\n", "1", "[1]", "x = [[1]]\n"),
    "latin-1": (b"# caf\xe9\nn=1\n", "n=1", "n=2", b"# caf\xe9\nn=2\n"),
    "latin-1, its own letter": (b"# caf\xe9\nn=1\n", "n=1", "thé=1", b"# caf\xe9\nth\xe9=1\n"),
    "undefined in cp1252": (b"\x81\x8d\x8f\x90\x9d n=1", "n=1", "n=2", b"\x81\x8d\x8f\x90\x9d n=2"),
    "german is not gbk": (
        "für Bär\nhören, spät\nx\n".encode("latin-1"), "x", "übrig",
        "für Bär\nhören, spät\nübrig\n".encode("latin-1")),
    "declared latin-1": (
        '@charset "latin1";\nx\n', "x", "ü", b'@charset "latin1";\n\xfc\n'),
    "declaration changed too": (
        '@charset "latin1";\nx\n', 'latin1";\nx', 'utf-8";\n→', '@charset "utf-8";\n→\n'),
    "a heading declares nothing": ("# Encoding: latin1\nx\n", "x", "é", "# Encoding: latin1\né\n"),
    "shift-jis trail byte": (
        "s = '表'\np = a\\b\n".encode("cp932"), "\\", "/", "s = '表'\np = a/b\n".encode("cp932")),
    "iso-2022-jp": (
        '# あ\n"a\n'.encode("iso2022_jp"), '"', "'", "# あ\n'a\n".encode("iso2022_jp")),
    "shift-jis line quoted back": (
        "x = 1 # 表示\n".encode("cp932"), "1 # •\\Ž¦", "2 # •\\Ž¦", "x = 2 # 表示\n".encode("cp932")),
    "bad byte after a bom": (b"\xef\xbb\xbfa\xff\nn=1\n", "n=1", "é", b"\xef\xbb\xbfa\xff\n\xc3\xa9\n"),
    "bom sent along": ("\ufeffa\n", "\ufeffa", "\ufeffb", "\ufeffb\n"),
}

REFUSED = {
    "twice": ("pass\npass\n", "pass", "x", "2 places in f.txt (lines 1, 2)"),
    "overlapping": ("aaa\n", "aa", "b", "2 places"),
    "countless": ("a\n" * 5000, "a", "b", "more than 1,000 places"),
    "endless overlaps": ("a" * 1_000_000, " " + "a" * 5000, "b", "overlaps itself"),
    "twice when tolerant": ("\ta\n\t\ta\n", "  a", "  b", "(lines 1, 2) when ignoring indentation"),
    "empty": ("pass\npass\n", "", "x", "search is empty"),
    "empty file": ("", "a", "b", "file is empty"),
    "no change": ("a\n", "a", "a", "search and replace are the same"),
    "prefixes": ("a = 1\nb = 2\n", "1|a = 1\n2|b = 2", "1|a = 3", "line-number prefixes"),
    "prefixes in replace": ("a\nb\nc\n", "b\nc", "2|b\n3|d", "replace carries the line-number"),
    "escaped newline": ("a\nb\n", "a\\nb", "c", "backslash escapes"),
    "ellipsis": ("a()\nb()\nc()\n", "a()\n...\nc()", "d", "ellipsis"),
    "one letter off": ("total = price * 2\n", "total = prize * 2", "x", "1|total = price * 2"),
    "invisible": ("name\u200b = 1\n", "name = 1", "x", "U+200B (zero width space)"),
    "spaces in a string": ('f("a  b")\n', 'f("a b")', "x", "has 1 space where the search has `b"),
    "spaces within a string": ('f("a, b")\n', "a,b", "x", "not found"),
    "spaces in a long string": ('"""\na  = b\n"""\n', "a = b", "x", "not found"),
    "a space between words": ("not able\n", "notable", "x", "not found"),
    "twice with other spaces": ("a=1\na  = 1\n", "a = 1", "x", "ignoring spaces within lines"),
    "a blank first line, mid-line": ("max = 1\n", "\nx = 1", "\nx = 2", "not found"),
    "nul": ("c = 'x';\n", "x", "\0", "NUL"),
    "cut mark": ("a\n", "a", "x" * 2000 + "… [9 more characters: start_line=1, start_column=2001]", "cut"),
    "line left out": ("one()\n\ntwo()\n", "one()\ntwo()", "x", "The search lacks line 2"),
    "in a long line": ("x" * 9000 + "call(a, b)" + "y" * 9000, "call(a, c)", "z", "xcall(a, b)y"),
    "inside a word": ("max = 10\n", "\tx = 1", "\tx = 2", "not found"),
    "other structure": ("if a:\n    b\nc\n", "if a:\n    b\n    c", "if a:\n    c", "other depths"),
    "one level out or two": (
        "a:\n  b:\n    c:\n      d\n      e\n", "    d\n    e", "    d\nf", "other depths"),
    "left of the margin": ("a\nb\n", "    a\n    b", "    a\nb", "other depths"),
    "binary": (b"\0\1\2a", "a", "b", "binary, 4 bytes"),
    "placeholder": (
        "a\nb\nc\nd\ne\n", "a\nb\nc\nd\ne", "A\n// ... existing code ...\ne", "placeholder"),
    "beyond cp1252": (b"# caf\xe9\nn=1\n", "n=1", "n='日'", "U+65E5"),
    "u+fffd in legacy": (b"# caf\xe9\nn=1\n", "n=1", "\ufffd", "U+FFFD"),
    "unproven in legacy": (b"# caf\xe9\nn=1\n", "n=1", "€", "may not hold €"),
    "latin word in cyrillic": ("# новый файл\nn=1\n".encode("cp1251"), "n=1", "café", "may not hold é"),
    "half a character": ("# 表示\n".encode("cp932"), "\\", "/", "inside a character"),
    "gbk trail byte": ("# 丂\n".encode("gbk"), "@", "a", "inside a character"),
    "gbk that half passes for utf-8": ("# 中丂\n".encode("gbk"), "@", "a", "inside a character"),
    "big5 trail byte": ("# 功能\n".encode("big5"), "\\", "/", "inside a character"),
    "iso-2022-jp escape": ("# あ\n".encode("iso2022_jp"), "(B", "(C", "inside a character"),
    "utf-8 in iso-2022-jp": ("# あ\nn=1\n".encode("iso2022_jp"), "n=1", "é", "may not hold"),
    "lead byte as text": ("# 表示\nn=1\n".encode("cp932"), "n=1", "• n", "may not hold"),
    "lead byte as a quote": ("a 日\n".encode("cp932"), 'a "', "b", "not found"),
    "declared koi8": ('<?xml version="1.0" encoding="KOI8-R"?>\nn=1\n', "n=1", "é", "koi8-r, by its own declaration, which cannot hold é"),
}
# fmt: on


@pytest.mark.parametrize("case", APPLIED)
def test_an_edit_with_one_meaning_gives_these_bytes(patched, case):
    before, search, replace, after = APPLIED[case]
    assert patched(before, search, replace)[0] == as_bytes(after)


@pytest.mark.parametrize("case", REFUSED)
def test_a_doubtful_edit_is_refused_with_its_cause(refused, case):
    before, search, replace, cause = REFUSED[case]
    assert cause in refused(before, search, replace)


@pytest.mark.parametrize(
    ("bom", "codec"),
    [
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_a_marked_file_keeps_its_encoding_and_one_mark(agent, patched, bom, codec):
    data, _ = patched(bom + "a=é\r\nb\r\n".encode(codec), "a=é\nb", "a=😀\nb")
    assert data == bom + "a=😀\r\nb\r\n".encode(codec)
    assert "1|a=😀" in agent.ok("read_file", path="f.txt")


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("crlf", "line endings"),
        ("trailing space", "trailing whitespace"),
        ("makefile", "indentation"),
        ("half the indentation", "indentation"),
        ("aligned", "spaces within lines"),
        ("blank first line", "blank first line"),
        ("curly quotes", "look-alike punctuation"),
        ("final newline assumed", "missing final newline"),
        ("shift-jis trail byte", "inside a character"),
    ],
)
def test_the_reply_names_what_was_tolerated(patched, case, words):
    assert words in patched(*APPLIED[case][:3])[1]


@pytest.mark.parametrize(
    ("name", "before", "replace", "after"),
    [
        ("f.py", "if x:\n    a()\n    z()\n", "a()\nb()", "if x:\n    a()\n    b()\n    z()\n"),
        ("f.py", "if x:\n\ta()\n", "b()\na()", "if x:\n\tb()\n\ta()\n"),
        ("f.js", "{\n  a()\n  z\n}\n", "a();\nb();", "{\n  a();\n  b();\n  z\n}\n"),
        # In the rest, the new line may be meant for the left edge.
        ("f.py", "if x:\n    a()\nz()\n", "a()\nb()", "if x:\n    a()\nb()\nz()\n"),
        ("f.py", "if x:\n  a()\n  z\n", "a(`\nb`)", "if x:\n  a(`\nb`)\n  z\n"),
        ("f.yml", "x:\n  a()\n  z\n", "a()\nb:", "x:\n  a()\nb:\n  z\n"),
        ("f.txt", "  a()\n  z\n", "a()\nb", "  a()\nb\n  z\n"),
    ],
)
def test_an_unindented_new_line_stays_in_a_block_that_it_would_break(
    patched, name, before, replace, after
):
    data, reply = patched(before, "a()", replace, name=name)
    assert data == after.encode()
    assert ("as they were sent" in reply) == (after == before.replace("a()", replace))


def test_spaces_among_tabs_are_written_as_sent_and_the_reply_says_so(patched):
    data, reply = patched("a:\n\tx\nb:\n", "b:", "b:\n    y")
    assert data == b"a:\n\tx\nb:\n    y\n" and "those near them use tabs" in reply


def test_a_success_shows_a_short_numbered_diff(patched):
    _, reply = patched("".join(f"line {n}\n" for n in range(1, 99)), "line 50\n", "a\nb\n")
    assert (
        reply == "Patched f.txt (change c1).\n 49|line 49\n-50|line 50\n+50|a\n+51|b\n 52|line 51"
    )


def test_a_long_diff_is_cut_and_a_long_line_shows_the_change(patched):
    _, reply = patched("a\n", "a", "".join(f"line {n}\n" for n in range(5000)))
    assert len(reply) < 300 and "+[4,995 more lines]\n+4999|line 4998" in reply
    _, reply = patched("a\nb\n" * 5000, "a", "c", replace_all=True)
    assert len(reply) < 2000 and reply.endswith("which are not shown]")
    _, reply = patched("x" * 50_000 + "OLD" + "y" * 50_000, "OLD", "NEW")
    assert len(reply) < 700 and "xNEWy" in reply


def test_a_dry_run_shows_the_diff_and_new_errors_and_records_nothing(agent, patched):
    data, reply = patched("x = 1\n", "1", "(1", name="a.py", dry_run=True)
    assert data == b"x = 1\n"
    assert "nothing written" in reply and "+1|x = (1" in reply and "syntax error" in reply
    agent.refused_as("journal.empty", "undo_patch")


def test_a_new_syntax_error_is_reported_and_still_applied(patched):
    data, reply = patched("x = 1\n", "1", "(1", name="a.py")
    assert data == b"x = (1\n" and "syntax error at line 1" in reply


@pytest.mark.parametrize(
    ("before", "search", "replace"),
    [
        ("n = 1\n", "n = 1", "n = 2"),
        ("import os\n", "import os", "import os\nimport re"),
        ("import os\r\n", "import os\n", "import re\nimport os\n"),
        ("x = 1\n", "x = 1", "x = 10"),
        ("a\nb\n", "a\n", ""),
        ("all:\n\ta\n", "    a", "    a\n    b"),
        ("if a:\n        b\n", "        b", "    b"),
        ("if a:\n  b\n", "  b", "    b"),
        (METHOD, "def f(self):\n    return 1", THREE),
    ],
)
def test_the_same_patch_sent_twice_seems_applied_already(patched, refused, before, search, replace):
    once, _ = patched(before, search, replace)
    assert "patch.resent" in refused(once, search, replace).kinds
    # The text alone shows it too, as it must after a restart or other edits.
    assert "seems applied already" in refused(once + b"# later\n", search, replace)


def test_a_resent_patch_does_not_land_on_a_similar_place(agent, patched, refused):
    before = "a\nb\nif c:\n  a\n  b\n"
    once, _ = patched(before, "a\nb\n", "")
    assert "patch.resent" in refused(once, "a\nb\n", "").kinds
    agent.ok("undo_patch")
    assert patched(before, "a\nb\n", "")[0] == once


def test_a_python_file_gets_new_text_in_the_encoding_that_it_declares(patched):
    data, _ = patched("#!/bin/python\n# coding: latin-1\ns = 'x'\n", "x", "é", name="a.py")
    assert data.endswith(b"s = '\xe9'\n")


@pytest.mark.parametrize(
    ("before", "search", "replace", "after", "words"),
    [
        ("aaaaa", "aa", "b", "bba", "2 places"),
        ("a\nb\r\na\r\nb\n", "a\nb", "a\nc", "a\nc\r\na\r\nc\n", "2 places"),
        (
            "\ta\n\tb\n\t\ta\n\t\tb\n",
            "a\nb",
            "a\nc\nb",
            "\ta\n\tc\n\tb\n\t\ta\n\t\tc\n\t\tb\n",
            "2",
        ),
        ("a\nb\n  a\n  b\n", "a\nb", "c", "c\n  a\n  b\n", "Left 1 more place"),
        ("a\r\nb\r\n", "\r\n", "\n", "a\nb\n", "2 places"),
        ("a\r\nb\r\n", "\r", "", "a\nb\n", "2 places"),
        ("a\r\nb\n", "\n", "\r\n", "a\r\nb\r\n", "1 place"),
        ("a\nb\na", "a\n", "c\n", "c\nb\nc", "2 places"),
        ("a\r\na", "a\r\n", "a\n", "a\na", "2 places"),
        ("a\n" * 100_001, "a", "b", "b\n" * 100_001, "100,001 places"),
    ],
    ids=range(10),
)
def test_replace_all(patched, before, search, replace, after, words):
    data, reply = patched(before, search, replace, replace_all=True)
    assert data == after.encode() and words in reply


def test_replace_all_cannot_blow_a_file_up(refused):
    assert "limit" in refused("a " * 50_000, "a", "b" * 10_000, replace_all=True)


def test_a_miss_gives_lines_that_then_match(agent, refused, root):
    body = "".join(f"def f{n}(x):\n    return x + {n}\n\n" for n in range(3000))
    reply = refused(body, "def f2345(y):\n    return y + 2345", "pass")
    shown = [line.partition("|")[2] for line in reply.splitlines() if "|" in line]
    agent.ok("patch_file", path="f.txt", search="\n".join(shown), replace="pass")
    assert "f2345" not in (root / "f.txt").read_text()


def test_a_batch_applies_in_order_as_one_change(agent, root):
    write_tree(root, {"a.txt": "one\n", "b.txt": "x\n"})
    edits = [
        {"search": "one", "replace": "two"},
        {"path": "b.txt", "search": "x", "replace": "y"},
        {"path": "./a.txt", "search": "two", "replace": "three"},
    ]
    assert "2 files with 3 edits (change c1)" in agent.ok("patch_file", path="a.txt", edits=edits)
    assert [(root / name).read_text() for name in ("a.txt", "b.txt")] == ["three\n", "y\n"]
    agent.ok("undo_patch")
    assert [(root / name).read_text() for name in ("a.txt", "b.txt")] == ["one\n", "x\n"]


def test_a_batch_whose_last_edit_misses_changes_nothing(agent, root):
    write_tree(root, {"a.txt": "one\n", "b.txt": "colour = 1\n"})
    edits = [
        {"path": "a.txt", "search": "one", "replace": "two"},
        {"path": "b.txt", "search": "color = 1", "replace": "y"},
    ]
    reply = agent.refused("patch_file", edits=edits)
    assert "Edit 2 of 2" in reply and "1|colour = 1" in reply and "patch.batch" in reply.kinds
    assert (root / "a.txt").read_text() == "one\n"


def test_a_batch_of_200_files_fits_a_short_reply(agent, root):
    write_tree(root, {f"{n}.txt": "old\n" * 50 for n in range(200)})
    edits = [
        {"path": f"{n}.txt", "search": "old", "replace": "new", "replace_all": True}
        for n in range(200)
    ]
    assert len(agent.ok("patch_file", edits=edits)) < 7_000
    assert {path.read_text() for path in root.iterdir()} == {"new\n" * 50}


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        ("patch_file", {"search": "a"}, "replace is missing"),
        ("patch_file", {"search": "a", "replaces": "b"}, "probably replace"),
        ("patch_file", {"edits": [{"search": "a"}]}, "replace is missing"),
        ("patch_file", {"search": "a", "replace": "b", "dry": True}, "probably dry_run"),
        ("patch_file", {"search": "a", "replace": "b", "simulate": True}, "argument simulate"),
        ("patch_file", {"edits": [{"search": "a", "replace": "b", "dry_run": True}]}, "beside"),
        ("write_file", {}, "content is missing"),
        ("write_file", {"content": "b", "modes": "append"}, "probably mode"),
    ],
)
def test_a_missing_or_misnamed_argument_writes_nothing(agent, root, tool, arguments, named):
    write_tree(root, {"f.txt": "a\n"})
    assert named in agent.refused(tool, path="f.txt", **arguments)
    assert (root / "f.txt").read_text() == "a\n"
