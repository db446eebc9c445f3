"""Whether the filters of git's config, such as Git LFS, can do their work in the sandbox.

Git stores a file raw if its filter fails, and stops halfway through a checkout if one is required.
"""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.replies import clip, printable
from coding_kit.git.forecast import Write
from coding_kit.git.repository import Repository
from coding_kit.journal.notices import short_list

_KEY = re.compile(r"filter\.([^=]+)\.(clean|smudge|process)")
_POINTER_BYTES = 1024
_POINTER = re.compile(rb"(?m)^(\w+) blob \d+\nversion https://git-lfs\S*\noid sha256:(\w{64})$")


def _commands(config: Mapping[str, str]) -> dict[str, dict[str, str]]:
    filters: dict[str, dict[str, str]] = {}
    for key, command in config.items():
        if command and (found := _KEY.fullmatch(key)):
            filters.setdefault(found[1], {})[found[2]] = command
    return filters


def strict_settings(config: Mapping[str, str]) -> list[str]:
    """With these, a filter that fails stops git. A required one needs both of its directions."""
    settings = []
    for name, commands in _commands(config).items():
        lacking = () if "process" in commands else {"clean", "smudge"} - commands.keys()
        settings += [
            f"filter.{name}.required=true",
            *(f"filter.{name}.{way}=cat" for way in lacking),
        ]
    return settings


def off_settings(names: Sequence[str]) -> list[str]:
    keys = ("clean", "smudge", "process", "required")
    return [f"filter.{name}.{key}=" for name in names for key in keys]


def out_of_reach(
    config: Mapping[str, str], search_path: str, can_read: Callable[[str], bool]
) -> dict[str, str]:
    """Each filter that cannot start, with the file that it lacks or the program's bare name."""
    found = {}
    for name, commands in _commands(config).items():
        for command in commands.values():
            try:
                program, *words = shlex.split(command)
            except ValueError:
                continue
            if re.fullmatch(r"[\w.-]+", program) and program not in ("if", "for", "cd", "exec"):
                path = shutil.which(program, path=search_path)
                if path is None:
                    found[name] = program
                program = path or ""
            for word in filter(os.path.isabs, (program, *words)):
                if os.path.isfile(word) and not can_read(os.path.realpath(word)):
                    found[name] = os.path.realpath(word)
    return found


def refuse_unreachable(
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


def refuse_missing_lfs_objects(
    repository: Repository, config: Mapping[str, str], writes: Sequence[Write]
) -> None:
    commands = _commands(config).get("lfs", {})
    blobs = {write.blob: write.name for write in writes if write.blob and not write.is_submodule}
    if not blobs or not commands or any("--skip" in each for each in commands.values()):
        return

    def read(option: str, objects: Sequence[str]) -> bytes:
        return repository.output("cat-file", option, stdin="\n".join(objects).encode()) or b""

    sizes = re.findall(r"(\w+) blob (\d+)", read("--batch-check", [*blobs]).decode())
    small = [blob for blob, size in sizes if int(size) < _POINTER_BYTES]
    store = Path(repository.common, config.get("lfs.storage", "lfs"), "objects")
    pointers = (
        (blob.decode(), oid.decode()) for blob, oid in _POINTER.findall(read("--batch", small))
    )
    missing = {blobs[b] for b, oid in pointers if not (store / oid[:2] / oid[2:4] / oid).exists()}
    if missing:
        raise Refusal.of("git_run.lfs_missing", names=short_list(missing))
