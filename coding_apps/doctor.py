"""`mcp-coding-agent doctor`: try the server as a client would, and say how to mend what fails."""

from __future__ import annotations

import argparse
import asyncio
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO, cast

import mcp_coding_agent
from coding_apps import bug_report
from coding_apps.chat.command import chat_parser
from coding_apps.chat.options import load_options as chat_options
from coding_apps.delegate.agents import AGENTS
from coding_apps.delegate.options import load_options as delegate_options
from coding_apps.panel.command import configured_port
from coding_apps.setup.command import WORKSPACE_HELP
from coding_apps.setup.launch import server_command
from coding_kit import VERSION
from coding_kit.base.errors import Refusal, refusing
from coding_kit.base.platform_notes import NO_SANDBOX_ON_WINDOWS, privacy_warnings
from coding_kit.base.replies import clip, count, valid_unicode
from coding_kit.base.settings import (
    PROGRAM,
    Parser,
    Settings,
    add_http_flags,
    add_policy_flags,
    load_settings,
)
from coding_kit.base.stores import private_folder
from coding_kit.base.windows_folder import left_behind
from coding_kit.overview.projects import projects
from coding_kit.programs.toolchains import candidates, system_folders
from coding_kit.server.access_key import AccessKey
from coding_kit.server.parts import Parts

if TYPE_CHECKING:
    from mcp import Client

Outcome = Literal["ok", "warn", "FAIL"]
# Takes an outcome, a topic and a text.
Say = Callable[[Outcome, str, str], None]

_ANSWER_SECONDS = 120
_TOOLCHAIN_SECONDS = 30
_FIRST_CALLS = ("workspace_info", "list_files")


def _print(outcome: Outcome, topic: str, text: str) -> None:
    lines = valid_unicode(text).replace("\n", "\n" + " " * 17)
    print(f"{outcome:5} {topic:10} {lines}", flush=True)


def main(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    parser = Parser(f"{PROGRAM} doctor", "Check the server, the sandbox and the project's tools.")
    parser.add_argument("workspace", nargs="?", metavar="WORKSPACE", help=WORKSPACE_HELP)
    parser.add_argument(
        "--report", action="store_true", help="print it for a bug report, with nothing personal"
    )
    add_http_flags(parser)
    add_policy_flags(parser)
    flags = parser.parse_args(arguments)
    rows: list[tuple[str, str, str]] = []
    say: Say = (lambda *row: rows.append(row)) if flags.report else _print
    if not flags.report:
        print(f"{PROGRAM} {VERSION} on Python {sys.version.split()[0]} ({sys.executable})")
    with ExitStack() as stack:
        parts = _open(flags, environ, stack, say)
        serves = parts and _check(parts, flags, say)
        if flags.report:
            print(valid_unicode(bug_report.text(rows, parts)))
        return 0 if serves else 1


def _open(
    flags: argparse.Namespace, environ: Mapping[str, str], stack: ExitStack, say: Say
) -> Parts | None:
    try:
        topic = "config"
        settings = load_settings(flags, environ, _default_workspace(environ, stack))
        path = settings.config_path
        if faults := _faults_beyond_stdio(settings):
            say("warn", topic, "\n".join(faults))
        else:
            say("ok", topic, str(path) if path.exists() else f"defaults; there is no {path}")
        topic = "workspace"
        parts = mcp_coding_agent.open_parts(mcp_coding_agent.open_workspace(settings))
        say("ok", topic, str(parts.workspace.root))
    except Refusal as error:
        say("FAIL", topic, str(error))
        return None
    return parts


def _check(parts: Parts, flags: argparse.Namespace, say: Say) -> bool:
    for warning in privacy_warnings(parts.workspace.settings):
        say("warn", "privacy", warning)
    if sys.platform == "win32":
        for note in left_behind(parts.workspace.settings.environ, parts.workspace.settings.home):
            say("warn", "upgrade", str(note))
    checks: dict[str, Callable[[Parts], tuple[Outcome, str]]]
    checks = {"state": _state, "port": _port, "sandbox": _sandbox, "browser": _browser}
    for topic, check in checks.items():
        try:
            outcome, text = check(parts)
        except Refusal as error:
            outcome, text = "warn", str(error)
        say(outcome, topic, text)
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        return asyncio.run(_serves(parts, flags, cast(TextIO, log), say))


def _default_workspace(environ: Mapping[str, str], stack: ExitStack) -> Path:
    """A new terminal opens in the home folder, which is no workspace and no fault either."""
    with refusing("open the current folder"):
        here = Path.cwd()
    homes = [Path(environ[name]).resolve() for name in ("HOME", "USERPROFILE") if name in environ]
    if here in homes or here.parent == here:
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="empty-project-")))
    return here


def _faults_beyond_stdio(settings: Settings) -> list[str]:
    """Settings that the stdio server never reads, and that stop another part from starting."""
    readers: dict[str, Callable[[Settings], object]] = {
        "--http": AccessKey,
        "panel": configured_port,
        "delegate": partial(delegate_options, agent=AGENTS["agy"]),
    }
    if settings.app_tables["chat"]:
        readers["chat"] = partial(chat_options, chat_parser().parse_args([]))
    faults = []
    for part, read in readers.items():
        try:
            read(settings)
        except Refusal as error:
            faults.append(f"For `{part}`: {error}")
    return faults


def _state(parts: Parts) -> tuple[Outcome, str]:
    folder = parts.workspace.settings.state_dir
    try:
        with refusing(f"write in {folder} (MCP_STATE_DIR names another folder)"):
            tempfile.TemporaryFile(dir=private_folder(folder)).close()
        parts.journal.recent(1)
    except Refusal as error:
        return "warn", f"{error}\nUntil that is mended, tools can read but cannot change anything."
    if parts.activity.paused:
        return "warn", f"Access to this folder is paused. `{PROGRAM} panel` resumes it."
    return "ok", str(folder)


def _port(parts: Parts) -> tuple[Outcome, str]:
    from coding_kit.server.http_server import listen

    host, port = parts.workspace.settings.host, parts.workspace.settings.port
    try:
        listen(host, port).close()
    except Refusal as error:
        return "warn", f"{error} Only HTTP needs it."
    return "ok", f"{port} on {host} is free"


def _sandbox(parts: Parts) -> tuple[Outcome, str]:
    choice, mode = parts.sandbox.choice, parts.workspace.settings.sandbox_mode
    lines = [parts.sandbox.describe()]
    if mode == "off":
        lines.append("--sandbox auto confines them.")
    elif choice.level == "none" and sys.platform == "win32":
        lines.append(NO_SANDBOX_ON_WINDOWS)
    elif choice.level == "reduced" and mode == "landlock":
        lines.append("--sandbox auto takes bubblewrap where it works.")
    if choice.backend and choice.tests:
        lines.append(f"Its self-test showed {count(len(choice.tests[-1].held), 'denial')}.")
    if any(test.fault for test in choice.tests):
        lines.append(f"`{PROGRAM} doctor --report` gives the failed self-test for a bug report.")
    return ("ok" if choice.locks_files else "warn"), "\n".join(lines)


def _browser(parts: Parts) -> tuple[Outcome, str]:
    with closing(parts.pages.start()) as browser:
        held = "the commands' sandbox" if browser.is_confined else "its own sandbox alone"
        return "ok", f"view_page uses {browser.version} ({browser.program}), in {held}"


async def _serves(parts: Parts, flags: argparse.Namespace, log: TextIO, say: Say) -> bool:
    """Start the very command that `setup` gives to clients, and call its tools."""
    from mcp import Client, StdioServerParameters, stdio_client

    program, *arguments = server_command(parts.workspace.settings, flags)
    server = StdioServerParameters(
        command=program, args=arguments, env={**parts.workspace.settings.environ, "MCP_ASK": "off"}
    )
    try:
        async with (
            asyncio.timeout(_ANSWER_SECONDS) as deadline,
            Client(stdio_client(server, log), mode="legacy") as client,
        ):
            tools = [tool.name for tool in (await client.list_tools()).tools]
            offered = f"{count(len(tools), 'tool')} over stdio"
            first = next((name for name in _FIRST_CALLS if name in tools), None)
            if first is None or parts.activity.paused:
                say("ok", "server", offered)
                return True
            worked, reply = await _call(client, first)
            if not worked:
                say("FAIL", "server", f"{first} failed: {reply}\n{_last_line(log)}".strip())
                return False
            say("ok", "server", f"{offered}; {first} answered")
            # Each command has a timeout of its own.
            deadline.reschedule(None)
            if "run_command" in tools:
                await _try_toolchains(parts, client, log, say)
            return True
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        cause = _last_line(log) or str(error) or f"no answer in {_ANSWER_SECONDS} s"
        say("FAIL", "server", f"{cause}\nRunning {program} in a terminal shows the whole error.")
        return False


def _last_line(log: TextIO) -> str:
    log.seek(0)
    return clip(log.read().strip().rpartition("\n")[2], 400)


async def _call(client: Client, tool: str, **arguments: object) -> tuple[bool, str]:
    result = await client.call_tool(tool, arguments)
    return not result.is_error, "".join(getattr(block, "text", "") for block in result.content)


def _lost_on_a_bare_path(parts: Parts, name: str, folder: str) -> list[str]:
    """A desktop app's servers get none of the shell's variables, except on Windows."""
    path = parts.programs.find(name, parts.workspace.root / folder).path
    bare = system_folders(
        mcp_coding_agent.PROGRAMS, {"PATH": os.defpath}, parts.workspace.settings.home
    )
    if (
        sys.platform == "win32"
        or path.is_relative_to(parts.workspace.root)
        or any(candidates(name, bare))
    ):
        return []
    return [
        f"Only this terminal leads to {path}, so a desktop app's server may not find it. "
        "A link to it in ~/.local/bin mends that."
    ]


async def _try_toolchains(parts: Parts, client: Client, log: TextIO, say: Say) -> None:
    in_repository = any(
        (folder / ".git").exists()
        for folder in (parts.workspace.root, *parts.workspace.root.parents)
    )
    folders = {"git": "."} if in_repository else {}
    for project in projects(
        parts.workspace.main, parts.finder.file_names(), mcp_coding_agent.TOOLCHAINS.values()
    ):
        for command in project.commands:
            folders.setdefault(command.split()[0], project.folder)
    if not folders:
        say("ok", "toolchains", "none to try: the folder has no manifest or tests")
    for program, folder in folders.items():
        command = "go version" if program == "go" else f"{program} --version"
        worked, reply = await _call(
            client,
            "run_command",
            command=command,
            directory=folder,
            timeout_seconds=_TOOLCHAIN_SECONDS,
        )
        status, *output = [line for line in reply.split("\n") if line.strip("- ")]
        if worked and status.startswith("exit code 0"):
            notes = [line for line in output if line.startswith("[") and line != "[unconfined]"]
            notes += _lost_on_a_bare_path(parts, program, folder)
            say("warn" if notes else "ok", program, "\n".join([*output[:1], *notes]) or "starts")
        elif worked:
            fix = (
                f"If `{command}` works in a terminal, [grants] in the config file can give "
                "commands the folder or variable that it lacks."
            )
            say("warn", program, "\n".join([f"{command}: {status}", *output[-6:], fix]))
        else:
            say("warn", program, f"{reply}\n{_last_line(log)}".strip())
