"""What a command changes is listed, recorded as one change, and taken back."""

import asyncio
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

import mcp_coding_agent
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.commands import snapshot
from coding_kit.journal.contents import Contents
from coding_kit.server.call import Call
from coding_kit.undo import UndoRequest
from coding_kit.workspace import stamps
from tests import harness
from tests.command_support import change_in, script, started
from tests.harness import linux_only, need, posix_only, until, write_tree
from tests.kit.journal.support import command_for, finish, paused_job, recorded, run, sparse, tree

TICK_NS = 20_000_000


def test_a_formatters_work_is_one_change_that_undo_takes_back(agent, root):
    need("ruff")
    write_tree(root, {"a.py": "a=1\r\n", "src/b.py": "b=( 2 )\n", "fine.py": "c = 3\n"})
    before = tree(root)
    reply = agent.ok("run_command", command="ruff format --no-cache .")
    assert reply.endswith("[change c1: changed a.py, src/b.py]")
    (tool,) = (tool for tool in agent.tools() if tool.name == "run_command")
    assert "editor's save" in tool.description
    assert tree(root) != before
    agent.ok("undo_patch")
    assert tree(root) == before


def test_a_command_that_changes_nothing_adds_nothing_to_its_reply_or_the_journal(agent, root):
    write_tree(root, {"a.py": "a\n", "test_a.py": "def test_a(): pass\n"})
    assert "hange" not in agent.ok("run_command", command="pytest -q")
    reply = run(
        agent,
        root,
        "os.utime('a.py'); Path('a.py').write_bytes(b'a\\n')\n"
        "os.makedirs('report/a'); Path('report/CACHEDIR.TAG').touch()",
    )
    assert "hange" not in reply
    agent.refused_as("journal.empty", "undo_patch")


@posix_only
def test_files_folders_links_and_modes_all_come_back(agent, root):
    write_tree(root, {name: name for name in ("a", "b", "c", "x.sh", "d/e/f", "g/h", "i/j")})
    (root / "empty").mkdir(0o700)
    (root / "link").symlink_to("a")
    (root / "b").chmod(0o600)
    before = tree(root)
    reply = run(
        agent,
        root,
        """
os.remove('b'); shutil.rmtree('d'); os.rmdir('empty'); os.chmod('x.sh', 0o755)
os.remove('link'); os.symlink('/nowhere', 'link'); os.link('a', 'hard')
os.remove('c'); os.makedirs('c/inner'); Path('c/inner/new').touch()
shutil.rmtree('g'); os.symlink('i', 'g'); os.chmod('i', 0o700); os.mkdir('bare')
Path(os.fsdecode(b'new\\nline')).touch()
""",
    )
    assert "changed i/, link, x.sh; " in reply
    assert "created bare/, c/inner/new, g, hard, new\\x0aline; " in reply
    assert "deleted b, c, d/e/f, empty/, g/h" in reply
    after = tree(root)
    undo = agent.ok("undo_patch")
    assert tree(root) == before
    agent.ok("undo_patch", change=change_in(undo))
    assert tree(root) == after


def test_a_failed_or_stopped_command_is_recorded_too(agent, root):
    job = paused_job(agent, root, "Path('half').touch(); pause()")
    agent.ok("undo_patch", change=change_in(agent.ok("stop_command", job=job)))
    assert tree(root) == {}


def test_a_long_list_of_changes_is_cut(agent, root):
    reply = run(agent, root, "for n in range(300): Path(f'file{n}.txt').touch()")
    assert "more]" in reply
    assert len(reply) < 700


def test_the_users_edits_between_commands_are_not_the_commands(agent, root):
    write_tree(root, {"a": "1", "b": "1"})
    run(agent, root, "")
    write_tree(root, {"a": "2", "b": "2", "c": "2"})
    assert "[change c1: changed a]" in run(agent, root, "Path('a').write_text('3')")
    agent.ok("undo_patch")
    assert [(root / name).read_text() for name in "abc"] == ["2", "2", "2"]


@pytest.fixture
def parts(root, environ):
    workspace = harness.open_parts(root, environ)
    yield workspace
    asyncio.run(workspace.close())


def let_the_clock_tick():
    then = time.time_ns() + TICK_NS
    until(lambda: time.time_ns() > then)


def test_a_change_within_one_tick_of_the_clock_is_seen(parts, root, monkeypatch):
    monkeypatch.setattr(stamps, "FINE_TICK_NS", 10**12)
    for module in (stamps, snapshot):
        monkeypatch.setattr(module, "stamp", lambda status: (status.st_size, 0, 0, status.st_ino))
    write_tree(root, {"a": "1"})
    assert "changed a" in recorded(
        parts,
        lambda: write_tree(root, {"a": "2"}),
    )


@posix_only
def test_a_change_that_puts_the_time_back_is_seen(agent, root):
    write_tree(root, {"a": "1"})
    source = "s = os.stat('a'); Path('a').write_text('2'); os.utime('a', ns=(0, s.st_mtime_ns))"
    assert "changed a" in run(agent, root, source)


def test_a_new_ignore_rule_does_not_pass_for_a_deletion(agent, root):
    write_tree(root, {"docs/a": "1", "docs/b": "1"})
    before = tree(root)
    reply = run(
        agent, root, "Path('.gitignore').write_text('docs'); Path('docs/a').write_text('2')"
    )
    assert "[change c1: changed docs/a; created .gitignore]" in reply
    agent.ok("undo_patch")
    assert tree(root) == before


def test_undo_never_removes_what_only_stopped_being_ignored(agent, root):
    write_tree(root, {".gitignore": "data/\n*.db\n", "data/deep/a": "1", "app.db": "1"})
    before = tree(root)
    assert "[change c1: deleted .gitignore]" in run(agent, root, "os.remove('.gitignore')")
    agent.ok("undo_patch")
    assert tree(root) == before


def test_a_moved_ignored_folder_is_put_back(agent, root):
    write_tree(root, {".gitignore": "data/\n", "data/a": "only copy", "b": "kept"})
    before = tree(root)
    reply = run(agent, root, "os.rename('data', 'old'); os.rename('b', 'c')")
    assert "[change c1: moved b to c, data/ to old/]" in reply
    agent.ok("undo_patch")
    assert tree(root) == before


def test_the_reply_names_what_cannot_be_restored_and_the_rest_still_is(connect, root):
    write_tree(root, {".gitignore": "*.db\nout/\n", "a.db": "1", "out/a": "1", "a": "1"})
    for name in ("big", "idle"):
        sparse(root / name, limits.SNAPSHOT_FILE_BYTES + 1)
    agent = connect("--sandbox", "off")
    source = "for n in ('a.db', 'a', 'big'): Path(n).write_text('22')\n"
    reply = run(agent, root, source + "shutil.rmtree('out')")
    assert "[change c1: changed a, a.db; deleted out/a]" in reply
    assert "cannot restore: big (too big to keep)]" in reply
    assert "Not restored, since no copy was kept: big." in agent.ok("undo_patch")
    assert [(root / name).read_text() for name in ("a", "a.db", "out/a")] == ["1", "1", "1"]


@linux_only
def test_a_hidden_file_that_no_command_can_reach_is_never_stored(connect, root, environ):
    need("bwrap")
    write_tree(root, {".env": "TOKEN=first-secret", "a": "plain-text"})
    run(connect("--sandbox", "bubblewrap"), root, "os.remove('a')")
    stored = b"".join(map(Path.read_bytes, Path(environ["MCP_STATE_DIR"]).rglob("*.db*")))
    assert b"plain-text" in stored and b"-secret" not in stored


def test_a_hidden_file_that_a_command_can_reach_is_kept_for_the_owner(connect, parts, root):
    write_tree(root, {".env": "TOKEN=first-secret"})
    agent = connect("--sandbox", "off")
    reply = run(agent, root, "Path('.env').write_text('TOKEN=next-secret')")
    refusal = agent.refused("undo_patch")
    assert "changed .env" in reply and "`mcp-coding-agent undo c1`" in refusal
    assert "-secret" not in reply + refusal + str([*parts.journal.differences("c1")])
    parts.history.take_back(UndoRequest(by_owner=True))
    assert (root / ".env").read_text() == "TOKEN=first-secret"


def test_a_new_never_written_folder_is_taken_back_only_by_the_owner(parts, root):
    assert "created .idea/a" in recorded(parts, lambda: write_tree(root, {".idea/a": "1"}))
    with pytest.raises(Refusal, match="never written"):
        parts.history.undo()
    parts.history.take_back(UndoRequest(by_owner=True))
    assert tree(root) == {}


@linux_only
def test_a_secret_added_between_commands_is_masked_from_the_next(connect, root):
    need("bwrap")
    write_tree(root, {"deep/er/a": "1"})
    agent = connect("--sandbox", "bubblewrap")
    until(lambda: stamps.settled_stamp((root / "deep/er").stat(), time.time_ns()))
    run(agent, root, "")
    write_tree(root, {"deep/er/.env": "TOKEN=canary", "deep/er/a": "plain"})
    source = "for n in ('a', '.env'): print(Path('deep/er', n).read_text())"
    reply = agent.ok("run_command", command=command_for(root, source))
    assert "plain" in reply
    assert "canary" not in reply


def test_a_folder_with_too_many_files_is_named_and_the_rest_is_kept(connect, root, monkeypatch):
    monkeypatch.setattr(limits, "SNAPSHOT_FILES", 5)
    write_tree(root, {"a": "1", **{f"many/{n}": "1" for n in range(9)}})
    agent = connect("--sandbox", "off")
    assert "writable by commands at this sandbox level: many" in run(agent, root, "")
    reply = run(agent, root, "os.remove('a'); shutil.rmtree('many')")
    assert "[change c1: deleted a]" in reply and "restore: many/ (too many files)" in reply


def test_past_the_total_size_source_and_small_files_are_the_ones_kept(parts, root, monkeypatch):
    monkeypatch.setattr(limits, "SNAPSHOT_BYTES", 1_000)
    write_tree(root, {".gitignore": "*.db", "a.db": "x" * 990, "b.db": "y" * 20, "c": "z" * 2_000})
    notes = recorded(parts, lambda: [(root / name).unlink() for name in ("a.db", "b.db", "c")])
    assert "change c1: deleted b.db, c\n" in notes and "a.db (too big to keep)" in notes


def test_a_full_state_folder_refuses_a_command_or_has_it_recorded_at_a_later_call(
    agent, root, monkeypatch
):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    harness.need("git")
    job = paused_job(agent, root, "pause(); Path('a').write_text('1')")
    with monkeypatch.context() as patch:
        patch.setattr(Contents, "add_loose", full)
        reply = finish(agent, root, job)
        assert "not recorded yet; each call tries again" in reply
        assert "disk is full" in reply
        command = command_for(root, "os.remove('a')")
        assert "disk is full" in agent.refused("run_command", command=command)
        assert agent.ok("run_command", command="git --version").startswith("exit code 0")
    assert "is recorded now: change c1: created a" in agent.ok("read_file", path="a")
    assert "deleted a" in agent.ok("run_command", command=command)
    agent.ok("undo_patch")
    assert (root / "a").read_text() == "1"


def test_undo_works_after_the_state_folder_was_cleared(connect, root, environ, monkeypatch):
    monkeypatch.setattr(stamps, "FINE_TICK_NS", 0)
    write_tree(root, {"a": "1"})
    agent = connect("--sandbox", "off")
    run(agent, root, "")
    os.rename(environ["MCP_STATE_DIR"], root.parent / "cleared")
    run(agent, root, "os.remove('a')")
    agent.ok("undo_patch")
    assert (root / "a").read_text() == "1"


def test_a_new_server_reads_only_the_files_that_changed(parts, root, environ, monkeypatch):
    write_tree(root, {"a b": "1", "c": "1"})
    until(lambda: stamps.settled_stamp((root / "c").stat(), time.time_ns()))
    recorded(parts, lambda: None)
    write_tree(root, {"c": "2"})
    read, original = set(), snapshot.Cursor.read
    monkeypatch.setattr(snapshot.Cursor, "read", lambda *call: read.add(call[1]) or original(*call))
    with closing((second := harness.open_parts(root, environ)).journal):
        assert "deleted a b" in recorded(second, (root / "a b").unlink)
    assert read == {"c"}
    parts.history.undo()
    assert (root / "a b").read_text() == "1"


def test_gits_inspecting_subcommands_take_no_snapshot(agent, parts, root, environ):
    write_tree(root, {"a": "1"})
    harness.git(root, environ, "init")
    assert agent.ok("run_command", command="git status").startswith("exit code 0")
    assert not parts.journal.held_digests()
    agent.ok("run_command", command="git add a")
    assert parts.journal.held_digests()


def test_a_jobs_change_is_undone_only_by_name(agent, root):
    reply = finish(agent, root, paused_job(agent, root, "pause(); Path('a').touch()"))
    assert "only by its id" in reply
    assert change_in(reply) in agent.refused("undo_patch")
    agent.ok("undo_patch", change=change_in(reply))
    assert tree(root) == {}


def test_tool_edits_during_a_job_stay_their_own_changes(agent, root):
    write_tree(root, {".gitignore": "*.log", "a": "1", "b": "1", "c": "1", "d/e": "1", "x.log": ""})
    write_tree(root, {"y.log": "1", "z.log": "1"})
    os.utime(root / "z.log", (1e9, 1e9))
    job = paused_job(agent, root, "pause(); Path('a').write_text('job')")
    agent.ok("patch_file", path="b", search="1", replace="tool")
    agent.ok("write_file", path="new/file", content="tool")
    agent.ok("write_file", path="x.log", content="tool", mode="append")
    agent.ok("delete_file", path="c")
    agent.ok("delete_file", path="y.log")
    agent.ok("move_or_rename_file", source="d", destination="moved/d")
    agent.ok("move_or_rename_file", source="z.log", destination="z.txt")
    expected = tree(root)
    reply = finish(agent, root, job)
    assert "[change c8: changed a]" in reply
    assert "cannot restore" not in reply
    agent.ok("undo_patch", change="c8")
    assert tree(root) == expected


def test_a_file_that_a_job_and_a_tool_change_in_turn_unwinds_in_turn(agent, root):
    write_tree(root, {"a": "user"})
    append = "with open('a', 'a') as file: file.write(' job')\n"
    job = paused_job(agent, root, f"{append}pause()\n{append}")
    agent.ok("write_file", path="a", content=" tool", mode="append")
    reply = finish(agent, root, job)
    assert "[change c2: changed a]\n[change c3: changed a]" in reply
    agent.refused("undo_patch", change="c2")
    for change, left in (("c3", "user job tool"), ("c1", "user job"), ("c2", "user")):
        agent.ok("undo_patch", change=change)
        assert (root / "a").read_text() == left


def test_two_commands_at_once_record_each_change_once(agent, root):
    job = paused_job(agent, root, "Path('early').touch(); pause(); Path('late').touch()")
    reply = run(agent, root, "Path('other').touch()")
    assert "[change c1: created other]" in reply
    assert f"[A change by {job} during the run cannot be told apart" in reply
    assert "[change c2: created early, late]" in finish(agent, root, job)


def test_another_servers_command_is_not_recorded_twice(connect, root):
    one, other = connect(), connect()
    job = paused_job(one, root, "pause(); Path('mine').touch()")
    run(other, root, "Path('theirs').touch()")
    assert "[change c2: created mine]" in finish(one, root, job)


def test_closing_the_folder_ends_a_call_in_flight_and_records_it(parts, root):
    source = "import time; open('started', 'w').close(); time.sleep(600)"

    def call():
        return mcp_coding_agent.run_command(parts, Call(), None, script(root, source))

    async def close_during_a_call():
        running = asyncio.create_task(call())
        await asyncio.to_thread(started, root)
        await parts.commands.close()
        with pytest.raises(Refusal, match="closing"):
            await call()
        return await running

    reply = asyncio.run(close_during_a_call())
    assert "(stopped because the server closed this folder)" in reply
    assert "[change c1: created started]" in reply


def test_a_write_through_a_hard_link_elsewhere_is_seen(parts, root):
    write_tree(root, {"a": "1"})
    other = root.parent / "other"
    recorded(parts, lambda: None)
    assert "changed a" in recorded(
        parts, lambda: (os.link(root / "a", other), other.write_text("22"))
    )
    other.write_text("333")
    assert recorded(parts, lambda: None) == ""


@posix_only
@pytest.mark.parametrize("stamps_trusted", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_undo_gives_the_tree_from_before_any_command(
    parts, root, monkeypatch, seed, stamps_trusted
):
    monkeypatch.setattr(stamps, "FINE_TICK_NS", TICK_NS if stamps_trusted else 10**12)
    dice, undone = random.Random(seed), 0

    def place():
        path = root.joinpath(*dice.choices("abc", k=dice.randint(1, 3)))
        return path if path.parent.resolve() == path.parent else root / "a"

    def clear(path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(True)

    def damage():
        for _ in range(dice.choice([0, 1, 1, 2, 8])):
            path = place()
            actions = [
                lambda path: (clear(path), path.write_text(dice.choice("123"))),
                lambda path: path.mkdir(parents=True),
                lambda path: path.symlink_to(dice.choice(["nowhere", "gone"])),
                lambda path: path.rename(place()),
                lambda path: path.chmod(dice.choice([0o700, 0o755])),
                clear,
            ]
            with suppress(OSError):
                dice.choice(actions)(path)

    for _ in range(30):
        damage()
        if stamps_trusted:
            let_the_clock_tick()
        before = tree(root)
        notes = recorded(parts, damage)
        assert bool(notes) == (tree(root) != before)
        if notes:
            parts.history.undo()
            undone += 1
            assert tree(root) == before
    assert undone > 3
