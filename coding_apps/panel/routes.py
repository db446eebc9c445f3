"""The page's JSON routes. They are internal, and change with the page."""

import asyncio
import re
import typing
from collections.abc import Callable
from typing import Any

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from coding_apps.panel import allowances, history, undoing, web
from coding_apps.panel.control import Control
from coding_apps.panel.diffs import Extent
from coding_apps.panel.folder_dialog import FolderDialog
from coding_apps.panel.folders import browse, typed_path
from coding_apps.panel.guard import TICKET_ROUTE, OwnerToken
from coding_apps.panel.pictures import Pictures
from coding_apps.panel.preferences import PROVIDERS
from coding_apps.panel.review import Review
from coding_apps.panel.view import View
from coding_apps.panel.web import Body
from coding_kit import grants
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.messages import LANGUAGES
from coding_kit.processes.job_registry import ask_to_stop
from coding_kit.server.parts import Parts
from coding_kit.server.toolbox import PERMISSIONS, Permission
from coding_kit.undo import undo_hunk


class Routes:
    def __init__(self, control: Control, owner: OwnerToken, quit_: Callable[[], None]) -> None:
        self._control, self._owner, self._quit = control, owner, quit_
        self._view = View(control)
        self._pictures = Pictures()
        self._review = Review(self._pictures)
        self.folder_dialog = FolderDialog()
        actions: dict[str, web.Handler] = {
            "invite": self._invite,
            "folders": self._folders,
            "folder": self._folder,
            "dialog": self._dialog,
            "permission": self._permission,
            "pause": self._pause,
            "history": self._history,
            "diff": self._diff,
            "tasks": self._tasks,
            "review": self._files,
            "counts": self._counts,
            "viewed": self._viewed,
            "undo_hunk": self._undo_hunk,
            "keep": self._keep,
            "preview": self._preview,
            "undo": self._undo,
            "allow": self._allow,
            "dismiss": self._dismiss,
            "withdraw": self._withdraw,
            "stop": self._stop,
            "preferences": self._preferences,
            "tunnel": self._tunnel,
            "approval": self._approval,
            "revoke": self._revoke,
            "rotate": self._rotate,
            "quit": self._quit_panel,
        }
        routes = [
            *web.page_routes(),
            self._pictures.route,
            Route("/api/state", self._state),
            web.action(TICKET_ROUTE, self._redeem_ticket),
            *(web.action(f"/api/{name}", handler) for name, handler in actions.items()),
        ]
        self.app = Starlette(routes=routes, exception_handlers={Refusal: web.refused})

    def _shown_parts(self, body: Body) -> Parts:
        """The workspace, if it is the one that the page was showing."""
        if body.get("seen") != str(self._control.workspace.root):
            raise Refusal.of("panel.other_tab")
        return self._control.parts

    async def _state(self, request: Request) -> Response:
        return web.answer(request, await self._view.state())

    async def _redeem_ticket(self, body: Body) -> Any:
        if not self._owner.redeem(body.take("ticket", str)):
            return JSONResponse({"error": "This link was used or has expired."}, 401)
        return {"token": self._owner.token}

    async def _invite(self, body: Body) -> Any:
        tickets = [self._owner.ticket(), self._owner.ticket()]
        return {"folder": str(self._control.workspace.root), "tickets": tickets}

    async def _folders(self, body: Body) -> Any:
        path, home = body.take("path", str), self._control.settings.home
        return await asyncio.to_thread(browse, path, home, nearest=body.get("nearest") is True)

    async def _folder(self, body: Body) -> None:
        folder = typed_path(body.take("path", str), self._control.settings.home)
        async with self._control.change_lock:
            await self._control.set_folder(folder)

    async def _dialog(self, body: Body) -> Any:
        """Answers once the system's dialog is closed; the path is empty if none was chosen."""
        if not body.take("open", bool):
            return await self.folder_dialog.close()
        language = body.choice("language", LANGUAGES)
        return {"path": await self.folder_dialog.ask(self._control.parts, language)}

    async def _permission(self, body: Body) -> None:
        permission = typing.cast(Permission, body.choice("permission", PERMISSIONS))
        async with self._control.change_lock:
            self._shown_parts(body)
            await self._control.set_permission(permission)

    async def _pause(self, body: Body) -> None:
        if not (paused := body.take("paused", bool)):
            self._shown_parts(body)
        self._control.set_paused(paused)

    async def _history(self, body: Body) -> Any:
        parts, before = self._shown_parts(body), body.number("before")
        return await asyncio.to_thread(history.changes_before, parts, before)

    async def _tasks(self, body: Body) -> Any:
        parts, before = self._shown_parts(body), body.number("before", history.NEWEST)
        return await asyncio.to_thread(history.tasks_before, parts, before)

    async def _diff(self, body: Body) -> Any:
        parts = self._shown_parts(body)
        extent = await asyncio.to_thread(_extent_in, body, parts)
        if "version" in body:
            task, version = body.take("task", str, ""), body.take("version", str)
            return await asyncio.to_thread(self._review.diff, parts, task, version, extent)
        change = body.take("change", str)
        return await asyncio.to_thread(history.change_diff, parts, change, self._pictures, extent)

    async def _files(self, body: Body) -> Any:
        parts, task = self._shown_parts(body), body.take("task", str, "")
        return await asyncio.to_thread(self._review.files, parts, task)

    async def _counts(self, body: Body) -> Any:
        parts, task = self._shown_parts(body), body.take("task", str, "")
        return await asyncio.to_thread(self._review.counts, parts, task)

    async def _viewed(self, body: Body) -> None:
        mark = body.take("version", str), body.take("viewed", bool)
        await asyncio.to_thread(self._review.mark, self._shown_parts(body), *mark)

    async def _undo_hunk(self, body: Body) -> Any:
        hunk = body.take("path", str), body.take("version", str), body.number("hunk")
        async with self._control.change_lock:
            parts = self._shown_parts(body)
            kit = parts.workspace, parts.journal, parts.history
            return {"id": await asyncio.to_thread(undo_hunk, *kit, *hunk)}

    async def _keep(self, body: Body) -> None:
        path, up_to = body.take("path", str, "."), body.number("up_to")
        await asyncio.to_thread(self._shown_parts(body).history.keep, path, up_to)

    async def _preview(self, body: Body) -> Any:
        return await asyncio.to_thread(undoing.preview, self._shown_parts(body), _undo_in(body))

    async def _undo(self, body: Body) -> Any:
        async with self._control.change_lock:
            parts, shown = self._shown_parts(body), body.take("fingerprint", str)
            return await asyncio.to_thread(undoing.undo, parts, _undo_in(body), shown)

    async def _allow(self, body: Body) -> None:
        await asyncio.to_thread(allowances.allow, self._shown_parts(body), _grant_in(body))

    async def _dismiss(self, body: Body) -> None:
        project = self._shown_parts(body).workspace
        await asyncio.to_thread(grants.dismiss, project, _grant_in(body))

    async def _withdraw(self, body: Body) -> None:
        project, everywhere = self._shown_parts(body).workspace, body.take("everywhere", bool)
        await asyncio.to_thread(grants.withdraw, project, _grant_in(body), everywhere=everywhere)

    async def _stop(self, body: Body) -> None:
        ask_to_stop(self._control.workspace.state_dir, body.take("job", str))

    async def _preferences(self, body: Body) -> None:
        switches = [name for name in ("connect_at_start", "start_safe") if name in body]
        changes: dict[str, Any] = {name: body.take(name, bool) for name in switches}
        if "provider" in body:
            changes["provider"] = body.choice("provider", PROVIDERS)
        if "language" in body:
            changes["language"] = body.choice("language", LANGUAGES)
        if "domain" in body:
            changes["domain"] = _domain(body.take("domain", str))
        async with self._control.change_lock:
            if "token" in body:
                store, token = self._control.ngrok_token, body.take("token", str)
                await asyncio.to_thread(lambda: store.save(token) if token else store.forget())
            self._control.prefer(**changes)

    async def _tunnel(self, body: Body) -> None:
        wanted, end_jobs = body.take("open", bool), body.take("end_jobs", bool, False)
        async with self._control.change_lock:
            if wanted:
                await self._control.start_tunnel(end_jobs=end_jobs)
            else:
                await self._control.tunnel.stop()

    async def _approval(self, body: Body) -> None:
        self._control.oauth.approvals.decide(body.take("code", str), body.take("approved", bool))

    async def _revoke(self, body: Body) -> None:
        self._control.oauth.grants.revoke(body.take("grant", str))

    async def _rotate(self, body: Body) -> None:
        self._control.rotate_key()

    async def _quit_panel(self, body: Body) -> Any:
        if body.get("resume") is True:
            self._shown_parts(body).activity.set_paused(False)
        self._control.gate.suspend()

        async def leave() -> None:
            self._quit()

        response = JSONResponse({})
        response.background = BackgroundTask(leave)
        return response


def _domain(text: str) -> str:
    name = text.lower().removeprefix("https://").removesuffix("/")
    if name and not re.fullmatch(r"[a-z0-9-]{1,63}(\.[a-z0-9-]{1,63})+", name):
        raise Refusal.of("tunnel.domain")
    return name


def _undo_in(body: Body) -> undoing.Asked:
    change, and_later = body.take("change", str, ""), body.take("and_later", bool, False)
    jobs = body.take("with_jobs", bool, False), body.texts("job_files")
    return undoing.Asked(change, and_later, body.texts("only"), body.texts("leave_out"), *jobs)


def _grant_in(body: Body) -> Grant:
    return Grant(body.take("kind", str), body.take("value", str, ""), body.take("option", str, ""))


def _extent_in(body: Body, parts: Parts) -> Extent:
    """`context` has three numbers for each stretch: its file's place, its start and its stop."""
    if numbers := body.numbers("context"):
        parts.secrets.learn()
    stretches = zip(numbers[::3], map(range, numbers[1::3], numbers[2::3]), strict=False)
    return Extent(body.number("pages", 1), [*stretches], lambda text: parts.secrets.masked(text))
