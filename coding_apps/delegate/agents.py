"""How each agent's command line is spelled, and how its output is read."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from coding_kit.base.errors import Refusal
from coding_kit.base.stores import write_private

Mode = Literal["ask", "execute"]

# Linux takes 128 KiB in one argument, and Windows 32,767 characters in all, quoting included.
ARGUMENT_BYTES = 14_000 if os.name == "nt" else 100_000

# Headless Gemini CLI approves its own plan and then allows every tool, unless a policy forbids it.
_STAY_IN_PLAN_MODE = """\
[[rule]]
toolName = ["exit_plan_mode", "write_file", "replace", "run_shell_command"]
decision = "deny"
priority = 999
"""
# Gemini CLI rewrites `@property` to any file whose path holds that word. A backslash stops it, but
# reaches the model too.
_ESCAPED = "\n\n(A backslash was put before each at sign above. It is not part of the text.)"


@dataclass(frozen=True)
class Request:
    mode: Mode
    # Never starts with a dash or a slash.
    prompt: str
    cwd: Path
    conversation: str
    # The user's own folder, of which `cwd` is a worktree or a copy.
    origin: Path
    # Whether the conversation comes from the agent's own CLI, and has had no turn here.
    adopted: bool
    seconds: int
    # For files that the agent is to read. It is removed after the turn.
    scratch: Path
    env: Mapping[str, str]


@dataclass(frozen=True)
class Outcome:
    answer: str = ""
    conversation: str = ""
    # None if it reported success; empty if it reported nothing.
    error: str | None = ""
    timed_out: bool = False
    # What it was not permitted to do, in this turn or an earlier one of the conversation.
    denied: tuple[str, ...] = ()


class Agent(Protocol):
    name: str
    title: str
    # How long after the time limit it may take to stop by itself.
    grace_seconds: int
    # Whether a conversation gets a new id when it moves out of the user's own folder.
    copies_to_move: bool
    login: str

    def command(self, request: Request) -> tuple[list[str], str]:
        """The arguments, and the text for standard input."""

    def read(self, stdout: str, stderr: str) -> Outcome: ...


def is_conversation_id(text: str) -> bool:
    """Rules out options, and `latest` or a number, which Gemini CLI takes for a place in a list."""
    return re.fullmatch(r"(?!\d+$)[A-Za-z0-9][\w-]{7,127}", text, re.ASCII) is not None


def _objects(output: str) -> Iterator[dict[str, Any]]:
    """Each JSON object that starts a line. agy has printed raw line breaks inside its strings."""
    decoder, end = json.JSONDecoder(strict=False), 0
    for start in re.finditer(r'^\{\s*"', output, re.MULTILINE):
        if start.start() >= end:
            try:
                found, end = decoder.raw_decode(output, start.start())
            except (ValueError, RecursionError):
                continue
            yield found


def _text(value: object) -> str:
    if isinstance(value, dict):
        value = value.get("message")
    return value if isinstance(value, str) else ""


def _denied(actions: object) -> tuple[str, ...]:
    """Each is like `{"action": "command", "display_name": "RunCommand"}`."""
    names = []
    for entry in actions if isinstance(actions, list) else []:
        fields = entry if isinstance(entry, dict) else {"action": entry}
        action, tool = _text(fields.get("action")), _text(fields.get("display_name"))
        names.append(f"{action} ({tool})" if action and tool else action or tool)
    return tuple(dict.fromkeys(filter(None, names)))


class Agy:
    name, title = "agy", "Antigravity CLI"
    # It names its conversation only when it ends, so it must reach its own limit before ours.
    grace_seconds = 15
    copies_to_move = False
    login = "The owner can run `agy` in a terminal and sign in."

    def command(self, request: Request) -> tuple[list[str], str]:
        # Without --add-dir its tools work in a scratch folder of its own, whatever the cwd.
        arguments = ["--add-dir", str(request.cwd), "--output-format", "json"]
        arguments += ["--print-timeout", f"{request.seconds}s"]
        asking = request.mode == "ask"
        arguments += ["--mode", "plan"] if asking else ["--dangerously-skip-permissions"]
        if request.conversation:
            arguments += ["--conversation", request.conversation]
        prompt = request.prompt
        if len(data := prompt.encode()) > ARGUMENT_BYTES:
            write_private(file := request.scratch / "request.md", data)
            arguments += ["--add-dir", str(request.scratch)]
            prompt = f"The request is too long for a command line. Read all of it from {file}"
        return [*arguments, "-p", prompt], ""

    def read(self, stdout: str, stderr: str) -> Outcome:
        results = [found for found in _objects(stdout) if {"status", "response"} & found.keys()]
        result = results[-1] if results else {}
        status, error = _text(result.get("status")), _text(result.get("error"))
        succeeded = bool(result) and not error and status.upper() in ("SUCCESS", "")
        return Outcome(
            answer=_text(result.get("response")).strip(),
            conversation=_text(result.get("conversation_id")),
            error=None if succeeded else error or (status and f"status {status}"),
            # Some releases report a timeout as an error, and later ones as a success.
            timed_out="print timeout after" in stderr or "timeout waiting for response" in error,
            denied=_denied(result.get("denied_actions")),
        )


class Gemini:
    name, title = "gemini", "Gemini CLI"
    grace_seconds = 0
    copies_to_move = True
    login = (
        "The owner can set GEMINI_API_KEY and list it under `env` in the config file's [delegate] "
        "table; if `gemini` was signed in before, its /auth must then choose the key. Signing in "
        "works only with a Gemini Code Assist licence. A personal Google account works with "
        "Antigravity CLI, by `--agent agy`."
    )

    def command(self, request: Request) -> tuple[list[str], str]:
        # The stream names the conversation at once, so that a turn cut short can be continued.
        arguments = ["--output-format", "stream-json"]
        # The user's MCP servers, ours among them, work on the original folder whatever the cwd.
        # An empty list would allow them all.
        arguments += ["--allowed-mcp-server-names", "none-in-a-delegated-turn"]
        # A worktree or a copy is never among the folders that the user has trusted.
        arguments.append("--skip-trust")
        if request.mode == "ask":
            write_private(policy := request.scratch / "ask.toml", _STAY_IN_PLAN_MODE.encode())
            arguments += ["--approval-mode", "plan", "--admin-policy", str(policy)]
        else:
            arguments += ["--approval-mode", "yolo"]
        if request.conversation and (record := self._record_in_origin(request)):
            arguments += ["--session-file", str(record)]
        elif request.conversation:
            arguments += ["--resume", request.conversation]
        if "@" in request.prompt:
            return arguments, request.prompt.replace("@", "\\@") + _ESCAPED
        return arguments, request.prompt

    def read(self, stdout: str, stderr: str) -> Outcome:
        conversation, passages = "", [""]
        error: str | None = ""
        for event in _objects(stdout):
            kind = event.get("type")
            if kind == "init":
                conversation = _text(event.get("session_id"))
            elif kind == "message" and event.get("role") == "assistant":
                passages[-1] += _text(event.get("content"))
            elif kind == "tool_use" and passages[-1].strip():
                passages.append("")
            elif kind == "result":
                error = None if event.get("status") == "success" else _text(event.get("error"))
        answer = passages[-1].strip() or "".join(passages[-2:]).strip()
        return Outcome(answer, conversation, error)

    def _record_in_origin(self, request: Request) -> Path | None:
        """Gemini CLI resumes only in the folder of origin; elsewhere it imports the record."""
        names = ("GEMINI_CLI_HOME", "USERPROFILE", "HOME")
        home = Path(next(filter(None, map(request.env.get, names)), Path.home()))
        wanted = request.conversation
        for project in home.glob(".gemini/tmp/*/.project_root"):
            if Path(os.fsdecode(project.read_bytes()).strip()) == request.origin:
                for path in project.parent.glob(f"chats/session-*-{wanted[:8]}.json*"):
                    with path.open("rb") as file:
                        if f'"{wanted}"'.encode() in file.read(1_000):
                            return path
        if not request.adopted:
            return None
        raise Refusal(
            f"gemini has no conversation {wanted} in this workspace. "
            "`gemini --list-sessions`, run there, shows those it has."
        )


AGENTS: dict[str, Agent] = {"agy": Agy(), "gemini": Gemini()}
