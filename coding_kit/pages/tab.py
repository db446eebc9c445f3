"""One tab with cookies of its own: load a page, take steps in it, and read it."""

import base64
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import Image
from coding_kit.pages.addresses import origin
from coding_kit.pages.browser import Browser, Declined, Json
from coding_kit.pages.events import Events, Frame
from coding_kit.pages.steps import Step, key_events


def _script(name: str) -> str:
    return Path(__file__).with_name(f"{name}.js").read_text(encoding="utf-8")


_WAITING = _script("waiting")
_FUNCTIONS = (
    f"(() => {{{''.join(map(_script, ('survey', 'steps', 'sources')))}\n"
    "return { outline, step, scroll, places } })()"
)
_HEIGHT = 800
# Timers, animations and polling are waited for this long after the last script has come.
_RESTLESS_SECONDS = 1.5
_APPEAR_SECONDS = 1.0
_WAIT_SECONDS = 10.0
_LEAVE_SECONDS = 2.0
_POLL_SECONDS = 0.05
_CLICKS = {"hover": 0, "double-click": 2}


class CutOff(Exception):
    """`Events.cut_off` says why."""


class Missed(Exception):
    """A step could not be taken. `there` is text of the page."""

    def __init__(self, problem: str, there: list[str]) -> None:
        self.problem, self.there = problem, there


class Tab:
    def __init__(self, browser: Browser, context: str) -> None:
        self._browser, self._context = browser, context
        target = browser.call("Target.createTarget", url="about:blank", browserContextId=context)
        self._id: str = target["targetId"]
        attached = browser.call("Target.attachToTarget", targetId=self._id, flatten=True)
        self._session: str = attached["sessionId"]
        self.events, self._deadline = Events(), 0.0
        # The browser's name for _FUNCTIONS in the tab's document.
        self._functions = ""
        self._has_left = False
        browser.listeners[self._session] = self._take
        for domain in ("Page", "Runtime", "Log", "Network", "Inspector"):
            self._tell(f"{domain}.enable")
        self._tell("Network.setCacheDisabled", cacheDisabled=True)
        self._tell("Emulation.setFocusEmulationEnabled", enabled=True)
        self._tell("Page.setInterceptFileChooserDialog", enabled=True)
        # No event of the first page may come before all this is in force.
        browser.call("Page.addScriptToEvaluateOnNewDocument", self._session, source=_WAITING)

    def begin(self, events: Events, deadline: float) -> None:
        """`deadline` is for all that is waited for, until the tab is left."""
        self.events, self._deadline, events.frame = events, deadline, self._id

    def load(self, url: str, width: int) -> None:
        size = {"width": width, "height": _HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        self._tell("Emulation.setDeviceMetricsOverride", **size)
        # Or a service worker would show the page as it was before the last edit.
        stores = "service_workers,cache_storage"
        self._tell("Storage.clearDataForOrigin", origin=origin(url), storageTypes=stores)
        self.events.is_navigating, self._functions = True, ""
        try:
            if self._call("Page.navigate", url=url).get("errorText"):
                self.events.is_navigating = False
        except Declined:
            raise Refusal.of("page.bad_url", url=url[:100]) from None
        self._settle()

    def take(self, step: Step) -> None:
        """Raises Missed."""
        if time.monotonic() > self._deadline:
            raise Missed("no_time", [])
        if step.verb == "pause":
            self._pause(min(float(step.name), _WAIT_SECONDS))
        elif step.verb == "press":
            self._press(step.name)
        elif step.verb == "scroll":
            self._run("scroll", step.name)
        elif (found := self._find(step)).get("then") == "keys":
            # The last comes as a key, for pages that listen for keys.
            if step.value[:-1]:
                self._call("Input.insertText", text=step.value[:-1])
            self._press(step.value[-1:] or "Delete")
        elif found:
            self._click(found, _CLICKS.get(step.verb, 1))
            if found["then"] == "option":
                # A list that the page draws itself is open now.
                self._settle()
                self._click(self._find(Step("option", step.value)), 1)
        self._settle()

    def outline(self) -> Json:
        """A page that is blank without a known cause gets a moment more."""
        outline: Json = self._run("outline")
        if outline["isBlank"] and not (self.events.problems or self.events.failed):
            self._pause(_APPEAR_SECONDS)
            self._settle()
            outline = self._run("outline")
        return outline

    def places(self, stacks: list[list[Frame]]) -> list[Json | None]:
        """A document is not fetched again, since that may do something, or give another."""
        page, named = self.events.page, {url for stack in stacks for url, _, _ in stack}
        documents = dict.fromkeys(named & self.events.documents, "")
        if page and page.url in documents:
            documents[page.url] = self.body(page.id)
        found: list[Json | None] = self._run("places", stacks, documents)
        return found

    def body(self, request: str) -> str:
        with suppress(Declined):
            answer = self._call("Network.getResponseBody", requestId=request)
            return "" if answer["base64Encoded"] else str(answer["body"])
        # It has not been reported to have ended.
        with suppress(Declined, ValueError):
            so_far = self._call("Network.streamResourceContent", requestId=request)
            return base64.b64decode(so_far["bufferedData"]).decode()
        return ""

    def drawn_text(self) -> str:
        """All that a screenshot may show, uncut, with what styles and other ports' frames draw."""
        taken = self._call("DOMSnapshot.captureSnapshot", computedStyles=[])
        strings, texts = taken["strings"], []
        for document in taken["documents"]:
            nodes, layout = document["nodes"], document["layout"]
            texts.append("".join(strings[at] for at in layout["text"] if at >= 0))
            values = {
                node: strings[at]
                for kind in (nodes["inputValue"], nodes["textValue"])
                for node, at in zip(kind["index"], kind["value"], strict=True)
                if at >= 0
            }
            for node in layout["nodeIndex"]:
                pairs = iter(strings[at] if at >= 0 else "" for at in nodes["attributes"][node])
                attributes = dict(zip(pairs, pairs, strict=True))
                texts += [attributes.get("placeholder", ""), attributes.get("alt", "")]
                if attributes.get("type") != "password":
                    texts.append(values.get(node, ""))
        return "\n".join(filter(None, texts))

    def screenshot(self) -> Image:
        for quality in (80, 30):
            taken = self._call("Page.captureScreenshot", format="jpeg", quality=quality)
            if len(data := base64.b64decode(taken["data"])) <= limits.IMAGE_BYTES:
                break
        return Image(data, "image/jpeg")

    def leave(self) -> bool:
        """Nothing of a page runs between calls. Gives whether the tab can be used again."""
        self._close_tabs(but=self._id)
        if self.events.cut_off:
            return False
        self._has_left = False
        self._tell("Page.navigate", url="about:blank")
        # Until then, the page's errors and requests would pass for the next one's.
        return self._browser.watch(lambda: self._has_left, time.monotonic() + _LEAVE_SECONDS)

    def close(self) -> None:
        del self._browser.listeners[self._session]
        self._close_tabs()

    def _close_tabs(self, but: str = "") -> None:
        for each in self._browser.call("Target.getTargets")["targetInfos"]:
            is_ours = each.get("browserContextId") == self._context and each["targetId"] != but
            if is_ours and each["type"] in ("page", "service_worker"):
                self._browser.tell("Target.closeTarget", targetId=each["targetId"])

    def _take(self, method: str, event: Json) -> None:
        if method == "Page.javascriptDialogOpening":
            self._tell(
                "Page.handleJavaScriptDialog",
                accept=True,
                promptText=event.get("defaultPrompt", ""),
            )
        elif method == "Page.frameNavigated" and event["frame"]["id"] == self._id:
            self._has_left = event["frame"]["url"] == "about:blank"
        self.events.take(method, event)

    def _settle(self) -> None:
        """Until nothing more is about to happen, as far as can be told."""
        events, began = self.events, time.monotonic()
        expression = "window[Symbol.for('isCalm')]()"
        while (now := time.monotonic()) < self._deadline or events.is_navigating:
            # A page that hangs ends no request, so it is asked now and then in any case.
            self._browser.watch(lambda: events.cut_off or not events.awaited(), now + 0.25)
            is_calm, asked = False, time.monotonic()
            with suppress(Declined):
                answer = self._call("Runtime.evaluate", expression=expression, awaitPromise=True)
                is_calm = answer["result"].get("value") is not False
            # The page may not have drawn an answer that came meanwhile.
            is_calm &= events.last_data < asked
            patience = max(began, events.last_needed) + _RESTLESS_SECONDS
            awaited = [
                each for each in events.awaited() if each.is_needed or each.started < patience
            ]
            if not (awaited or events.is_navigating) and (is_calm or time.monotonic() > patience):
                return
            if events.is_navigating and now > self._deadline:
                self._cut_off("slow")

    def _pause(self, seconds: float) -> None:
        self._browser.watch(
            lambda: self.events.cut_off, min(time.monotonic() + seconds, self._deadline)
        )

    def _find(self, step: Step) -> Json:
        seconds = _WAIT_SECONDS if step.verb == "wait" else _APPEAR_SECONDS
        deadline = min(time.monotonic() + seconds, self._deadline)
        while True:
            found: Json = self._run("step", step.verb, step.name, step.value)
            if "problem" not in found:
                return found
            if found["problem"] == "several" or time.monotonic() > deadline:
                raise Missed(found["problem"], found["there"])
            self._pause(_POLL_SECONDS)

    def _click(self, point: Json, clicks: int) -> None:
        at = {"x": point["x"], "y": point["y"]}
        self._tell("Input.dispatchMouseEvent", type="mouseMoved", **at)
        for number in range(1, clicks + 1):
            button = {"button": "left", "clickCount": number, **at}
            self._tell("Input.dispatchMouseEvent", type="mousePressed", **button)
            self._call("Input.dispatchMouseEvent", type="mouseReleased", **button)

    def _press(self, key: str) -> None:
        for event in key_events(key):
            self._call("Input.dispatchKeyEvent", **event)

    def _run(self, function: str, *arguments: object) -> Any:
        """One of _FUNCTIONS, in whichever document the tab has by then."""
        given = [{"value": each} for each in (function, *arguments)]
        for _ in range(5):
            with suppress(Declined):
                self._functions = self._functions or self._define_functions()
                answer = self._call(
                    "Runtime.callFunctionOn",
                    functionDeclaration="function (name, ...given) { return this[name](...given) }",
                    objectId=self._functions,
                    arguments=given,
                    returnByValue=True,
                    awaitPromise=True,
                )
                if "exceptionDetails" not in answer:
                    return answer["result"]["value"]
            self._functions = ""
        return self._cut_off("unreadable")

    def _define_functions(self) -> str:
        world = self._call("Page.createIsolatedWorld", frameId=self._id, worldName="view_page")
        context = world["executionContextId"]
        made = self._call("Runtime.evaluate", expression=_FUNCTIONS, contextId=context)
        return str(made["result"].get("objectId", ""))

    def _tell(self, method: str, **parameters: object) -> None:
        self._browser.tell(method, self._session, **parameters)

    def _call(self, method: str, **parameters: object) -> Json:
        """The browser holds a command back while it waits for the next document."""
        events, hung_at = self.events, time.monotonic() + limits.HANG_SECONDS

        def is_over() -> bool:
            nonlocal hung_at
            if events.is_navigating:
                hung_at = max(hung_at, min(time.monotonic() + limits.HANG_SECONDS, self._deadline))
            return bool(events.cut_off) or time.monotonic() > hung_at

        if events.cut_off:
            raise CutOff
        latest = max(hung_at, self._deadline)
        answer = self._browser.ask(method, self._session, parameters, latest, is_over)
        if answer is None or events.cut_off:
            self._cut_off("slow" if events.is_navigating else "hang")
        return answer

    def _cut_off(self, why: str) -> NoReturn:
        self.events.cut_off = self.events.cut_off or why
        raise CutOff
