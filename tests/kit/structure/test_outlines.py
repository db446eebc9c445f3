import ast
import re
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coding_kit.base import limits
from coding_kit.structure import parser_process
from coding_kit.structure import symbols as symbols_module
from coding_kit.structure.symbols import enclosing, symbols, symbols_around
from tests.harness import PROJECT, until, write_tree

SAMPLES = Path(__file__).parent / "samples"
PYTHON = '''\
TAX_RATE = 0.2


# A basket of items.
@dataclass(
    frozen=True,
)
class Cart:
    """Not a definition:

def ghost():
    """

    items: list[int]

    # The sum of the prices.
    @cached
    def total(
        self,  # the cart
        discount: int = 0,
    ) -> int:
        prices = [
0,
        ]
# A stray comment.
        return sum(prices) - discount


class Till:
    def total(self): ...


async def checkout(cart):
    def pay():
        pass
'''

# Each sample's qualified names in order, and the signature of its `total`.
EXPECTED = {
    "cart.js": (
        "TAX_RATE Cart Cart.items Cart.constructor Cart.total Cart.onClick Cart.clear checkout "
        "checkout.pay till till.open till.close cart cart.starts empty",
        "async total(discount = 0)",
    ),
    "cart.ts": (
        "Pricer Size Priced Priced.currency Priced.price Cart Cart.items Cart.total Cart.label "
        "checkout checkout Till Till.open",
        "total(discount = 0): number",
    ),
    "Cart.tsx": ("Props Cart Cart.total Till", "const total = useCallback((discount: number) =>"),
    "cart.dart": (
        "taxRate visits Pricer Size Size.small Size.large Priced Priced.price Cart Cart.most "
        "Cart.items Cart.Cart Cart.empty Cart.of Cart.total Cart.price Cart.price Cart.operator + "
        "Cheap Cheap.isCheap Code checkout",
        "int total({int discount = 0})",
    ),
    "cart.go": (
        "TaxRate Visits open Priced Priced.Price Cart Cart.Items Cart.Total Checkout",
        "func (c *Cart[T]) Total(discount int) int",
    ),
    "cart.rs": (
        "TAX_RATE Size Size.Small Size.Large Priced Priced.price Cart Cart.items Cart Cart.total "
        "Cart Cart.price cart till till.checkout",
        "pub fn total(&self, discount: u32) -> u32",
    ),
    "Cart.java": (
        "Priced Priced.price Size Size.SMALL Size.LARGE Item Cart Cart.TAX_RATE Cart.items "
        "Cart.Cart Cart.total Cart.price Cart.price",
        "public int total(int discount)",
    ),
    "Cart.kt": (
        "TAX_RATE Pricer Size Size.SMALL Size.LARGE Priced Priced.price Cart Cart.count "
        "Cart.constructor Cart.total Cart.price Cart.empty Till Till.open Cart.isCheap checkout",
        "fun total(discount: Int = 0): Int",
    ),
    "Cart.swift": (
        "taxRate Pricer Size Size.small Size.large Priced Priced.price Priced.label Cart "
        "Cart.items Cart.price Cart.init Cart.deinit Cart.total Cart.subscript Cart Cart.label "
        "Till checkout",
        "func total(discount: Int = 0) -> Int",
    ),
    "cart.c": (
        "TAX_RATE HALF size size.SMALL size.LARGE Cart Cart.items Cart.count pricer visits total "
        "total checkout",
        "int total(const Cart *cart, int discount)",
    ),
    "cart.cpp": (
        "shop shop.Pricer shop.Size shop.Size.Small shop.Size.Large shop.Cart shop.Cart.Cart "
        "shop.Cart.~Cart shop.Cart.total shop.Cart.operator== shop.Cart.items_ shop.Cart.total "
        "shop.checkout",
        "int Cart::total(int discount) const",
    ),
}


def sample(name):
    return (SAMPLES / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", EXPECTED)
def test_each_language_finds_its_definitions_and_no_locals(name):
    assert " ".join(s.qualified_name for s in symbols(name, sample(name))) == EXPECTED[name][0]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_symbol_runs_from_its_comment_to_its_last_brace(name, root, agent):
    text = sample(name)
    write_tree(root, {name: text})
    lines = text.split("\n")
    first = next(n for n, line in enumerate(lines) if "sum of the prices" in line)
    closer = re.match(" *", lines[first])[0] + "}"
    last = next(n for n in range(first, len(lines)) if lines[n].startswith(closer))

    reply = agent.ok("read_file", path=name, symbol="Total" if name == "cart.go" else "total")
    shown = [row for row in reply.split("\n") if re.match(r"\d+\|", row)]
    assert shown == [f"{n + 1}|{lines[n]}" for n in range(first, last + 1)]
    outline = agent.ok("read_file", path=name, outline=True)
    assert f"{first + 1}-{last + 1} {EXPECTED[name][1]}\n" in outline


@pytest.mark.parametrize("name", [*EXPECTED, "cart.py"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_lines_end_only_at_lf_crlf_and_cr(name, ending):
    text = PYTHON if name == "cart.py" else sample(name)
    odd = text.replace("basket of", "basket\f\x0b\x1c\x85\u2028é😀 of").replace("\n", ending)
    assert symbols(name, odd) == symbols(name, text)


def test_a_python_outline_shows_signatures_and_ranges(root, agent):
    write_tree(root, {"cart.py": PYTHON})
    assert agent.ok("read_file", path="cart.py", outline=True).split("\n") == [
        "cart.py: 35 lines",
        "1 TAX_RATE = 0.2",
        "4-26 class Cart",
        "  14 items: list[int]",
        "  16-26 def total(self, discount: int = 0) -> int",
        "29-30 class Till",
        "  30 def total(self): ...",
        "33-35 async def checkout(cart)",
        "  34-35 def pay()",
    ]


def test_python_ranges_agree_with_ast_on_this_project():
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    for path in [PROJECT / "mcp_coding_agent.py", *(PROJECT / "coding_kit").rglob("*.py")]:
        text = path.read_text(encoding="utf-8")
        nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, kinds)]
        found = [s for s in symbols(path.name, text) if s.kind == "definition"]
        assert {(s.name, s.name_line, s.last_line) for s in found} == {
            (node.name, node.lineno, node.end_lineno) for node in nodes
        }


def test_broken_and_newer_python_is_outlined():
    text = "type Pair[T] = tuple[T, T]\ndef a[T](x):\n    print((x\n\n\fdef b():\n    pass\n"
    assert [s.name for s in symbols("a.py", text.replace("\f", ""))] == ["Pair", "a", "b"]
    assert symbols("a.py", text.replace("((x", "(x)"))[-1][:5] == ("b", "b", "def b()", 5, 5)


def test_quotes_and_brackets_inside_an_f_string_field_hide_nothing(root, agent):
    text = 'A = f"{d["("]}"\nB = 2\n\n\n@cache\ndef a(): ...\n\n\ndef b():\n    return B\n'
    write_tree(root, {"a.py": text})
    assert agent.ok("read_file", path="a.py", outline=True).split("\n")[1:] == [
        '1 A = f"{d["("]}"',
        "2 B = 2",
        "5-6 def a(): ...",
        "9-10 def b()",
    ]
    assert "in b:\n10|" in agent.ok("search_code", query="return")
    assert "syntax" not in agent.ok("patch_file", path="a.py", search="A =", replace="C =")


def test_an_open_bracket_does_not_hide_the_methods_after_it():
    for old, new in (
        ("        ]\n", ""),
        ("checkout(cart)", "checkout(cart"),
        ("True,\n)", "True,"),
    ):
        names = [s.qualified_name for s in symbols("a.py", PYTHON.replace(old, new))]
        assert names[-4:] == ["Till", "Till.total", "checkout", "checkout.pay"]


def test_parsing_around_a_line_finds_the_same_holder_as_parsing_the_file():
    text = PYTHON + "class A:\n    pass\nclass B:\n\n    def b(self):\n        pass\n"
    text += "if A:\n\n    @wraps(\n        a,\n    )\n"
    text += "    def c():\n\n        def d(): ...\n\n        d()\n"
    whole = symbols("a.py", text)
    for number, line in enumerate(text.split("\n"), 1):
        if line:
            near = enclosing(symbols_around("a.py", text, [number]), number)
            expected = enclosing(whole, number)
            assert (near and near.qualified_name) == (expected and expected.qualified_name), line


def test_markdown_headings_skip_code_comments_and_front_matter(root, agent):
    text = "---\na: b\n---\n# Top #\n```sh\n# no\n```\n<!--\n# no\n-->\n"
    text += "Use\n---\nx\n\n### C#\n# End\n"
    write_tree(root, {"a.md": text})
    assert agent.ok("read_file", path="a.md", outline=True).split("\n")[1:] == [
        "4-15 # Top",
        "  11-15 ## Use",
        "    15 ### C#",
        "16 # End",
    ]
    assert agent.ok("read_file", path="a.md", symbol="## Use").endswith("13|x\n14|\n15|### C#")


def test_a_class_cut_across_by_if_else_is_still_found():
    text = "class Cart {\n#if A\n  void f() noexcept(a) {\n#else\n  void f() {\n#endif\n  }\n};\n"
    assert [s.qualified_name for s in symbols("a.h", text)] == ["Cart", "Cart.f"]


def test_a_c_type_inside_a_declaration_appears_once(root, agent):
    text = "class A {\n  struct B {\n    int x;\n  };\n};\ntypedef struct s {\n  int y;\n} t;\n"
    assert [s.qualified_name for s in symbols("a.h", text)] == [
        "A",
        "A.B",
        "A.B.x",
        "t",
        "s",
        "s.y",
    ]
    write_tree(root, {"a.h": text})
    assert agent.ok("read_file", path="a.h", outline=True).endswith(
        "    3 int x\n6-8 typedef struct s {…} t\n  7 int y"
    )


def test_rust_items_inside_macros_are_found():
    text = "cfg_rt! {\n  /// Starts.\n  pub fn spawn() {}\n  pin! { struct Task; }\n}\n"
    text += "impl Cart {\n  cfg_net! {\n    fn send() {}\n  }\n}\ntable! { a => fn b() {} }\n"
    assert [(s.qualified_name, s.first_line, s.last_line) for s in symbols("a.rs", text)] == [
        ("spawn", 2, 3),
        ("Task", 4, 4),
        ("Cart", 6, 10),
        ("Cart.send", 8, 8),
    ]


@pytest.mark.parametrize(
    ("name", "text", "signature"),
    [
        ("a.java", "class A {\n  private @Nullable\n  String b;\n}", "private @Nullable String b"),
        ("a.h", f"template <{'class T, ' * 30}class U>\nint total(U u) {{}}", "… total(U u)"),
        ("a.dart", "class A = B with C;", "class A = B with C"),
    ],
)
def test_a_signature_shows_its_name(name, text, signature):
    assert symbols(name, text)[-1].signature == signature


def test_several_matches_are_listed_and_a_qualified_name_picks_one(root, agent):
    write_tree(root, {"cart.py": PYTHON})
    listed = agent.ok("read_file", path="cart.py", symbol="total")
    assert "16-26 Cart.total" in listed and "30 Till.total" in listed and "|" not in listed
    for spelling in ("Till.total", "Till::total", "Till#total()"):
        reply = agent.ok("read_file", path="cart.py", symbol=spelling)
        assert reply == "cart.py: Till.total, line 30\n30|    def total(self): ..."


def test_a_top_level_name_is_read_and_its_namesakes_listed(root, agent):
    write_tree(root, {"cart.py": PYTHON + "def total():\n    return 0\n"})
    reply = agent.ok("read_file", path="cart.py", symbol="total")
    assert "37|    return 0" in reply and "16-26 Cart.total" in reply


def test_overloads_come_together_and_a_class_wins_over_its_constructor(root, agent):
    write_tree(root, {"Cart.java": sample("Cart.java")})
    assert "lines 28-30, 32-34" in agent.ok("read_file", path="Cart.java", symbol="Cart.price")
    assert "lines 11-35" in agent.ok("read_file", path="Cart.java", symbol="Cart")


def test_a_miss_suggests_the_nearest(root, agent):
    write_tree(root, {"cart.py": PYTHON, "a.rb": "def a; end"})
    assert "33-35 checkout" in agent.refused("read_file", path="cart.py", symbol="chekout")
    assert "outline" in agent.refused("read_file", path="cart.py", symbol="zzzzzz")
    assert "Kotlin" in agent.refused("read_file", path="a.rb", outline=True)


def test_long_outlines_and_symbols_fit_and_say_how_to_go_on(root, agent):
    methods = "".join(f"    def method_{n}(self):\n        pass\n" for n in range(3_000))
    functions = "".join(f"def function_{n}(): ...\n" for n in range(3_000))
    line = f"WIDE = '{'x' * 50_000}'\n"
    write_tree(root, {"a.py": f"class Big:\n{methods}{line}", "b.py": functions})
    replies = [
        agent.ok("read_file", path="a.py", outline=True),
        agent.ok("read_file", path="b.py", outline=True),
        agent.ok("read_file", path="a.py", symbol="Big"),
        agent.ok("read_file", path="a.py", symbol="WIDE"),
    ]
    assert all(len(r) <= limits.REPLY_CHARS and "characters left out" not in r for r in replies)
    assert "1-6001 class Big" in replies[0] and "3,001 values or inner" in replies[0]
    resume = int(re.search(r"more from line (\d+)", replies[1])[1])
    assert f"\n{resume - 1} def function_{resume - 2}()" in replies[1]
    resume = int(re.search(r"start_line=(\d+) end_line=6001", replies[2])[1])
    assert f"\n{resume - 1}|" in replies[2] and f"\n{resume}|" not in replies[2]
    assert "start_column=2001" in replies[3]


def test_enclosing_is_the_innermost_definition():
    found = symbols("cart.py", PYTHON)
    names = [getattr(enclosing(found, n), "qualified_name", None) for n in (1, 14, 23, 28, 35)]
    assert names == [None, "Cart", "Cart.total", None, "checkout.pay"]


def test_the_cache_is_by_content_and_bounded(monkeypatch):
    monkeypatch.setattr(symbols_module, "_CACHED_SYMBOLS", 100)
    first = symbols("a.py", "def cached(): ...")
    assert symbols("b.py", "def cached" + "(): ...") is first
    for number in range(20):
        assert symbols("a.py", f"def f{number}(): ...")[0].name == f"f{number}"
    assert symbols("a.py", "def cached(): ...") is not first


def test_a_text_that_hangs_a_parser_costs_one_answer(root, agent):
    write_tree(root, {"a.kt": "/*" * 200_000, "b.kt": "fun next() {}"})
    stuck = agent.start("read_file", path="a.kt", outline=True)
    assert "1|fun next" in agent.ok("read_file", path="b.kt")
    assert "too tangled" in stuck.result().text
    assert "1 fun next()" in agent.ok("read_file", path="b.kt", outline=True)


def test_a_parse_that_failed_is_tried_again_later(monkeypatch):
    text = "package a\nfunc retried() {}"
    with monkeypatch.context() as patch:
        patch.setattr(parser_process, "run", lambda *arguments: None)
        assert symbols("a.go", text) is None
    assert symbols("a.go", text) is None
    monkeypatch.setattr(symbols_module, "_RETRY_SECONDS", 0)
    assert symbols("a.go", text)[0].name == "retried"


def test_a_parser_process_that_died_is_replaced():
    assert symbols("a.go", "package a\nfunc before() {}")
    child = parser_process._child.process
    child.kill()
    until(lambda: child.poll() is not None)
    assert symbols("a.go", "package a\nfunc after() {}")[0].name == "after"


def test_parallel_calls_get_their_own_answers():
    answers = {}

    def ask(number):
        answers[number] = symbols("a.go", f"package a\nfunc parallel{number}() {{}}")[0].name

    threads = [threading.Thread(target=ask, args=(number,)) for number in range(20)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert answers == {number: f"parallel{number}" for number in range(20)}


def test_a_huge_file_is_refused_without_parsing(root, agent):
    write_tree(root, {"a.js": "let a;\n" * 600_000})
    agent.refused_as("reading.tangled", "read_file", path="a.js", outline=True)


@settings(max_examples=200)
@given(st.sampled_from([*EXPECTED, "cart.py", "cart.md"]), st.data())
def test_damaged_files_give_ranges_inside_the_file(name, data):
    text = sample(name) if name in EXPECTED else PYTHON
    start = data.draw(st.integers(0, len(text)))
    noise = data.draw(st.text("(){}[]\"'`#/*\\@\n\r\f\0é ", max_size=4))
    text = text[:start] + noise + text[start + data.draw(st.integers(0, 400)) :]
    lines = len(re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text))
    for symbol in symbols(name, text):
        assert 1 <= symbol.first_line <= symbol.name_line <= symbol.last_line <= lines, symbol
