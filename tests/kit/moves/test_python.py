"""Python's imports after a move."""
# ruff: noqa: E501 (a snapshot holds a reply whole)

import random
import subprocess
import sys

import pytest
from inline_snapshot import snapshot

from tests.harness import write_tree
from tests.kit.moves.support import changed_by, files_of, move

SHOP = {
    "shop/__init__.py": "",
    "shop/cart.py": "def total(): ...\n",
    "shop/tax.py": "",
    "shop/pay.py": "",
    "shop/core/__init__.py": "",
}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("from shop.cart import total\n", "from shop.core.basket import total\n"),
        ("from .cart import *\n", "from .core.basket import *\n"),
        ("from shop import cart\n", "from shop.core import basket\n"),
        ("from . import cart as c\n", "from .core import basket as c\n"),
        ("from shop import cart as basket\n", "from shop.core import basket\n"),
        ("import os, shop.cart as c\n", "import os, shop.core.basket as c\n"),
        (
            "import shop.cart\nf'{shop.cart.total()} shop.cart', shop.carts\n",
            "import shop.core.basket\nf'{shop.core.basket.total()} shop.cart', shop.carts\n",
        ),
        ("import shop\nshop.cart.total()\n", "import shop\nshop.core.basket.total()\n"),
        (
            "def f():\n    from . import cart, tax  # noqa: F401\n",
            "def f():\n    from . import tax  # noqa: F401\n"
            "    from .core import basket  # noqa: F401\n",
        ),
        (
            "if TYPE_CHECKING: from . import tax, cart\n",
            "if TYPE_CHECKING: from . import tax; from .core import basket\n",
        ),
        (
            "from shop import (\r\n    cart,  # why\r\n    # about tax\r\n    tax,\r\n)\r\n",
            "from shop import (\r\n    # about tax\r\n    tax,\r\n)\r\n"
            "from shop.core import basket  # why\r\n",
        ),
        (
            "from shop import tax, \\\n    cart",
            "from shop import tax\nfrom shop.core import basket",
        ),
        ("print 'old'\nfrom .cart import a\n", "print 'old'\nfrom .core.basket import a\n"),
        ('"""\nfrom shop import cart\n"""\n# import shop.cart\nfrom shop.carts import a\n', None),
    ],
)
def test_each_form_of_import(agent, root, old, new):
    files = SHOP | {"shop/pay.py": old}
    changed = changed_by(agent, root, files, "shop/cart.py", "shop/core/basket.py")
    assert changed == ({"shop/pay.py": new} if new else {})


@pytest.mark.parametrize(
    ("files", "source", "destination", "changed"),
    [
        pytest.param(
            SHOP
            | {"shop/cart.py": "from . import tax\nfrom .core import x\nfrom ._built import v\n"},
            "shop/cart.py",
            "shop/new/cart.py",
            {
                "shop/new/cart.py": "from .. import tax\nfrom ..core import x\nfrom .._built import v\n",
                "shop/new/__init__.py": "",
            },
            id="its own imports, in a new package",
        ),
        pytest.param(
            SHOP | {"shop/cart.py": "from .tax import a\n", "a.py": "from shop import cart\n"},
            "shop/cart.py",
            "shop/cart/__init__.py",
            {"shop/cart/__init__.py": "from ..tax import a\n"},
            id="a module becomes a package",
        ),
        pytest.param(
            SHOP | {"shop/__init__.py": "A = 1\n", "shop/pay.py": "from . import A, tax\n"},
            "shop/__init__.py",
            "shop/base.py",
            {"shop/pay.py": "from . import tax\nfrom .base import A\n"},
            id="__init__.py alone",
        ),
        pytest.param(
            SHOP | {"shop/cart.py": "from .tax import a\n", "shop/pay.py": "from . import cart\n"},
            "shop/cart.py",
            "cart.py",
            {"cart.py": "from shop.tax import a\n", "shop/pay.py": "import cart\n"},
            id="out of its package",
        ),
        pytest.param(
            SHOP
            | {"shop/pay.py": "from .tax import a\nfrom shop import cart\n"}
            | {"a.py": "import shop.cart\nimport shop.tax\nshop.cart.total(shop.X)\n"},
            "shop",
            "store",
            {
                "store/pay.py": "from .tax import a\nfrom store import cart\n",
                "a.py": "import store.cart\nimport store\nimport store.tax\nstore.cart.total(store.X)\n",
            },
            id="a package",
        ),
        pytest.param(
            SHOP | {"a.py": "import shop.cart\nlib = shop.cart.total()\n"},
            "shop/cart.py",
            "lib/cart.py",
            {"a.py": "import lib.cart as lib_cart\nlib = lib_cart.total()\n"},
            id="the new name is taken",
        ),
        pytest.param(
            SHOP | {"tests/a.py": "import shop.cart\n"}, "shop", "src/shop", {}, id="into src"
        ),
        pytest.param(
            {"api/pyproject.toml": "", "api/src/acme/db/rows.py": ""}
            | {"web/a.py": "from acme.db import rows\n"},
            "api/src/acme/db",
            "api/src/acme/store",
            {"web/a.py": "from acme.store import rows\n"},
            id="a namespace package in another project's src",
        ),
        pytest.param(
            {"src/util.py": "", "main.py": "from src.util import a\n", "src/b.py": "import util\n"},
            "src/util.py",
            "src/lib/util.py",
            {"main.py": "from src.lib.util import a\n", "src/b.py": "from lib import util\n"},
            id="one file by two names",
        ),
        pytest.param(
            {
                "a/util.py": "",
                "a/run.py": "import util\n",
                "b/util.py": "",
                "b/run.py": "import util\n",
            },
            "a/util.py",
            "a/tools.py",
            {"a/run.py": "import tools\n"},
            id="scripts with neighbours of one name",
        ),
        pytest.param(
            SHOP
            | {"shop/__init__.py": "from .cart import *\n", "shop/cart.py": "def cart(): ...\n"}
            | {"a.py": "import shop\nfrom shop import cart\nshop.cart()\n"},
            "shop/cart.py",
            "shop/basket.py",
            {"shop/__init__.py": "from .basket import *\n"},
            id="a function with its module's name",
        ),
        pytest.param(
            {"app/json.py": "", "app/a.py": "import json\n"},
            "app/json.py",
            "app/codec.py",
            {},
            id="the standard library",
        ),
        pytest.param(
            SHOP | {"shop/celery.py": "from celery import C\n", "shop/a.py": "import celery\n"},
            "shop/celery.py",
            "shop/queue.py",
            {},
            id="an installed package",
        ),
    ],
)
def test_layouts(agent, root, files, source, destination, changed):
    assert changed_by(agent, root, files, source, destination) == changed


def test_a_renamed_module_is_used_by_its_new_name(agent, root):
    text = 'from shop import cart\nf"{cart.total()}", order.cart, "a cart"\nsetattr(cart, "a", 1)\n'
    changed = changed_by(agent, root, SHOP | {"a.py": text}, "shop/cart.py", "shop/basket.py")
    assert changed["a.py"] == (
        'from shop import basket\nf"{basket.total()}", order.cart, "a cart"\nsetattr(basket, "a", 1)\n'
    )


@pytest.mark.parametrize(
    ("rest", "other"),
    [
        ("def f(cart): cart.items", ""),
        ("basket = cart.total()", ""),
        ("def f(a: 'cart.Cart'): ...", ""),
        ("__all__ = ['cart']", ""),
        ("from other import cart", ""),
        ("class A:\n    from shop import cart\nA.cart", ""),
        ("", "from a import (\n    cart,\n)"),
        ("", "from a import *"),
        ("", "patch('a.cart.total')"),
        ("", "import a as z\npatch.object(z, 'cart')"),
    ],
)
def test_the_old_name_stays_where_other_code_may_need_it(agent, root, rest, other):
    text = f"from shop import cart\n{rest}\n"
    write_tree(root, SHOP | {"a.py": text, "b.py": other})
    assert move(agent, "shop/cart.py", "shop/basket.py").endswith(": a.py]")
    assert (root / "a.py").read_text() == text.replace("p import cart", "p import basket as cart")


def test_an_attribute_of_a_variable_is_not_taken_for_the_module(agent, root):
    text = "import shop\ndef f(shop):\n    return shop.cart\n"
    write_tree(root, SHOP | {"a.py": text})
    assert "3|    return shop.cart" in move(agent, "shop/cart.py", "shop/basket.py")
    assert (root / "a.py").read_text() == text


@pytest.mark.parametrize(
    ("source", "user", "text"),
    [
        ("lib/cart.py", "tests/a.py", "sys.path.append('lib')\nfrom cart import total\n"),
        ("lib/ns/cart.py", "tests/a.py", "from ns import cart\n"),
        ("shop/cart.py", "bin/run", "#!/usr/bin/env python3\nfrom shop import cart\n"),
        ("shop/cart.py", "settings.py", "MIDDLEWARE = ['shop.cart.Keep']\n"),
    ],
)
def test_a_plain_move_names_less_usual_importers(agent, root, source, user, text):
    write_tree(root, SHOP | {source: "", user: text})
    reply = move(agent, source, source.replace("cart", "basket"), update_imports=False)
    assert reply.split("\n")[1].endswith(f"1 file: {user}")


@pytest.mark.parametrize("destination", ["shop/core.py", "shop/app.py", "random.py"])
def test_a_new_name_that_is_taken_is_reported(agent, root, destination):
    write_tree(root, SHOP | {"shop/__init__.py": "app = 1\n"})
    reply = move(agent, "shop/cart.py", destination, update_imports=False)
    assert reply.split("\n")[1].startswith(destination.removeprefix("shop/")[:-3] + " is already")


def test_the_workspace_may_be_the_package(connect, root):
    write_tree(root, SHOP | {"shop/pay.py": "from shop.cart import a\nfrom . import cart\n"})
    move(connect(workspace=root / "shop"), "cart.py", "core/cart.py")
    expected = "from shop.core.cart import a\nfrom .core import cart\n"
    assert (root / "shop/pay.py").read_text() == expected


def test_what_is_left_is_listed(agent, root):
    others = {
        "shop/__init__.py": '__all__ = ["cart"]\n',
        "shop/cart.py": "HERE = __file__\n",
        "test_a.py": 'from shop import cart\npatch("shop.cart.total")\ncart = "a cart"\n',
        "settings.py": 'MIDDLEWARE = ["shop.cart.Keep", "shop.carts.Keep", "other.cart"]\n',
        "pyproject.toml": 'run = "shop.cart:main"\nomit = ["shop/cart.py"]\nok = "web/cart.py"\n',
        "README.md": "A cart.\n\n    from shop import tax, cart\n",
    }
    write_tree(root, SHOP | others)
    assert move(agent, "shop/cart.py", "shop/core/cart.py") == snapshot("""\
Moved shop/cart.py to shop/core/cart.py (change c1).
Mended imports in 1 file: test_a.py
Text that may still mean the old place, left as it is, 7 lines in 6 files:
pyproject.toml
1|run = "shop.cart:main"
2|omit = ["shop/cart.py"]
settings.py
1|MIDDLEWARE = ["shop.cart.Keep", "shop.carts.Keep", "other.cart"]
shop/__init__.py
1|__all__ = ["cart"]
shop/core/cart.py
1|HERE = __file__
test_a.py
2|patch("shop.cart.total")
README.md
3|    from shop import tax, cart\
""")


def test_prose_does_not_crowd_out_what_breaks(agent, root):
    prose = "See shop.core.Thing.\n" * 100
    files = {"a.py": f'"""{prose}"""\n', "a.md": prose, "shop/b.py": "options['core']\n"}
    files |= {"docs/core/a.md": "", "site.yml": "page: core/a.md\n"}
    write_tree(root, SHOP | files | {"pyproject.toml": 'run = "shop.core:main"\n'})
    assert move(agent, "shop/core", "shop/base") == snapshot("""\
Moved shop/core to shop/base (change c1).
No import of Python, JavaScript or TypeScript needed a change.
Text that may still mean the old place, left as it is, 1 line in 1 file:
pyproject.toml
1|run = "shop.core:main"
Docs or comments name it in 2 files: a.md, a.py\
""")


def test_a_name_that_python_cannot_import_is_reported(agent, root):
    write_tree(root, SHOP | {"a.py": "from shop import cart, tax\n"})
    assert move(agent, "shop/cart.py", "old-code/cart.py") == snapshot("""\
Moved shop/cart.py to old-code/cart.py (change c1).
Imports that may be broken, and could not be mended, 1 line in 1 file:
a.py
1|from shop import cart, tax\
""")


def test_a_script_that_leaves_its_neighbours_is_reported(agent, root):
    write_tree(root, {"util.py": "", "run.py": 'import util\nif __name__ == "__main__": ...\n'})
    assert move(agent, "run.py", "scripts/run.py") == snapshot("""\
Moved run.py to scripts/run.py (change c1).
Imports that may be broken, and could not be mended, 1 line in 1 file:
scripts/run.py
1|import util\
""")


def _import_of(chance, user, used):
    """A statement, and the expression that then gives the module's NAME."""
    package, _, name = used.rpartition(".")
    own, other = user.split(".")[:-1], package.split(".")
    shared = next((n for n in range(len(own), 0, -1) if own[:n] == other[:n]), 0)
    if shared and chance.random() < 0.5:
        package = "." * (len(own) - shared + 1) + ".".join(other[shared:])
    joint = "" if package.endswith(".") else "."
    return chance.choice(
        [
            (f"import {used}", f"{used}.NAME"),
            (f"import {used} as x", "x.NAME"),
            (f"from {package} import {name}", f"{name}.NAME"),
            (f"from {package} import (TOP,\n    {name})", f"{name}.NAME"),
            (f"from {package}{joint}{name} import NAME as n", "n"),
        ]
    )


@pytest.mark.parametrize("seed", range(6))
def test_python_itself_finds_the_same_modules_after_any_moves(agent, root, seed):
    chance, packages = random.Random(seed), ["a", "a.b", "a.b.c", "a.d", "e"]
    files = {f"{each.replace('.', '/')}/__init__.py": "TOP = 1\n" for each in packages}
    modules = [f"{chance.choice(packages)}.m{number}" for number in range(10)]
    for number, module in enumerate(modules):
        text = f"NAME = {number}\n"
        for used in chance.sample(range(number), min(number, 3)):
            text += "{}\nassert {} == {}\n".format(*_import_of(chance, module, modules[used]), used)
        files[module.replace(".", "/") + ".py"] = text
    write_tree(root, files | {"main.py": "".join(f"import {each}\n" for each in modules)})
    before = files_of(root)
    for turn in range(5):
        names = sorted(n for n in files_of(root) if n != "main.py" and "__init__" not in n)
        source = chance.choice(names)
        folders = [n + "/" for n in names if "." not in n and not f"{n}/".startswith(source + "/")]
        name = f"n{turn}" + ".py" * source.endswith(".py")
        move(agent, source, chance.choice(["", *folders]) + name)
        subprocess.run([sys.executable, "-BS", "main.py"], cwd=root, check=True)
    agent.ok("undo_patch", change="c1", and_later=True)
    assert files_of(root) == before
