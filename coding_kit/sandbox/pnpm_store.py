"""pnpm notes its store's path in node_modules, and adds no package while it sees another store.

So a command finds a private store at the path of the owner's. Theirs is never written, and their
pnpm still accepts the project afterwards.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from coding_kit.base.access import Access, within
from coding_kit.base.stores import private_folder
from coding_kit.sandbox.toolchain_paths import follow
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Folder

# In YAML or in JSON, followed by the version of the store's layout.
_RECORDED = re.compile(rb"""^\s*"?storeDir"?: ["']?(/.*store)/v[0-9]+["',]*$""", re.MULTILINE)


def stand_in(folder: Folder, so_far: Access, program: str, near: Sequence[Path]) -> Access:
    """`near` may hold the project's lock file and node_modules."""
    is_used = any(os.path.exists(place / "pnpm-lock.yaml") for place in near)
    if not is_used and os.path.basename(program) != "pnpm":
        return Access()
    store = _recorded(near) or _default(folder)
    real, links = follow(store)
    is_inside = any(within(path, *so_far.folders) for path in (real, *links))
    if is_inside or any(within(top, real) for top in so_far.folders):
        return Access()
    # A mount needs its place, which pnpm would make at its next run anyway.
    with suppress(OSError):
        os.makedirs(store, exist_ok=True)
    if not os.path.isdir(store):
        return Access()
    own = str(private_folder(folder.state_dir / "pnpm-store"))
    env = dict.fromkeys(("npm_config_store_dir", "pnpm_config_store_dir"), store)
    return Access(links=links, stand_ins={real: own}, env=env)


def _recorded(folders: Sequence[Path]) -> str:
    for folder in folders:
        found = _RECORDED.search(read_small(folder / "node_modules/.modules.yaml"))
        if found and os.path.isdir(found[1]):
            return os.path.normpath(os.fsdecode(found[1]))
    return ""


def _default(folder: Folder) -> str:
    environ = folder.settings.environ
    data = environ.get("XDG_DATA_HOME") or folder.settings.home / ".local/share"
    return os.path.join(environ.get("PNPM_HOME") or os.path.join(data, "pnpm"), "store")
