"""Run the manual's `console`, `toml` and `pycon` blocks. A `text` or `sh` block is not run.

A page's `console` blocks run in order, in a new ~/code/shop. `$` starts a command of the owner's,
`>` a model's call, and `…` stands for any text.
"""

import ast
import doctest
import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from coding_apps import cli
from coding_apps.chat.command import chat_parser
from coding_apps.chat.options import load_options as chat_options
from coding_apps.chat.options import load_servers
from coding_apps.delegate.agents import AGENTS
from coding_apps.delegate.options import load_options as delegate_options
from coding_kit.skills.mission import parse_mission
from tests.harness import git, linux_only, need, settings_for, write_config, write_tree
from tests.test_docs import MANUAL, read

SHOP = {
    "cart.py": """\
from tax import with_tax


class Cart:
    def __init__(self, prices):
        self.prices = prices

    def total(self):
        return with_tax(0)
""",
    "tax.py": "def with_tax(amount):\n    return amount * 1.2\n",
    "test_cart.py": """\
import unittest

from cart import Cart


class CartTest(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(Cart([10]).total(), 12)
""",
    "page.html": "{{ cart.total }}\n",
    "data/orders.csv": "id,sum\n1,12\n",
    "reset_demo.py": "import os\nos.remove('data/orders.csv')\n",
    "serve.py": "import time\nprint('Ready', flush=True)\ntime.sleep(60)\n",
    ".gitignore": "__pycache__\n.env\n",
    "../api/app.py": "PORT = 8080\n",
}
# On other pages, replies to commands would mention the dotenv file.
SECRETS = {
    ".env": "PORT=3000\nAPI_KEY=q7Zk2LmP9xW4vB8nR3tY\n",
    "debug.py": "print(open('.env').read(), end='')\n",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in MANUAL if blocks(page, language)]
    assert pages
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def root(environ, monkeypatch):
    """~/code/shop, with this process in it as the owner's terminal."""
    shop = Path(environ["HOME"], "code", "shop").resolve()
    write_tree(shop, SHOP)
    monkeypatch.chdir(shop)
    monkeypatch.setattr(os, "environ", environ)
    return shop


@linux_only
@pages_with("console")
def test_commands_and_calls_print_what_is_shown(page, root, environ, connect, monkeypatch, capsys):
    need("bwrap")
    if page.name == "pages.md":
        need("chromium")
    if page.name == "secrets.md":
        write_tree(root, SECRETS)
    for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"]):
        git(root, environ, *arguments)
    agent = connect()

    def owner(line):
        words = [os.path.expanduser(word) for word in shlex.split(line)]
        assert words[0] == "mcp-coding-agent"
        monkeypatch.setattr(sys, "argv", words)
        assert cli.main() == 0, capsys.readouterr().err
        return "".join(capsys.readouterr())

    def model(line):
        call = ast.parse(line, mode="eval").body
        arguments = {
            each.arg: json.loads(ast.get_source_segment(line, each.value)) for each in call.keywords
        }
        return agent.call(call.func.id, **arguments).text

    steps = re.split(r"^([$>]) (.*)\n", "".join(blocks(page, "console")), flags=re.MULTILINE)
    assert steps[0] == ""
    for prompt, line, shown in zip(steps[1::3], steps[2::3], steps[3::3], strict=True):
        printed = (owner if prompt == "$" else model)(line).replace(environ["HOME"], "~")
        pattern = ".*".join(re.escape(part.strip("\n")) for part in shown.split("…"))
        assert re.fullmatch(pattern, printed.strip("\n"), re.DOTALL), f"{line}\n{printed}"


@pages_with("toml")
def test_settings_load(page, root, environ):
    environ.update(NOTES_TOKEN="made-up", TRACKER_TOKEN="made-up")
    for block in blocks(page, "toml"):
        if "[files." in block:
            assert parse_mission(block.encode(), root / "mission.toml").steps
            continue
        write_config(environ, block)
        settings = settings_for([str(root)], environ)
        # Each app checks its own table.
        chat_options(chat_parser().parse_args([]), settings)
        delegate_options(settings, AGENTS["agy"])
        assert len(load_servers(settings)) == block.count("[chat.mcp_servers.")


@pages_with("pycon")
def test_python_prints_what_is_shown(page, root):
    text = "".join(blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert result.attempted and not result.failed
