"""What is asked of a language server, whichever protocol it speaks. Paths are absolute."""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from coding_kit.language_servers.connection import Connection
from coding_kit.language_servers.positions import Place, Problem, Replacement

FileEvent = Literal["created", "changed", "deleted"]
# Replacements, each with its file.
Renamed = list[tuple[str, Replacement]]


class Client(Protocol):
    connection: Connection
    # Whether the server takes our word for changes on disk. If not, it finds them when it may.
    hears_of_changes: bool = False
    # What the server says is wrong with its view of the project, if anything.
    warning: str = ""

    def start(self, deadline: float) -> None: ...

    def wait_until_indexed(self, deadline: float) -> None:
        return

    def show(self, path: str, text: str | None) -> None:
        """Have the server take this text for the file; with None, what is on disk."""

    def tell(self, events: Mapping[str, FileEvent]) -> None:
        return

    def definitions(self, place: Place, deadline: float) -> list[Place]: ...

    def references(self, place: Place, deadline: float) -> list[Place]:
        """The definition is among them."""

    def rename(self, place: Place, new_name: str, deadline: float) -> Renamed: ...

    def errors(self, paths: Sequence[str], deadline: float) -> list[list[Problem]]:
        """Of each file, which was shown. Warnings and hints are left out."""
