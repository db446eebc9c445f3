"""The context of one call: what its caller brings besides the arguments."""

from collections.abc import Callable
from dataclasses import dataclass

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import Progress
from coding_kit.journal.holding import Approval
from coding_kit.journal.task_rows import TaskStart

# The description of a tool's argument that no schema shows. The table of spellings fills it in.
UNLISTED = "unlisted"


async def _no_progress(seconds: float, message: str) -> None:
    pass


@dataclass(frozen=True)
class Call:
    progress: Progress = _no_progress
    approval: Approval = None
    # From a job's thread: asks the owner to lift a refusal, and gives whether it was lifted.
    ask: Callable[[Refusal], bool] | None = None
    # The seconds for which the client has waited already.
    spent: float = 0
    # Whether it may start a language server that runs the project's code.
    may_run: bool = True
    # What the client calls itself, and the task that the gate has put the call in.
    client: str = ""
    task: TaskStart | None = None
    # The most characters for a page of a file, a listing, hits or output. Notes come on top.
    room: int = limits.PAGE_CHARS
