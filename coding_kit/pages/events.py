"""What happens in a tab during one call: errors, requests and dialogs."""

import json
import math
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from coding_kit.base import limits
from coding_kit.pages import addresses
from coding_kit.pages.browser import Json

# A script's URL, line and column, from 0.
Frame = tuple[str, int, int]

_MOST_LOGGED = 10_000
_MOST_REQUESTS = 20_000
_MOST_CHARS = 50 * limits.MB
_MOST_KEPT = 200
_KEPT_CHARS = 2_000
# No page is whole without these. Another request may be a long poll.
_NEEDED = ("Script", "Stylesheet")
_REQUEST_SECONDS = 5.0
# The browser reports the end of a body that the page does not read late, or never.
_BODY_SECONDS = 0.2
STACK_LINE = re.compile(r"^ *at (.*:\d+:\d+\)?|.*<anonymous>\)?|\w+)$", re.MULTILINE)
_FRAME = re.compile(r"([a-z-]+://\S+):(\d+):(\d+)\)?$", re.MULTILINE)
_PLACEHOLDER = re.compile("%[sdifoOc]")


@dataclass
class Problem:
    # "Uncaught", "console.error" or "console.warn".
    kind: str
    text: str
    frames: list[Frame]
    # The step during which it first came; 0 while the page loaded.
    step: int
    times: int = 1


@dataclass
class Request:
    id: str
    method: str
    url: str
    type: str
    loader: str
    step: int
    is_page: bool
    started: float = field(default_factory=time.monotonic)
    answered: float = 0
    status: int = 0
    missing_bytes: float = math.inf
    error: str = ""

    @property
    def is_needed(self) -> bool:
        return self.is_page or self.type in _NEEDED

    def is_awaited(self, now: float) -> bool:
        if self.answered and not self.is_needed:
            return self.missing_bytes > 0 and now < self.answered + _BODY_SECONDS
        return self.is_needed or now < self.started + _REQUEST_SECONDS


class Events:
    """Filled on the reading thread."""

    def __init__(self) -> None:
        # The tab's own.
        self.frame = ""
        self.step = 0
        self.problems: dict[tuple[str, str], Problem] = {}
        self.pending: dict[str, Request] = {}
        self.failed: list[Request] = []
        self._sockets: dict[str, str] = {}
        # The URLs of the tab's and its frames' documents.
        self.documents: set[str] = set()
        # The tab's latest document, and whether it has yet to take the place of the one before.
        self.page: Request | None = None
        self.is_navigating = False
        self.last_needed = self.last_data = 0.0
        self.endpoints: set[tuple[str, int]] = set()
        # What a person would have met beside the page, each as a kind and a text.
        self.asides: list[tuple[str, str]] = []
        # Why the page was cut off: "flood", "crash", "hang", "slow", "unreadable" or "cancel".
        self.cut_off = ""
        self._is_over = False
        self._logged = self._requests = self._chars = 0

    def take(self, method: str, event: Json) -> None:
        if self.cut_off or self._is_over:
            return
        if method.startswith("Network."):
            self._take_network(method.removeprefix("Network."), event)
        elif method == "Runtime.exceptionThrown":
            details = event["exceptionDetails"]
            said = _text(details["exception"]) if "exception" in details else details["text"]
            self._add("Uncaught", said.removeprefix("Uncaught "), details)
        elif method == "Runtime.consoleAPICalled":
            kind = {"error": "error", "assert": "error", "warning": "warn"}.get(event["type"])
            self._add(kind and f"console.{kind}", _formatted(event["args"]), event)
        elif method == "Log.entryAdded":
            entry = event["entry"]
            is_news = entry["source"] != "network" and entry["level"] == "error"
            self._add("console.error" if is_news else None, entry["text"], entry)
        elif method == "Page.frameNavigated" and event["frame"]["id"] == self.frame:
            self._commit(event["frame"]["loaderId"])
        elif method == "Page.javascriptDialogOpening" and event["type"] != "beforeunload":
            self._aside(event["type"], event["message"])
        elif method == "Page.windowOpen":
            self._aside("tab", event["url"])
        elif method == "Page.downloadWillBegin":
            self._aside("download", event["suggestedFilename"])
        elif method == "Inspector.targetCrashed":
            self.cut_off = "crash"
        if (
            self._logged > _MOST_LOGGED
            or self._requests > _MOST_REQUESTS
            or self._chars > _MOST_CHARS
        ):
            self.cut_off = "flood"

    def end(self) -> None:
        """What is fetched once the page has been read is not its doing."""
        self._is_over = True

    def awaited(self) -> list[Request]:
        now = time.monotonic()
        return [each for each in [*self.pending.values()] if each.is_awaited(now)]

    def _take_network(self, what: str, event: Json) -> None:
        if what == "requestWillBeSent":
            self._begin(event)
        elif what == "webSocketCreated":
            self._requests += 1
            self._note_endpoint(url := event["url"][:_KEPT_CHARS])
            self._sockets[event["requestId"]] = url
        elif what == "webSocketFrameError" and (url := self._sockets.pop(event["requestId"], "")):
            failed = Request(
                event["requestId"], "WebSocket", url, "WebSocket", "", self.step, False
            )
            failed.error = event["errorMessage"][:200]
            self._fail(failed)
        elif request := self.pending.get(event.get("requestId", "")):
            if what == "responseReceived":
                request.answered, request.status = time.monotonic(), event["response"]["status"]
                headers = {
                    name.lower(): each for name, each in event["response"]["headers"].items()
                }
                if (
                    length := headers.get("content-length", "")
                ).isdecimal() and "content-encoding" not in headers:
                    request.missing_bytes = int(length[:20])
                if request.status >= 400:
                    self._fail(request)
            elif what == "dataReceived":
                request.missing_bytes -= event["dataLength"]
                self.last_data = time.monotonic()
            elif what in ("loadingFinished", "loadingFailed"):
                del self.pending[request.id]
                if request.is_needed:
                    self.last_needed = time.monotonic()
                if what == "loadingFailed":
                    self._end_badly(request, event)

    def _begin(self, event: Json) -> None:
        self._requests += 1
        sent, type = event["request"], event.get("type", "")
        if sent["url"].startswith(("data:", "blob:", "about:", "chrome")):
            return
        self._note_endpoint(sent["url"])
        # A worker's script has no loader, and its end is told elsewhere.
        if event["loaderId"] and type != "EventSource":
            is_page = type == "Document" and event.get("frameId") == self.frame
            id, url = event["requestId"], sent["url"][:_KEPT_CHARS]
            self.pending[id] = Request(
                id, sent["method"], url, type, event["loaderId"], self.step, is_page
            )
            if type == "Document":
                self.documents.add(url)
            if is_page:
                self.page, self.is_navigating = self.pending[id], True

    def _end_badly(self, request: Request, event: Json) -> None:
        if request is self.page and event.get("canceled"):
            self.is_navigating = False
        if not event.get("canceled") and request.status < 400:
            cors = event.get("corsErrorStatus", {}).get("corsError")
            why = event.get("blockedReason") or event["errorText"].removeprefix("net::")
            request.error = f"CORS ({cors})" if cors else why
            self._fail(request)

    def _commit(self, loader: str) -> None:
        if self.page and self.page.loader == loader:
            self.is_navigating = False
            self.pending = {id: each for id, each in self.pending.items() if each.loader == loader}

    def _note_endpoint(self, url: str) -> None:
        with suppress(ValueError):
            self.endpoints.add(addresses.endpoint(url))

    def _fail(self, request: Request) -> None:
        if len(self.failed) < _MOST_KEPT and not request.url.endswith("/favicon.ico"):
            self.failed.append(request)

    def _aside(self, kind: str, text: str) -> None:
        self._logged += 100
        self.asides.append((kind, text[:_KEPT_CHARS]))

    def _add(self, kind: str | None, said: str, origin: Json) -> None:
        self._logged += 1
        self._chars += len(said)
        if not kind:
            return
        said = said[: 10 * _KEPT_CHARS]
        text = " ".join(STACK_LINE.sub("", said).split())
        if known := self.problems.get((kind, text)):
            known.times += 1
        elif len(self.problems) < _MOST_KEPT:
            self.problems[kind, text] = Problem(
                kind, text, [*_frames(said, origin)][:30], self.step
            )


def _frames(said: str, origin: Json) -> Iterator[Frame]:
    """An error's own stack comes first: a framework throws it again from elsewhere."""
    for url, line, column in _FRAME.findall(
        "\n".join(each[:500] for each in STACK_LINE.findall(said))
    ):
        yield url, int(line) - 1, int(column) - 1
    for each in (*origin.get("stackTrace", {}).get("callFrames", ()), origin):
        if each.get("url") and "lineNumber" in each:
            yield each["url"], each["lineNumber"], each.get("columnNumber", 0)


def _formatted(arguments: list[Json]) -> str:
    """As the console shows them."""
    texts = [*map(_text, arguments)]

    def filled(found: re.Match[str]) -> str:
        text = texts.pop(0) if texts else found[0]
        return "" if found[0] == "%c" else text

    first = _PLACEHOLDER.sub(filled, texts.pop(0)) if texts else ""
    # An error's stack ends with its line.
    return "\n".join([first, *texts])


def _text(value: Json) -> str:
    if "preview" in value and value.get("subtype") != "error":
        properties = value["preview"]["properties"]
        if value.get("subtype") == "array":
            return "[" + ", ".join(str(each.get("value")) for each in properties) + "]"
        return "{" + ", ".join(f"{each['name']}: {each.get('value')}" for each in properties) + "}"
    shown = value.get("description", value.get("value", value["type"]))
    return shown if isinstance(shown, str) else json.dumps(shown)
