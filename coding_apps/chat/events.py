"""All that the loop tells a view. docs/chat-events.md gives the same as JSON Lines."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Literal

from coding_apps.chat.conversation import Todo

FORMAT = 1

Status = Literal[
    "ok", "interrupted", "max_iterations", "no_progress", "quota", "error", "incomplete"
]
MissionState = Literal["running", "complete", "incomplete", "dropped"]


@dataclass
class Event:
    type: ClassVar[str]

    def as_json(self) -> dict[str, Any]:
        return {"type": self.type, **asdict(self)}


@dataclass
class Ready(Event):
    type = "ready"
    workspace: str
    provider: str
    model: str
    approval_mode: str
    sandboxed: bool
    tools: list[str]
    messages: int
    version: str
    session: int | None
    format: int = FORMAT


@dataclass
class Text(Event):
    type = "text"
    text: str


@dataclass
class Reasoning(Event):
    type = "reasoning"
    text: str


@dataclass
class Retry(Event):
    """The text and reasoning of the answer under way are void, and it will be asked for again."""

    type = "retry"
    reason: str
    seconds: float


@dataclass
class ToolCall(Event):
    type = "tool_call"
    id: str
    name: str
    arguments: dict[str, Any]
    # What the call is about, on one short line.
    subject: str = ""


@dataclass
class Approval(Event):
    type = "approval"
    id: str
    name: str
    kind: Literal["diff", "command", "text"]
    preview: str
    warning: str = ""
    # The words after `allow`, if a yes makes a lasting grant.
    grant: str = ""
    # What a tool's `diff`, or a command's edits, would write, move or delete.
    paths: list[str] = field(default_factory=list)


@dataclass
class ToolOutput(Event):
    """The end of a running command's output, in place of what was sent before."""

    type = "tool_output"
    id: str
    text: str


@dataclass
class ToolResult(Event):
    type = "tool_result"
    id: str
    name: str
    text: str
    is_error: bool
    declined: bool = False
    exit_code: int | None = None
    changes: list[str] = field(default_factory=list)


@dataclass
class Todos(Event):
    type = "todos"
    items: list[Todo]


@dataclass(frozen=True)
class MissionStep:
    text: str
    done: bool


@dataclass(frozen=True)
class MissionFile:
    path: str
    written: bool
    problems: list[str]


@dataclass
class MissionProgress(Event):
    type = "mission"
    skill: str
    state: MissionState
    read_only: bool
    steps: list[MissionStep]
    files: list[MissionFile]
    missing: list[str]


@dataclass(frozen=True)
class SessionEntry:
    number: int
    title: str
    updated: float
    prompts: int
    current: bool


@dataclass
class Sessions(Event):
    type = "sessions"
    items: list[SessionEntry]


@dataclass(frozen=True)
class Checkpoint:
    number: int
    prompt: str
    # None for a prompt of a format that kept neither times nor changes.
    time: float | None


@dataclass
class Checkpoints(Event):
    type = "checkpoints"
    items: list[Checkpoint]


@dataclass(frozen=True)
class Said:
    role: str
    text: str


@dataclass
class Resumed(Event):
    """Another conversation is open now."""

    type = "resumed"
    session: int | None
    messages: list[Said]
    # After a rewind, the prompt that was taken back.
    prompt: str = ""


@dataclass
class StatusReport(Event):
    type = "status"
    version: str
    workspace: str
    provider: str
    model: str
    approval_mode: str
    read_only: bool
    sandbox: str
    session: int | None
    busy: bool
    mission: str
    jobs: list[str]


@dataclass
class Notice(Event):
    type = "notice"
    text: str


@dataclass
class Cleared(Event):
    type = "cleared"


@dataclass
class Invalid(Event):
    type = "invalid"
    error: str


@dataclass
class Usage:
    requests: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    tool_calls: int = 0
    declined_calls: int = 0

    def add(self, other: "Usage") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass
class Result(Event):
    """The last event of every prompt and every slash command."""

    type = "result"
    status: Status = "ok"
    text: str = ""
    error: str = ""
    model: str = ""
    other_models: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    missing: list[str] = field(default_factory=list)
    # The kind of the model's failure, such as `key`.
    cause: str = ""


@dataclass(frozen=True)
class Decision:
    approved: bool
    reason: str = ""


Emit = Callable[[Event], None]
# Gives None when there is nobody to ask.
Ask = Callable[[Approval], Awaitable[Decision | None]]
