"""The protocol of `tsserver`, the only server that TypeScript has before version 7."""

import itertools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from coding_kit.base.messages import verbatim
from coding_kit.base.replies import clip
from coding_kit.base.toolchain import LanguageServer
from coding_kit.language_servers.connection import Connection, Declined, Json
from coding_kit.language_servers.positions import Place, Position, Problem, Replacement
from coding_kit.language_servers.protocol import Client, Renamed


class TsserverClient(Client):
    """It takes one request at a time and loads a project within it, so no answer is partial."""

    def __init__(self, connection: Connection, root: Path, row: LanguageServer) -> None:
        self.connection, self._root, self._options = connection, root, row.options
        self._numbers = itertools.count(1)
        self._last_answer: Json = {}
        connection.listen(self._receive)

    def start(self, deadline: float) -> None:
        self._ask("configure", {"preferences": self._options}, deadline)

    def show(self, path: str, text: str | None) -> None:
        if text is None:
            self._send("close", {"file": path})
        else:
            file = {"file": path, "fileContent": text, "projectRootPath": str(self._root)}
            self._send("updateOpen", {"openFiles": [file]})

    def definitions(self, place: Place, deadline: float) -> list[Place]:
        return _places(self._ask("definition", _about(*place), deadline) or [])

    def references(self, place: Place, deadline: float) -> list[Place]:
        return _places((self._ask("references", _about(*place), deadline) or {}).get("refs", []))

    def rename(self, place: Place, new_name: str, deadline: float) -> Renamed:
        answer = self._ask("rename", _about(*place), deadline)
        if not answer["info"]["canRename"]:
            raise Declined(verbatim(answer["info"]["localizedErrorMessage"].rstrip(".")))
        edits = []
        for file in answer["locs"]:
            for span in file["locs"]:
                new = span.get("prefixText", "") + new_name + span.get("suffixText", "")
                edit = Replacement(_at(span["start"]), _at(span["end"]), new)
                edits.append((os.path.normpath(file["file"]), edit))
        return edits

    def errors(self, paths: Sequence[str], deadline: float) -> list[list[Problem]]:
        return [
            [
                Problem(_at(item["start"]), item["text"])
                for command in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync")
                for item in self._ask(command, {"file": path}, deadline) or ()
                if item["category"] == "error"
            ]
            for path in paths
        ]

    def _send(self, command: str, arguments: Json) -> int:
        number = next(self._numbers)
        request = {"seq": number, "type": "request", "command": command, "arguments": arguments}
        self.connection.send(json.dumps(request).encode() + b"\n")
        return number

    def _ask(self, command: str, arguments: Json, deadline: float) -> Any:
        number = self._send(command, arguments)
        self.connection.wait_for(lambda: self._last_answer.get("request_seq") == number, deadline)
        answer = self._last_answer
        if not answer["success"] and answer.get("message") != "No content available.":
            said = str(answer.get("message")).partition("\n")[0]
            raise Declined(verbatim(clip(said, 300).rstrip(".")))
        return answer.get("body")

    def _receive(self, message: Json) -> None:
        if message.get("type") == "response":
            self._last_answer = message


def _about(path: str, at: Position) -> Json:
    return {"file": path, "line": at.line + 1, "offset": at.column + 1}


def _at(point: Json) -> Position:
    return Position(point["line"] - 1, point["offset"] - 1)


def _places(items: list[Json]) -> list[Place]:
    return [Place(os.path.normpath(item["file"]), _at(item["start"])) for item in items]
