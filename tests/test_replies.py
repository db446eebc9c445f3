"""Whole replies, as a model reads them. `pytest --inline-snapshot=fix` renews them."""

import pytest
from inline_snapshot import snapshot

from tests.harness import write_tree

CART = "class Cart:\n    def total(self):\n        return sum(self.prices)\n"


@pytest.fixture(autouse=True)
def shop(root):
    write_tree(root, {"cart.py": CART, "main.py": "from cart import Cart\n", ".env": "PORT=1\n"})


def test_finding_and_reading(agent):
    assert agent.ok("list_files") == snapshot("""\
./ (3 files)
.env (hidden)
cart.py 65 B
main.py 22 B\
""")
    assert agent.ok("search_code", query="Cart") == snapshot("""\
2 hits in 2 files
cart.py
1|class Cart:
main.py
1|from cart import Cart\
""")
    assert agent.ok("read_file", path="cart.py", symbol="Cart.total") == snapshot("""\
cart.py: Cart.total, lines 2-3
2|    def total(self):
3|        return sum(self.prices)\
""")
    assert agent.ok("read_file", file="main.py", colour=True) == snapshot("""\
1|from cart import Cart
[Ignored the unknown argument colour. Arguments: path, paths, start_line, end_line, start_column, symbol, outline, cells, encoding.]\
""")


def test_changing_and_taking_back(agent):
    assert agent.ok("patch_file", path="cart.py", search="sum(", replace="max(") == snapshot("""\
Patched cart.py (change c1).
 2|    def total(self):
-3|        return sum(self.prices)
+3|        return max(self.prices)\
""")
    assert agent.ok("write_file", path="tax/rates.py", content="def rate(:\n") == snapshot(
        "Created tax/rates.py: 1 line (change c2). New syntax error at line 1: invalid syntax."
    )
    assert agent.ok("move_or_rename_file", source="main.py", destination="app.py") == snapshot(
        "Moved main.py to app.py (change c3)."
    )
    assert agent.ok("delete_file", path="app.py") == snapshot(
        "Deleted app.py, 22 bytes (change c4)."
    )
    assert agent.ok("undo_patch") == snapshot(
        "Undid c4 (delete app.py): restored app.py. This undo is change c5."
    )
    assert agent.ok("undo_patch", change="c1", and_later=True) == snapshot(
        "Undid c5, c4, c3, c2, c1: restored cart.py; moved app.py to main.py; removed tax/rates.py, tax/. This undo is change c6."
    )
    assert agent.refused("undo_patch", change="c9") == snapshot(
        "There is no change c9; the newest is c6. The journal keeps 1 GB, and a reviewed change for 14 days."
    )


def test_what_the_guard_refuses(agent):
    assert agent.refused("read_file", path="carts.py") == snapshot(
        "carts.py not found. Closest: cart.py."
    )
    assert agent.refused("read_file", path="/nowhere/a.py") == snapshot(
        "/nowhere/a.py is outside the workspace, or links to a place outside. Paths are relative to the workspace, such as src/app.py."
    )
    assert agent.refused("read_file", path=".env") == snapshot(
        '.env is hidden because it may hold secrets. Plain keys: PORT. write_file with mode="append" adds a key. The owner can allow it: `mcp-coding-agent allow show ./.env --to-tools`'
    )
    assert agent.refused("write_file", path=".envrc", content="") == snapshot(
        ".envrc is never written: other programs act on what it says without asking. The owner can allow it: `mcp-coding-agent allow edit ./.envrc`"
    )


def test_edits_that_do_not_apply(agent):
    assert agent.refused("patch_file", path="cart.py", search="self", replace="me") == snapshot(
        "search matches 2 places in cart.py (lines 2, 3). A longer search picks one; replace_all changes them all."
    )
    edits = [
        {"search": "class Cart", "replace": "class Bag"},
        {"search": "def totals(self):", "replace": ""},
    ]
    assert agent.refused("patch_file", path="cart.py", edits=edits) == snapshot("""\
No file changed.
Edit 2 of 2, on the text as the earlier edits leave it: search was not found in cart.py. If this deletion was sent before, it seems applied already.
Closest lines:
2|    def total(self):
3|        return sum(self.prices)
Line 2 has `(self):` where the search has `s(self):`.\
""")
    assert agent.refused("patch_file", path="cart.py", edits=[{"search": "a"}]) == snapshot(
        "Item 1 of edits: replace is missing."
    )
    assert agent.refused("write_file", path="a", content="", mode="add") == snapshot(
        'mode must be one of replace, create, append, not "add".'
    )


def test_commands_that_do_not_run(connect):
    agent = connect("--sandbox", "off")
    assert agent.refused("run_command", command="pytest -q && ruff check") == snapshot(
        '`&&` is a shell operator, and there is no shell; in quotes it is text. This call works: command="pytest -q" then=["ruff check"]'
    )
    assert agent.refused("run_command", command="git push") == snapshot(
        "`push` is refused as a whole argument in every command, as are all of --force, -f, eval, exec, push, reset, rm, sudo. The owner can run it."
    )
    assert agent.refused("run_command", command="cat cart.py") == snapshot(
        '`cat` is not an allowed program. This does the same: read_file(path="cart.py")'
    )
    assert agent.refused("run_command", command="npm install") == snapshot(
        "`npm install` needs the network. The owner can allow it: `mcp-coding-agent allow installs`"
    )
