"""The folders of objects that a clone made with `--shared` or `--reference` reads.

A command could name any repository there, to have it opened. What it writes there is taken back
when it ends, so a list is believed only if it was seen while no command ran.
"""

import os
from pathlib import Path

from coding_kit.base.stores import read_record, write_record
from coding_kit.git.repository import Repository
from coding_kit.workspace.disk import read_small

_FORMAT = 1


def borrowed_objects(repository: Repository) -> list[str]:
    folders = [repository.common / "objects"]
    for folder in folders:
        for line in os.fsdecode(read_small(folder / "info/alternates")).splitlines():
            named = Path(os.path.realpath(folder / line.replace("\0", "")))
            if named not in folders and named.name == "objects" and (named / "pack").is_dir():
                folders.append(named)
    if not (found := [*map(str, folders[1:])]):
        return []
    folder = repository.git.folder.state_dir
    believed = (read_record(folder / "borrowed.json", _FORMAT) or {}).get("folders", [])
    is_idle = not any(repository.git.folder.project.state_dir.glob("running/*.mark"))
    if is_idle and believed != found:
        write_record(folder / "borrowed.json", _FORMAT, {"folders": (believed := found)})
    return [path for path in found if path in believed]
