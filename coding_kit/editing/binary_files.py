"""What `read_file` says of a file that it cannot show: its kind, and a command that opens it.

Only kinds that an everyday command opens are told apart here. `file` names the rest.
"""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from coding_kit.base.replies import count

# Whether run_command would run this line.
Runs = Callable[[str], bool]


class _Kind(NamedTuple):
    start: bytes
    name: str
    # The best first. `{}` is the file.
    commands: tuple[str, ...]


_SCHEMA = (
    'python3 -c "import sqlite3, sys; '
    "print(*sqlite3.connect(sys.argv[1]).execute('select sql from sqlite_master'))\" {}"
)
_LIST_TAR = ("tar -tf {}", "python3 -m tarfile -l {}")
_ARCHIVES = (
    _Kind(rb"SQLite format 3\0", "SQLite database", ("sqlite3 -readonly {} .schema", _SCHEMA)),
    _Kind(rb"PK\x03\x04|PK\x05\x06", "zip archive", ("unzip -l {}", "python3 -m zipfile -l {}")),
    _Kind(rb"(?s).{257}ustar", "tar archive", _LIST_TAR),
)
# By the program that unpacks it.
_COMPRESSED = {
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd",
}
_TAR_NAME = re.compile(r"\.(tar\.\w+|tgz|tbz2?|txz|tzst|crate)\Z", re.IGNORECASE)


def describe(name: str, head: bytes, length: int, runs: Runs) -> str:
    kind = _kind_of(name, head)
    said = f"{name}: binary, {count(length, 'byte')}" + (f", {kind.name}" if kind.name else "")
    # Otherwise a program would take `-a` for an option, and `a:b` for a host or a URL.
    argument = shlex.quote(f"./{name}" if re.match(r"[-@]|[^/]{2,}:", name) else name)
    lines = (command.format(argument) for command in kind.commands)
    if line := next(filter(runs, lines), None):
        return f"{said}. run_command {'opens it' if kind.name else 'tells its kind'}: {line}"
    return said


def _kind_of(name: str, head: bytes) -> _Kind:
    for kind in _ARCHIVES:
        if re.match(kind.start, head):
            return kind
    for program, start in _COMPRESSED.items():
        if re.match(start, head):
            if _TAR_NAME.search(name):
                # Python reads zstd only from 3.14 on.
                commands = _LIST_TAR[:1] if program == "zstd" else _LIST_TAR
                return _Kind(start, f"tar archive in {program}", commands)
            return _Kind(start, f"{program} data", (f"{program} -dc {{}}",))
    return _Kind(b"", "", ("file {}",))
