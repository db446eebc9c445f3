"""`allow folder`: the tools work in a second folder, under the same guard and in one history."""

import json
import os
import shutil
from contextlib import closing

import pytest

from coding_apps.history import commands as history
from coding_kit import grants
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import READ_ONLY, Grant
from coding_kit.editing.patching import Edit
from coding_kit.journal import entries
from coding_kit.journal.transaction import Transaction
from coding_kit.server.call import Call
from tests import harness
from tests.harness import posix_only, write_config, write_tree
from tests.trees import snapshot

BOTH = [
    {"path": "client.py", "search": "total", "replace": "amount"},
    {"path": "../api/app/cart.py", "search": "total", "replace": "amount"},
]


@pytest.fixture
def root(tmp_path):
    write_tree(tmp_path, {"code/shop/client.py": "from app.cart import total\n"})
    return (tmp_path / "code/shop").resolve()


@pytest.fixture
def api(root):
    write_tree(root.parent / "api", {"app/cart.py": "def total():\n    return 1\n"})
    return root.parent / "api"


@pytest.fixture
def owner(root, environ):
    """`owner(grant)` allows, and `owner(grant, remove=True)` withdraws."""

    def change(grant, *, remove=False):
        ws = harness.open_workspace(root, environ)
        (grants.withdraw if remove else grants.grant)(ws, grant)

    return change


@pytest.fixture
def allowed(api, owner):
    owner(Grant("folder", "../api"))


def offered(root, environ, reply):
    grant = grants.waiting(harness.open_workspace(root, environ))[0].grant
    assert reply.endswith(str(grant.offer)), reply
    return grant


def test_the_offered_lines_open_the_folder_and_withdrawing_closes_it(
    connect, root, api, environ, owner
):
    agent, name = connect(over="stdio"), "../api/app/cart.py"
    reading = offered(root, environ, agent.refused("read_file", path=name))
    assert reading == Grant("folder", api.as_posix(), READ_ONLY)
    owner(reading)
    assert "1|def total" in agent.ok("read_file", path=name)
    assert "../api (read-only)" in agent.ok("workspace_info")
    writing = offered(root, environ, agent.refused("patch_file", edits=BOTH))
    assert writing == Grant("folder", api.as_posix())
    owner(writing)
    agent.ok("patch_file", edits=BOTH)
    assert "1|def amount" in agent.ok("read_file", path=str(api / "app/cart.py"))
    owner(writing, remove=True)
    assert "outside the workspace" in agent.refused("read_file", path=name)
    assert "../api" not in agent.ok("workspace_info").partition("Last tasks")[0]
    assert writing.command in agent.refused("undo_patch")
    assert "amount" in (root / "client.py").read_text()
    owner(writing)
    agent.ok("undo_patch")
    assert "total" in (api / "app/cart.py").read_text()


def test_only_a_project_is_offered(agent, root, tmp_path):
    home = tmp_path / "home"
    write_tree(home, {".ssh/key": "", "Documents/a.txt": "", "far/repo/.git/HEAD": ""})
    write_tree(root.parent, {".secrets/a": "", "note.txt": ""})
    for path in (home / ".ssh/key", home / "Documents/a.txt", "../.secrets/a", "../note.txt", ".."):
        assert "allow" not in agent.refused("read_file", path=str(path))
    assert "allow folder ~/far/repo --read-only" in agent.refused(
        "read_file", path=str(home / "far/repo/src/a.py")
    )


def test_a_batch_in_both_folders_is_one_change(allowed, agent, root, api, environ, capsys):
    before = snapshot(root.parent)
    assert "change c1" in agent.ok("patch_file", edits=BOTH)
    history.status([str(root), "--json"], environ)
    files = json.loads(capsys.readouterr().out)["files"]
    assert [(each["path"], each["changes"]) for each in files] == [
        ("../api/app/cart.py", ["c1"]),
        ("client.py", ["c1"]),
    ]
    history.diff([str(root), "--all", "--only", str(api)], environ)
    shown = capsys.readouterr().out
    assert "+def amount" in shown and "client.py" not in shown
    agent.ok("undo_patch")
    assert snapshot(root.parent) == before
    agent.refused("patch_file", edits=[BOTH[0], BOTH[1] | {"search": "nowhere"}])
    assert snapshot(root.parent) == before


def test_the_owner_keeps_what_is_in_a_closed_folder(allowed, agent, root, api, environ, owner):
    agent.ok("patch_file", edits=BOTH)
    owner(Grant("folder", "../api"), remove=True)
    with pytest.raises(Refusal, match="closed to changes"):
        history.undo([str(root), "--all"], environ)
    history.keep([str(api)], environ | {"MCP_WORKSPACE_DIR": str(root)})
    history.undo([str(root), "--all"], environ)
    assert "total" in (root / "client.py").read_text()
    assert "amount" in (api / "app/cart.py").read_text()


CHANGES = {
    "write_file": {"files": [{"path": n, "content": "x"} for n in ("a/b", "../api/c/d")]},
    "patch_file": BOTH[1],
    "move_or_rename_file": {"source": "../api/app", "destination": "vendor/app"},
    "copy_file": {"source": "client.py", "destination": "../api/clients/shop.py"},
    "delete_file": {"path": "../api/app/cart.py"},
    "delete_directory": {"path": "../api/app"},
    "create_directory": {"path": "../api/new/inner"},
    "rename_symbol": {"path": "../api/app/cart.py", "symbol": "total", "new_name": "amount"},
}


def test_every_change_is_undone_and_none_is_made_where_read_only(allowed, agent, root, owner):
    before = snapshot(root.parent)
    for tool, arguments in CHANGES.items():
        assert "../api" in agent.ok(tool, **arguments) or tool == "write_file"
        assert snapshot(root.parent) != before, tool
        agent.ok("undo_patch")
        assert snapshot(root.parent) == before, tool
    owner(Grant("folder", "../api", READ_ONLY))
    for tool, arguments in CHANGES.items():
        agent.refused_as("path.read_only", tool, **arguments)
    agent.refused_as("conflict.closed_folder", "undo_patch", change="c2")
    assert snapshot(root.parent) == before
    agent.ok("copy_file", source="../api/app", destination="app")


def test_the_folder_itself_stays(allowed, agent):
    agent.refused_as("tool.allowed_folder", "delete_directory", path="../api")
    agent.refused_as("tool.allowed_folder", "move_or_rename_file", source="../api", destination="a")
    agent.refused_as("moving.itself_copy", "copy_file", source="../api", destination="../api/b")
    assert "1 file" in agent.ok("copy_file", source="../api", destination="vendor/api")


def test_listings_and_hits_are_named_as_tools_take_them(allowed, agent, api):
    write_tree(api, {".gitignore": "out/\n", "out/x.py": "total", "AGENTS.md": "Be brief."})
    listing = agent.ok("list_files", path="../api")
    assert listing.startswith("../api/ (3 files)\napp/\n  cart.py") and "Ignored: out/" in listing
    assert listing.endswith("this folder: ../api/AGENTS.md]")
    assert "\n../api/app/cart.py " in agent.ok("list_files", path="../api", glob="app/*.py")
    for options in ({}, {"definitions": True}, {"references": True}):
        reply = agent.ok("search_code", query="total", path="../api", **options)
        assert "\n../api/app/cart.py" in reply and "out/x.py" not in reply
    assert "1 hit" in agent.ok("search_code", query="return 1", glob="../api/**/*.py")
    assert "as path: ../api/" in agent.ok("search_code", query="return 1")
    assert "Closest: ../api/app/cart.py" in agent.refused("read_file", path="app/cart.py")


def test_a_rename_names_what_is_left_in_the_other_folder(allowed, agent):
    assert "\nclient.py" in agent.ok("rename_symbol", **CHANGES["rename_symbol"])


def test_the_guard_is_that_of_the_folder(connect, root, api, environ):
    secrets = (".env", "listed.txt", "own/a", "any.db")
    write_tree(api, {".aiexclude": "listed.txt\n", **dict.fromkeys(secrets, "canary")})
    write_tree(api, {"top.txt": "open", "shop.pem": "canary"})
    agent = connect(
        config=f"""
        [projects.'{root}']
        hide = ["*.db", "/top.txt"]
        show = ["shop.pem"]
        grants.folders = ['{api}']
        [projects.'{api}']
        hide = ["/own"]
        """
    )
    for name in (*secrets, "shop.pem"):
        agent.refused("read_file", path=f"../api/{name}")
        agent.refused("copy_file", source=f"../api/{name}", destination="copy")
    agent.refused("copy_file", source="../api", destination="copy")
    for path in ("../api", "../api/own/.."):
        reply = agent.ok("search_code", query="canary", path=path, include_ignored=True)
        assert reply.startswith("No hits")
    assert agent.ok("read_file", path="../api/top.txt") == "1|open"
    for name in (".git/hooks/pre-commit", ".aiexclude", ".envrc"):
        agent.refused_as("path.never_written", "write_file", path=f"../api/{name}", content="")


def test_a_grant_for_one_of_its_paths_opens_that_alone(allowed, agent, root, api, environ, owner):
    owner(offered(root, environ, agent.refused("write_file", path="../api/.envrc", content="")))
    agent.ok("write_file", path="../api/.envrc", content="")
    for name in (".envrc", "../api/app/.envrc"):
        agent.refused("write_file", path=name, content="")
    owner(Grant("folder", "../api"), remove=True)
    agent.ok("read_file", path="client.py")


def test_a_folder_under_a_guarded_name_is_judged_from_its_own_top(agent, root, owner):
    write_tree(root.parent, {".claude/worktrees/fix/a.py": "a"})
    owner(Grant("folder", "../.claude/worktrees/fix"))
    agent.ok("patch_file", path="../.claude/worktrees/fix/a.py", search="a", replace="b")


def test_encodings_are_named_by_the_folder_that_holds_the_file(allowed, agent, root, api):
    write_tree(root, {".gitattributes": "*.txt encoding=cp1251\n"})
    write_tree(api, {".gitattributes": "/a.txt encoding=gbk\n", "a.txt": "总计\n".encode("gbk")})
    assert "1|总计" in agent.ok("search_code", query="总计", path="../api")
    agent.ok("patch_file", path="../api/a.txt", search="总计", replace="金额")
    agent.ok("write_file", path="../api/b.txt", content="é")
    assert (api / "a.txt").read_bytes() == "金额\n".encode("gbk")
    assert (api / "b.txt").read_bytes() == "é".encode()


@posix_only
def test_links_lead_only_into_what_is_allowed(agent, root, api, owner):
    write_tree(root.parent, {"api/.env": "canary", "third/a": "canary"})
    (root / "api").symlink_to(api)
    (root / "settings").symlink_to(api / ".env")
    (api / "third").symlink_to(root.parent / "third")
    owner(Grant("folder", "api", READ_ONLY))
    assert "def total" in agent.ok("read_file", path="api/app/cart.py")
    for name in ("settings", "../api/third/a"):
        agent.refused("read_file", path=name)
    agent.refused_as("path.read_only", "write_file", path="api/new", content="")
    # The grant is of the folder, not of the link.
    (root / "api").unlink()
    (root / "api").symlink_to(root.parent / "third")
    agent.refused("read_file", path="api/a")


@posix_only
def test_a_grant_that_is_unsafe_or_stale_opens_nothing(agent, root, api, environ, tmp_path):
    (root / "link").symlink_to(api)
    for path, why in {
        root / "link": "through a link",
        root.parent: "overlaps this project",
        tmp_path / "home": "home folder",
        tmp_path / "state": "config or state",
        root.parent / "gone": "does not exist",
    }.items():
        write_config(environ, f"grants.folders = ['{path}']")
        assert why in agent.ok("workspace_info")
        agent.refused("list_files", path=str(path))
    write_tree(root.parent, {"gone/a": "back"})
    assert agent.ok("read_file", path="../gone/a") == "1|back"


@posix_only
def test_a_project_inside_it_lends_no_grants_by_turning_into_a_link(root, api, environ):
    tables = f"[projects.'{root}']\ngrants.folders = ['{api}']\n[projects.'{api}/tools']\n"
    write_config(environ, tables + "network = true")
    (api / "tools").symlink_to(root)
    ws = harness.open_workspace(root, environ)
    assert list(ws.others) == ["../api/"] and not ws.settings.network


def test_allowed_folders_do_not_overlap(allowed, owner):
    with pytest.raises(Refusal, match="overlaps the allowed folder"):
        owner(Grant("folder", "../api/app", READ_ONLY))


def test_a_fresh_clone_in_its_place_is_followed(allowed, agent, api):
    agent.ok("list_files", path="../api")
    shutil.move(api, api.with_name("old"))
    write_tree(api, {"new.py": ""})
    assert "new.py" in agent.ok("list_files", path="../api")
    agent.ok("write_file", path="../api/b", content="")
    assert sorted(os.listdir(api)) == ["b", "new.py"]


def test_half_a_change_is_taken_back_after_the_grant_has_gone(
    allowed, root, api, environ, owner, monkeypatch
):
    before, parts = snapshot(root.parent), harness.open_parts(root, environ)
    put, paths = entries.put_staged, (api / "app/cart.py", root / "client.py")

    def put_and_die(*arguments, **options):
        put(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, closing(parts.journal), pytest.raises(KeyboardInterrupt):
        patched.setattr(entries, "put_staged", put_and_die)
        patched.setattr(Transaction, "_roll_back", lambda *_: None)
        parts.editor(Call()).patch([Edit(path, "total", "amount") for path in paths], dry_run=False)
    assert "amount" in paths[0].read_text()
    owner(Grant("folder", "../api"), remove=True)
    with closing(harness.open_parts(root, environ).journal) as journal:
        journal.recover()
    assert snapshot(root.parent) == before
