"""Stop a tool just before its first write, so that its change can be judged first."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.journal.changes import Step

if TYPE_CHECKING:
    from coding_kit.journal.change_text import DiffItem

# Whether a change with these steps may be made now. None approves every change.
Approval = Callable[[Sequence[Step]], bool] | None


class Held(Refusal):
    """Raised in place of a change that has no approval yet."""

    def __init__(self, steps: Sequence[Step], differences: "Sequence[DiffItem]") -> None:
        super().__init__(Message("call.held"))
        self.steps, self.differences = steps, differences
