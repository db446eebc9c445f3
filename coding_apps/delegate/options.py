"""What the owner chose for the delegate: its program, its environment and its time limit."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from coding_apps.delegate.agents import Agent
from coding_kit.base import limits
from coding_kit.base.config import check_table
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import printable
from coding_kit.base.settings import Settings
from coding_kit.programs import toolchains
from coding_kit.programs.toolchains import Programs
from mcp_coding_agent import PROGRAMS

MOST_SECONDS = 24 * 60 * 60

_KEYS = {"env": list[str], "timeout_seconds": int}
_PASSED = ["HOME", "TMPDIR", "LANG", "LC_ALL"]
if os.name == "nt":
    # Windows' own names for these, and those without which no program starts or opens a socket.
    _PASSED += "USERPROFILE APPDATA LOCALAPPDATA TEMP TMP SYSTEMROOT COMSPEC PATHEXT".split()
_SECRET_NAME = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    agent: Agent
    seconds: int
    env: Mapping[str, str] = field(repr=False)
    # The values of the listed variables that are named like credentials.
    known_secrets: tuple[str, ...] = field(repr=False)


def load_options(settings: Settings, agent: Agent) -> Options:
    table, path, given = settings.app_tables["delegate"], settings.config_path, settings.environ
    check_table(table, _KEYS, path, "delegate.")
    seconds = table.get("timeout_seconds", limits.JOB_SECONDS)
    if not 1 <= seconds <= MOST_SECONDS:
        raise Refusal(f"delegate.timeout_seconds in {path} must be from 1 to {MOST_SECONDS}.")
    listed = table.get("env", [])
    if not all(re.fullmatch(r"[A-Za-z_][\w()]*", name) for name in listed):
        raise Refusal(
            f"delegate.env in {path} lists only names, such as GEMINI_API_KEY. "
            "Their values come from the server's environment."
        )
    names = [name.upper() if os.name == "nt" else name for name in (*_PASSED, *listed)]
    env = {name: given[name] for name in names if name in given}
    folders = toolchains.system_folders(PROGRAMS, given, settings.home)
    env["PATH"] = os.pathsep.join(map(str, folders))
    # The agent may start a server of ours, in a copy that the owner knows nothing of.
    env["MCP_ASK"] = "off"
    known = tuple(value for name, value in env.items() if _SECRET_NAME.search(name))
    return Options(agent, seconds, env, known)


def require_execute(settings: Settings) -> None:
    if settings.read_only:
        raise Refusal("agy_execute is off, because the config file sets read_only.")
    if settings.environ.get("AGY_MCP_ALLOW_EXECUTE") != "1":
        raise Refusal(
            "agy_execute is off, because it lets an unconfined agent run any command. The owner "
            "can set AGY_MCP_ALLOW_EXECUTE=1 in this server's environment. agy_ask works without."
        )


def find_agent(settings: Settings, programs: Programs, agent: Agent) -> Path:
    """Looked up for each turn, so that installing the agent needs no restart."""
    chosen = settings.environ.get("AGY_BIN", "")
    if os.path.dirname(chosen):
        path = settings.home / chosen[2:] if chosen.startswith("~/") else Path(chosen).absolute()
        found = next(toolchains.candidates(path.name, [path.parent]), None)
    else:
        found = programs.system_program(chosen or agent.name)
    if found:
        return found
    if chosen:
        raise Refusal(f"AGY_BIN is {printable(chosen)}, which is no program that can be run.")
    raise Refusal(
        f"{agent.name} was not found on PATH or where installers put programs. The owner can "
        f"install {agent.title}, name it in AGY_BIN, or choose another with --agent."
    )
