"""Whether the filters of git's config, such as Git LFS, can do their work in the sandbox.

Git stores a file raw if its filter fails, and stops halfway through a checkout if one is required.
"""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from coding_kit.base.access import Access, Level, within
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.replies import clip, printable
from coding_kit.git.forecast import Forecast, Write
from coding_kit.git.repository import Repository
from coding_kit.git.view import GitView, setting
from coding_kit.journal.notices import short_list

_KEY = re.compile(r"filter\.([^=]+)\.(clean|smudge|process)")
_POINTER_BYTES = 1024
_POINTER = re.compile(r"(?m)^(\w+) blob \d+\nversion https://git-lfs\S*\noid sha256:(\w{64})$")

# By name, the command for each direction.
Filters = dict[str, dict[str, str]]


def settings(view: GitView, forecast: Forecast, so_far: Access, writes: Sequence[Write]) -> Access:
    """Raises Refusal. Git looks without those that cannot start, and never writes without one."""
    filters: Filters = {}
    for key, line in view.config.items():
        if line and (found := _KEY.fullmatch(key)):
            filters.setdefault(found[1], {})[found[2]] = line
    unreachable, command = _out_of_reach(filters, so_far, view.level), view.command
    assert command
    if not command.writes:
        keys = ("clean", "smudge", "process", "required")
        return setting(*(f"filter.{name}.{key}=" for name in unreachable for key in keys))
    if unreachable:
        paths = command.plain if command.name == "add" else []
        new = forecast.untracked(paths) if command.name == "add" else []
        names = [write.name for write in (*writes, *forecast.unstaged(paths), *new)]
        _refuse_unreachable(forecast.repository, unreachable, names)
    if "lfs" in filters and not any("--skip" in line for line in filters["lfs"].values()):
        _refuse_missing_lfs_objects(forecast, writes)
    # With these, a filter that fails stops git. A required one needs both of its directions.
    strict = [f"filter.{name}.required=true" for name in filters]
    for name, lines in filters.items():
        lacking = () if "process" in lines else {"clean", "smudge"} - lines.keys()
        strict += [f"filter.{name}.{way}=cat" for way in lacking]
    return setting(*strict)


def _out_of_reach(filters: Filters, so_far: Access, level: Level) -> dict[str, str]:
    """Each filter that cannot start, with the file that it lacks or the program's bare name."""
    found = {}
    for name, commands in filters.items():
        for command in commands.values():
            try:
                program, *words = shlex.split(command)
            except ValueError:
                continue
            if re.fullmatch(r"[\w.-]+", program) and program not in ("if", "for", "cd", "exec"):
                path = shutil.which(program, path=so_far.env["PATH"])
                if path is None:
                    found[name] = program
                program = path or ""
            for real in map(os.path.realpath, filter(os.path.isabs, (program, *words))):
                is_open = level == "seatbelt" and not within(real, *so_far.denied)
                if os.path.isfile(real) and not (is_open or so_far.can_read(real)):
                    found[name] = real
    return found


def _refuse_unreachable(
    repository: Repository, unreachable: Mapping[str, str], names: Sequence[str]
) -> None:
    listed = os.fsencode("\0".join(names))
    rows = repository.text("check-attr", "-z", "--stdin", "filter", stdin=listed).split("\0")
    for name, used in zip(rows[::3], rows[2::3], strict=False):
        if lacking := unreachable.get(used):
            is_file = os.path.isabs(lacking)
            raise Refusal.of(
                "git_run.filter_outside" if is_file else "git_run.filter_missing",
                name=clip(printable(name), 120),
                filter=clip(printable(used), 40),
                lacking=clip(printable(lacking), 120),
                wanted=Grant("read", lacking) if is_file else None,
            )


def _refuse_missing_lfs_objects(forecast: Forecast, writes: Sequence[Write]) -> None:
    repository, config = forecast.repository, forecast.config
    blobs = {write.blob: write.name for write in writes if write.blob and not write.is_submodule}
    if not blobs:
        return

    def read(option: str, objects: Sequence[str]) -> str:
        output = repository.output("cat-file", option, stdin="\n".join(objects).encode())
        return (output or b"").decode("ascii", "replace")

    sizes = re.findall(r"(\w+) blob (\d+)", read("--batch-check", [*blobs]))
    small = [blob for blob, size in sizes if int(size) < _POINTER_BYTES]
    store = Path(repository.common, config.get("lfs.storage", "lfs"), "objects")
    pointers = _POINTER.findall(read("--batch", small))
    missing = {blobs[b] for b, oid in pointers if not (store / oid[:2] / oid[2:4] / oid).exists()}
    if missing:
        raise Refusal.of("git_run.lfs_missing", names=short_list(missing))
