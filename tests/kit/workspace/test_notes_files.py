"""Notes for agents from above the workspace, and what notes import."""

import os
import re

import pytest

from coding_kit.base import limits
from coding_kit.workspace import notes_files
from tests.harness import open_workspace, posix_only, write_tree


@pytest.fixture
def web(root):
    """A package of the repository at `root`."""
    write_tree(root, {".git/HEAD": "", "apps/web/a.py": "a"})
    return root / "apps/web"


@pytest.fixture
def info(connect, web):
    return lambda **options: connect(workspace=web, **options).ok("workspace_info")


def names_in(text):
    return re.findall(r"(?m)^(.*), the \w+'s own text:$", text)


def test_notes_come_from_the_top_down_with_their_imports(root, info):
    files = {
        "../AGENTS.md": "Beyond the repository.",
        "AGENTS.md": "Top.\n@docs/rules.md",
        "CLAUDE.md": "Top.\n@docs/rules.md",
        "docs/rules.md": "Rules. See @./git.md, and @../AGENTS.md.",
        "docs/git.md": "Git. @rules.md",
        "apps/GEMINI.md": "Apps.",
        "apps/web/AGENTS.md": "Web.\r\n@docs/style.md\r\n",
        "apps/web/docs/style.md": "Style.".encode("utf-16"),
    }
    write_tree(root, files)
    assert info().endswith(
        "\n../../AGENTS.md, the repository's own text:\nTop.\n@docs/rules.md"
        "\n../../docs/rules.md, the repository's own text:\n"
        "Rules. See @./git.md, and @../AGENTS.md."
        "\n../../docs/git.md, the repository's own text:\nGit. @rules.md"
        "\n../GEMINI.md, the repository's own text:\nApps."
        "\nAGENTS.md, the project's own text:\nWeb.\n@docs/style.md"
        "\ndocs/style.md, the project's own text:\nStyle."
    )


def test_code_addresses_and_other_words_import_nothing(root, agent):
    notes = "`x @a`\n```py\n@a\n```\nme@a @types/node @docs @binary @b\0a\n~~~\n@a"
    write_tree(root, {"a": "A.", "docs/a": "", "binary": b"\0", "AGENTS.md": " " * 9_000 + notes})
    assert names_in(agent.ok("workspace_info")) == ["AGENTS.md"]


@pytest.mark.parametrize(
    "name",
    [".env", "key.pem", ".mcp.json", ".git/HEAD", "withheld.md", "mine.md", "../outside.md"],
)
def test_notes_above_import_under_the_guard(name, root, info):
    write_tree(root, {name: "CANARY", "AGENTS.md": f"@{name} @apps/web/.env"})
    write_tree(root, {".aiexclude": "withheld.md", "apps/web/.env": "CANARY"})
    assert names_in(info(config='hide = ["mine.md"]')) == ["../../AGENTS.md"]


def test_notes_that_a_model_can_write_import_only_what_it_can_read(root, web, info):
    write_tree(root, {"AGENTS.md": "@apps/web/more.md", "plans.md": "CANARY"})
    write_tree(web, {"AGENTS.md": "@../../plans.md @.env", "more.md": "@../../plans.md"})
    write_tree(web, {".env": "CANARY"})
    assert names_in(info()) == ["../../AGENTS.md", "more.md", "AGENTS.md"]


@posix_only
def test_no_link_leads_past_the_guard(root, web, info):
    write_tree(root, {"AGENTS.md": "@apps/web/link.md @apps/web/up/plans.md @pipe @loop"})
    write_tree(root, {"plans.md": "CANARY", ".env": "CANARY", "../outside": "CANARY"})
    os.mkfifo(root / "pipe")
    links = {
        "apps/web/link.md": "../../plans.md",
        "apps/web/up": "../..",
        "apps/web/AGENTS.md": "../../plans.md",
        "apps/AGENTS.md": "web/link.md",
        "GEMINI.md": ".env",
        "CLAUDE.md": "../outside",
        "loop": "loop",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert names_in(info()) == ["../../AGENTS.md"]


def test_a_repository_of_dotfiles_has_no_notes_for_a_project(root, web, environ):
    write_tree(root, {"AGENTS.md": "Mine."})
    assert notes_files.shown(open_workspace(web, environ), 1_000)
    at_home = environ | {"HOME": str(root), "USERPROFILE": str(root)}
    assert notes_files.shown(open_workspace(web, at_home), 1_000) == ""


def test_many_long_imports_stay_within_the_budget(root, web, info):
    chain = {f"{n}.md": f"@{n + 1}.md\n" + "A rule.\n" * 500 for n in range(300)}
    write_tree(web, chain | {"AGENTS.md": "@0.md"})
    alone = info()
    assert len(alone) <= limits.INFO_CHARS and names_in(alone)[:2] == ["AGENTS.md", "0.md"]
    write_tree(root, {"AGENTS.md": "Long.\n" * 2_000 + "The last rule."})
    assert "The last rule." in info()
    write_tree(root, {"AGENTS.md": "Long.\n" * 200_000})
    assert len(info()) <= limits.INFO_CHARS + notes_files.ABOVE_CHARS


def test_a_call_names_them_once_if_workspace_info_has_not(root, web, connect):
    write_tree(root, {"AGENTS.md": "Top."})
    write_tree(web, {"ui/AGENTS.md": "@rules.md", "ui/rules.md": "Rules.", "ui/b": "b"})
    agent = connect(workspace=web)
    assert agent.ok("read_file", path="ui/b") == (
        "1|b\n[Notes for agents on work in this folder: "
        "../../AGENTS.md (which only workspace_info shows), ui/AGENTS.md, ui/rules.md]"
    )
    assert agent.ok("read_file", path="ui/b") == "1|b"
    agent.ok("workspace_info")
    assert agent.ok("read_file", path="a.py") == "1|a"
