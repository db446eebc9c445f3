"""Everything that the page shows, as one JSON object that it asks for again and again."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

import mcp_coding_agent
from coding_apps.panel import allowances, folder_dialog, history
from coding_apps.panel.control import Control
from coding_apps.remote import ngrok_tunnel
from coding_apps.remote.cloudflared import find_cloudflared
from coding_kit.base import hosts
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, verbatim
from coding_kit.base.replies import clip, printable
from coding_kit.processes.job_registry import RunningJob, running_jobs
from coding_kit.server.activity import Call
from coding_kit.server.parts import Parts

T = TypeVar("T")

SHOWN_CALLS = 100
_NO_HISTORY = {"changes": [], "older": 0, "version": ""}


class View:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._success: Call | None = None
        self._history: dict[str, Any] = _NO_HISTORY

    async def state(self) -> dict[str, Any]:
        control, parts, trouble = self._control, None, None
        try:
            await control.gate.follow_policy()
        except Refusal as error:
            trouble = error.message
        while parts is not control.parts:
            parts = control.parts
            slow = await asyncio.to_thread(self._from_disk, parts)
        gate, preferences = control.gate, control.preferences
        return {
            "now": time.time(),
            "trouble": trouble or slow["trouble"],
            "language": preferences.language,
            "beside": control.is_beside,
            "workspace": {
                "path": str(parts.workspace.root),
                "shown_path": printable(str(parts.workspace.root)),
                "name": printable(parts.workspace.root.name),
                "missing": slow["missing"],
                "gone": printable(control.gone_folder),
                "has_dialog": slow["has_dialog"],
                "id": gate.workspace_id,
                "permission": gate.permission,
                "ceiling": gate.highest_permission,
                "paused": parts.activity.paused,
                "held": control.suspended_for,
                "sandbox": slow["sandbox"],
                # Without a sandbox, nothing keeps a command off the network.
                "network": parts.workspace.settings.network or slow["sandbox"] == "none",
                "installs": parts.workspace.settings.grants.installs,
                "hosts": slow["sandbox"] in hosts.LEVELS
                and bool(parts.workspace.settings.grants.hosts),
            },
            "success": self._latest_success(slow["calls"]),
            "calls": [vars(call) for call in slow["calls"]],
            "history": slow["history"],
            "waiting": slow["waiting"],
            "allowed": slow["allowed"],
            "own_jobs": parts.commands.running(),
            "jobs": [asdict(job) for job in slow["jobs"]],
            "connection": self._connection(),
            "tunnel": {
                "state": control.tunnel.state,
                "host": control.tunnel.host,
                "problems": [vars(problem) for problem in control.tunnel.problems],
                "ends_jobs": bool(control.jobs_that_a_tunnel_ends()),
                "provider": preferences.provider,
                "domain": preferences.domain,
                "connect_at_start": preferences.connect_at_start,
                "start_safe": preferences.start_safe,
                "token_place": control.ngrok_token.place,
                "installed": slow["installed"],
            },
            **self._oauth(),
        }

    def _from_disk(self, parts: Parts) -> dict[str, Any]:
        project = parts.workspace
        troubles: list[Message] = []

        def attempt(read: Callable[[], T], fallback: T) -> T:
            """What cannot be read must not take the Pause button away."""
            try:
                return read()
            except Refusal as error:
                troubles.append(error.message)
            except (OSError, sqlite3.Error) as error:
                troubles.append(verbatim(str(error)))
            return fallback

        calls: list[Call] = attempt(lambda: parts.activity.latest(SHOWN_CALLS), [])
        jobs: list[RunningJob] = attempt(lambda: running_jobs(project.state_dir), [])
        waiting: list[dict[str, Any]] = attempt(lambda: allowances.waiting(project), [])
        allowed: list[dict[str, Any]] = attempt(lambda: allowances.allowed(project), [])
        return {
            "installed": {
                "ngrok": ngrok_tunnel.is_installed(),
                "cloudflared": find_cloudflared(parts.programs) is not None,
            },
            "missing": not os.path.isdir(project.root),
            "has_dialog": folder_dialog.is_available(parts),
            "sandbox": attempt(
                lambda: "refused" if parts.sandbox.refusal() else parts.sandbox.level, "refused"
            ),
            "calls": calls,
            "jobs": jobs,
            "history": attempt(lambda: self._newest_changes(parts, calls, jobs), _NO_HISTORY),
            "waiting": waiting,
            "allowed": allowed,
            "trouble": troubles[-1] if troubles else "",
        }

    def _newest_changes(
        self, parts: Parts, calls: list[Call], jobs: list[RunningJob]
    ) -> dict[str, Any]:
        """Read again only when there is news, since one change can list thousands of files."""
        # An edit's warnings are stored after the change, and before its call is recorded.
        tools = mcp_coding_agent.TOOLS
        edits = (call.id for call in calls if call.tool in tools and not tools[call.tool].read_only)
        news = (parts.workspace.state_dir, history.version(parts), next(edits, 0), *jobs)
        version = str(hash(news))
        if version != self._history["version"]:
            self._history = history.changes_before(parts) | {"version": version}
        return self._history

    def _latest_success(self, calls: list[Call]) -> dict[str, Any] | None:
        """Once the server is public, a call over stdio proves nothing about the way in."""
        control = self._control
        self._success = next(
            (
                call
                for call in (*calls, self._success)
                if call
                and call.outcome == "ok"
                and call.time >= control.calls_since
                and (call.transport == "http" or not control.http_guard.locked)
            ),
            None,
        )
        return vars(self._success) if self._success else None

    def _connection(self) -> dict[str, Any]:
        control, http_guard = self._control, self._control.http_guard
        public = http_guard.public_hosts[0] if http_guard.public_hosts else ""
        # The loopback URL is not the one that the owner is waiting for.
        is_pending = control.tunnel.running and control.tunnel.state != "connected"
        return {
            "url": "" if is_pending else http_guard.url(control.port, with_key=True),
            "key": http_guard.key.current() if http_guard.locked else "",
            "key_from_environment": http_guard.key.from_environment,
            "oauth_url": f"https://{public}/mcp" if public and not is_pending else "",
            "address": control.address,
            "reach": "public" if public else "network" if control.settings.exposed else "local",
            "reached": http_guard.traffic.served > control.served_before,
            "traffic": asdict(http_guard.traffic),
        }

    def _oauth(self) -> dict[str, Any]:
        oauth, hosts = self._control.oauth, self._control.http_guard.public_hosts
        return {
            "approvals": [
                {
                    "code": approval.code,
                    "name": _client_name(approval.client.client_name),
                    "returns_to": approval.returns_to,
                }
                for approval in oauth.approvals.waiting()
            ],
            "grants": [
                {
                    "id": grant.id,
                    "name": _client_name(grant.client.get("client_name")),
                    "returns_to": grant.returns_to,
                    "approved": grant.approved,
                    "current": grant.host in hosts,
                }
                for grant in sorted(oauth.grants.valid(), key=lambda grant: -grant.approved)
            ],
        }


def _client_name(name: str | None) -> str:
    return printable(clip(name or "", 80))
