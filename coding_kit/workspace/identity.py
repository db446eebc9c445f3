"""Which share of the state folder belongs to a project, wherever its folder has been moved."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.stores import read_record, write_record
from coding_kit.workspace.platform_identity import folder_identity

_FORMAT = 1
_RECORD = "folder.json"


def state_folder_of(root: Path, state_dir: Path) -> Path:
    """Nothing is created. Where the disk cannot tell folders apart, the path alone decides."""
    shares, identity = state_dir / "workspaces", folder_identity(root)
    key = str(root) if sys.platform == "linux" else str(root).casefold()
    by_path = shares / short_hash(key)
    owner = _recorded(by_path)
    if not identity or owner.get("identity") == identity:
        return by_path
    for record in shares.glob(f"*/{_RECORD}"):
        known = _recorded(record.parent)
        # A snapshot of a whole disk holds a second folder of the same identity.
        if known.get("identity") == identity and (
            known["path"] == str(root) or folder_identity(Path(known["path"])) != identity
        ):
            return record.parent
    return shares / short_hash(f"{key}\0{identity}") if owner else by_path


def claim(share: Path, root: Path) -> None:
    """Note which folder the share belongs to. Without that it is only found by the path."""
    record = {"format": _FORMAT, "path": str(root), "identity": folder_identity(root)}
    with suppress(Refusal):
        if record["identity"] and read_record(share / _RECORD, _FORMAT) != record:
            write_record(share / _RECORD, _FORMAT, record)


def _recorded(share: Path) -> dict[str, str]:
    with suppress(Refusal):
        record = read_record(share / _RECORD, _FORMAT) or {}
        if {"path", "identity"} <= record.keys():
            return record
    return {}


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
