"""The Language Server Protocol, as far as references, rename and errors need it."""

import itertools
import json
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from coding_kit.base.messages import Message, verbatim
from coding_kit.base.replies import clip
from coding_kit.base.toolchain import LanguageServer
from coding_kit.language_servers.connection import Connection, Declined, Json, Slow
from coding_kit.language_servers.positions import Place, Position, Problem, Replacement
from coding_kit.language_servers.protocol import Client, FileEvent, Renamed
from coding_kit.structure.languages import language_of

_CAPABILITIES = {
    "window": {"workDoneProgress": True},
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
        "workspaceEdit": {"documentChanges": True},
    },
    "textDocument": {"references": {}, "rename": {}, "diagnostic": {}, "publishDiagnostics": {}},
    "experimental": {"serverStatusNotification": True},
}
_EVENTS = {"created": 1, "changed": 2, "deleted": 3}
_LANGUAGE_IDS = {".tsx": "typescriptreact", ".jsx": "javascriptreact"}
# The server's view changed while it worked, and it wants to be asked again.
_ASK_AGAIN = (-32800, -32801, -32802)
_ERROR = 1


class LspClient(Client):
    def __init__(self, connection: Connection, root: Path, row: LanguageServer) -> None:
        self.connection, self._root, self._options = connection, root, row.options
        self._numbers = itertools.count(1)
        self._answers: dict[int, Json | None] = {}
        self._shown: set[str] = set()
        self._work_in_progress: set[object] = set()
        self._reports_status = self._is_loading = row.reports_status
        self._answers_for_errors = False
        self._published: dict[str, list[Json]] = {}
        connection.listen(self._receive)

    def start(self, deadline: float) -> None:
        folder = {"uri": self._root.as_uri(), "name": self._root.name}
        greeting = {
            "processId": None,
            "rootUri": folder["uri"],
            "workspaceFolders": [folder],
            "capabilities": _CAPABILITIES,
            "initializationOptions": self._options,
        }
        offered = self._ask("initialize", greeting, deadline)["capabilities"]
        self._answers_for_errors = bool(offered.get("diagnosticProvider"))
        self._send(method="initialized", params={})

    def wait_until_indexed(self, deadline: float) -> None:
        if self._reports_status:
            # If what it was just told makes it load again, it says so before it declines this.
            self._replies("$/barrier", [{}], deadline)
        self.connection.wait_for(
            lambda: not self._is_loading and not self._work_in_progress, deadline
        )

    def show(self, path: str, text: str | None) -> None:
        document = {"uri": _uri(path), "version": next(self._numbers)}
        if text is None:
            self._shown.discard(path)
            self._send(method="textDocument/didClose", params=_about(path))
        elif path in self._shown:
            change = {"textDocument": document, "contentChanges": [{"text": text}]}
            self._send(method="textDocument/didChange", params=change)
        else:
            self._shown.add(path)
            language = _LANGUAGE_IDS.get(Path(path).suffix) or (language_of(path) or "").lower()
            document |= {"languageId": language, "text": text}
            self._send(method="textDocument/didOpen", params={"textDocument": document})

    def tell(self, events: Mapping[str, FileEvent]) -> None:
        if self.hears_of_changes:
            changes = [{"uri": _uri(path), "type": _EVENTS[kind]} for path, kind in events.items()]
            self._send(method="workspace/didChangeWatchedFiles", params={"changes": changes})

    def definitions(self, place: Place, deadline: float) -> list[Place]:
        return _places(self._ask("textDocument/definition", _about(*place), deadline))

    def references(self, place: Place, deadline: float) -> list[Place]:
        question = _about(*place) | {"context": {"includeDeclaration": True}}
        return _places(self._ask("textDocument/references", question, deadline))

    def rename(self, place: Place, new_name: str, deadline: float) -> Renamed:
        question = _about(*place) | {"newName": new_name}
        answer = self._ask("textDocument/rename", question, deadline) or {}
        by_uri = list((answer.get("changes") or {}).items())
        for change in answer.get("documentChanges") or ():
            if "kind" in change:
                raise Declined(Message("rename.moves_file"))
            by_uri.append((change["textDocument"]["uri"], change["edits"]))
        return [
            (_path(uri), Replacement(_at(edit, "start"), _at(edit, "end"), edit["newText"]))
            for uri, edits in by_uri
            for edit in edits
        ]

    def errors(self, paths: Sequence[str], deadline: float) -> list[list[Problem]]:
        if self._answers_for_errors:
            reports = self._ask_all("textDocument/diagnostic", [*map(_about, paths)], deadline)
            items = [(report or {}).get("items") or [] for report in reports]
        else:
            # To answer these it analyses each file, and it publishes what it finds on the way.
            hovers = [_about(path, Position(0, 0)) for path in paths]
            self._ask_all("textDocument/hover", hovers, deadline)
            self.wait_until_indexed(deadline)
            self._ask_all("textDocument/hover", hovers[:1], deadline)
            items = [self._published.get(path, []) for path in paths]
        errors = ([e for e in found if e.get("severity", _ERROR) == _ERROR] for found in items)
        return [[Problem(_at(e, "start"), e["message"]) for e in found] for found in errors]

    def _ask(self, method: str, params: Json, deadline: float) -> Any:
        return self._ask_all(method, [params], deadline)[0]

    def _ask_all(self, method: str, questions: Sequence[Json], deadline: float) -> list[Any]:
        while True:
            replies = self._replies(method, questions, deadline)
            errors = [reply["error"] for reply in replies if reply.get("error")]
            if not errors:
                return [reply.get("result") for reply in replies]
            if errors[0].get("code") not in _ASK_AGAIN:
                message = " ".join(str(errors[0].get("message")).split())
                raise Declined(verbatim(clip(message, 300).rstrip(".")))
            time.sleep(0.05)

    def _replies(self, method: str, questions: Sequence[Json], deadline: float) -> list[Json]:
        numbers = [next(self._numbers) for _ in questions]
        self._answers = answers = dict.fromkeys(numbers)
        for number, params in zip(numbers, questions, strict=True):
            self._send(id=number, method=method, params=params)
        try:
            self.connection.wait_for(lambda: all(answers.values()), deadline)
        except Slow:
            for number in numbers:
                self._send(method="$/cancelRequest", params={"id": number})
            raise
        return [answer or {} for answer in answers.values()]

    def _send(self, **message: Any) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.connection.send(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    def _receive(self, message: Json) -> None:
        method, params = message.get("method"), message.get("params") or {}
        result: list[Any] | None = None
        if method is None:
            if message.get("id") in (answers := self._answers):
                answers[message["id"]] = message
            return
        if method == "textDocument/publishDiagnostics":
            self._published[_path(params["uri"])] = params["diagnostics"]
        elif method == "$/progress" and params["value"].get("kind") == "end":
            self._work_in_progress.discard(params["token"])
        elif method == "$/progress":
            self._work_in_progress.add(params["token"])
        elif method == "experimental/serverStatus":
            self._is_loading = not params["quiescent"]
            self.warning = clip(" ".join((params.get("message") or "").split()), 300)
        elif method == "client/registerCapability":
            wanted = {each["method"] for each in params["registrations"]}
            self.hears_of_changes |= "workspace/didChangeWatchedFiles" in wanted
        elif method == "workspace/configuration":
            result = [self._options for _ in params["items"]]
        # Nothing that a server asks for is done: it edits no file and runs no command through us.
        if "id" in message:
            self._send(id=message["id"], result=result)


def _uri(path: str) -> str:
    return Path(path).as_uri()


def _path(uri: str) -> str:
    parts = urlsplit(uri)
    if parts.scheme != "file":
        return uri
    path = os.fsdecode(unquote_to_bytes(parts.path))
    if os.name == "nt":
        # Servers spell a drive as `/c%3A/`.
        path = f"//{parts.netloc}{path}" if parts.netloc else path[1:2].upper() + path[2:]
    return os.path.normpath(path)


def _about(path: str, at: Position | None = None) -> Json:
    position = {"position": {"line": at.line, "character": at.column}} if at else {}
    return {"textDocument": {"uri": _uri(path)}, **position}


def _at(item: Json, edge: str) -> Position:
    return Position(item["range"][edge]["line"], item["range"][edge]["character"])


def _places(answer: Any) -> list[Place]:
    items = [answer] if isinstance(answer, dict) else answer or []
    paths = {uri: _path(uri) for uri in {item["uri"] for item in items}}
    return [Place(paths[item["uri"]], _at(item, "start")) for item in items]
