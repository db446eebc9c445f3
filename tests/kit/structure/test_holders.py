"""A search parses only around its hits, and must name what a parse of the whole file would."""

import random
from pathlib import Path

import pytest

from coding_kit.structure import braced_text, parser_process
from coding_kit.structure.symbols import enclosing, holders, symbols
from tests.harness import write_tree

SAMPLES = {path.name: path.read_text("utf-8") for path in Path(__file__).parent.glob("samples/*")}
MISLEADING = {
    "templates.ts": (
        "function a() {\n  return `\n\none\n\n`;\n}\nfunction b() {\n  return `\n\ntwo\n\n`;\n}\n"
    ),
    "stray_quote.ts": "// `\nconst a = `\n\none`;\nconst b = `\n\ntwo\n`;\n",
    "comments.ts": "/* one\n\n*/\nfunction a() {}\n/* two\n\n*/\nfunction b() {}\n",
    "flat.js": "function a() {\n\none();\n}\nfunction b() {\n\ntwo();\n\nthree();\n}\n",
    "strings.js": 'class A {\n\n  a() { return "{"; }\n}\n\nclass B {\n\n  b() {\n  }\n}\n',
    "commas.js": "var a = 1,\n\n  b = 2;\n\nfunction c() {\n  d();\n}\n",
    "tags.tsx": "const A = () => (\n  <p>\n\n  <b>\n\n  x\n\n  </b>\n\n  </p>\n);\n\nlet b = {\n};",
    "decorators.ts": "@One({\n  a: 1,\n})\n\nclass A {}\n\n@Two()\nclass B {}\n",
    "annotations.java": "class A {\n\n  @Test\n\n  void a() {}\n\n  @Test\n  void b() {}\n}\n",
    "brace_below.java": "class A {\n\n  void a()\n\n  {\n    b();\n  }\n}\n",
    "called.js": "var a = function () {\n}\n\nfunction b() {}\n\n(function () {\n  c();\n})();\n",
    "arrow.js": "const a = () =>\n\n  1;\n\nfunction b() {\n  c();\n}\n",
    "chain.js": "const a = b\n\nconst c = d\n.e()\n\n.f()\n",
    "blocks.java": (
        'class A {\n  String a() {\n    return """\n\none\n\n""";\n  }\n'
        '  String b() {\n    return """\n\ntwo\n\n""";\n  }\n}\n'
    ),
}


def placed(symbol):
    return symbol and (symbol.qualified_name, symbol.name_line, symbol.depth)


@pytest.mark.parametrize("name", [*SAMPLES, *MISLEADING])
def test_each_line_has_the_holder_that_the_whole_file_gives_it(name, monkeypatch):
    monkeypatch.setattr("coding_kit.structure.symbols._cache.has_whole", lambda *_: False)
    text = (SAMPLES | MISLEADING)[name]
    whole, chance = symbols(name, text), random.Random(name)
    numbers = [number for number, line in enumerate(text.split("\n"), 1) if line]
    for asked in [[one] for one in numbers] + [chance.sample(numbers, 3) for _ in range(10)]:
        found = holders(name, text, asked)
        assert [placed(found[n]) for n in asked] == [placed(enclosing(whole, n)) for n in asked]


@pytest.mark.parametrize(
    "text",
    ["function a() { b(); }\n" * 1_000, "function a() { b(); }\n" * 2 + "b(;\n"],
    ids=["no blank line", "an error"],
)
def test_a_text_that_is_parsed_whole_is_not_parsed_again_for_other_lines(text, monkeypatch):
    assert holders("a.js", text, [1])[1].name_line == 1
    monkeypatch.delattr(parser_process, "run")
    assert holders("a.js", text, [2])[2].name_line == 2


def test_only_the_blocks_around_a_line_are_left():
    methods = [f"  /** Doc. */\n  m{n}() {{\n    a();\n\n    b();\n  }}\n" for n in range(3)]
    text = "// Top\n\nimport a from 'a';\n\nclass A {\n\n" + "\n".join(methods) + "}\n"
    left = braced_text.around(text.encode(), [16]).decode().split("\n")
    assert {number: line.strip() for number, line in enumerate(left, 1) if line} == {
        1: "// Top",
        5: "class A {",
        14: "/** Doc. */",
        15: "m1() {",
        16: "a();",
        19: "}",
        27: "}",
    }


def test_a_name_is_shown_as_written_where_the_grammar_needs_it_respelled(root, agent):
    text = 'describe("cut & paste", () => {\n  render(<p>this & that</p>);\n});\n'
    write_tree(root, {"a.tsx": text})
    assert "in cut & paste:\n2|" in agent.ok("search_code", query="render")
    assert "cut & paste" in agent.ok("read_file", path="a.tsx", symbol="cut & paste")
