"""What the first release stored opens whole, and its changes can still be undone.

Each later release's folder runs these tests too, on its own archive.
"""

import json
import time
from contextlib import closing
from pathlib import Path

import pytest

from coding_apps.delegate.sessions import Sessions
from coding_apps.history import commands as history
from coding_apps.panel.preferences import Preferences
from coding_apps.remote.grants import Grants
from coding_apps.remote.token_store import TokenStore
from coding_kit.server.access_key import AccessKey
from coding_kit.server.activity import Activity
from tests import harness
from tests.format_support import share, unpack
from tests.harness import posix_only
from tests.kit.journal.support import run, tree

# The projects hold a link and modes.
pytestmark = posix_only


@pytest.fixture
def top(tmp_path, environ, request):
    return unpack(request.path.parent, tmp_path)


@pytest.fixture
def shop(top):
    share(top, "shop")
    return top / "shop"


def test_the_log_is_whole(shop, environ, capsys):
    history.log([str(shop)], environ)
    assert [line.split("  ")[2] for line in capsys.readouterr().out.splitlines()[1:]] == [
        "run make build-job: by-a-job",
        "undo c6 (create undone.txt)",
        "create undone.txt [undone]",
        "move old.txt to docs/moved.txt",
        "run make build: large.bin, link, old.txt and 1 more",
        "delete gone.txt",
        "create docs/né w.md",
        "patch cart.py",
    ]


def test_each_change_is_undone_in_turn_also_after_a_new_command(shop, top, connect, environ):
    agent = connect(workspace=shop)
    run(agent, shop, "os.remove('cart.py')")
    replies = [agent.ok("undo_patch") for _ in range(6)]
    assert "Passed over c8" in replies[-1]
    agent.ok("undo_patch", change="c8")
    assert tree(shop) == tree(top / "shop-at-start")
    assert not (harness.open_workspace(shop, environ).state_dir / "snapshot.json").exists()


def test_undo_all_merges_and_follows_the_folder_once_it_was_opened(shop, top, environ):
    for folder in (shop, top / "shop-at-start"):
        with (folder / "cart.py").open("ab") as file:
            file.write(b"mine = 1\r\n")
    history.status([str(shop)], environ)
    history.undo(["--all", "--with-jobs", str(shop.rename(top / "renamed"))], environ)
    assert tree(top / "renamed") == tree(top / "shop-at-start")


def test_a_pause_holds_and_a_batch_that_was_cut_off_is_taken_back(top, connect):
    folder, agent = share(top, "killed"), connect(workspace=top / "killed")
    assert (top / "killed/a").read_text() == "new"
    assert "paused" in agent.refused("read_file", path="a")
    Activity(folder).set_paused(False)
    agent.ok("read_file", path="a")
    assert {name: data for name, (_, data) in tree(top / "killed").items()} == {
        "a": b"old",
        "b": b"old",
    }


def test_the_activity_is_whole(top):
    with closing(Activity(share(top, "shop"))) as activity:
        calls = activity.latest()
    assert len(calls) == 9 and (calls[-1].tool, calls[-1].target) == ("patch_file", "cart.py")


def test_the_key_the_tokens_the_preferences_and_the_sessions_hold(top, environ, monkeypatch):
    state, tokens = top / "state", json.loads((top / "tokens.json").read_text())
    key = AccessKey(harness.settings_for([str(top / "shop")], environ))
    assert key.matches(tokens["key"])
    assert TokenStore(state).load() == "an_invented_token"
    chosen = ("/code/shop", "edit", "cloudflared", "shop.example", True, False)
    assert Preferences.load(state) == Preferences(*chosen)
    (session,) = Sessions(state, Path("/code")).listed()
    assert (session.workspace, session.conversation) == (Path("/code/shop"), "talk")
    monkeypatch.setattr(time, "time", lambda: tokens["time"])
    grants = Grants(state, key)
    assert grants.by_refresh_token(tokens["refresh"]).host == "shop.example"
    assert grants.by_access_token(tokens["access"]).client == {"client_id": "one"}
