"""What the second release stored opens whole: all that the first had, and its newer stores."""

import json
import os
from contextlib import closing

import psutil
import pytest

from coding_apps import allow
from coding_apps.chat import command as chat
from coding_apps.history import commands as history
from coding_kit.base import own_ports
from coding_kit.processes.job_registry import running_jobs
from coding_kit.server.activity import Activity
from tests.apps.chat.stand_in import StandIn
from tests.format_1.test_stores import *  # noqa: F403
from tests.format_support import share
from tests.kit.journal.support import tree


@pytest.fixture
def printed(environ, capsys):
    def run(command, *arguments):
        capsys.readouterr()
        assert command([str(argument) for argument in arguments], environ) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def reviewed(top):
    share(top, "reviewed")
    return top / "reviewed"


def texts(root):
    files = filter(os.path.isfile, root.rglob("*"))
    return {path.relative_to(root).as_posix(): path.read_text().strip() for path in files}


def rows(status):
    return {row["path"]: row for row in json.loads(status)["files"]}


def test_keeps_a_move_and_a_partial_undo_leave_the_same_review(reviewed, printed):
    found = rows(printed(history.status, "--json", reviewed))
    # The folder's move may be one row, or one for each file.
    assert found.keys() - {"src", "src/b.txt", "lib"} == {"open.txt", "src/a.txt", "y"}
    assert "lib" in {(row["moved_from"] or "").partition("/")[0] for row in found.values()}
    assert [found[name]["verb"] for name in ("open.txt", "y")] == ["changed", "created"]
    assert "-old\n+new\n" in printed(history.diff, "--all", "--only", "open.txt", reviewed)

    printed(history.undo, "--all", reviewed)
    left = dict.fromkeys(("open.txt", "lib/a.txt", "lib/b.txt", "private.txt"), "old")
    assert texts(reviewed) == left | {"kept.txt": "new", "kept-by-path.txt": "new"}
    assert not rows(printed(history.status, "--json", reviewed))


def test_a_kept_change_is_undone_and_an_undone_one_redone_by_id(reviewed, printed):
    for change in ("c1", "c6"):
        printed(history.undo, change, reviewed)
    assert (texts(reviewed)["kept.txt"], texts(reviewed)["x"]) == ("old", "new")


def test_a_jobs_change_is_still_marked(shop, printed):
    found = rows(printed(history.status, "--json", shop))
    assert [name for name, row in found.items() if row["during_job"]] == ["by-a-job"]


def test_the_command_of_a_killed_server_is_recorded_from_its_snapshot(top, connect, printed):
    folder, project = share(top, "cut-off"), top / "cut-off"
    connect(workspace=project).ok("read_file", path="a")
    status = printed(history.status, "--json", project)
    verbs = {name: row["verb"] for name, row in rows(status).items()}
    assert verbs == {"a": "changed", "large.bin": "deleted", "made": "created"}
    assert json.loads(status)["running"] == running_jobs(folder) == []
    printed(history.undo, "c1", project)
    assert tree(project) == tree(top / "cut-off-at-start")


def test_the_config_and_its_grants_hold_and_the_request_waits(reviewed, connect, printed):
    lists = json.loads(printed(allow.main, "--json", "--workspace", reviewed))
    granted = {(grant["kind"], grant["value"]) for grant in lists["granted"]}
    assert granted == {("port", "5432"), ("edit", "./.envrc")}
    (request,) = lists["waiting"]
    assert (request["value"], request["count"]) == ("./.vscode/tasks.json", 2)
    assert "hidden" in connect(workspace=reviewed).refused("read_file", path="private.txt")


def test_the_activity_has_the_reason_of_a_refusal(top):
    with closing(Activity(share(top, "reviewed"))) as activity:
        newest, *earlier = activity.latest()
    assert (
        len(earlier) == 6 and newest.outcome == "refused" and "never written" in str(newest.reason)
    )


def test_the_port_of_a_server_that_still_runs_is_known(top):
    record = top / "state/ports/8000.json"
    assert own_ports.in_use(top / "state") == set()
    stored, this = json.loads(record.read_text()), psutil.Process()
    assert stored.keys() == {"format", "pid", "started"}
    record.write_text(json.dumps(stored | {"pid": this.pid, "started": this.create_time()}))
    assert own_ports.in_use(top / "state") == {8000}


def test_the_conversations_go_on_and_know_their_changes(top, environ, printed, monkeypatch):
    share(top, "talk")
    environ["OPENAI_API_KEY"] = "invented"
    monkeypatch.setattr("sys.stdin", None)
    with StandIn() as model:

        def say(prompt):
            flags = [*model.flags("chat_completions"), "--resume"]
            return printed(chat.main, top / "talk", *flags, "-p", prompt)

        assert "Use tabs" in say("/memory") and "-old\n+new" in say("/diff")
        model.will("Ok.", "Ok.")
        say("Go on")
        assert model.last.texts("assistant") == ["It says old.", "改好了."]
        say("/resume 1")
        say("And here?")
        assert model.last.texts("assistant") == ["Hello."]
