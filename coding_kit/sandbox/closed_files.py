"""Keep from a utility, and from inline code, all that is kept from the file tools."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from coding_kit.base.access import Level, within
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import join_limited, printable
from coding_kit.sandbox.policy import Policy
from coding_kit.workspace.cursor import open_cursor
from coding_kit.workspace.disk import parent_of
from coding_kit.workspace.project import Folder, Project
from coding_kit.workspace.tree import Walk

# A complaint quotes its path, or has it between colons, in any language.
_QUOTED = re.compile("(?<!\\w)['\u2018](.+?)['\u2019]")
_TARS_LAST_WORD = re.compile(r"\S*tar: .* previous errors\.?$")
# These would copy a stand-in folder's mode, and leave a folder that nobody can open.
_COPIERS = ("cp", "zip")
_CONTENTS = "(closed)"


def tops_of(folder: Folder, packages: Sequence[str]) -> Iterator[str]:
    """What lies directly in these folders, or in a scope such as `@acme`.

    There an owner or a tool keeps its own, as in `.terraform/terraform.tfstate`. To look deeper
    would take seconds, and find what packages publish.
    """
    for prefix in packages:
        with suppress(OSError), os.scandir(folder.root / prefix) as entries:
            for entry in entries:
                yield (name := prefix + entry.name + "/" * entry.is_dir(follow_symlinks=False))
                if entry.name[0] == "@" and name[-1] == "/":
                    yield from tops_of(folder, [name])


def withheld_names(
    folder: Folder, protected: Sequence[str], packages: Collection[str], also: Sequence[str]
) -> list[str]:
    """What the folder's lists cover, outside packages and among `also`. A folder's ends in `/`."""
    list_name = folder.project.withholding_list
    lists = folder.withheld({parent_of(n) for n in protected if os.path.basename(n) == list_name})
    if lists.is_empty:
        return []
    found = [*filter(lists.covers, also)]
    with open_cursor(folder.disk) as cursor:
        walk = Walk(lambda prefix: folder.tree.entries(cursor, prefix))
        for prefix, entries in walk:
            found += filter(lists.covers, (prefix + base for base in entries.files))
            for base in entries.folders:
                if lists.covers(name := f"{prefix}{base}/"):
                    found.append(name)
                elif base not in packages:
                    walk.enter_later([name])
    return found


def closing(policy: Policy, paths: Sequence[str], level: Level, task: str, scratch: Path) -> Policy:
    """The policy under which opening any of these fails, so that none passes for empty.

    To a utility each keeps its kind and size. To code a file is no file, which loaders do without.
    """
    closed = tuple(dict.fromkeys(paths))
    if level != "full":
        return replace(policy, masked=(*policy.masked, *closed))

    def stand_in(number: int, path: str) -> str:
        status, made = os.stat(path), scratch / f"closed-{number}"
        if os.path.isdir(path) and task in _COPIERS:
            made.mkdir(0o755)
            (made / _CONTENTS).touch(0)
        elif os.path.isdir(path):
            made.mkdir(0)
        elif policy.sight == "code":
            return os.devnull
        else:
            with open(os.open(made, os.O_WRONLY | os.O_CREAT, 0), "wb") as file:
                file.truncate(status.st_size)
        os.utime(made, ns=(status.st_atime_ns, status.st_mtime_ns))
        return str(made)

    stand_ins = {p: stand_in(at, p) for at, p in enumerate(closed) if os.path.exists(p)}
    # Nothing can be mounted inside a stand-in.
    shown = {path: file for path, file in policy.replaced.items() if not within(path, *closed)}
    return replace(
        policy,
        masked=[*stand_ins],
        replaced=shown | stand_ins,
        locked=[path for path in policy.locked if not within(path, *closed)],
        denied=[path for path in policy.denied if not within(path, *closed)],
    )


@dataclass
class PassingOver:
    """Has a utility that walks folders pass over what is closed, as search_code does."""

    project: Project
    cwd: Path
    # What it exits with when nothing is wrong: after some output, and after none.
    exit_codes: tuple[int, int]
    _hidden: list[str] = field(default_factory=list)
    _withheld: int = 0

    def __call__(self, errors: str, code: int, has_output: bool) -> tuple[str, int]:
        """Its error output and exit code, without the complaints about closed paths."""
        lines, lists, left = errors.splitlines(keepends=True), self.project.withheld(), []
        for line in lines:
            for name in self._names_in(line):
                try:
                    lists.refuse(name)
                except Refusal:
                    self._withheld += 1
                    break
                if self.project.rules.is_hidden(name):
                    self._hidden.append(printable(name))
                    break
            else:
                left.append(line)
        if left == lines or not all(map(_TARS_LAST_WORD.match, left)):
            return "".join(left), code
        return "", code and self.exit_codes[not has_output]

    def _names_in(self, line: str) -> Iterator[str]:
        for named in (*_QUOTED.findall(line[:5000]), *line[:5000].split(": ")[:-1]):
            spelled = self.cwd / re.sub(r"\0|^Couldn't \w+ ", "", named).removesuffix(_CONTENTS)
            if os.path.lexists(spelled):
                path = Path(os.path.realpath(spelled))
                if self.project.holding(path):
                    yield self.project.relative(path)

    def notes(self) -> Iterator[str]:
        if self._hidden:
            yield f"Passed over as hidden: {join_limited(sorted({*self._hidden}), 5)}"
        if self._withheld:
            yield f"Passed over as withheld by {self.project.withholding_list}: {self._withheld}"
