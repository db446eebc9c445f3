"""What the writers of each release's stores share. It runs on that release's code."""

import argparse
import asyncio
import json
import os
import shutil
import tarfile
from pathlib import Path

import mcp_coding_agent
from coding_apps.delegate.sessions import Sessions
from coding_apps.panel.preferences import Preferences
from coding_apps.remote.grants import Grants
from coding_apps.remote.token_store import TokenStore
from coding_kit.journal import entries

SHOP = {
    "cart.py": b"".join(b"line_%d = 0\r\n" % number for number in range(20)),
    "old.txt": b"old\n",
    "large.bin": b"\0large" * 300_000,
    "gone.txt": b"the only copy\n",
    "run.sh": b"true\n",
    ".env": b"",
    "Makefile": b"build:\n\techo built >> old.txt; chmod 755 run.sh; ln -s run.sh link\n"
    b"\trm large.bin\nbuild-job:\n\ttouch by-a-job\n",
}
CALLS = [
    ("patch_file", {"path": "cart.py", "search": "line_2 = 0", "replace": "line_2 = 2"}),
    ("write_file", {"path": "docs/né w.md", "content": "new\n"}),
    ("delete_file", {"path": "gone.txt"}),
    ("run_command", {"command": "make build"}),
    ("move_or_rename_file", {"source": "old.txt", "destination": "docs/moved.txt"}),
    ("write_file", {"path": "undone.txt", "content": "undone\n"}),
    ("undo_patch", {}),
    ("run_command", {"command": "make build-job", "background": True}),
    ("wait_command", {"job": "j2"}),
]


def environ_of(top):
    (top / "config.toml").touch()
    return {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": os.environ["PYTHONPATH"],
        "HOME": str(top / "home"),
        "MCP_CONFIG": str(top / "config.toml"),
        "MCP_STATE_DIR": str(top / "state"),
    }


def settings_for(top, name):
    flags = argparse.Namespace(workspace=str(top / name))
    return mcp_coding_agent.load_settings(flags, environ_of(top))


def make_project(top, name, files):
    for file, data in files.items():
        (top / name / file).parent.mkdir(parents=True, exist_ok=True)
        (top / name / file).write_bytes(data)


def use(top, name, calls, *, refused=False):
    """Make the calls on a new server."""

    async def no_progress(seconds, message):
        pass

    async def serve():
        gate = mcp_coding_agent.open_gate(settings_for(top, name))
        for tool, arguments in calls:
            reply = await gate.call(tool, arguments, no_progress)
            assert reply.is_error == refused, reply.text
        await gate.close()

    asyncio.run(serve())


def write_shop(top):
    make_project(top, "shop", SHOP)
    shutil.copytree(top / "shop", top / "shop-at-start")
    use(top, "shop", CALLS)


def die_halfway_through_a_batch(top, step):
    """`step` names the release's function that puts a file in its place."""
    make_project(top, "killed", {"a": b"old", "b": b"old"})
    if child := os.fork():
        os.waitpid(child, 0)
        return
    put = getattr(entries, step)
    setattr(entries, step, lambda *arguments, **options: (put(*arguments, **options), os._exit(0)))
    edits = [{"path": name, "search": "old", "replace": "new"} for name in "ab"]
    use(top, "killed", [("patch_file", {"edits": edits})])


def write_other_stores(top, key):
    state = top / "state"
    grants = Grants(state, key)
    grant, refresh = grants.add({"client_id": "one"}, "shop.example", "client.example", ["mcp"])
    tokens = {"key": key.current(), "refresh": refresh, "access": grants.issue_access_token(grant)}
    (top / "tokens.json").write_text(json.dumps(tokens | {"time": grant.approved}))
    TokenStore(state).save("an_invented_token")
    Preferences("/code/shop", "edit", "cloudflared", "shop.example", True, False).save(state)
    Sessions(state, Path("/code")).start("agy", "execute", Path("/code/shop"), "talk")


def pack(top, names, archive_path):
    """Each project's share is named after it, and `/TOP` stands for the folder of them all."""

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    for name in names:
        share = mcp_coding_agent.open_workspace(settings_for(top, name)).state_dir
        # These are made anew for each command, and hold paths of the machine that wrote them.
        for folder in ("home", "git-home", "scratch"):
            shutil.rmtree(share / folder, ignore_errors=True)
        # Megabytes of noise, which hold space on the disk.
        (share / "reserve").unlink(missing_ok=True)
        share.rename(share.with_name(name))
    for record in (top / "config.toml", *top.glob("state/workspaces/*/*.json")):
        record.write_text(record.read_text().replace(str(top), "/TOP"))
    for file in filter(Path.is_file, top.rglob("*")):
        assert os.fsencode(top) not in file.read_bytes(), file
    with tarfile.open(archive_path, "w:gz") as archive:
        for path in sorted(top.iterdir()):
            archive.add(path, path.name, filter=anonymous)
