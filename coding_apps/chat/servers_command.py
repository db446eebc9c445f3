"""`mcp-coding-agent chat-servers`: list and change the chat's other MCP servers."""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from coding_apps.chat.display import plain, shown_url
from coding_apps.chat.options import chat_tables, checked_server, server_tables
from coding_kit.base import config_editing, secrets, text
from coding_kit.base.config_file import with_tilde
from coding_kit.base.errors import Refusal
from coding_kit.base.file_locks import sole_writer
from coding_kit.base.settings import PROGRAM, Parser, Settings, load_settings, project_tables

_ACTIONS = ("list", "add", "edit", "enable", "disable", "remove")
_ENTRY_BYTES = 100_000
_WITHHELD = "[redacted]"
_ONLY_VARIABLES = re.compile(r"((?:Bearer|Basic|Token) )?(\$\{\w+\})+")
_SECRET_OPTION = re.compile(
    r"-[\w-]*(auth|key|token|secret|pass|cookie|header)[\w-]*", re.IGNORECASE
)

Table = dict[str, Any]


def main(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    parser = Parser(f"{PROGRAM} chat-servers", "List and change the chat's other MCP servers.")
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=_ACTIONS)
    add("name", nargs="?", default="", metavar="NAME")
    add("entry", nargs="?", default="", metavar="ENTRY", help="its keys as JSON; - reads stdin")
    add("--everywhere", action="store_true", help="for every project, not this one")
    add("--workspace", metavar="FOLDER", default=".", help="the project (default: this folder)")
    add("--json", action="store_true", help="print the list as one JSON object")
    flags = parser.parse_intermixed_args(arguments)
    if bool(flags.name) == (flags.action == "list"):
        parser.error("list takes no NAME" if flags.name else f"{flags.action} needs a NAME")
    if bool(flags.entry) != (flags.action in ("add", "edit")):
        parser.error("add and edit, and only they, take an ENTRY")

    settings = load_settings(flags, environ)
    if not settings.workspace.is_dir():
        raise Refusal(f"{settings.workspace} is not a folder.")
    if flags.action != "list":
        entry = _parsed(flags.entry) if flags.entry else {}
        with sole_writer(settings.config_path):
            _change(load_settings(flags, environ), flags, entry)
        settings = load_settings(flags, environ)
    servers = _listed(settings)
    if flags.json:
        print(json.dumps({"format": 1, "config": str(settings.config_path), "servers": servers}))
    else:
        print(plain("\n".join(map(_line, servers))) or "The chat has no other MCP server here.")
    return 0


def _parsed(entry: str) -> Table:
    if entry == "-":
        entry = (text.decode(sys.stdin.buffer.read(_ENTRY_BYTES + 1)) or [""])[0]
    try:
        parsed = json.loads(entry) if len(entry.encode()) <= _ENTRY_BYTES else None
        json.dumps(parsed, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise Refusal(
            'ENTRY is one JSON object of up to 100 KB, such as {"command": "notes-server"} or '
            '{"url": "https://example.com/mcp"}.'
        )
    if _WITHHELD in entry:
        raise Refusal(f"{_WITHHELD} stands for a secret, and would replace it. Leave its key out.")
    return parsed


# ── Changing ──


def _change(settings: Settings, flags: argparse.Namespace, entry: Table) -> None:
    name, action, path = flags.name, flags.action, settings.config_path
    tables = [(key, table.get("chat", {})) for key, table in project_tables(settings)]
    tables = tables[:1] if flags.everywhere else tables
    # The keys under [projects] whose tables hold this server; "" is the general table.
    holders = {key: chat["mcp_servers"][name] for key, chat in tables if name in _servers_of(chat)}
    own = "" if flags.everywhere else tables[-1][0] or with_tilde(settings.workspace, settings.home)
    if action == "add" and own in holders:
        raise Refusal(f"There is a server {name} already. `edit` changes it.")
    if action != "add" and not holders:
        raise Refusal(f"There is no server {name}. `{PROGRAM} chat-servers` lists them.")
    if action in ("edit", "remove") and own not in holders:
        raise Refusal(
            f"{name} is set for every project, so this needs --everywhere. `disable` switches it "
            "off for this one."
        )
    if action in ("enable", "disable"):
        entry = {"enabled": action == "enable"}
    before = holders.get(own, {})
    after = _patched(before, entry)
    if action not in ("remove", "disable"):
        is_whole = action == "add" or after.keys() & {"command", "url"} or not own
        checked_server(name, after if is_whole else holders.get("", {}) | after, path)

    def change(top: Any) -> None:
        keys = [*(["projects", own] if own else []), "chat", "mcp_servers", name]
        if action == "remove":
            _remove(top, keys)
        else:
            _set(top, keys, before, after)
        if action == "remove" and not own:
            _remove_switches(top, name)

    config_editing.edit(path, settings.home, change)


def _servers_of(chat: Mapping[str, Any]) -> Mapping[str, Any]:
    servers = chat.get("mcp_servers", {})
    return servers if isinstance(servers, Mapping) else {}


def _patched(before: Table, patch: Table) -> Table:
    """As a JSON merge patch does: null removes a key."""
    after = dict(before)
    for key, value in patch.items():
        if value is None:
            after.pop(key, None)
        elif isinstance(value, dict):
            old = after.get(key)
            after[key] = _patched(old if isinstance(old, dict) else {}, value)
        else:
            after[key] = value
    return after


def _set(table: Any, keys: Sequence[str], before: Table, after: Table) -> None:
    """Only what differs is written, so that the comments on the rest stay."""
    if not keys:
        for key in before.keys() - after.keys():
            del table[key]
        for key, value in after.items():
            if isinstance(value, dict) and isinstance(before.get(key), dict):
                _set(table[key], [], before[key], value)
            elif before.get(key) != value:
                table[key] = value
    elif keys[0] in table:
        _set(table[keys[0]], keys[1:], before, after)
    else:
        for key in reversed(keys[1:]):
            after = {key: after}
        table[keys[0]] = after


def _remove(table: Any, keys: Sequence[str]) -> None:
    for key in keys[:-1]:
        table = table[key]
    del table[keys[-1]]


def _remove_switches(top: Any, name: str) -> None:
    """A project's entry that only adjusts the general one means nothing without it."""
    for project in top.get("projects", {}).values():
        entry = _servers_of(project.get("chat", {})).get(name)
        if entry is not None and "command" not in entry and "url" not in entry:
            _remove(project, ["chat", "mcp_servers", name])


# ── Listing ──


def _listed(settings: Settings) -> list[Table]:
    """A faulty entry is listed with its problem, so that it can be mended or removed."""
    _, *of_project = chat_tables(settings)
    listed = []
    for name, values in server_tables(settings).items():
        own = [_servers_of(chat).get(name, {}) for _, chat in of_project]
        is_own = any("command" in entry or "url" in entry for entry in own)
        row: Table = {"name": name, "everywhere": not is_own}
        try:
            server = checked_server(name, values, settings.config_path)
        except Refusal as error:
            listed.append(row | {"enabled": False, "problem": str(error)})
            continue
        row |= {"enabled": server.enabled, "problem": "", "transport": server.transport}
        if server.command:
            row |= {"command": server.command, "args": _shown_arguments(server.args)}
            row["env"] = _shown_values(server.env)
        else:
            row |= {"url": shown_url(server.url), "headers": _shown_values(server.headers)}
        listed.append(row)
    return listed


def _shown_values(values: Mapping[str, str]) -> dict[str, str]:
    return {k: v if _ONLY_VARIABLES.fullmatch(v) else _WITHHELD for k, v in values.items()}


def _shown_arguments(arguments: Sequence[str]) -> list[str]:
    return [
        _WITHHELD
        if _SECRET_OPTION.fullmatch(before)
        else shown_url(word)
        if "://" in word
        else secrets.redact(word)
        for before, word in zip(["", *arguments], arguments, strict=False)
    ]


def _line(server: Table) -> str:
    facts = ["every project" if server["everywhere"] else "this project"]
    facts += [] if server["enabled"] else ["off"]
    what = (
        server["problem"] or server.get("url") or shlex.join([server["command"], *server["args"]])
    )
    return f"{server['name']} ({', '.join(facts)}): {what}"
