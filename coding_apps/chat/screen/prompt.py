"""The box that prompts are typed in."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.widgets import TextArea

_EDITING = {each.key: each.action for each in Binding.make_bindings(TextArea.BINDINGS)}


class Prompt(TextArea):
    @dataclass
    class Submitted(Message):
        text: str

    def __init__(
        self, earlier: Iterable[str], completions: Callable[[str], Awaitable[Iterable[str]]]
    ) -> None:
        super().__init__(
            placeholder="Ask anything. @ attaches a file, / starts a command.",
            highlight_cursor_line=False,
        )
        self.cursor_blink = False
        self._completions = completions
        self._earlier = list(earlier)
        self._back = 0

    @property
    def word(self) -> str:
        """The `/command` or `@mention` that ends at the cursor."""
        row, column = self.cursor_location
        pattern = r"(?<!\S)@[^\s\"]*$" + ("" if row else r"|^/[a-z]*$")
        found = re.search(pattern, self.document.get_line(row)[:column])
        return found[0] if found else ""

    async def _on_key(self, event: events.Key) -> None:
        row, column = self.cursor_location
        recalling = not self.text or (self._back > 0 and self.text == self._earlier[-self._back])
        if event.key == "enter":
            await self._submit()
        elif event.key == "ctrl+d" and not self.text:
            self.post_message(self.Submitted("/quit"))
        elif event.key in ("ctrl+j", "shift+enter", "alt+enter"):
            self.insert("\n")
        # Looked up anew, because the hints on show may still be those of an earlier key.
        elif event.key == "tab" and (found := [*await self._completions(word := self.word)]):
            self.replace(f"{found[0]} ", (row, column - len(word)), (row, column))
        elif event.key in ("up", "down") and recalling:
            self._recall(1 if event.key == "up" else -1)
        # As a binding it would wait its turn, behind the letters that came in the same burst.
        elif event.key in _EDITING:
            await self.run_action(_EDITING[event.key])
        else:
            return
        event.stop()
        event.prevent_default()

    async def _submit(self) -> None:
        if typed := self.text.strip():
            if (
                re.fullmatch("/[a-z]+", typed)
                and len(found := [*await self._completions(typed)]) == 1
            ):
                typed = found[0]
            self._earlier.append(typed)
            self._back = 0
            self.clear()
            self.post_message(self.Submitted(typed))

    def _recall(self, step: int) -> None:
        self._back = max(0, min((self._back if self.text else 0) + step, len(self._earlier)))
        self.text = self._earlier[-self._back] if self._back else ""
        self.move_cursor(self.document.end)
