"""Where a task starts, what it holds, and how it is taken back."""
# ruff: noqa: E501

import json
import os
import random
import re
import time
from contextlib import closing

import pytest
from inline_snapshot import snapshot
from mcp import Client
from mcp.types import Implementation

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.stores import open_database
from coding_kit.journal import formats, retention
from coding_kit.journal.changes import State, Step, dump_steps
from coding_kit.journal.connection import DATABASE
from coding_kit.undo import UndoRequest
from tests import harness
from tests.harness import git, write_tree
from tests.kit.journal.support import command_for, finish, paused_job, run, tree
from tests.kit.undo.test_review import LINES, do, owner, start
from tests.kit.undo.test_review_of_jobs import texts

__all__ = ["owner"]

SEEDS = int(os.environ.get("MCP_TEST_SEEDS", 8))


@pytest.fixture
def parts(root, environ):
    opened = harness.open_parts(root, environ)
    with closing(opened.journal):
        yield opened


@pytest.fixture
def wait(monkeypatch):
    def skip_ahead(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return skip_ahead


def grouped(parts):
    return {task.id: [change.id for change in task.changes] for task in parts.tasks.recent(99)}


def states(parts):
    return {task.id: task.state for task in parts.tasks.recent(99)}


def edit(agent, line, text, path="a"):
    agent.ok("patch_file", path=path, search=f"line {line}\n", replace=f"{text}\n")


def with_lines(**changed):
    lines = LINES.splitlines()
    for text, line in changed.items():
        lines[line - 1] = text
    return "\n".join(lines) + "\n"


# ── Where one starts ──


def test_a_task_starts_with_a_server_an_overview_or_a_pause(connect, parts, wait):
    agent = connect()
    do(agent, "write a")
    agent.ok("workspace_info", show="t1")
    for _ in range(2):
        wait(limits.TASK_IDLE_SECONDS - 60)
        agent.ok("list_files")
    do(agent, "write b")
    agent.ok("workspace_info")
    agent.ok("read_file", path="a")
    agent.ok("workspace_info")
    do(agent, "write c")
    wait(limits.TASK_IDLE_SECONDS + 1)
    do(agent, "write d")
    do(connect(), "write e")
    do(agent, "write f")
    assert grouped(parts) == {"t1": ["c1", "c2"], "t2": ["c3"], "t3": ["c4", "c6"], "t4": ["c5"]}


def test_reading_opens_no_journal(agent, parts):
    agent.ok("workspace_info")
    agent.refused_as("task.none", "workspace_info", show="t1")
    agent.refused_as("task.none", "undo_patch", change="t1")
    assert not parts.journal.exists()


def named(target, name, mode="legacy"):
    client = Client(target, mode=mode, client_info=Implementation(name=name, version="1"))
    return harness._agent(client)


def test_each_client_of_a_stateless_server_is_named_where_that_can_be_known(root, environ, parts):
    with harness.http_server([str(root)], environ) as url:
        with named(f"{url}/mcp", "Old\n\x1b[2J" + "x" * 99) as old:
            do(old, "write a")
            with named(f"{url}/mcp", "New <b>", "2026-07-28") as new:
                do(new, "write b")
                do(old, "write c")
                do(new, "write d")
        # It has the same User-Agent as the first.
        with named(f"{url}/mcp", "Twin") as twin:
            do(twin, "write e")
    assert {task.client: task.names for task in parts.tasks.recent(9)} == {
        "Old \\x1b[2J" + "x" * 51 + "…": ["a", "c"],
        "New <b>": ["b", "d"],
        "": ["e"],
    }


def test_a_jobs_change_is_of_the_task_that_started_it_and_stays_unless_asked_for(
    agent, parts, owner, root
):
    do(agent, "write app")
    job = paused_job(agent, root, "pause()")
    agent.ok("workspace_info")
    do(agent, "write next")
    write_tree(root, {"notes": "mine"})
    finish(agent, root, job)
    assert grouped(parts) == {"t1": ["c1", "c3"], "t2": ["c2"]}
    assert [ran.exit_code for ran in parts.tasks.find("t1").commands] == [0]
    assert [row["path"] for row in json.loads(owner("undo t1 --dry-run --json"))["left"]] == [
        "notes"
    ]
    owner("undo t1")
    assert texts(root).keys() == {"notes", "next"} and states(parts)["t1"] == "partly_undone"
    owner("undo t1 --with-jobs")
    assert texts(root).keys() == {"next"} and states(parts) == {"t1": "undone", "t2": "in_force"}


# ── What it holds ──


def test_commands_are_kept_masked_and_bounded(connect, parts, root, monkeypatch):
    secret = "kQ9zX2mV7pL4wR8tY1nB6cD3"
    write_tree(root, {".env": f"API_TOKEN={secret}\n"})
    monkeypatch.setattr(limits, "TASK_COMMANDS", 3)
    agent, passing = connect("--sandbox", "off"), command_for(root, "")
    failing = command_for(root, "raise SystemExit(3)", "fail.py")
    agent.ok("run_command", command=passing, then=[f"{passing} {secret} {'x ' * 400}", failing])
    assert grouped(parts) == {}
    do(agent, "write a")
    agent.ok("stop_command", job=paused_job(agent, root, "pause()"))
    long, *others = parts.tasks.find("t1").commands
    assert [ran.exit_code for ran in (long, *others)] == [0, 3, None]
    assert len(long.line) == 300 and secret not in long.line
    agent.ok("run_command", command=command_for(root, "Path('b').touch()") + f" {secret}")
    assert parts.journal.find().names == ["b"] and secret not in parts.journal.find().command


def test_the_command_line_lists_and_shows_a_task(connect, owner, root, environ):
    write_tree(root, {"a": LINES, ".gitignore": "__pycache__\n"})
    git(root, environ, "init", "-b", "main")
    one, other = connect(), connect()
    edit(one, 2, "first")
    edit(other, 4, "theirs")
    edit(one, 6, "second")
    one.ok("run_command", command="git add a", then=["git commit -m Fix"])

    def plain(text):
        return re.sub(r"\d{4}-\S+ \S+|\b[0-9a-f]{7}\b", "…", text.replace(str(root), "ROOT"))

    assert plain(owner("log --tasks")) == snapshot("""\
ROOT
t2  …  mcp: a
t1  …  mcp: a
    commit … Fix
    $ git add a: exit code 0
    $ git commit -m Fix: exit code 0
""")
    assert plain(owner("diff t1")) == snapshot("""\
t1  …  mcp: a
    commit … Fix
    $ git add a: exit code 0
    $ git commit -m Fix: exit code 0
--- a/a
+++ b/a
@@ -1,9 +1,9 @@
 line 1
-line 2
+first
 line 3
 theirs
 line 5
-line 6
+second
 line 7
 line 8
 line 9
""")
    listed = json.loads(owner("log --tasks --json -n 1"))
    assert listed["more"] and listed["tasks"][0] | {"started": 0, "ended": 0} == snapshot(
        {
            "id": "t2",
            "client": "mcp",
            "started": 0,
            "ended": 0,
            "state": "in_force",
            "changes": ["c2"],
            "lost": 0,
            "paths": ["a"],
            "commits": [],
            "commands": [],
        }
    )
    changes = json.loads(owner("log --json"))["changes"]
    assert [each["task"] for each in changes[-3:]] == ["t1", "t2", "t1"]
    (file,) = json.loads(owner("diff t1 --json"))["files"]
    assert (file["path"], file["added"], file["changes"]) == ("a", 2, ["c1", "c3"])
    edit(other, 20, "later")
    assert owner("diff t1 --before --only a") == with_lines(theirs=4)
    assert owner("diff t1 --after --only a") == with_lines(first=2, theirs=4, second=6)


def test_a_task_leaves_with_its_changes_and_its_id_is_not_used_again(connect, parts, root, wait):
    agent = connect("--sandbox", "off")

    def prune():
        with parts.journal.locked() as store:
            retention.prune(store)
            return store.database.execute("SELECT count(*) FROM task_commands").fetchone()[0]

    agent.ok("run_command", command=command_for(root, ""))
    agent.ok("workspace_info")
    agent.ok("run_command", command=command_for(root, ""))
    do(agent, "write a")
    wait(600)
    do(agent, "write b")
    parts.history.keep()
    wait(limits.JOURNAL_DAYS * 86_400 - 300)
    assert prune() == 1
    assert (grouped(parts), parts.tasks.find("t1").lost) == ({"t1": ["c2"]}, 1)
    preview = parts.history.preview(parts.history.naming("t1", UndoRequest()))
    assert [note.kind for note in preview.notes] == ["task.lost"]
    wait(600)
    assert prune() == 0 and grouped(parts) == {}
    do(agent, "write c")
    assert grouped(parts) == {"t2": ["c3"]}
    assert agent.refused_as("task.not_found", "undo_patch", change="t1")["newest"] == "t2"


@pytest.mark.parametrize("undone", ["c1", "t1"])
@pytest.mark.parametrize("goes_on", [True, False])
def test_what_it_tried_stays_undone_once_the_journal_has_dropped_that(
    agent, parts, root, wait, undone, goes_on
):
    do(agent, "write tried")
    wait(600)
    if undone == "t1":
        do(agent, "write also")
    agent.ok("undo_patch", change=undone)
    if goes_on:
        do(agent, "write kept")
    parts.history.keep()
    wait(limits.JOURNAL_DAYS * 86_400 - 300)
    with parts.journal.locked() as store:
        retention.prune(store)
    assert parts.tasks.find("t1").lost == 1 and "tried" not in parts.tasks.find("t1").names
    assert agent.call("undo_patch", change="t1").is_error != goes_on
    assert texts(root) == {} and states(parts)["t1"] == "undone"
    agent.refused("undo_patch", change="t1")


def test_older_changes_fall_into_tasks_by_server_and_time(parts):
    rows = [(0, "one", []), (60, "two", []), (120, "one", []), (180, "cli", [3]), (2000, "one", [])]
    summary = json.dumps({"kind": "change.write", "fields": {"names": "a"}})
    steps = dump_steps([Step("a", None, State("file", "digest"))])
    path = parts.workspace.state_dir / DATABASE
    with closing(open_database(path, formats.MIGRATIONS[:4])) as old:
        for at, server, undoes in rows:
            insert = "INSERT INTO changes VALUES (NULL, ?, ?, ?, 0, ?, ?, '[]', '[]', ?, 0)"
            old.execute(insert, (at, summary, at == 120, json.dumps(undoes), steps, server))
    assert grouped(parts) == {"t1": ["c1", "c3"], "t2": ["c2"], "t3": ["c5"]}
    assert states(parts) == {"t1": "partly_undone", "t2": "in_force", "t3": "in_force"}
    assert parts.journal.mark() == 5


# ── Taking one back ──


def test_it_is_one_change_that_leaves_another_servers_work_and_can_be_undone(
    connect, parts, owner, root
):
    write_tree(root, {"a": LINES, "old": "old"})
    one, other = connect(), connect()
    edit(one, 2, "first")
    edit(other, 10, "theirs")
    do(one, "write src/new, delete old, move a b")
    edit(one, 18, "second", "b")
    whole = tree(root)
    owner("keep")
    assert json.loads(owner("undo t1 --json"))["message"] == snapshot(
        "Undid t1 (c6, c5, c4, c3, c1): restored b, old; moved b to a; removed src/new, src/. This undo is change c7. Later edits were kept in b."
    )
    assert texts(root) == {"a": with_lines(theirs=10), "old": "old"}
    assert states(parts) == {"t1": "undone", "t2": "in_force"} and not parts.journal.find().task
    assert one.refused_as("undo.already_undone_by", "undo_patch", change="T1")["by"] == "c7"
    owner("undo c7")
    assert tree(root) == whole and states(parts) == {"t1": "in_force", "t2": "in_force"}


def test_its_commits_and_staging_go_with_it(agent, parts, root, environ):
    before = start(root, "a")
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(root, environ, *words)
    do(agent, "append a, write b")
    agent.ok("run_command", command="git add a", then=["git commit -m Fix", "git add b"])
    agent.ok("workspace_info")
    agent.ok("undo_patch", change="t1")
    assert (
        git(root, environ, "log", "--format=%s") + git(root, environ, "status", "-s") == "Start\n"
    )
    assert tree(root)["a"] == before["a"] and states(parts)["t1"] == "undone"
    agent.ok("undo_patch", change="t2")
    assert git(root, environ, "log", "--format=%s") == "Fix\nStart\n"
    assert git(root, environ, "status", "-s") == "A  b\n" and states(parts)["t1"] == "in_force"


def test_one_whose_commit_must_stay_still_names_its_files(agent, parts, root, environ):
    git(root, environ, "init")
    do(agent, "write a")
    agent.ok("run_command", command="git add a", then=["git commit -m Fix"])
    git(root, environ, "commit", "--allow-empty", "-m", "Mine")
    agent.ok("workspace_info")
    agent.ok("undo_patch", change="t1")
    task = parts.tasks.find("t1")
    assert (task.state, task.names, len(task.commits)) == ("partly_undone", ["a"], 1)


def test_edits_that_went_with_their_refused_command_do_not_come_back(agent, parts, root):
    edits = [{"path": "x", "search": "", "replace": "1"}]
    agent.refused("run_command", command="nosuch", edits=edits)
    do(agent, "write a")
    assert (parts.tasks.find("t1").names, states(parts)) == (["a"], {"t1": "in_force"})
    agent.ok("undo_patch", change="t1")
    assert texts(root) == {}


@pytest.mark.parametrize("and_later", [False, True])
def test_one_that_is_undone_names_the_undo_that_ended_it(agent, owner, and_later):
    do(agent, "write a, write b")
    owner("undo c2")
    owner("undo t1")
    told = agent.refused_as(
        "undo.already_undone_by", "undo_patch", change="t1", and_later=and_later
    )
    assert (told["id"], told["by"]) == ("t1", "c4")


def test_an_overlap_names_the_other_task_and_changes_nothing(connect, root):
    write_tree(root, {"a": LINES})
    one, other = connect(), connect()
    edit(one, 2, "first")
    do(one, "write b")
    other.ok("patch_file", path="a", search="first", replace="theirs")
    whole = tree(root)
    assert one.refused("undo_patch", change="t1") == snapshot("""\
Cannot undo c1: a has been changed since, in the same place (line 2). Nothing was changed. It was touched by c3 (t2), which can be undone first, or along with it by and_later. only takes back another of its files.
Now:
2|theirs
Before c1:
line 2\
""")
    assert tree(root) == whole
    one.ok("undo_patch", change="t1", only="b")
    assert texts(root).keys() == {"a"}
    one.ok("undo_patch", change="t1", and_later=True)
    assert texts(root) == {"a": LINES}


def test_a_task_that_holds_undos_brings_back_only_what_it_took_from_others(agent, parts, root):
    do(agent, "write earlier")
    agent.ok("workspace_info")
    do(agent, "write tried")
    agent.ok("undo_patch")
    agent.ok("undo_patch")
    do(agent, "write kept")
    assert parts.tasks.find("t2").names == ["earlier", "kept"]
    agent.ok("workspace_info")
    agent.ok("undo_patch", change="t2")
    assert texts(root).keys() == {"earlier"}
    assert states(parts) == {"t1": "in_force", "t2": "undone", "t3": "in_force"}
    agent.ok("undo_patch", change="t3")
    assert texts(root).keys() == {"kept"}
    assert states(parts) == {"t1": "undone", "t2": "in_force", "t3": "undone"}


def test_a_model_takes_back_the_task_that_it_is_in(agent, parts, root):
    before = start(root, "a")
    do(agent, "append a, write b")
    agent.ok("undo_patch", change="t1")
    assert tree(root) == before and states(parts) == {"t1": "undone"}
    do(agent, "write c")
    agent.ok("undo_patch", change="t1")
    assert tree(root) == before


@pytest.mark.parametrize("line", ["undo c1", "undo c1 --only a", "undo --all --only a", "keep a"])
def test_one_that_is_partly_undone_or_kept_is_taken_back_whole(agent, parts, owner, root, line):
    before = start(root, "a b")
    agent.ok("patch_file", edits=[{"path": n, "search": "first", "replace": "new"} for n in "ab"])
    do(agent, "write c")
    owner(line)
    assert states(parts) == {"t1": "in_force" if "keep" in line else "partly_undone"}
    owner("undo t1")
    assert tree(root) == before and states(parts) == {"t1": "undone"}


def test_an_undo_that_spans_two_tasks_stays_when_one_is_taken_back(agent, parts, owner, root):
    do(agent, "write a, write b")
    agent.ok("workspace_info")
    do(agent, "write c")
    owner("undo c2 --and-later")
    owner("undo t1")
    assert texts(root) == {} and states(parts) == {"t1": "undone", "t2": "undone"}


class Work:
    """Two servers and the owner at random. Each change leaves a mark of its own in a file."""

    def __init__(self, agents, parts, root, seed):
        self.agents, self.parts, self.root, self.dice = agents, parts, root, random.Random(seed)
        self.serial, self.marks, self.owners, self.undone_tasks = 0, {}, set(), 0

    def found(self):
        return set(re.findall(r"<\d+>", "".join(texts(self.root).values())))

    def some_place(self):
        name = self.dice.choice(sorted(texts(self.root)))
        return name, self.dice.choice(texts(self.root)[name].splitlines(keepends=True))

    def change(self, agent, mark):
        name, line = self.some_place()
        calls = [
            ("patch_file", {"path": name, "search": line, "replace": f"{line[:-1]} {mark}\n"}),
            ("write_file", {"path": f"new/n{self.serial}", "content": f"{mark}\n"}),
            ("move_or_rename_file", {"source": name, "destination": f"moved/m{self.serial}"}),
        ]
        ((tool, arguments),) = self.dice.choices(calls, [4, 1, 1])
        agent.ok(tool, **arguments)
        if mark in self.found():
            self.marks[mark] = self.parts.journal.find().number

    def save(self, agent, mark):
        name, line = self.some_place()
        text = texts(self.root)[name].replace(line, f"{line[:-1]} {mark}\n", 1)
        write_tree(self.root, {name: text})
        self.owners.add(mark)

    def start_task(self, agent, mark):
        self.parts.history.keep() if self.serial % 3 == 0 else agent.ok("workspace_info")

    def take_back(self, agent, id, *, and_later=False):
        before, newest = tree(self.root), self.parts.journal.mark()
        if self.dice.random() < 0.5:
            reply = agent.call("undo_patch", change=id, and_later=and_later)
            assert "internal error" not in reply.text
            is_done = not reply.is_error
        else:
            request = UndoRequest(by_owner=True, and_later=and_later)
            try:
                is_done = bool(self.parts.history.take_back(self.parts.history.naming(id, request)))
            except Refusal:
                is_done = False
        assert self.parts.journal.mark() == newest + is_done
        assert is_done or tree(self.root) == before
        return is_done

    def undo_change(self, agent, mark):
        change = self.dice.choice(self.parts.journal.recent(4))
        self.take_back(agent, change.id, and_later=self.dice.random() < 0.2)

    def undo_task(self, agent, mark):
        task, before, marks = (
            self.dice.choice(self.parts.tasks.recent(3)),
            tree(self.root),
            self.found(),
        )
        if not self.take_back(agent, task.id):
            return
        self.undone_tasks += 1
        numbers = {change.number for change in task.changes}
        own = {mark for mark, number in self.marks.items() if number in numbers}
        assert not own & self.found()
        if not any(change.is_undo for change in task.changes):
            assert self.found() == marks - own
        if self.dice.random() < 0.4 and tree(self.root) != before:
            assert self.take_back(agent, self.parts.journal.find().id)
            assert tree(self.root) == before

    def step(self):
        self.serial += 1
        actions = [self.change, self.save, self.start_task, self.undo_change, self.undo_task]
        (action,) = self.dice.choices(actions, [8, 1, 2, 2, 3]) if self.marks else [self.change]
        action(self.dice.choice(self.agents), f"<{self.serial}>")
        in_force = {each.number for each in self.parts.journal.recent(999) if not each.undone}
        assert self.found() == self.owners | {m for m, n in self.marks.items() if n in in_force}


@pytest.mark.parametrize("seed", harness.seeds(SEEDS))
def test_undoing_tasks_at_random_takes_their_work_and_no_other(connect, parts, root, seed):
    write_tree(root, {name: "".join(f"{name} {n};\n" for n in range(60)) for name in "abc"})
    work = Work([connect("--sandbox", "off") for _ in range(2)], parts, root, seed)
    while work.serial < 50 or not work.undone_tasks:
        work.step()


def test_its_files_are_those_of_its_review(agent, parts, root):
    write_tree(root, {name: name for name in ("a", "b", "c", "same", "dir/d", "dir/e")})
    agent.ok("write_file", path="scratch/note", content="note")
    agent.ok("write_file", path="draft", content="draft")
    agent.ok("delete_file", path="scratch/note")
    agent.ok("write_file", path="scratch/kept", content="kept")
    for old, new in (("a", "moved"), ("draft", "final"), ("dir", "lib"), ("c", "doomed")):
        agent.ok("move_or_rename_file", source=old, destination=new)
    agent.ok("delete_file", path="doomed")
    agent.ok("patch_file", path="lib/d", search="dir", replace="lib")
    agent.ok("patch_file", path="same", search="same", replace="other")
    agent.ok("patch_file", path="same", search="other", replace="same")
    run(agent, root, "os.rename('b', 'renamed')")
    task = parts.tasks.find("t1")
    reviewed = [file.name for file in parts.history.of_task(task).files]
    assert reviewed == ["c", "final", "lib", "lib/d", "moved", "renamed", "scratch/kept"]
    assert sorted(task.names) == reviewed
