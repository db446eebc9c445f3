"""What a move says and writes, whatever the language."""
# ruff: noqa: E501 (a snapshot holds a reply whole)

import errno
import json

import pytest
from inline_snapshot import snapshot

from coding_apps.history import commands as history
from coding_kit import grants
from coding_kit.base.grant import Grant
from coding_kit.base.replies import printable
from coding_kit.journal import entries
from tests.harness import open_workspace, posix_only, write_tree
from tests.kit.moves.support import files_of, move

USERS = {f"user{number}.py": "from shop.cart import total\n" for number in range(7)}
SHOP = {"shop/__init__.py": "", "shop/cart.py": "from . import tax\n", "shop/tax.py": ""}


def test_a_plain_move_names_what_it_breaks_and_changes_nothing_else(agent, root):
    write_tree(root, SHOP | USERS | {"other.py": "cart = 'shop.carts'\n"})
    before = files_of(root)
    assert move(agent, "shop/cart.py", "cart.py", update_imports=False) == snapshot("""\
Moved shop/cart.py to cart.py (change c1).
This breaks imports in 8 files: cart.py, user0.py, user1.py, user2.py, user3.py, user4.py, user5.py, user6.py
After undo_patch, the same move with update_imports=true mends them.\
""")
    before["cart.py"] = before.pop("shop/cart.py")
    assert files_of(root) == before


@pytest.mark.parametrize("source", ["user0.py", "notes.md", "a.ts", "docs", "empty"])
def test_a_move_that_breaks_nothing_takes_one_line(agent, root, source):
    write_tree(root, SHOP | USERS | {"notes.md": "a.ts docs", "a.ts": "", "docs/a.md": ""})
    (root / "empty").mkdir()
    reply = move(agent, source, f"old/{source}", update_imports=False)
    assert reply == f"Moved {source} to old/{source} (change c1)."


@pytest.mark.parametrize(
    ("source", "user", "text"),
    [
        ("src/cart.rs", "src/lib.rs", "pub mod cart;\n"),
        ("lib/cart.dart", "lib/a.dart", "import 'package:shop/cart.dart';\n"),
        ("cart/a.go", "main.go", 'import (\n\t"example.test/shop/cart"\n)\n'),
        ("cart.h", "a.c", '#include "cart.h"\n'),
        (
            "cart.py",
            "a.ipynb",
            '{"cells": [{"cell_type": "code", "source": ["import cart"]}], "nbformat": 4}',
        ),
    ],
)
def test_importers_in_other_languages_are_named(agent, root, source, user, text):
    write_tree(root, {source: "", user: text, user.replace(".", "2."): "// the cart\n"})
    reply = move(agent, source, f"old/{source}", update_imports=False)
    assert reply.endswith(f": {user}")


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "gbk", "latin-1"])
def test_every_other_byte_stays(agent, root, codec):
    text = f"# coding: {codec}\r\nx = 'é'\nfrom shop import cart, tax\r\n"
    write_tree(root, SHOP | {"a.py": text.encode(codec)})
    move(agent, "shop/cart.py", "cart.py")
    mended = text.replace("cart, tax", "tax\r\nimport cart")
    assert (root / "a.py").read_bytes() == mended.encode(codec)


@posix_only
def test_files_that_may_not_be_read_or_written_stay_as_they_are(connect, root):
    write_tree(root, SHOP | USERS | {".git/hooks/a.py": USERS["user0.py"]})
    (root / "user0.py").chmod(0o444)
    agent = connect(config='hide = ["user1.py"]\nprotect = ["user2.py"]\n')
    reply = move(agent, "shop/cart.py", "shop/basket.py")
    left = [name for name, data in files_of(root).items() if data and b"shop.cart" in data]
    assert sorted(left) == [".git/hooks/a.py", "user0.py", "user1.py", "user2.py"]
    assert "user1" not in reply
    assert "user0.py\n1|from shop.cart import total\nuser2.py\n1|from" in reply


def test_moves_that_are_sent_together_see_each_other(agent, root):
    names = [f"m{number}" for number in range(4)]
    main = "".join(f"from {name} import a\n" for name in names)
    write_tree(root, {f"{name}.py": "" for name in names} | {"main.py": main})
    calls = [
        agent.start(
            "move_or_rename_file", source=f"{n}.py", destination=f"x/{n}.py", fix_imports=True
        )
        for n in names
    ]
    assert not any(call.result().is_error for call in calls)
    assert (root / "main.py").read_text() == main.replace("from ", "from x.")


def test_a_move_to_another_disk_is_one_change_too(agent, root, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    write_tree(root, SHOP | USERS)
    before = files_of(root)
    monkeypatch.setattr(entries, "rename", refuse)
    move(agent, "shop/cart.py", "shop/x/cart.py")
    assert (root / "shop/x/cart.py").read_text() == "from .. import tax\n"
    assert (root / "user0.py").read_text() == "from shop.x.cart import total\n"
    agent.ok("undo_patch")
    assert files_of(root) == before


def test_a_move_that_fails_leaves_every_import(agent, root, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_tree(root, SHOP | USERS)
    before = files_of(root)
    monkeypatch.setattr(entries, "stage", refuse)
    call = {"source": "shop/cart.py", "destination": "shop/x/cart.py", "update_imports": True}
    agent.refused_as("journal.cannot_change", "move_or_rename_file", **call)
    assert files_of(root) == before


def test_the_change_shows_the_move_and_each_edit(agent, root):
    write_tree(root, SHOP | {"a.py": "import shop.cart as c\n"})
    move(agent, "shop/cart.py", "cart.py")
    assert agent.ok("workspace_info", show="c1") == snapshot("""\
c1 move shop/cart.py to cart.py (t1, just now)
--- a/a.py
+++ b/a.py
@@ -1,1 +1,1 @@
-import shop.cart as c
+import cart as c
Moved shop/cart.py to cart.py
--- a/cart.py
+++ b/cart.py
@@ -1,1 +1,1 @@
-from . import tax
+from shop import tax\
""")


def test_a_stub_that_stays_behind_is_named(agent, root):
    write_tree(root, {"a.js": "", "a.d.ts": ""})
    assert move(agent, "a.js", "b.js", update_imports=False).endswith(" a.d.ts]")


def test_a_file_that_is_withheld_is_neither_named_nor_mended(agent, root):
    write_tree(
        root, SHOP | USERS | {".aiexclude": "user0.py\nb.rs\n", "x/a.rs": "", "b.rs": "mod a;"}
    )
    assert "user0" not in move(agent, "shop/cart.py", "shop/basket.py")
    assert (root / "user0.py").read_text() == USERS["user0.py"]
    assert "b.rs" not in move(agent, "x/a.rs", "x/c.rs")


@posix_only
def test_a_link_that_is_left_dangling_is_named(agent, root):
    write_tree(root, {"docs/a.md": ""})
    (root / "README.md").symlink_to("docs/a.md")
    (root / "docs/b.md").symlink_to("a.md")
    assert move(agent, "docs", "manual", update_imports=False) == snapshot("""\
Moved docs to manual (change c1).
[The link README.md still leads to the old place]\
""")


def test_withheld_source_is_counted_and_not_named(agent, root):
    write_tree(root, SHOP | {".aiexclude": "*.pyi\n", "shop/cart.pyi": ""})
    assert move(agent, "shop/cart.py", "shop/basket.py") == snapshot("""\
Moved shop/cart.py to shop/basket.py (change c1).
No import of Python, JavaScript or TypeScript needed a change.
[Not looked at: 1 hidden source file]\
""")


@posix_only
@pytest.mark.parametrize(
    "name", ["a b(+.py", "a\tb.ts", "a\nb", "说明.py", "$&.js", "_", ".a", "index"]
)
def test_any_name_can_be_moved(agent, root, name):
    write_tree(root, SHOP | {name: "", "a.ts": "", "a.go": ""})
    move(agent, printable(name), "x/new")
    assert (root / "x/new").exists()


def test_the_owner_reviews_one_row_a_file_and_takes_all_back(
    agent, root, environ, capsys, monkeypatch
):
    write_tree(root, SHOP | {"a.py": "import shop.cart as c\n"})
    before = files_of(root)
    move(agent, "shop/cart.py", "cart.py")
    monkeypatch.chdir(root)
    history.status(["--json"], environ)
    files = json.loads(capsys.readouterr().out)["files"]
    rows = [(file["path"], file["moved_from"], file["added"]) for file in files]
    assert sorted(rows) == [("a.py", None, 1), ("cart.py", "shop/cart.py", 1)]
    assert history.undo(["--all"], environ) == 0
    assert files_of(root) == before


def test_importers_in_an_allowed_folder_are_mended(connect, root, environ):
    other = root.parent / "web"
    write_tree(root, {"a.ts": ""})
    write_tree(other, {"b.ts": f"import '../{root.name}/a'\n"})
    grants.grant(open_workspace(root, environ), Grant("folder", "../web"))
    move(connect(), "a.ts", "../web/lib/a.ts")
    assert (other / "b.ts").read_text() == "import './lib/a'\n"
