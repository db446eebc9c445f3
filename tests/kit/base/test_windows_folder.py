"""Our folder on Windows. Wine redirects nothing, so the tests lay out what a package leaves."""

import errno
import os
import shutil
import tomllib
from pathlib import Path

import pytest

from coding_apps.history import commands as history
from coding_apps.remote.token_store import TokenStore
from coding_kit import PROGRAM
from coding_kit.base import windows_folder
from coding_kit.base.errors import Refusal
from tests import harness
from tests.format_support import share, unpack
from tests.harness import posix_only, write_tree
from tests.kit.journal.support import tree

PLAIN = f"AppData/Local/{PROGRAM}"
CLAUDE = f"AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Local/{PROGRAM}"
STORE = f"AppData/Local/Packages/PythonSoftwareFoundation.Python.3.13_q/LocalCache/Local/{PROGRAM}"


@pytest.fixture
def home(environ):
    return Path(environ["HOME"])


def moved(home):
    return windows_folder.place(None, {}, home)


def texts(folder):
    files = filter(os.path.isfile, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def write_old(folder, files):
    write_tree(folder, files)
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (1e9, 1e9))


def test_nothing_is_created_for_a_new_user(home):
    assert moved(home) == home / f".{PROGRAM}"
    assert os.listdir(home) == [".gitconfig"]


@posix_only
@pytest.mark.parametrize("release", ["format_1", "format_2"])
@pytest.mark.parametrize("old", [PLAIN, CLAUDE])
def test_a_releases_stores_open_whole(tmp_path, environ, home, release, old):
    top = unpack(harness.PROJECT / "tests" / release, tmp_path)
    share(top, "shop")
    before = tree(top / "state")
    del before["workspaces"]
    (home / old).parent.mkdir(parents=True)
    (top / "state").rename(home / old)
    environ["MCP_STATE_DIR"] = str(moved(home))
    assert tree(moved(home)).items() >= before.items()
    history.undo(["--all", "--with-jobs", str(top / "shop")], environ)
    assert tree(top / "shop") == tree(top / "shop-at-start")


@harness.windows_only
def test_the_owner_undoes_what_a_server_in_a_package_stored(root, environ, home):
    write_tree(home / PLAIN, {"config.toml": "hide = ['private']"})
    with harness.session("memory", [str(root)], environ) as agent:
        agent.ok("write_file", path="a.txt", content="new")
    shutil.copytree(environ.pop("MCP_STATE_DIR"), home / CLAUDE)
    del environ["MCP_CONFIG"]
    history.undo(["--all", str(root)], environ)
    assert not (root / "a.txt").exists()
    settings = harness.settings_for([str(root)], environ)
    assert (settings.state_dir, settings.hide) == (home / f".{PROGRAM}", ("private",))
    assert not (home / CLAUDE).exists()


def test_several_folders_are_joined_and_a_second_journal_is_kept_whole(home, capsys):
    write_old(home / PLAIN, {"access-key.json": "key", "workspaces/c/paused.json": "paused"})
    write_old(home / STORE, {"workspaces/a/journal.db": "old", "workspaces/a/contents/1": "1"})
    write_old(home / STORE, {"workspaces/b/journal.db": "b"})
    write_tree(home / CLAUDE, {f"workspaces/{name}/journal.db": name for name in "ac"})
    second = f"earlier/{Path(STORE).parts[3]}"
    assert texts(moved(home)) == {
        "access-key.json": "key",
        **{f"workspaces/{name}/journal.db": name for name in "abc"},
        "workspaces/c/paused.json": "paused",
        f"{second}/workspaces/a/journal.db": "old",
        f"{second}/workspaces/a/contents/1": "1",
    }
    assert f"MCP_STATE_DIR={moved(home) / second}" in capsys.readouterr().err


@pytest.mark.parametrize("older", ["hide = 1", "projects = 1", "[", "projects.p = []"])
def test_a_broken_second_config_file_does_not_stop_the_move(home, older):
    write_old(home / PLAIN, {"config.toml": older})
    write_tree(home / STORE, {"config.toml": "hide = ['b']"})
    assert (moved(home) / "config.toml").read_text() == "hide = ['b']"


def notes(home):
    return [note.kind for note in windows_folder.left_behind({}, home)]


def test_two_config_files_lose_no_limit_and_bring_back_no_grant(home):
    older = "hide = ['a']\ntools = ['x']\nread_only = true\nnetwork = true\n[projects.q]\n"
    older += "protect = ['c']\n[projects.p.grants]\nenv = ['A']"
    write_old(home / PLAIN, {"config.toml": older})
    newer = "# Mine\nhide = ['b']\ntools = ['y']\n[projects.p.grants]\nenv = ['B']"
    write_tree(home / STORE, {"config.toml": newer})
    joined = (moved(home) / "config.toml").read_text()
    assert "# Mine" in joined and tomllib.loads(joined) == {
        "hide": ["b", "a"],
        "tools": ["y"],
        "read_only": True,
        "projects": {"p": {"grants": {"env": ["B"]}}, "q": {"protect": ["c"]}},
    }
    assert notes(home) == ["store.second_config"]


def test_a_rotated_key_stays_dead_and_a_pause_stays_on(home):
    write_old(home / PLAIN, {"workspaces/a/journal.db": "old", "workspaces/a/paused.json": ""})
    write_tree(home / PLAIN, {"access-key.json": "rotated"})
    write_old(home / STORE, {"access-key.json": "leaked"})
    write_tree(home / STORE, {"workspaces/a/journal.db": "new", "panel.lock": ""})
    os.utime(home / PLAIN, (1e9, 1e9))
    found = texts(moved(home))
    assert found["access-key.json"] == "rotated" and "workspaces/a/paused.json" in found
    assert found["workspaces/a/journal.db"] == "new" and notes(home) == ["store.second_journal"]


def test_a_folder_that_the_owner_made_first_does_not_stop_the_move(home):
    write_old(home / PLAIN, {"workspaces/a/journal.db": "a", "config.toml": "hide = ['a']"})
    write_tree(home / f".{PROGRAM}", {"config.toml": "hide = ['b']"})
    found = texts(moved(home))
    assert found["workspaces/a/journal.db"] == "a"
    assert tomllib.loads(found["config.toml"]) == {"hide": ["b", "a"]}


def test_a_folder_that_appears_later_is_named_and_gives_no_grant(home):
    write_tree(moved(home), {"workspaces/a/journal.db": "a"})
    write_tree(home / CLAUDE, {"config.toml": "network = true"})
    assert texts(moved(home)) == {"workspaces/a/journal.db": "a"}
    assert notes(home) == ["store.old_folder"]


@pytest.fixture(params=["one disk", "two disks"])
def disks(request, monkeypatch):
    """Inside a package, a folder cannot be renamed out of AppData."""
    rename = Path.rename

    def within_a_disk(path, target):
        if "AppData" in path.parts[-6:] and path != target:
            raise OSError(errno.EXDEV, "another disk")
        return rename(path, target)

    monkeypatch.setattr(windows_folder, "_PAUSE_SECONDS", 0)
    if request.param == "two disks":
        monkeypatch.setattr(Path, "rename", within_a_disk)


@harness.windows_only
@pytest.mark.parametrize("disks", ["two disks"], indirect=True)
def test_a_release_that_still_runs_keeps_its_files(home, disks):
    """On one disk, Windows itself refuses. Wine does not."""
    files = {"workspaces/a/journal.db": "a", "config.toml": ""}
    write_tree(home / PLAIN, files)
    with open(home / PLAIN / "workspaces/a/journal.db"), pytest.raises(Refusal):
        moved(home)
    assert texts(home / PLAIN) == files == texts(moved(home))


@pytest.mark.parametrize("beside", ["nothing", "its own database", "a database written since"])
def test_a_log_in_a_package_goes_only_to_its_own_database(home, beside):
    journal = "workspaces/a/journal.db"
    if beside == "nothing":
        write_old(home / PLAIN, {journal: "plain"})
    else:
        write_tree(home / PLAIN, {journal: "plain"})
    write_old(home / CLAUDE, {f"{journal}-wal": "log", "workspaces/a/contents/1": "1"})
    write_old(home / CLAUDE, {journal: "own"} if beside == "its own database" else {})
    found = texts(moved(home))
    assert found[journal] == "plain" and (f"{journal}-wal" in found) == (beside == "nothing")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, PermissionError])
@pytest.mark.parametrize("failing", range(6))
def test_a_move_outlasts_a_kill_or_a_scanner_at_any_step(
    home, monkeypatch, disks, failing, failure
):
    files = {"workspaces/a/journal.db": "a"}, {"access-key.json": "key", "config.toml": ""}
    write_tree(home / CLAUDE, files[0])
    write_tree(home / PLAIN, files[1])
    rename, calls = Path.rename, []

    def fail_once(path, target):
        calls.append(path)
        if len(calls) == failing + 1:
            raise failure
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", fail_once)
    if failure is KeyboardInterrupt:
        with pytest.raises(failure):
            moved(home)
    assert texts(moved(home)) == files[0] | files[1]
    assert not texts(home / "AppData") and not notes(home)


def test_a_variable_that_names_an_old_folder_follows_it(home, tmp_path):
    write_tree(home / CLAUDE, {"config.toml": "# Mine"})
    assert windows_folder.place(tmp_path / "state", {}, home) == tmp_path / "state"
    assert (home / CLAUDE).exists()
    assert windows_folder.place(home / CLAUDE / "config.toml", {}, home).read_text() == "# Mine"
    assert windows_folder.place(home / PLAIN, {}, home) == moved(home)


def test_another_userprofile_does_not_take_the_state_away(home, tmp_path):
    environ = {"LOCALAPPDATA": str(home / "AppData/Local")}
    assert windows_folder.place(None, environ, tmp_path / "other") == home / f".{PROGRAM}"


@harness.windows_only
def test_the_ngrok_token_keeps_its_name_in_the_keyring(home):
    import platformdirs

    old = Path(platformdirs.user_state_dir(PROGRAM, appauthor=False))
    for inner in ("", "work"):
        assert TokenStore(moved(home) / inner)._account == TokenStore(old / inner)._account
