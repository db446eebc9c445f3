"""A confined command that failed, and a cause that its output points to."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from coding_kit.base.grant import Grant
from coding_kit.base.replies import clip, printable
from coding_kit.sandbox.policy import Level, Policy, within
from coding_kit.workspace.project import Project

DENIED = re.compile(
    r"permission denied|not permitted|read-only file|resource busy|\b(EACCES|EPERM|EROFS|EBUSY)\b",
    re.IGNORECASE,
)


class Cause(NamedTuple):
    reason: str
    # What would lift it.
    wanted: Grant | None = None


@dataclass(frozen=True)
class Failure:
    ws: Project
    # The end of it. A command can print anything, so this only ever leads to a question.
    output: str
    program: str
    env: Mapping[str, str]
    policy: Policy
    level: Level
    # Where logins are known to lie in the home folder.
    secrets: Sequence[str]
    # Where the owner has a login for this package manager that it was not given.
    withheld_logins: Mapping[str, Grant] = field(default_factory=dict)

    def is_outside(self, path: str) -> bool:
        return self.level != "seatbelt" and os.path.exists(path) and not self.policy.can_read(path)

    def spelled(self, path: str) -> str:
        home = str(self.ws.settings.home)
        if self.ws.holding(Path(path)):
            path = self.ws.relative(Path(path))
        elif within(path, home):
            path = "~/" + os.path.relpath(path, home)
        return clip(printable(path), 200)
