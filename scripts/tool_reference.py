"""Write docs/tools.md from the tools and limits in the code. A test checks it for drift."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import mcp_coding_agent as server
from coding_kit.base import limits
from coding_kit.base.replies import size
from coding_kit.base.tables import AnyBut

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

`--tools core` offers only the eight marked *core*.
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
| File patched, appended to or outlined | {size(limits.EDIT_FILE_BYTES)} |
| Content written; HTTP request | {size(limits.CONTENT_BYTES)}; {limits.REQUEST_BYTES >> 20} MiB |
| Edits or files in one call | {limits.EDITS} |
| A folder copied or deleted | {size(limits.TREE_BYTES)} |
| An image or PDF | {size(limits.MEDIA_FILE_BYTES)}, {limits.IMAGE_PIXELS // 1_000_000} \
megapixels and {limits.MEDIA_SECONDS} s. An image is sent at most {limits.IMAGE_SIDE:,} \
pixels wide and high |
| One search | {limits.SEARCH_SECONDS} s, then what it has, marked partial |
| Commands at once; in one call | {limits.COMMANDS_AT_ONCE}; {limits.COMMANDS_IN_CALL} |
| A background job | {limits.JOB_SECONDS // 60} minutes; {size(limits.JOB_OUTPUT_BYTES)} of kept \
output |

[Undo](undo.md#limits) and [language servers](references.md#the-servers) have limits of their own.
"""


def argument_rows(schema: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, argument in schema["properties"].items():
        kind = " or ".join(f"`{choice}`" for choice in argument.get("enum", ())) or argument["type"]
        if "minimum" in argument:
            top = f" to {argument['maximum']}" if "maximum" in argument else " or more"
            kind += f", {argument['minimum']}{top}"
        default = f"`{json.dumps(argument['default'])}`" if "default" in argument else ""
        if name in schema.get("required", ()):
            default = "required"
        meaning = argument.get("description", "").replace("*", "\\*")
        yield f"| `{prefix}{name}` | {kind} | {default} | {meaning} |"
        if "properties" in argument.get("items", ()):
            yield from argument_rows(argument["items"], f"{name}[].")


def listed(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in sorted(words))


def allowed_after(program: str, allowed: set[str] | AnyBut | None) -> str:
    if isinstance(allowed, AnyBut):
        kind = "module" if program.startswith("python") else "name"
        return f"any {kind}" + (f" but {listed(allowed.refused)}" if allowed.refused else "")
    return "anything" if allowed is None else listed(allowed)


def command_rows(commands: Mapping[str, set[str] | AnyBut | None]) -> Iterator[str]:
    """Programs with the same rule share a row."""
    programs = defaultdict(list)
    for program, allowed in commands.items():
        programs[allowed_after(program, allowed)].append(program)
    yield from ("| Program | Allowed after it |", "|---|---|")
    yield from (f"| {listed(names)} | {rule} |" for rule, names in programs.items())


def whitelist() -> str:
    lines = [
        "## Allowed commands",
        "",
        "[Commands](commands.md#what-may-run) has the rules around these tables. Python and Node",
        "also run a script in the workspace; Python's entries are `-m` modules.",
        *("", "### Everywhere", "", *command_rows(server.ALLOWED_COMMANDS)),
        *("", "### With `allow installs` or `--network`", ""),
        *command_rows(server.INSTALL_COMMANDS),
        *("", "### In a sandbox", "", f"Launchers: {listed(server.LAUNCHERS)}."),
        *("", f"Refused by name: {listed(server.OUTWARD_NAMES)}."),
    ]
    for ecosystem, commands in server.CONFINED_COMMANDS.items():
        lines += ["", f"#### {ecosystem}", "", *command_rows(commands)]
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
        if rows := list(argument_rows(tool.listing["inputSchema"])):
            lines += ["", "| Argument | Type | Default | Meaning |", "|---|---|---|---|", *rows]
        sections.append("\n".join(lines) + "\n")
    return "\n".join([*sections, whitelist(), LIMITS])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
