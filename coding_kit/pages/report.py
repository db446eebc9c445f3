"""The reply of `view_page`. What a page wrote is masked, and kept to one line or behind `|`."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, unquote_plus, urlsplit

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, count, printable, take_within
from coding_kit.pages import addresses
from coding_kit.pages.browser import Json
from coding_kit.pages.events import STACK_LINE, Events, Problem, Request
from coding_kit.pages.files import Guard
from coding_kit.pages.reach import Reach
from coding_kit.workspace.project import Project

MOST_ROWS = 6
_MOST_WARNINGS = 3
_LINE_CHARS = 500
_ERROR_PAGE_CHARS = 1_500
_PHONE_WIDTH = 600
_CUT_OFF = {
    "hang": f"The page was cut off: it hung for {limits.HANG_SECONDS} s, as in an endless loop.",
    "flood": "The page was cut off: it floods the console, dialogs or the network.",
    "crash": "The page crashed, as it does when it runs out of memory.",
    "slow": f"The page did not arrive within {limits.VIEW_SECONDS} s.",
    "unreadable": "The page could not be read: it keeps loading anew, or is no HTML.",
}
_ASIDES = {
    "tab": "It opened a new tab, which was closed: {}",
    "download": "It began a download, which was not saved: {}",
}
_OVERLAYS_BUTTONS = re.compile(r"^(Open in Editor$|Call Stack\n.*)", re.MULTILINE | re.DOTALL)
# What bundlers put before a source's own path.
_BUNDLERS_PART = re.compile(r"^.*(/@fs|\[project\]|/\.)(?=/)")


@dataclass
class Visit:
    url: str
    width: int
    events: Events
    # None if the page could not be read.
    outline: Json | None = None
    # In the order of `shown_problems`.
    places: Sequence[Json | None] = ()
    # By request.
    bodies: Mapping[str, str] = field(default_factory=dict)
    # The text in the screenshot.
    drawn: str = ""


def shown_problems(events: Events) -> list[Problem]:
    errors = [each for each in events.problems.values() if each.kind != "console.warn"]
    warnings = [each for each in events.problems.values() if each.kind == "console.warn"]
    errors.sort(key=lambda each: each.kind != "Uncaught")
    # Beside an error, most warnings only repeat it.
    return errors[:MOST_ROWS] + warnings[: 1 if errors else _MOST_WARNINGS]


class Report:
    def __init__(
        self,
        project: Project,
        visit: Visit,
        reach: Reach,
        file_names: Callable[[], list[str]],
        guard: Guard,
    ) -> None:
        self._project, self._visit, self._reach = project, visit, reach
        self._events, self._file_names, self._guard = visit.events, file_names, guard
        # Its top says what is wrong, and its layout is not the project's.
        self._is_error_page = bool(
            visit.events.page and visit.events.page.status in (400, 403, 500)
        )

    def text(self) -> str:
        events, outline = self._events, self._visit.outline
        faults = [*self._problems(), *self._requests(), *self._blocked()]
        if outline:
            faults += [
                *self._overlay(outline),
                *(() if self._is_error_page else self._overflow(outline)),
            ]
        if not (faults or events.cut_off):
            faults = ["No errors, failed requests or overflow."]
        rows = [self._heading(), _CUT_OFF.get(events.cut_off, ""), *faults, *self._asides()]
        return "\n".join(filter(None, [*rows, *(self._outline(outline) if outline else ())]))

    def quoted(self, lines: Sequence[str], budget: int = 1_000) -> list[str]:
        rows = take_within((f"| {self._line(line, 200)}" for line in lines), budget)
        return rows + [f"[and {len(lines) - len(rows):,} more]"] * (len(rows) < len(lines))

    def _line(self, text: str, most: int = _LINE_CHARS) -> str:
        masked = self._project.masked
        text = masked(text)
        # A secret may stand in an address, or in a form's data.
        for decoded in (unquote(text), unquote_plus(text)):
            if decoded != text and masked(decoded) != decoded:
                text = masked(decoded)
                break
        return printable(clip(masked(" ".join(text.split())), most))

    def _short(self, url: str) -> str:
        """Without the origin that was asked for."""
        origin = addresses.origin(self._visit.url)
        return self._line(url[len(origin) :] if url.startswith(f"{origin}/") else url, 150)

    def _heading(self) -> str:
        outline, page = self._visit.outline or {}, self._events.page
        url = page.url if page and not outline else outline.get("url", self._visit.url)
        where = self._line(url.removeprefix(f"http://{addresses.FILES_HOST}/"), 200)
        title = f'"{self._line(outline["title"], 100)}" at ' if outline.get("title") else ""
        return f"{title}{where}, {self._visit.width} px wide"

    def _problems(self) -> Iterator[str]:
        shown = shown_problems(self._events)
        # A page that was cut off cannot look into its source maps.
        served = [
            {"url": each.frames[0][0], "line": each.frames[0][1], "isServed": True}
            if each.frames
            else None
            for each in shown
        ]
        for problem, place in zip(shown, self._visit.places or served, strict=True):
            kind = problem.kind if problem.kind == "Uncaught" else f"{problem.kind}:"
            said = self._line(problem.text, sys.maxsize)
            # React names the component last.
            said = said if len(said) <= 350 else f"{said[:200]} … {said[-150:]}"
            yield f"{kind} {said}{_when(problem.step, problem.times)}"
            if place:
                yield f"  at {self._place(place)}"
        if more := len(self._events.problems) - len(shown):
            yield f"[and {count(more, 'more error or warning', 'more errors and warnings')}]"

    def _place(self, place: Json) -> str:
        name = (
            None
            if place.get("isServed")
            else self._file_of(place["url"], place["code"], place["line"])
        )
        code = place.get("code", "")
        where = printable(name) if name else self._short(place["url"].partition("?")[0])
        where += f":{place['line'] + 1}" + ("" if name else " as served")
        return f"{where}: {self._line(code)}" if 0 < len(code) <= 160 else where

    def _file_of(self, url: str, code: str, line: int) -> str | None:
        """The one file of the project whose path ends so, and which has that line there."""
        path = _BUNDLERS_PART.sub("", unquote(urlsplit(url).path))
        path += "index.html" * path.endswith("/")
        ending = "/" + path.rpartition("/")[2]
        names = [name for name in self._file_names() if f"/{name}".endswith(ending)]
        fitting = [name for name in names if f"/{name}".endswith(path) or path.endswith(f"/{name}")]
        found = [
            name
            for name in (fitting or names)[:20]
            if self._has_line(name, code, line, bool(fitting))
        ]
        exact = [name for name in found if f"/{name}" == path]
        return (exact or found)[0] if exact or len(found) == 1 else None

    def _has_line(self, name: str, code: str, line: int, if_unknown: bool) -> bool:
        if not code:
            return if_unknown
        try:
            lines = self._project.disk.read(self._guard(name)).split(b"\n", line + 1)
        except (Refusal, OSError):
            return False
        return line < len(lines) and code.encode(errors="replace") in lines[line]

    def _requests(self) -> Iterator[str]:
        failed = [
            each for each in self._events.failed if _endpoint(each) not in self._reach.refused
        ]
        rows = Counter((self._failure(each), each.step) for each in failed)
        for (row, step), times in [*rows.items()][:MOST_ROWS]:
            yield f"Failed{_when(step, times)}: {row}"
        if len(rows) > MOST_ROWS:
            yield f"[and {count(len(rows) - MOST_ROWS, 'more failed request')}]"
        # "Other" is the browser's own, for the tab's icon, and may begin just as the page is read.
        pending = self._events.pending.values()
        waiting = [each for each in pending if not each.answered and each.type != "Other"]
        for each in waiting[:2] if self._events.cut_off in ("", "slow") else ():
            yield f"Not answered yet: {each.method[:10]} {self._short(each.url)}"

    def _failure(self, request: Request) -> str:
        error = self._reach.unreachable.get(_endpoint(request))
        outcome = cause(error) if error else request.error or request.status
        body = "" if error else self._visit.bodies.get(request.id, "")
        if title := re.search(r"<title>([^<]{0,2000})", body[:20_000]):
            body = title[1]
        said = self._line(body[:20_000], 200)
        return f"{request.method[:10]} {self._short(request.url)}: {outcome} {said}".strip()

    def _blocked(self) -> Iterator[str]:
        """Of hosts, only those that the page asked for, and not the browser for itself."""
        refusals = {
            refusal.wanted or refusal.reason: refusal
            for endpoint, refusal in [*self._reach.refused.items()]
            if endpoint in self._events.endpoints or addresses.is_loopback(endpoint[0])
        }
        for refusal in [*refusals.values()][:MOST_ROWS]:
            reason = Message("page.blocked", reason=refusal.reason)
            yield grants.offer(self._project, reason, refusal.wanted)
        if len(refusals) > MOST_ROWS:
            yield f"[and {len(refusals) - MOST_ROWS:,} more blocked]"

    def _asides(self) -> Iterator[str]:
        for kind, text in [*dict.fromkeys(self._events.asides)][:MOST_ROWS]:
            form = _ASIDES.get(kind, f"Its {kind} was accepted: {{}}")
            yield form.format(self._line(text, 200))

    def _overlay(self, outline: Json) -> list[str]:
        text = self._project.masked(outline["overlay"]).replace(f"{self._project.root}/", "")
        text = _OVERLAYS_BUTTONS.sub("", STACK_LINE.sub("", text))
        lines = [line for line in text.splitlines() if line.strip()]
        return (
            ["The dev server's error overlay covers the page:", *self.quoted(lines)]
            if lines
            else []
        )

    def _overflow(self, outline: Json) -> Iterator[str]:
        scrolled, width = outline["overflow"]["scrolled"], self._visit.width
        if scrolled:
            yield f"Overflow: the page is {scrolled:,} px wide, and scrolls sideways."
        for each in outline["overflow"]["culprits"]:
            lead = "  " if scrolled else "Overflow, cut off: "
            text = f' "{self._line(each["text"], 40)}"' if each["text"] else ""
            causes = self._line(", ".join(each["causes"]))
            selector = self._line(each["selector"], 120)
            yield f"{lead}{selector}{text} ends at {each['right']:,} px: {causes}"
        if width < _PHONE_WIDTH and not outline["hasViewport"]:
            yield 'It has no <meta name="viewport">, so a phone lays it out 980 px wide.'

    def _outline(self, outline: Json) -> Iterator[str]:
        if outline["isBlank"]:
            yield "The page is blank."
            return
        if not (outline["lines"] or outline["overlay"]):
            yield "The page shows pictures or shapes, and no text."
        rows = [f"| {self._line(text)}" for text, _ in outline["lines"]]
        budget = _ERROR_PAGE_CHARS if self._is_error_page else limits.VIEW_TEXT_CHARS
        shown = take_within(rows, budget)
        start = (
            0
            if outline["focus"] < len(shown) - 5 or shown == rows
            else max(0, outline["focus"] - 3)
        )
        if start:
            yield f"[{count(start, 'line')} above left out]"
            shown = take_within(rows[start:], budget)
        yield from shown
        end = start + len(shown)
        if below := rows[end:]:
            headings = [row[2:].lstrip("# ") for row in below if row.startswith("| #")]
            named = "; ".join(take_within((clip(each, 50) for each in headings), 300))
            how = "A last step `wait TEXT` shows the page from that text on"
            yield f"[{count(len(below), 'more line')}. {how}{named and f'. Headings: {named}'}]"
        urgent = [
            text
            for at, (text, is_urgent) in enumerate(outline["lines"])
            if is_urgent and not start <= at < end
        ]
        if urgent:
            yield from ("Dialogs and alerts among what is left out:", *self.quoted(urgent))


def _endpoint(request: Request) -> tuple[str, int]:
    return addresses.endpoint(request.url)


def _when(step: int, times: int) -> str:
    notes = [f"step {step}" if step else "", f"{times:,} times" if times > 1 else ""]
    return f" ({', '.join(filter(None, notes))})" if any(notes) else ""
