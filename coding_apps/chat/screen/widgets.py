"""The pieces of the transcript. Outside text goes in as Content, which is never read as markup."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from textual import events
from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.content import Content
from textual.message import Message
from textual.widgets import Collapsible, OptionList, Static
from textual.widgets.option_list import Option

from coding_apps.chat.conversation import Todo
from coding_apps.chat.display import call_subject, mission_line, plain
from coding_apps.chat.events import Approval, Decision, MissionProgress, ToolCall, ToolResult
from coding_kit.base.replies import clip, count
from coding_kit.base.text import count_lines, split_lines

_DIFF_STYLES = {
    "+": "$text-success on $success 12%",
    "-": "$text-error on $error 12%",
    "@": "$text-accent",
}
_LONG_PREVIEW_LINES = 15
_LIVE_LINES = 12
_NUMBERED = re.compile(r"^\d+\|", re.MULTILINE)
_COMMANDS = ("run_command", "wait_command", "inspect_git")


def text(value: str, style: str = "") -> Content:
    return Content.styled(plain(value).expandtabs(4), style)


def diff(value: str) -> Content:
    return Content("\n").join(text(row, _DIFF_STYLES.get(row[:1], "")) for row in value.split("\n"))


def markdown_parser() -> MarkdownIt:
    """Markdown that hides nothing: `Vec<String>`, `__init__.py` and a link's address all show."""

    def underscore(state: StateInline, silent: bool) -> bool:
        if found := state.src[state.pos] == "_":
            state.pending += "" if silent else "_"
            state.pos += 1
        return found

    parser = MarkdownIt("gfm-like", {"html": False, "linkify": False})
    parser.inline.ruler.before("emphasis", "underscore", underscore)
    return parser.disable(["link", "image", "reference", "entity"])


def todo_list(todos: Sequence[Todo]) -> Content:
    looks = {
        "done": ("✓", "dim strike"),
        "in_progress": ("▸", "bold"),
        "pending": ("○", ""),
    }
    return Content("\n").join(
        Content.assemble(looks[todo.status][0], " ", text(todo.text, looks[todo.status][1]))
        for todo in todos
    )


def mission_list(mission: MissionProgress) -> Content:
    rows = [(step.text, step.done) for step in mission.steps]
    rows += [(file.path, not file.problems) for file in mission.files]
    todos = [Todo(text=row, status="done" if done else "pending") for row, done in rows]
    return Content("\n").join([text(mission_line(mission), "bold"), todo_list(todos)])


def live_output(output: str) -> Content:
    return text("\n".join(split_lines(output)[-_LIVE_LINES:]))


class Line(Static):
    """A prompt, a notice, a diff or an error, by its class."""

    def __init__(self, value: str, kind: str) -> None:
        super().__init__(diff(value) if kind == "diff" else text(value), classes=kind)


class Fold(Collapsible):
    """A one-line title over a body that is laid out only when it is opened."""

    def __init__(self, classes: str) -> None:
        self._body = Static()
        super().__init__(
            self._body, title="", collapsed_symbol="▸", expanded_symbol="▾", classes=classes
        )
        # After a click the keys still go to the prompt, and Tab leads straight to a question.
        self._title.can_focus = False

    def scroll_visible(self, *_: object, **__: object) -> None:
        """Textual scrolls to a fold that opens, which would stop the view from following."""

    def show(self, title: Content, body: Content) -> None:
        self._title.label = title
        self._body.update(body)


class Thoughts(Fold):
    def __init__(self) -> None:
        super().__init__("thoughts")
        self._text = ""

    def add(self, more: str, *, done: bool = False) -> None:
        self._text += more
        lines = self._text.strip().split("\n")
        gist = clip(lines[0 if done else -1].strip("*# "), 70)
        self.show(text(f"{'Thought' if done else 'Thinking'}  {gist}"), text(self._text.strip()))


class CallFold(Fold):
    def __init__(self, call: ToolCall) -> None:
        super().__init__("call")
        self.call = call
        self._is_live = False
        self._mark("●", "$text-warning", "", Content())

    def _mark(self, mark: str, colour: str, outcome: str, body: Content) -> None:
        title = Content.assemble(
            (mark + " ", colour),
            text(self.call.name, "bold"),
            text(f" {self.call.subject or call_subject(self.call.arguments)}  "),
            text(clip(outcome, 60), "dim"),
        )
        self.show(title, body)

    def show_output(self, output: str) -> None:
        self._body.update(live_output(output))
        if not self._is_live:
            self._is_live, self.collapsed = True, False

    def finish(self, result: ToolResult) -> None:
        name, first = self.call.name, result.text.partition("\n")[0]
        if self._is_live:
            self.collapsed = True
        if result.declined:
            self._mark("⊘", "$text-warning", "declined", text(result.text))
        elif result.is_error or (name in _COMMANDS and result.exit_code):
            self._mark("✗", "$text-error", first, text(result.text))
        elif name in ("patch_file", "rename_symbol"):
            self._mark("✓", "$text-success", "", diff(result.text))
            self.collapsed = False
        elif name == "write_file":
            written = _written_lines(self.call.arguments)
            self._mark("✓", "$text-success", first, diff("\n".join([result.text, *written])))
        else:
            numbered = len(_NUMBERED.findall(result.text)) if name == "read_file" else 0
            lines = count(numbered, "line") if numbered else ""
            self._mark(
                "✓", "$text-success", first if name in _COMMANDS else lines, text(result.text)
            )


def _written_lines(arguments: Mapping[str, Any]) -> Iterator[str]:
    files = arguments.get("files")
    for file in files if isinstance(files, list) and files else [arguments]:
        if isinstance(file, dict):
            yield from [] if file is arguments else [str(file.get("path"))]
            yield from (f"+{line}" for line in split_lines(str(file.get("content") or "")))


class Question(VerticalGroup):
    """A choice in the transcript. `answer` gets the index of the option. No letter picks one."""

    @dataclass
    class Typed(Message):
        """Text, which belongs in the prompt."""

        text: str

    def __init__(self, title: str, shown: Sequence[Static], options: Sequence[str]) -> None:
        super().__init__()
        self.border_title = text(title)
        self._shown = shown
        # Keys that came in one burst still arrive here while the focus is moving to the prompt.
        self._typing = False
        self.options = OptionList(*(Option(text(option)) for option in options), compact=True)
        self.answer: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    def compose(self) -> ComposeResult:
        yield from self._shown
        yield self.options

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.choose(event.option_index)

    def on_key(self, event: events.Key) -> None:
        if event.is_printable and event.character:
            self._typing = True
            self.post_message(self.Typed(event.character))
        if self._typing:
            event.stop()

    def on_paste(self, event: events.Paste) -> None:
        self._typing = True
        self.post_message(self.Typed(event.text))
        event.stop()

    def on_descendant_blur(self) -> None:
        self._typing = False

    def on_click(self) -> None:
        self.options.focus()

    def choose(self, index: int) -> None:
        if not self.answer.done():
            self.answer.set_result(index)


class ApprovalBox(Question):
    YES, NO, AUTO = range(3)

    def __init__(self, approval: Approval, *, offer_auto: bool) -> None:
        has_diff = approval.kind == "diff" or approval.paths
        body = diff(approval.preview) if has_diff else text(approval.preview)
        shown = [Static(body, classes=approval.kind)]
        if approval.warning:
            shown.append(Line(approval.warning, "warning"))
        options = ["Yes", "No"]
        if offer_auto:
            options.append("Yes, and stop asking for edits and sandboxed commands")
        titles = {"rewind": "Rewind?", "allow": "Allow this from now on?"}
        super().__init__(titles.get(approval.name, f"Allow {approval.name}?"), shown, options)
        # A stray Enter must not make a lasting grant.
        self.options.highlighted = self.NO if approval.grant else self.YES
        self.border_subtitle = text("↑ ↓ and Enter choose, or type why not")
        if (lines := count_lines(approval.preview)) > _LONG_PREVIEW_LINES:
            first = clip(approval.preview.partition("\n")[0], 50)
            self.border_subtitle = text(f"{first} · {lines:,} lines · PgUp scrolls")
        self._reason = ""

    async def decision(self) -> Decision:
        return Decision(await self.answer != self.NO, self._reason)

    def take_typed(self, line: str) -> None:
        """Only the whole word approves. A lone letter leaves the question open."""
        word = line.lower().rstrip(".!")
        if word == "yes":
            self.choose(self.YES)
        elif word in ("n", "no"):
            self.choose(self.NO)
        elif len(word) > 1:
            self._reason = line
            self.choose(self.NO)
        else:
            self.border_subtitle = text("Type yes or no in full, or why not")
