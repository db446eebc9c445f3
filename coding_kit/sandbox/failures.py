"""A confined command that failed, and a cause that its output points to."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from coding_kit.base.access import Level, within
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, printable
from coding_kit.sandbox.policy import Policy
from coding_kit.workspace.project import Project

DENIED = re.compile(
    r"permission denied|not permitted|read-only file|resource busy|\b(EACCES|EPERM|EROFS|EBUSY)\b",
    re.IGNORECASE,
)


class Cause(NamedTuple):
    reason: Message
    # What would lift it.
    wanted: Grant | None = None


@dataclass(frozen=True)
class Failure:
    project: Project
    # The end of it. A command can print anything, so this only ever leads to a question.
    output: str
    program: str
    policy: Policy
    level: Level
    # Where logins are known to lie in the home folder.
    secrets: Sequence[str]
    # Where the owner has a login for this package manager that it was not given.
    withheld_logins: Mapping[str, Grant] = field(default_factory=dict)
    # What is locked only because no copy of it could be kept.
    too_big: Sequence[str] = ()

    def is_outside(self, path: str) -> bool:
        return self.level != "seatbelt" and os.path.exists(path) and not self.policy.can_read(path)

    def spelled(self, path: str) -> str:
        home = str(self.project.settings.home)
        if self.project.holding(Path(path)):
            path = self.project.relative(Path(path))
        elif within(path, home):
            path = "~/" + os.path.relpath(path, home)
        return clip(printable(path), 200)
