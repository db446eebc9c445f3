"""pnpm notes its store's path in node_modules, and adds no package while it sees another store.

So a command finds a private store at the path of the owner's. Theirs is never written, and their
pnpm still accepts the project afterwards.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from coding_kit.base.stores import private_folder
from coding_kit.sandbox.policy import Policy, within
from coding_kit.sandbox.toolchain_paths import follow
from coding_kit.workspace.disk import read_small
from coding_kit.workspace.project import Folder

# In YAML or in JSON, followed by the version of the store's layout.
_RECORDED = re.compile(rb"""^\s*"?storeDir"?: ["']?(/.*store)/v[0-9]+["',]*$""", re.MULTILINE)


def stand_in(
    ws: Folder, policy: Policy, program: str, env: dict[str, str], folders: Sequence[Path]
) -> None:
    """`folders` may hold the project's lock file and node_modules."""
    is_used = any(os.path.exists(folder / "pnpm-lock.yaml") for folder in folders)
    if not is_used and os.path.basename(program) != "pnpm":
        return
    store = _recorded(folders) or _default(ws)
    real, links = follow(store)
    is_inside = any(within(path, *policy.folders) for path in (real, *links))
    if is_inside or any(within(folder, real) for folder in policy.folders):
        return
    # A mount needs its place, which pnpm would make at its next run anyway.
    with suppress(OSError):
        os.makedirs(store, exist_ok=True)
    if os.path.isdir(store):
        policy.links.update(links)
        policy.stand_ins[real] = str(private_folder(ws.state_dir / "pnpm-store"))
        env.update(dict.fromkeys(("npm_config_store_dir", "pnpm_config_store_dir"), store))


def _recorded(folders: Sequence[Path]) -> str:
    for folder in folders:
        found = _RECORDED.search(read_small(folder / "node_modules/.modules.yaml"))
        if found and os.path.isdir(found[1]):
            return os.path.normpath(os.fsdecode(found[1]))
    return ""


def _default(ws: Folder) -> str:
    environ = ws.settings.environ
    data = environ.get("XDG_DATA_HOME") or ws.settings.home / ".local/share"
    return os.path.join(environ.get("PNPM_HOME") or os.path.join(data, "pnpm"), "store")
