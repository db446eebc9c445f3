"""Write docs/tools.md from the tools and limits in the code. A test checks it for drift."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import mcp_coding_agent as server
from coding_kit.base import limits
from coding_kit.base.replies import size
from coding_kit.base.toolchain import Rule

PAGE = Path(__file__).resolve().parent.parent / "docs" / "tools.md"

INTRODUCTION = """\
# Tools

<!-- Written by `python scripts/tool_reference.py`; changes belong in the code. -->

Paths are literal and relative to the workspace. An absolute path or a `file://` URI inside it also
works. Lines count from 1 and end at LF, CRLF or CR.

Every reply is one block of plain text; an image comes as a second block. A failure sets
`isError` and says what would work; a command's non-zero exit is a result, not a failure. A reply
that was cut gives the arguments that fetch the rest.

Numbers and booleans may arrive as text, and `null` means the default. A tool that changes
something refuses an argument that it does not know; a reading tool answers and says what it
ignored. Under the [control panel](panel.md), changing tools also need the `workspace_id` that
`workspace_info` gives, and any tool refuses an old one.

`--tools core` offers only the eight marked *core*. A required argument is **bold**; `=` gives a
default.
"""

LIMITS = f"""\
## Limits

| What | Limit |
|---|---|
| Reply of a read, listing or search | {limits.REPLY_CHARS:,} characters; \
{limits.REPLY_ENTRIES} entries or matches |
| Reply of a command | {limits.COMMAND_REPLY_CHARS:,} characters, head and tail |
| One line in a read; in a search hit | {limits.READ_LINE_CHARS:,}; {limits.HIT_LINE_CHARS} \
characters |
| File read or searched | any size. Over {size(limits.EDIT_FILE_BYTES)}, a tail is numbered from \
the end (`-1` is the last line), which keeps it fast |
| File patched, appended to or outlined | {size(limits.EDIT_FILE_BYTES)}; a notebook, \
{size(limits.NOTEBOOK_BYTES)} |
| Content written; HTTP request | {size(limits.CONTENT_BYTES)}; {limits.REQUEST_BYTES >> 20} MiB |
| Edits or files in one call | {limits.EDITS} |
| A folder copied or deleted | {size(limits.TREE_BYTES)} |
| An image, PDF or Office file | {size(limits.MEDIA_FILE_BYTES)}, \
{limits.IMAGE_PIXELS // 1_000_000} \
megapixels and {limits.MEDIA_SECONDS} s. An image is sent at most {limits.IMAGE_SIDE:,} \
pixels wide and high. An Office file may unpack to {size(limits.DOCUMENT_BYTES)}, and a Word \
file's text to {size(limits.DOCUMENT_TREE_BYTES)} of XML |
| One search | {limits.SEARCH_SECONDS} s, then what it has, marked partial |
| Commands at once; in one call | {limits.COMMANDS_AT_ONCE}; {limits.COMMANDS_IN_CALL} |
| A background job | {limits.JOB_SECONDS // 60} minutes; {size(limits.JOB_OUTPUT_BYTES)} of kept \
output |

[Undo](undo.md#limits) and [language servers](references.md#the-servers) have limits of their own.
"""


def arguments(schema: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, argument in schema["properties"].items():
        default = f"={json.dumps(argument['default'])}" if "default" in argument else ""
        bold = "**" * (name in schema.get("required", ()))
        facts = ["/".join(f"`{choice}`" for choice in argument.get("enum", ()))]
        if "maximum" in argument:
            facts.append(f"{argument['minimum']}–{argument['maximum']}")
        elif not default and argument["type"] != "string":
            facts.append(argument["type"])
        facts.append(argument.get("description", "").replace("*", "\\*"))
        meaning = "; ".join(filter(None, facts))
        yield f"{bold}`{prefix}{name}{default}`{bold}" + (meaning and f": {meaning}")
        if "properties" in argument.get("items", ()):
            yield from arguments(argument["items"], f"{name}[].")


def choices(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in sorted(words))


def patterns(rules: Iterable[Rule]) -> str:
    found = (" ".join(each.split()) for rule in rules for each in rule.patterns.split(",") if each)
    return ", ".join(f"`{pattern}`" for pattern in found)


def entries(commands: Mapping[str, set[str] | None]) -> Iterator[str]:
    """Programs with the same subcommands share a line."""
    programs = defaultdict(list)
    for program, allowed in commands.items():
        programs["any arguments" if allowed is None else choices(allowed)].append(program)
    return (f"- {choices(names)}: {allowed}" for allowed, names in programs.items())


def whitelist() -> str:
    toolchains = server.TOOLCHAINS
    outward = server.WHITELIST.outward.patterns.split()[1].split("|")
    refused = [server.WHITELIST.logins, *(each.refused for each in toolchains.values())]
    refused += [each.starts_programs for each in toolchains.values()]
    lines = [
        "## Allowed commands",
        "",
        "[Commands](commands.md#what-may-run) has the rules around these lists. `a|b` is either",
        "word, `*` any text, `...` any arguments, `!` an exception, and `$` the end. Python's",
        "entries are `-m` modules.",
        *("", "### Everywhere", "", *entries(server.ALLOWED_COMMANDS)),
        *("", "### With `allow installs` or `--network`", ""),
        patterns(each.installs for each in toolchains.values()),
        *("", "### In a sandbox", ""),
        *(f"- {name}: {choices({*it.programs, *it.runners})}" for name, it in toolchains.items()),
        *("", f"Launchers: {patterns(each.launchers for each in toolchains.values())}."),
        *("", f"Refused by name: {choices(each for each in outward if each[0] != '!')}."),
        *("", f"Also refused: {patterns(refused)}."),
    ]
    return "\n".join(lines) + "\n"


def render() -> str:
    sections = [INTRODUCTION]
    for name, tool in server.TOOLS.items():
        marks = ["core"] * (name in server.CORE_TOOLS) + ["read-only"] * tool.read_only
        lines = [
            f"## `{name}`",
            "",
            tool.description + (f" *({', '.join(marks)})*" if marks else ""),
        ]
        if found := [f"- {each}" for each in arguments(tool.listing["inputSchema"])]:
            lines += ["", *found]
        sections.append("\n".join(lines) + "\n")
    return "\n".join([*sections, whitelist(), LIMITS])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
