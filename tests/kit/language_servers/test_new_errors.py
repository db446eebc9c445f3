"""`patch_file(check=true)`, against the real Python server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coding_kit.language_servers.new_errors import introduced
from coding_kit.language_servers.positions import Position, Problem
from tests.harness import write_tree
from tests.kit.language_servers.projects import CART, SHOP


def check(agent, search, replace, path="shop/cart.py", dry_run=True):
    arguments = {"path": path, "search": search, "replace": replace, "dry_run": dry_run}
    return agent.ok("patch_file", check=True, **arguments)


def test_a_broken_caller_is_reported_and_the_edit_stands(agent, root):
    write_tree(root, SHOP)
    reply = check(agent, "amount: int)", "amount: int, rate: int)", dry_run=False)
    assert reply.startswith("Patched shop/cart.py (change c1).")
    *_, head, file, line, message = reply.splitlines()
    assert head == "1 new error (2 files checked):"
    assert (file, line) == ("shop/checkout.py", "6|    return price(cart.total())")
    assert "`rate`" in message
    assert "rate: int" in (root / "shop/cart.py").read_text()
    assert check(agent, "* 2", "* rate").endswith("No new errors (2 files checked).")


def test_every_kind_of_change_reaches_its_users(agent, root):
    users = {
        "shop/__init__.py": "from shop.cart import Cart, price\nLIMIT = 1\n",
        "make.py": "from shop.cart import Cart\nCart([1]).items\n",
        "outer.py": "from shop import price, LIMIT\nimport shop\nshop.LIMIT + 1\n",
    }
    write_tree(root, SHOP | users)
    for path, search, replace, broken in (
        ("shop/cart.py", "def price", "def cost", "shop/checkout.py"),
        ("shop/cart.py", "def total(self) -> int", "def total(self) -> str", "shop/checkout.py"),
        ("shop/cart.py", "items: list[int]", "items: list[int], owner: str", "make.py"),
        ("shop/cart.py", "self.items = items", "self.things = items", "make.py"),
        ("shop/cart.py", "    def total", "    @property\n    def total", "shop/checkout.py"),
        ("shop/cart.py", CART, "", "make.py"),
        ("shop/__init__.py", "Cart, price", "Cart", "outer.py"),
        ("shop/__init__.py", "LIMIT = 1", "LIMIT = None", "outer.py"),
    ):
        assert f"\n{broken}\n" in check(agent, search, replace, path), (search, replace)
    assert (root / "shop/cart.py").read_text() == CART


def test_old_errors_are_not_shown_though_they_moved(agent, root):
    write_tree(root, {"a.py": "def f():\n    return missing\n\ndef g():\n    return 1\n"})
    for search, replace in (
        ("def f", "import os\n\n\ndef f"),
        ("return missing", "return missing + 1"),
        (
            "def f():\n    return missing\n\ndef g():\n    return 1",
            "def g():\n    return 1\n\ndef f():\n    return missing",
        ),
    ):
        assert check(agent, search, replace, "a.py").endswith("No new errors (1 file checked).")
    reply = check(agent, "return 1", "return missing", "a.py")
    assert "1 new error (1 file checked):\na.py\n5|    return missing\n" in reply


def test_a_batch_is_judged_whole_and_a_file_with_no_server_takes_one_line(agent, root):
    write_tree(root, SHOP | {"notes.txt": "one\n"})
    edits = [
        {"path": "shop/cart.py", "search": "amount: int)", "replace": "amount: int, rate: int)"},
        {"path": "shop/checkout.py", "search": "total())", "replace": "total(), 2)"},
        {"path": "notes.txt", "search": "one", "replace": "two"},
    ]
    assert agent.ok("patch_file", edits=edits, check=True).splitlines()[-2:] == [
        "No new errors (2 files checked).",
        "[Not checked, notes.txt: there is no language server for .txt files]",
    ]
    assert (root / "notes.txt").read_text() == "two\n"


def test_many_errors_and_many_users_are_cut_and_said(agent, root):
    users = {f"u{n:02}.py": "from a import f\nf()\n" for n in range(70)}
    write_tree(root, users | {"a.py": "def f(): ...\n"})
    reply = check(agent, "f()", "f(x)", "a.py")
    assert "60 new errors (61 files checked):" in reply
    assert "[40 more, in u20.py" in reply
    assert reply.endswith(", ".join(f"u{n}.py" for n in range(60, 70)))


LINES = st.lists(st.sampled_from(["bad a", "bad b", "fine", "also fine", ""]), max_size=12)


@given(LINES, LINES, st.integers(0, 12))
def test_an_insertion_introduces_just_the_errors_that_it_holds(old, added, at):
    def errors(lines):
        return [Problem(Position(n, 0), line) for n, line in enumerate(lines) if "bad" in line]

    new = old[:at] + added + old[at:]
    found = introduced(old, new, errors(old), errors(new))
    assert sorted(each.message for each in found) == sorted(each.message for each in errors(added))
    assert introduced(new, old, errors(new), errors(old)) == []


@pytest.mark.parametrize(
    ("decorator", "last_line"),
    [
        ("untyped", "Callers not checked (ty does not check the uses of price there): a.py"),
        ("cache", "Callers not checked (ty does not check the uses of price there): a.py"),
        ("typed", "No new errors (3 files checked)."),
    ],
)
def test_callers_behind_a_decorator_that_loses_the_signature_are_named(
    agent, root, decorator, last_line
):
    cart = (
        "from functools import cache\nfrom typing import TypeVar\nT = TypeVar('T')\n"
        "def typed(f: T) -> T: return f\n"
        "def untyped(f): return lambda *a: f(*a)\n"
        f"@{decorator}\ndef price(amount: int): ...\n"
    )
    users = {"a.py": "from cart import price\nprice(1)\n", "b.py": "from cart import price\n"}
    write_tree(root, {"cart.py": cart} | users)
    rate = "rate: int = 1" if decorator == "typed" else "rate: int"
    reply = check(agent, "amount: int)", f"amount: int, {rate})", "cart.py")
    assert reply.splitlines()[-1] == last_line
    assert ("No new errors" in reply) == (decorator == "typed")
