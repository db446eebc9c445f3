"""`search_code(references=true)`, against the real Python server."""

import re
import subprocess
import sys
import time

import pytest

from coding_kit.workspace.stamps import FINE_TICK_NS
from tests.harness import git, write_tree
from tests.kit.language_servers.projects import SHOP, running_in


def references(agent, query, **more):
    return agent.ok("search_code", query=query, references=True, **more)


def test_uses_are_told_apart_from_other_places_where_the_word_stands(agent, root):
    write_tree(root, SHOP | {"page.html": "{{ cart.total }} subtotal\n"})
    assert references(agent, "Cart.total").splitlines() == [
        "Cart.total, defined at shop/cart.py:5: 1 use in 1 file",
        "shop/cart.py",
        "in Cart.total:",
        "5|    def total(self) -> int:",
        "shop/checkout.py",
        "in pay:",
        "6|    return price(cart.total())",
        "The word also stands on 3 lines in 3 files, as text, another symbol or a use that could "
        "not be resolved:",
        "shop/cart.py",
        "in Cart.total:",
        '6|        """The total of all items."""',
        "shop/checkout.py",
        "in pay:",
        "5|    anything.total()",
        "page.html",
        "1|{{ cart.total }} subtotal",
    ]
    for spelling in ("total", "def total(", "cart.total", "shop.cart.Cart.total", "Cart::total"):
        assert "defined at shop/cart.py:5: 1 use" in references(agent, spelling)
    assert references(agent, "price").endswith("The word price stands nowhere else.")
    assert "defined at shop/cart.py:10: 1 use" in references(agent, "amount")
    assert "sum, defined outside the project: 1 use" in references(agent, "sum")
    assert "7-        return sum(self.items)" in references(agent, "Cart.total", context=2)


def test_a_few_symbols_of_one_name_are_all_answered_and_many_are_listed(agent, root):
    write_tree(root, {f"m{n}.py": "def run(): ...\n" + "run()\n" * n for n in (1, 2)})
    reply = references(agent, "run")
    assert "defined at m1.py:1: 1 use" in reply
    assert "defined at m2.py:1: 2 uses" in reply
    write_tree(root, {f"m{n}.py": "def run(): ...\n" + "run()\n" * n for n in (3, 4, 5)})
    assert references(agent, "run").startswith(
        "run has 5 definitions. A query with the class or the module, such as m1.run,"
    )
    assert references(agent, "m4.run").startswith("run, defined at m4.py:1: 4 uses")
    assert references(agent, "run", path="m5.py").startswith("run, defined at m5.py:1: 5 uses")


def test_pages_hold_every_use_once_and_a_path_narrows_them(agent, root):
    uses = {f"uses/u{n}.py": "from a import f\n" + "f()\n" * 5 for n in range(3)}
    write_tree(root, uses | {"a.py": "def f(): ...\n", "b.py": "def f(): ...\nf()\n"})
    seen, offset = 0, 0
    while True:
        reply = references(agent, "f", max_results=4, offset=offset)
        seen += len(re.findall(r"(?m)^\d+\|", reply))
        after = re.search(r"offset=(\d+) continues", reply)
        if not after:
            break
        offset = int(after[1])
    assert seen == 19 + 2
    agent.refused_as(
        "language_server.past_end", "search_code", query="f", references=True, offset=21
    )
    for narrow in ({"path": "uses/u1.py"}, {"glob": "u1.py"}):
        reply = references(agent, "a.f", **narrow)
        assert "6 uses in 1 file, and 12 outside this path or glob" in reply
        assert "u2.py" not in reply


def test_without_a_server_it_is_a_whole_word_search_that_says_so(agent, root):
    write_tree(root, {"Cart.java": "class Cart {\n  int total() { return 1; }\n  int totals;\n}\n"})
    reply = references(agent, "Cart.total")
    assert reply.startswith("1 hit in 1 file\nCart.java")
    assert reply.endswith(
        "[A whole-word search, not references: there is no language server for .java files]"
    )
    assert references(agent, "absent") == "No hits for the word absent"
    assert not running_in(root)


@pytest.mark.parametrize("query", ["a|b", "", "total + 1?", "x" * 5_000])
def test_a_query_that_is_no_name_is_refused(agent, query):
    assert "query" in agent.refused("search_code", query=query, references=True)


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_hidden_files_stay_hidden_even_if_git_tracks_them(connect, root, environ, sandbox):
    secret = "from shop.cart import price\nKEY = 'hunter2'\nprice(1)\n"
    write_tree(root, SHOP | {"local.py": secret, "app.py": "from local import KEY\nx = 1\n"})
    git(root, environ, "init", "-q")
    git(root, environ, "add", "-A")
    agent = connect("--sandbox", sandbox, config='hide = ["local.py", "later.py"]')
    reply = references(agent, "price")
    assert "2 uses in 1 file" in reply
    assert "local.py" not in reply
    edit = {"path": "app.py", "search": "x = 1", "check": True, "dry_run": True}
    assert "hunter2" not in agent.ok("patch_file", replace="x: int = KEY", **edit)
    write_tree(root, {"later.py": "from typing import Final\nLATE: Final = 'hunter3'\n"})
    assert "hunter3" not in agent.ok(
        "patch_file", replace="from later import LATE\nx: int = LATE", **edit
    )
    reply = agent.ok("rename_symbol", path="shop/cart.py", symbol="price", new_name="cost")
    assert reply.endswith("[Not looked at: 2 hidden source files]")
    assert (root / "local.py").read_text() == secret


def test_what_the_project_withholds_counts_as_hidden(agent, root):
    secret = "from shop.cart import price\nKEY = 'hunter2'\n"
    write_tree(root, SHOP | {"local.py": secret, "app.py": "from local import KEY\nx = 1\n"})
    edit = {"path": "app.py", "search": "x = 1", "replace": "x: int = KEY", "dry_run": True}
    assert "hunter2" in agent.ok("patch_file", check=True, **edit)
    write_tree(root, {".aiexclude": "local.py\n"})
    assert "local.py" not in references(agent, "price")
    assert "hunter2" not in agent.ok("patch_file", check=True, **edit)
    reply = agent.ok("rename_symbol", path="shop/cart.py", symbol="price", new_name="cost")
    assert reply.endswith("[Not looked at: 1 hidden source file]")


def test_it_sees_what_a_tool_a_command_and_the_owner_change(agent, root):
    def uses():
        return references(agent, "price").partition("\n")[0].partition(": ")[2]

    maker = "open('made.py', 'w').write('from shop.cart import pr' + 'ice')"
    write_tree(root, SHOP | {"maker.py": maker})
    assert uses() == "2 uses in 1 file"
    (server,) = running_in(root)
    agent.ok("write_file", path="shop/checkout.py", content="price(2)\n", mode="append")
    assert uses() == "3 uses in 1 file"
    agent.ok("run_command", command="python3 maker.py")
    assert uses() == "4 uses in 2 files"
    write_tree(root, {"new/deep/own.py": "\n\nfrom shop.cart import price\n"})
    assert uses() == "5 uses in 3 files"
    (root / "new").rename(root / "moved")
    (root / "made.py").unlink()
    assert uses() == "4 uses in 2 files"
    assert running_in(root) == [server]


def test_a_change_is_seen_though_a_plain_search_saw_it_first(agent, root):
    for uses in (1, 2, 3):
        write_tree(root, {"b.py": "from a import f\n" + "f()\n" * uses, "a.py": "def f(): ...\n"})
        # Only then are the files' stamps trusted.
        time.sleep(2 * FINE_TICK_NS / 1e9)
        if uses == 2:
            agent.ok("search_code", query="f")
        assert f": {uses + 1} uses in 1 file" in references(agent, "f")


def test_it_uses_the_projects_virtualenv_and_notices_a_new_package(agent, root):
    use = "from boxes import make\nfrom shop.cart import Cart\nmake(Cart([])).total()\n"
    write_tree(root, SHOP | {"use.py": use})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    assert ": 1 use in" in references(agent, "Cart.total")
    package = "from typing import TypeVar\nT = TypeVar('T')\ndef make(x: T) -> T: ...\n"
    write_tree(next(root.glob(".venv/**/site-packages")), {"boxes.py": package})
    assert ": 2 uses in" in references(agent, "Cart.total")
    agent.refused_as(
        "rename.in_package", "rename_symbol", path="use.py", symbol="make", new_name="build"
    )


def test_a_project_in_a_subfolder_is_its_own_root(agent, root):
    write_tree(root / "backend", {f"src/{name}": text for name, text in SHOP.items()})
    write_tree(root, {"backend/pyproject.toml": '[project]\nname = "shop"\n'})
    assert "defined at backend/src/shop/cart.py:10: 2 uses" in references(agent, "price")
