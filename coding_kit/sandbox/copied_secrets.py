"""Hidden files that a build has copied into its output, such as `.next/standalone/.env`.

A mask would keep the next build from clearing that folder. A copy that holds no more than commands
are shown needs none. Any other holds only that much while a build runs.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from coding_kit.finding.folder_finder import FolderFinder
from coding_kit.workspace.disk import NOFOLLOW, read_small
from coding_kit.workspace.dotenv_files import DotenvFile
from coding_kit.workspace.project import Folder
from coding_kit.workspace.stamps import stamp


@dataclass(frozen=True)
class Copies:
    harmless: list[str] = field(default_factory=list)
    # Each with what a command may see of it.
    secret: dict[str, bytes] = field(default_factory=dict)


def find(
    folder: Folder,
    finder: FolderFinder,
    hidden: Sequence[str],
    masked: Collection[str],
    output_folders: Collection[str],
) -> Copies:
    """A copy lies in an ignored output folder, and has the name of a hidden file elsewhere."""
    inside = [n for n in masked if any(up in output_folders for up in n.split("/")[:-1])]
    ignored = tuple(n for n in finder.survey().ignored if n[-1] == "/") if inside else ()
    copies = Copies()
    for name in inside:
        base, path = os.path.basename(name), folder.root / name
        originals = [n for n in hidden if os.path.basename(n) == base and n not in inside]
        if not originals or not name.startswith(ignored) or folder.rules.owner_hidden.match(name):
            continue
        content = read_small(path)
        status = folder.disk.lstat(path)
        if status is None or status.st_size != len(content) or status.st_nlink > 1:
            continue
        file = DotenvFile(folder, name) if folder.rules.is_dotenv(name) else None
        shown = {b"", *(_shown(folder, each, masked) for each in originals)}
        if content in shown or (file and file.content and not file.has_secrets):
            copies.harmless.append(name)
        else:
            copies.secret[name] = _shown(folder, name, masked)
    return copies


def _shown(folder: Folder, name: str, masked: Collection[str]) -> bytes:
    if name not in masked:
        return read_small(folder.root / name)
    return DotenvFile(folder, name).plain_bytes if folder.rules.is_dotenv(name) else b""


@contextmanager
def holding_only(folder: Folder, name: str, shown: bytes) -> Iterator[None]:
    """Afterwards it has its own content again, unless the command has replaced or removed it."""
    with folder.disk.parent(folder.root / name) as (parent, base):
        descriptor = os.open(base, os.O_RDWR | NOFOLLOW, dir_fd=parent)
    with open(descriptor, "r+b", buffering=0) as file:

        def fill(content: bytes) -> None:
            file.seek(0)
            file.write(content)
            file.truncate()

        content, before = file.readall(), os.fstat(descriptor)
        fill(shown)
        # So that any write shows, also one within the same tick of the clock.
        os.utime(descriptor, ns=(before.st_atime_ns, before.st_mtime_ns))
        left = stamp(os.fstat(descriptor))
        try:
            yield
        finally:
            with suppress(OSError):
                now = folder.disk.lstat(folder.root / name)
                if now and stamp(now) == left:
                    fill(content)
                    os.utime(descriptor, ns=(before.st_atime_ns, before.st_mtime_ns))
