"""The docs name all that is public, stay short, and link to what exists."""

import re
import runpy
import sys

import pytest

import mcp_coding_agent
from coding_apps import cli
from coding_kit.base.settings import SUBCOMMANDS
from tests.harness import PROJECT

MANUAL = sorted((PROJECT / "docs").glob("*.md"))
PAGES = [*sorted(PROJECT.glob("*.md")), *MANUAL]
MOST_WORDS = 24_000


def read(page):
    return page.read_text(encoding="utf-8")


def test_the_tool_reference_matches_the_code():
    render = runpy.run_path(str(PROJECT / "scripts" / "tool_reference.py"))["render"]
    assert read(PROJECT / "docs" / "tools.md") == render(), "run scripts/tool_reference.py"


def test_the_docs_stay_within_their_words():
    assert sum(len(read(page).split()) for page in PAGES) < MOST_WORDS


@pytest.mark.parametrize("command", SUBCOMMANDS)
def test_the_docs_name_every_flag_of_a_command_and_give_it_no_other(command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["mcp-coding-agent", command, "--help"])
    with pytest.raises(SystemExit):
        cli.main()
    flag = re.compile(r"(?<![\w-])--[a-z][a-z-]*[a-z]\b")
    real = set(flag.findall(capsys.readouterr().out))
    text = "".join(map(read, PAGES))
    assert real - set(flag.findall(text)) == set()
    shown = re.findall(rf"(?:mcp-coding-agent |`){command} [^`\n#]*", text)
    assert set(flag.findall(" ".join(shown))) - real == set()


def test_the_docs_name_every_guarded_pattern():
    page = read(PROJECT / "docs" / "security.md") + read(PROJECT / "docs" / "secrets.md")
    patterns = mcp_coding_agent.HIDDEN | mcp_coding_agent.NEVER_WRITTEN
    assert {pattern for pattern in patterns if f"`{pattern}`" not in page} == set()


def test_the_readme_lists_every_page():
    readme = read(PROJECT / "README.md")
    assert [page.name for page in MANUAL if f"docs/{page.name}" not in readme] == []


def test_the_source_names_only_pages_that_exist():
    sources = [
        *PROJECT.glob("coding_*/**/*.py"),
        *PROJECT.glob("benchmarks/*.py"),
        *PROJECT.glob("extensions/vscode/src/**/*.ts"),
        PROJECT / "extensions/vscode/README.md",
        PROJECT / "mcp_coding_agent.py",
    ]
    named = {name for path in sources for name in re.findall(r"docs/([\w-]+\.md)", read(path))}
    assert named and named <= {page.name for page in MANUAL}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", read(page), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings
            }
