import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from coding_kit.structure import syntax
from tests.harness import write_tree

SAMPLES = {
    path.name: path.read_text(encoding="utf-8")
    for path in sorted((Path(__file__).parent / "samples").iterdir())
}
PYTHON = '''\
from __future__ import annotations
import os


@cache
def first(a):
    """Say:

def second():
    """
    if a:
        return [
            1,
        ]


try:
    pass
except OSError:
    pass


class Last:
    def run(self):
        for a in os.environ:
            continue
'''


def new_errors(name, before, after):
    return str(syntax.new_errors(name, before, after) or "")


def line_of(report):
    return int(re.search(r"yntax error at line (\d+): ", report)[1])


def test_a_patch_that_breaks_syntax_says_where_and_still_applies(root, agent):
    write_tree(root, {"a.py": "def f():\r\n    return 1\r\n"})
    reply = agent.ok("patch_file", path="a.py", search="return 1", replace="return (1")
    assert "New syntax error at line 2: '(' was never closed." in reply
    assert (root / "a.py").read_bytes() == b"def f():\r\n    return (1\r\n"
    assert "syntax" not in agent.ok("write_file", path="a.py", content="# a\n", mode="append")
    assert "syntax error at line 1" in agent.ok("write_file", path="a.json", content='{"a" 1}')


@pytest.mark.parametrize("name", SAMPLES)
def test_each_language_reports_a_lost_bracket_and_nothing_else(name):
    text = SAMPLES[name]
    assert new_errors(name, None, text) == ""
    lines = text.split("\n")
    row = next(n for n, line in enumerate(lines) if re.search(r" - .*discount", line))
    broken = "\n".join([*lines[:row], lines[row].replace(" - ", " - ("), *lines[row + 1 :]])
    assert line_of(new_errors(name, text, broken)) == row + 1
    assert new_errors(name, broken, "// moved down\n" + broken) == ""
    assert new_errors(name, broken, text) == ""


@pytest.mark.parametrize("name", ["a.c", "a.java", "a.ts"])
def test_indentation_picks_the_brace_that_is_missing_or_extra(name):
    text = "class A {\n  f() {\n    if (a) {\n      b();\n    }\n  }\n  g() {\n  }\n};\n"
    assert "line 3: `{` is never closed" in new_errors(name, None, text.replace("    }\n", ""))
    if name == "a.c":
        extra = text.replace("    }\n", "    }\n    }\n")
        assert "line 6: `}` closes nothing" in new_errors(name, None, extra)


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.py", "a\ndef f():\nreturn 1\n", 2),
        ("a.py", "if a:\n    b\n  c\n", 3),
        ("a.py", "def f():\n    a\nreturn a\n", 3),
        ("a.py", "import os\nfrom __future__ import annotations\n", 2),
        ("a.py", "# \f\u2028\nprint 'a'\n", 2),
        ("a.py", "a = 1\rb = f'{a +}'\r", 2),
        ("a.py", "type A = int\ndef f[T](a):\n    b = f'{a['k']}'\n      c\n", 4),
        ("a.json", '{\n"a": 1,\n}', 2),
        ("a.json", '{\n// no comments here\n"a": 1}', 2),
        ("tsconfig.json", '{\n// fine\n"a": 1 "b": 2}', 3),
        ("a.toml", "a = 1\na = 2\n", 2),
        ("a.toml", "a = 1\nb = [\n", 2),
        ("a.c", "void f() {\n  int a = g()\n  h(a);\n}\n", 2),
        ("a.c", "int a;\n/* open\nint b;\n", 2),
        ("a.h", "int a;\n#ifdef A\nint b;\n", 2),
        ("a.cpp", 'int a;\nauto s = "open;\n', 2),
        ("a.java", "class A {\n  int a = 1\n}\n", 2),
        ("a.go", "package a\nfunc f() {\n\ta := := 1\n}\n", 3),
    ],
)
def test_errors_are_found_at_their_line(name, text, line):
    assert line_of(new_errors(name, None, text)) == line


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "type A[T] = list[T]\nclass B[T: int = str]:\n  def f[\n U,\n](x): ..."),
        ("a.py", "a = f'{b['c']:>{d}} {f'{1}'!r} {e=}' f'{\n1 # one\n}' f'{'\\n'.join(g)}'"),
        ("a.py", "try: a = t'{b}'\nexcept A, B: pass\nlazy import c\nd = [*e for e in f]"),
        ("a.py", "a = " + "9" * 3_000 + "\nb = " + "(" * 50 + ")" * 50),
        ("tsconfig.app.json", '{\n// note\n"a": ["//", 1,], /* b */\n}'),
        (".vscode/extensions.json", '{"a": 1,}'),
        ("a.json", "9" * 5_000),
        ("a.json", ""),
        ("a.py", "\ufeffa = 1"),
        ("a.jsx", "const a = <><b.c d={<e>'</e>}>{'</f>'}</b.c></>;"),
        ("a.txt", "((("),
        ("a.md", "((("),
        ("a.h", '#if A\nextern "C" {\n#endif\nAPI(int) f(void) NOTHROW;\n#if A\n}\n#endif'),
        ("a.c", "#if A\nint f(int a) {\n#else\nint f() {\n#endif\n}\n#if 0\n{ it's\n#endif"),
        ("a.c", "#define OPEN {\nf() {\n  each(a)\n    g('}', \"{\");\n  LOCK(a)\n  g();\n}"),
        ("a.cpp", "auto s = R\"x(\n { \")x\"; int n = f(1'000) + g('(');"),
        ("a.ts", 'export type * from "a";\nlet a: import("a").B<C>;\ntype E<in T> = T;'),
        ("a.tsx", 'const a = <a href="/?a=1&b=2">Terms & Conditions</a>;'),
        ("a.js", "// @flow\nfunction f(a: ?string): void {}"),
        ("a.kt", "class A { fun f() {} }\nval b = when (c) {\n is D if c > 1 -> 1\n else -> 2\n}"),
        ("a.java", "class A { A(int b) { check(b); super(); } }"),
        ("a.go", "package a\nvar b = new(1 + 2)"),
        ("a.rs", "macro_rules! a { (~) => { b![$] } }\nunsafe extern { safe fn c(); }"),
        ("a.swift", "func f() {\n nonisolated(unsafe) let a = 1\n b.resume(returning: ())\n}"),
        ("a.dart", "f() { final (a, b) = (1, 2); var c = switch (a) { 1 => [?b], _ => [] }; }"),
    ],
)
def test_valid_code_is_not_reported(name, text):
    assert new_errors(name, None, text) == ""


@pytest.mark.parametrize("name", ["a.jsx", "a.tsx"])
@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("    </div>\n", "", "line 3: `<div>` is never closed"),
        ("<br />", "<br>", "line 4: `<br>` is never closed"),
        ("</b>", "</i>", "line 5: `</i>` closes nothing"),
    ],
)
def test_a_jsx_tag_without_its_partner_is_named(name, old, new, report):
    text = "const A = () => (\n  <div>\n    <div>\n      <br />\n      <b>x</b>\n    </div>\n"
    text += "  </div>\n);\n"
    assert report in new_errors(name, text, text.replace(old, new))


def test_json_that_had_comments_may_keep_them():
    assert new_errors("a.json", '// a\n{"a": 1}', '// a\n{"a": 2, // b\n}') == ""
    assert line_of(new_errors("a.json", '// a\n{"a": 1}', '// a\n{"a": }')) == 2


def test_an_old_python_error_does_not_hide_a_new_one():
    before = "def a(:\n    pass\ndef b():\n    return 1\n"
    assert line_of(new_errors("a.py", before, before.replace("return 1", "return 1 1"))) == 4


@pytest.mark.parametrize(
    ("name", "before", "mended"),
    [
        ("a.py", "def f():\n    a = = 1\n    b\n    c\n    d(\n", "def f():\n    a = 1\n"),
        ("a.json", '{"a" 1,\n"b": 2,\n"c": 3,\n"d": }', '{"a": 1,\n"b": 2,\n'),
    ],
)
def test_mending_one_error_does_not_make_the_next_one_new(name, before, mended):
    assert new_errors(name, before, mended + before.split("\n", 2)[2]) == ""


@settings(max_examples=300)
@example(len(PYTHON) - 1, 0, "\\")
@example(205, 3, "[:]")
@given(st.integers(0, len(PYTHON)), st.integers(0, 40), st.text("()[]:\"'\\#@ \n\tx", max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_checking_only_the_changed_statements_agrees_with_the_compiler(start, length, new):
    after = PYTHON[:start] + new + PYTHON[start + length :]
    # Type parameters are allowed whatever this Python says of them.
    assume(not re.search(r"(def|class) +\w+ *\[[\s#]*\w", after))
    try:
        compile(after, "", "exec")
        valid = True
    except SyntaxError:
        valid = False
    assert (new_errors("a.py", PYTHON, after) == "") == valid


@pytest.mark.parametrize("name", ["a.py", "a.json", "a.toml", "a.js", "a.c"])
def test_deep_nesting_is_survived(name):
    new_errors(name, None, "a = " * (name == "a.toml") + "[" * 5_000 + "]" * 5_000)
    assert line_of(new_errors(name, None, "\n}")) == 2


def test_parsing_prints_nothing_and_imports_nothing_from_the_working_folder(root, environ):
    write_tree(root, {"tomllib.py": "open('ran', 'w')", "tree_sitter.py": "open('ran', 'w')"})
    script = r"""
import sys
# This script needs the real one itself, which does nothing for the parsers' process.
working_folder = sys.path.pop(0)
import tomllib
sys.path.insert(0, working_folder)
from coding_kit.structure.syntax import new_errors
assert new_errors("a.py", None, "a = '\\d' is 1if a else 2") is None
assert new_errors("a.toml", None, "}") and new_errors("a.go", None, "}")
assert not [name for name in sys.modules if name.startswith("tree_sitter")]
"""
    run = subprocess.run(
        [sys.executable, "-X", "dev", "-c", script], cwd=root, env=environ, capture_output=True
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")
    assert not (root / "ran").exists()
