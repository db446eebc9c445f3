"""Typed functions as tools."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from inspect import Parameter
from typing import Annotated, Any, Literal, TypeVar

from annotated_types import Interval

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, listed
from coding_kit.base.settings import Settings

if typing.TYPE_CHECKING:
    from coding_kit.server.arguments import Arguments

# The permission that a tool needs. Each includes those before it.
Permission = Literal["read", "edit", "run"]
PERMISSIONS: tuple[Permission, ...] = typing.get_args(Permission)

F = TypeVar("F", bound=Callable[..., Any])

# Parameters that the server fills in. The first parameter of every tool is one too.
_SUPPLIED = ("call", "gate")
# It is in the schemas in every mode, because Gemini web caches the tool list.
_ID = Annotated[str | None, "If workspace_info gave one"]
_WORKSPACE_ID = Parameter("workspace_id", Parameter.KEYWORD_ONLY, default=None, annotation=_ID)


def between(minimum: int, maximum: int | None = None) -> Interval:
    """The range of an integer argument, inside `Annotated`."""
    return Interval(ge=minimum, le=maximum)


# Each opened folder has its own tools, and building all their models takes 50 ms.
@lru_cache
def _arguments_of(function: Callable[..., Any], takes_workspace_id: bool) -> "Arguments":
    # Pydantic takes a tenth of a second to import, which the subcommands should not pay.
    from coding_kit.server.arguments import Arguments

    _context, *own = inspect.signature(function, eval_str=True).parameters.values()
    own += [_WORKSPACE_ID] if takes_workspace_id else []
    return Arguments({each.name: each for each in own if each.name not in _SUPPLIED})


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    needs: Permission
    read_only: bool = False
    destructive: bool = False
    open_world: bool = False
    # An argument that the gate takes, and the function never sees.
    takes_workspace_id: bool = False

    @property
    def _arguments(self) -> "Arguments":
        return _arguments_of(self.function, self.takes_workspace_id)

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
        if not self.read_only:
            hints["destructiveHint"] = self.destructive
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": self._arguments.schema,
            "annotations": hints,
        }

    def bind(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], Message | None]:
        """The checked arguments, and a note on any that a reading tool ignores."""
        return self._arguments.bind(self._respelled(given), lenient=self.read_only)

    def in_own_names(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Unchecked, for a record of the call. As they are, if `bind` will refuse their names."""
        try:
            return self._respelled(given)
        except Refusal:
            return given

    def _respelled(self, given: Mapping[str, Any]) -> dict[str, Any]:
        from coding_kit.server.spellings import respelled

        return respelled(self.name, given, self._arguments.schema["properties"])


class Toolbox(dict[str, Tool]):
    def add(self, needs: Permission, **hints: bool) -> Callable[[F], F]:
        """Register a function. Its docstring describes it; its first parameter is the context."""
        hints.setdefault("read_only", needs == "read")

        def register(function: F) -> F:
            self[function.__name__] = Tool(function, needs, **hints)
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
            name: dataclasses.replace(
                tool,
                open_world=settings.network and name in ("run_command", "view_page"),
                takes_workspace_id=not tool.read_only,
            )
            for name, tool in self.items()
            if name in chosen and (tool.needs == "read" or not settings.read_only)
        }
