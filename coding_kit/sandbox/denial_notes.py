"""Name what the sandbox denied, when a failed command's output shows signs of it."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from coding_kit import grants
from coding_kit.base.access import within
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message, listed
from coding_kit.sandbox import linked_packages, network_hints
from coding_kit.sandbox.failures import DENIED, Cause, Failure
from coding_kit.workspace.disk import read_small

_MISSING = re.compile(r"no such file|not found|ENOENT|not exist|cannot (find|open)", re.IGNORECASE)
_UNSET = re.compile(
    r"KeyError: '[A-Z][A-Z0-9_]+'|(?i:environment variable|env var|dotenv|field required)"
    r"|\b[A-Z][A-Z0-9_]{3,}\b.{0,30}(not set|not defined|undefined|missing|required|not found)"
)
_PATH = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|([^\s'"`:,()]*[/.][^\s'"`:,()]+)""")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9_]{2,}\b")
_MOST = 3


def notes(failure: Failure, is_key: Callable[[str], bool]) -> list[str]:
    """Each ends with the line that would lift it, if there is one, and that grant then waits."""
    variables = list(_variable_causes(failure, is_key))
    causes = [*network_hints.causes(failure), *variables]
    causes += [*linked_packages.causes(failure)] or _path_causes(failure, bool(variables))
    is_root = sys.platform != "win32" and os.geteuid() == 0
    foreign = is_root and os.stat(failure.policy.workspace).st_uid != 0
    if foreign and DENIED.search(failure.output):
        causes.append(Cause(Message("denial.foreign_workspace")))
    return [
        grants.offer(failure.project, Message("denial.likely", cause=reason), wanted)
        for reason, wanted in causes[:_MOST]
    ]


def _variable_causes(failure: Failure, is_key: Callable[[str], bool]) -> Iterator[Cause]:
    """The last variable that the output misses, of those that the server has and held back."""
    held_back = failure.project.settings.environ.keys() - failure.policy.env.keys()
    for line in reversed(failure.output.splitlines()):
        for name in _VARIABLE.findall(line) if _UNSET.search(line[:1000]) else ():
            if name in held_back and is_key(name):
                yield Cause(Message("denial.key", name=name))
                return
            if name in held_back:
                yield Cause(Message("denial.variable", name=name), Grant("env", name))
                return


def _path_causes(failure: Failure, variable_is_explained: bool) -> Iterator[Cause]:
    interpreter = _interpreter(failure.program)
    if failure.is_outside(interpreter):
        folder = os.path.dirname(interpreter)
        installation = os.path.dirname(folder) if os.path.basename(folder) == "bin" else folder
        program, needed = os.path.basename(failure.program), failure.spelled(interpreter)
        reason = Message("denial.interpreter", program=program, name=needed)
        yield Cause(reason, _first_grantable(failure, "read", (installation, interpreter)))
        return
    yield from _mask_causes(
        failure, not variable_is_explained and bool(_UNSET.search(failure.output))
    )
    for path, denied in _named_paths(failure.output, failure.policy.cwd):
        if cause := _path_cause(failure, path, denied):
            yield cause
            return


def _mask_causes(failure: Failure, misses_variable: bool) -> Iterator[Cause]:
    """The masked files that the output names, or that would have set a variable that it misses."""
    policy = failure.policy

    def is_named(path: str) -> bool:
        name = re.escape(os.path.basename(path))
        return bool(re.search(rf"(?<!\w){name}(?!\.?\w)", failure.output))

    def is_dotenv(path: str) -> bool:
        return failure.project.rules.is_dotenv(failure.project.relative(Path(path)))

    masks = [path for path in policy.masked if is_named(path)]
    if not masks and misses_variable:
        masks = list(filter(is_dotenv, policy.masked))
    if not masks:
        return
    # The one nearest to where the command ran.
    masks.sort(key=lambda path: (os.path.relpath(path, policy.cwd).count(os.sep), len(path)))
    names = listed([failure.spelled(path) for path in masks], 3)
    wanted = grants.for_name(failure.project, "show", failure.project.relative(Path(masks[0])))
    # No grant for commands shows a secret to git.
    is_git = os.path.basename(failure.program) == "git"
    has_settings = is_dotenv(masks[0]) and not is_git
    reason = Message("denial.masked_dotenv" if has_settings else "denial.masked", names=names)
    yield Cause(reason, None if is_git else wanted)


def _path_cause(failure: Failure, path: str, denied: bool) -> Cause | None:
    policy, name = failure.policy, failure.spelled(path)
    if within(path, *failure.secrets) and os.path.exists(path) and not _is_readable(failure, path):
        return Cause(Message("denial.secret", name=name), Grant("read", path))
    if within(path, *policy.masked, *policy.denied) and not policy.can_write(path):
        return None
    # The runner explains these.
    if any(within(path, big) or within(big, path) for big in failure.too_big):
        return None
    holder = failure.project.holding(Path(path))
    if denied and holder and not holder.is_writable:
        return Cause(Message("denial.read_only", name=name), Grant("folder", str(holder.root)))
    if denied and failure.level != "reduced":
        if path in policy.pinned():
            return Cause(Message("denial.pinned", name=name))
        if within(path, *policy.locked):
            return Cause(Message("denial.never_written", name=name))
    if failure.is_outside(path):
        return Cause(Message("denial.outside", name=name), Grant("read", path))
    folder = os.path.dirname(path)
    # Unless it is mounted, bubblewrap says of the folder only that it is not there.
    is_unseen = not os.path.exists(path) and failure.is_outside(folder)
    if (denied or is_unseen) and not policy.can_write(path):
        wanted = _first_grantable(failure, "write", (path, folder))
        if denied or wanted:
            return Cause(Message("denial.write" if denied else "denial.create", name=name), wanted)
    return None


def _is_readable(failure: Failure, path: str) -> bool:
    if failure.level == "seatbelt":
        return failure.policy.can_read(path) or not within(path, *failure.policy.denied)
    return failure.policy.can_read(path)


def _first_grantable(failure: Failure, kind: str, paths: Sequence[str]) -> Grant | None:
    """A whole home or temp folder is no narrow grant."""
    wide = (os.path.realpath(failure.project.settings.home), "/tmp")
    narrow = (path for path in paths if not any(within(top, path) for top in wide))
    wanted = (grants.grantable(failure.project, Grant(kind, path)) for path in narrow)
    return next(filter(None, wanted), None)


def _named_paths(output: str, cwd: str) -> Iterator[tuple[str, bool]]:
    """The paths on lines that complain, last first, and whether the complaint is a denial."""
    for line in reversed(output.splitlines()):
        if (denied := bool(DENIED.search(line))) or _MISSING.search(line):
            for groups in _PATH.findall(line[:1000])[::-1]:
                path = os.path.join(cwd, "".join(groups).replace("\0", ""))
                # A web app's tests complain about routes, such as /home or /admin/users.
                top, _, below = path.strip("/").partition("/")
                if top in ("proc", "dev") or not below or not os.path.isdir(f"/{top}"):
                    continue
                if denied or os.path.exists(os.path.dirname(path)):
                    yield os.path.realpath(path), denied


def _interpreter(program: str) -> str:
    """The file that really has to be executed: what a script's first line or a link leads to."""
    real = os.path.realpath(program)
    line = re.match(rb"#!\s*(/[^\s\0]+)", read_small(real))
    return os.path.realpath(os.fsdecode(line[1])) if line else real
