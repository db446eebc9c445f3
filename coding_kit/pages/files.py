"""Serve the project's files to a page, each through the path guard."""

import mimetypes
import os
import shutil
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote, urlsplit

from coding_kit.base.errors import Refusal
from coding_kit.pages import addresses
from coding_kit.workspace.project import Project

# Gives the real path of what exists and may be read.
Guard = Callable[[str], Path]
# Not the system's table: Windows' registry often calls a script plain text.
_TYPES = mimetypes.MimeTypes()
_TYPES.add_type("text/javascript", ".mjs")


class Files:
    def __init__(self, project: Project, guard: Guard, spelled: addresses.File) -> None:
        self._project, self._guard = project, guard
        self._page = self._file(spelled.path)
        self._root = (project.holding(self._page) or project.main).root
        self.url = addresses.of_file(self._page.relative_to(self._root).as_posix(), spelled.rest)

    def connect(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        threading.Thread(target=self._serve, args=(ours,), daemon=True).start()
        return theirs

    def _file(self, spelled: str) -> Path:
        path = self._guard(spelled)
        return self._guard(str(path / "index.html")) if path.is_dir() else path

    def _wanted(self, target: str) -> Path:
        """A built page asks for /assets/x.js, and means the top of its own site."""
        name = unquote(urlsplit(target).path, errors="surrogateescape").lstrip("/")
        tops = [up for up in self._page.parents if up.is_relative_to(self._root)]
        paths = [top / name for top in (self._root, *tops)]
        return self._file(str(next(filter(os.path.lexists, paths), paths[0])))

    def _serve(self, connection: socket.socket) -> None:
        files = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                try:
                    path = files._wanted(self.path)
                    file = files._project.disk.open(path)
                except (Refusal, OSError, ValueError) as error:
                    is_closed = isinstance(error, Refusal) and error.wanted
                    self.send_response(403 if is_closed else 404)
                    self.end_headers()
                    return
                with file:
                    self.send_response(200)
                    self.send_header(
                        "Content-Type", _TYPES.guess_type(path.name)[0] or "text/plain"
                    )
                    self.end_headers()
                    shutil.copyfileobj(file, self.wfile)

            def log_message(self, format: str, *args: object) -> None:
                """Standard error is the client's log."""

        with connection, suppress(OSError):
            Handler(connection, ("", 0), None)  # type: ignore[arg-type]
