"""What each client calls itself. The arguments are the SDK's request contexts."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

_MOST_CLIENTS = 100
_MOST_CHARS = 200


class ClientNames:
    """A middleware. Over stateless HTTP, an older protocol gives the name at `initialize` alone.

    Only the User-Agent joins that request to a call, so two clients that share one stay unnamed.
    """

    def __init__(self) -> None:
        self._by_agent: dict[str, str] = {}

    async def __call__(self, ctx: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        result = await call_next(ctx)
        if ctx.method == "initialize" and len(self._by_agent) < _MOST_CLIENTS:
            with suppress(LookupError, TypeError):
                agent, name = _agent(ctx), ctx.params["clientInfo"]["name"][:_MOST_CHARS]
                if self._by_agent.setdefault(agent, name) != name:
                    self._by_agent[agent] = ""
        return result

    def of(self, ctx: Any) -> str:
        told = ctx.session.client_params
        return str(told.client_info.name) if told else self._by_agent.get(_agent(ctx), "")


def _agent(ctx: Any) -> str:
    return str(ctx.request.headers.get("user-agent", "")) if ctx.request is not None else ""
