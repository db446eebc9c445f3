"""What a refusal wants of the owner, and the one line that gives it."""

import re
import shlex
from dataclasses import dataclass

from coding_kit import PROGRAM
from coding_kit.base.messages import Message

READ_ONLY, TO_TOOLS = "--read-only", "--to-tools"
# Inside double quotes, sh, fish, cmd or PowerShell acts on these.
_ACTED_ON = re.compile('["$`\\\\!%\u201c-\u201e]')


@dataclass(frozen=True)
class Grant:
    """One thing that the owner can allow, such as ("port", "5432")."""

    kind: str
    value: str = ""
    # READ_ONLY for a folder; TO_TOOLS for `show`, which otherwise serves commands alone, and for
    # a host that is to serve pages alone.
    option: str = ""

    def __str__(self) -> str:
        """The words after `allow`, as they are typed."""
        # A value that a model chose must not be taken for an option, such as --everywhere.
        if self.value.startswith("-"):
            return " ".join(filter(None, (self.kind, self.option, "--", quoted(self.value))))
        return " ".join(filter(None, (self.kind, quoted(self.value), self.option)))

    @property
    def is_safe_to_paste(self) -> bool:
        """Whether every shell takes the value as text. A model may have chosen it."""
        return self.value.isprintable() and not _ACTED_ON.search(self.value)

    @property
    def command(self) -> str:
        return f"{PROGRAM} allow {self}"

    @property
    def offer(self) -> Message:
        """The sentence that ends a refusal."""
        return Message("common.offer", line=self.command)


def allow_line(kind: str, value: str = "") -> str:
    return f"`{Grant(kind, value).command}`"


def quoted(value: str) -> str:
    """Double quotes wherever they are safe, since cmd.exe knows no others."""
    if re.fullmatch(r"(~/)?[\w./:+-]*", value):
        return value
    if not _ACTED_ON.search(value):
        return f'"{value}"'
    return shlex.quote(value)
