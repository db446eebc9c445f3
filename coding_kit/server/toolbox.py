"""Typed functions as tools."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from annotated_types import Interval

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, listed, sentences
from coding_kit.base.settings import Settings

if typing.TYPE_CHECKING:
    from coding_kit.server.arguments import Arguments

# The permission that a tool needs. Each includes those before it.
Permission = Literal["read", "edit", "run"]
PERMISSIONS: tuple[Permission, ...] = typing.get_args(Permission)

F = TypeVar("F", bound=Callable[..., Any])

# Parameters that the server fills in. The first parameter of every tool is one too.
_SUPPLIED = ("call", "gate")


def between(minimum: int, maximum: int | None = None) -> Interval:
    """The range of an integer argument, inside `Annotated`."""
    return Interval(ge=minimum, le=maximum)


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    needs: Permission
    read_only: bool
    destructive: bool
    open_world: bool
    # Arguments that the gate takes, and the function never sees.
    extra_parameters: tuple[inspect.Parameter, ...] = ()

    @cached_property
    def _arguments(self) -> "Arguments":
        # Pydantic takes a tenth of a second to import, which the subcommands should not pay.
        from coding_kit.server.arguments import Arguments

        _context, *own = inspect.signature(self.function, eval_str=True).parameters.values()
        sent = [each for each in (*own, *self.extra_parameters) if each.name not in _SUPPLIED]
        return Arguments({each.name: each for each in sent})

    @property
    def arguments(self) -> list[str]:
        return list(self._arguments.schema["properties"])

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @cached_property
    def supplied(self) -> list[str]:
        return [name for name in inspect.signature(self.function).parameters if name in _SUPPLIED]

    @cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    @property
    def listing(self) -> dict[str, Any]:
        """The tool as `tools/list` shows it."""
        hints = {"readOnlyHint": self.read_only, "openWorldHint": self.open_world}
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": self._arguments.schema,
            "annotations": hints
            | ({} if self.read_only else {"destructiveHint": self.destructive}),
        }

    def bind(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], Message | None]:
        """The checked arguments, and a note on any that a reading tool ignores."""
        if self.read_only:
            given = self._arguments.renamed(given)
        unknown = self._arguments.unknown(given)
        if unknown and not self.read_only:
            raise Refusal.of("argument.unknown", which=unknown)
        note = unknown and Message("argument.ignored", which=unknown)
        try:
            return self._arguments.check(given), note
        except Refusal as error:
            raise Refusal(sentences(error.reason, note)) from None


class Toolbox(dict[str, Tool]):
    def add(
        self,
        needs: Permission,
        *,
        destructive: bool = False,
        read_only: bool = False,
        open_world: bool = False,
    ) -> Callable[[F], F]:
        """Register a function. Its docstring describes it; its first parameter is the context."""

        def register(function: F) -> F:
            reads = read_only or needs == "read"
            self[function.__name__] = Tool(function, needs, reads, destructive, open_world)
            return function

        return register

    def offered(self, settings: Settings, core: set[str]) -> dict[str, Tool]:
        """The tools that the owner's settings leave, where `core` in them stands for these."""
        chosen = set(settings.tools or self)
        if unknown := sorted(chosen - {"core", *self}):
            raise Refusal.of("start.unknown_tool", names=listed(unknown), tools=[*self])
        if "core" in chosen:
            chosen |= core
        return {
            name: dataclasses.replace(tool, open_world=settings.network and name == "run_command")
            for name, tool in self.items()
            if name in chosen and (tool.needs == "read" or not settings.read_only)
        }
