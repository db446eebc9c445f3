import re
import runpy

import pytest

import mcp_coding_agent
from tests.harness import PROJECT, settings_for, write_config

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def read(page):
    return page.read_text(encoding="utf-8")


def test_the_tool_reference_matches_the_code():
    render = runpy.run_path(str(PROJECT / "scripts" / "tool_reference.py"))["render"]
    assert read(PROJECT / "docs" / "tools.md") == render(), "run scripts/tool_reference.py"


def test_the_settings_page_names_every_flag_and_its_example_loads(root, environ):
    page = read(PROJECT / "docs" / "settings.md")
    flags = set(re.findall(r"--(?!no-)[a-z-]+", mcp_coding_agent.server_parser().format_help()))
    assert {flag for flag in flags if flag not in page} == set()
    write_config(environ, re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert settings_for([str(root)], environ).commands["just"] == {"test"}


def test_the_docs_name_every_guarded_pattern():
    page = read(PROJECT / "docs" / "security.md") + read(PROJECT / "docs" / "secrets.md")
    patterns = mcp_coding_agent.HIDDEN | mcp_coding_agent.NEVER_WRITTEN
    assert {pattern for pattern in patterns if f"`{pattern}`" not in page} == set()


def test_the_readme_lists_every_page():
    readme = read(PAGES[0])
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize(
    "page", sorted({*PAGES, *PROJECT.glob("*.md")}), ids=lambda page: page.name
)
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
