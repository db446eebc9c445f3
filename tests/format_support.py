"""Put a release's stores in place, as if it had written them here and just now."""

import hashlib
import json
import os
import re
import sqlite3
import sys
import tarfile
import time
from contextlib import closing

from coding_kit.workspace.platform_identity import folder_identity

# Or changes would be past the limit of age, and unpacked files newer than the killed command.
_MADE_RECENT = {
    "changes": "time = time + ?",
    "snapshot_info": "time = time + ?",
    "commands": "record = json_set(record, '$.started', json_extract(record, '$.started') + ?)",
}


def unpack(release, folder):
    """Gives the folder, which then holds the state and config of `environ`, and the projects."""
    top = folder.resolve()
    with tarfile.open(release / "stores.tar.gz") as archive:
        # Debian 12's Python has no filters.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(top)
    for record in (top / "config.toml", *top.glob("state/workspaces/*/*.json")):
        record.write_text(record.read_text().replace("/TOP", str(top)))
    for path in (top / "state").rglob("*"):
        os.utime(path)
    age = int(time.time() - json.loads((top / "tokens.json").read_text())["time"])
    for path in (*top.glob("state/*/*/journal.db"), *top.glob("state/*/*/chat.sqlite")):
        with closing(sqlite3.connect(path)) as database, database:
            assert release.name == f"format_{database.execute('PRAGMA user_version').fetchone()[0]}"
            for (table,) in database.execute("SELECT name FROM sqlite_master").fetchall():
                if table in _MADE_RECENT:
                    database.execute(f"UPDATE {table} SET {_MADE_RECENT[table]}", (age,))
    return top


def share(top, name):
    """Gives the project's share the name that the release would look for."""
    key = str(top / name) if sys.platform == "linux" else str(top / name).casefold()
    shares = top / "state/workspaces"
    # An unpacked folder has another inode and time of birth.
    record, identity = shares / name / "folder.json", folder_identity(top / name)
    if record.exists() and identity:
        assert re.fullmatch(r"\d+:\d{19}", identity)
        record.write_text(re.sub(r'"\d+:\d{19}"', f'"{identity}"', record.read_text()))
    return (shares / name).rename(shares / hashlib.sha256(os.fsencode(key)).hexdigest()[:16])
