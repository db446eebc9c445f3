"""The English that journals held up to format 3 becomes kinds and fields, and reads the same."""

import json

import pytest

from coding_kit.base.messages import Message
from coding_kit.base.stores import open_database
from coding_kit.commands.recording import Recording
from coding_kit.journal import formats, store
from coding_kit.journal.changes import Step, dump_steps
from coding_kit.journal.connection import DATABASE


@pytest.fixture
def migrated(tmp_path):
    """`migrated(statement, values)` writes a row in format 3, and opens the journal."""

    def write(statement, *values):
        old = open_database(tmp_path / DATABASE, formats.MIGRATIONS[:3])
        old.execute(statement, values)
        old.close()
        opened.append(new := store.Store(tmp_path))
        return new

    opened = []
    yield write
    opened[0].close()


def change_of(migrated, summary="run x", notices=()):
    insert = "INSERT INTO changes VALUES (1, 0, ?, 0, 0, '[]', '[]', '[]', ?, '', 0)"
    new = migrated(insert, summary, json.dumps(notices))
    with new.locked():
        return new.changes()[0]


@pytest.mark.parametrize(
    ("english", "kind", "chinese"),
    [
        ("run make run to {x}", "change.run", "运行 make run to {x}"),
        ("patch a.py, b.py", "change.patch", "修改 a.py、b.py"),
        ("create a, b, c and 1,200 more", "change.create", "创建 a、b、c 及另外 1,200 项"),
        ("undo c3, c2", "change.undo", "撤销 c3, c2"),
        ("undo 12 changes", "change.undo", "撤销 12 项更改"),
        ("undo c7 (undo c6 (run a (b)))", "change.undo", "撤销 c7（撤销 c6（运行 a (b)））"),
        ("undo part of c5 (move x to y)", "change.undo", "撤销 c5（将 x 移到 y）的一部分"),
        ("append to log", "change.append", "追加到 log"),
        ("move a to b", "change.move", "将 a 移到 b"),
        ("rename Cart.total to sum", "change.rename", "将 Cart.total 重命名为 sum"),
        ("make room in the journal", "change.make_room", "为更改记录腾出空间"),
        ("move a-name-that-was-cut…", "common.verbatim", "move a-name-that-was-cut…"),
    ],
)
def test_a_summary(migrated, english, kind, chinese):
    summary = change_of(migrated, english).summary
    assert (summary.kind, str(summary), summary.worded("zh-CN")) == (kind, english, chinese)


@pytest.mark.parametrize("name", ["how to cook.txt", "a, b.txt"])
def test_a_summary_whose_names_are_ambiguous_stays_whole(migrated, name):
    insert = "INSERT INTO changes VALUES (1, 0, ?, 0, 0, '[]', ?, '[]', '[]', '', 0)"
    new = migrated(insert, f"move {name} to b", dump_steps([Step(name, moved_to="b")]))
    with new.locked():
        assert new.changes()[0].summary.worded("zh-CN") == f"move {name} to b"


def test_notices(migrated):
    old = [
        {"kind": "taken_back", "names": [".envrc (created)"], "detail": ".envrc"},
        {"kind": "lost", "names": ["a (changed)"], "detail": "too big to keep"},
        {"kind": "git", "names": [], "detail": "commit on main: 1a2b {x}"},
        {"kind": "output", "names": ["build/"], "detail": "built"},
    ]
    taken_back, lost, git, output = change_of(migrated, notices=old).notices
    assert (taken_back.names, taken_back.value) == ([".envrc"], ".envrc")
    assert taken_back.text.endswith(": .envrc (created)")
    assert (lost.names, lost.detail) == (["a (changed)"], Message("unkept.too_big"))
    assert (git.text, output.value) == ("Git: commit on main: 1a2b {x}", "built")


@pytest.mark.parametrize(
    ("kind", "english", "becomes"),
    [
        ("lost", "unreadable", "unkept.unreadable"),
        ("lost", "the rest of its database was not kept", "unkept.database"),
        ("git", "in ../api, switched from main to no branch", "refs.elsewhere"),
        ("git", "commit on main: 1a2b v1 was created at last", "refs.commit"),
        ("git", "main was moved from 1a2b to 3c4d", "refs.moved"),
        ("warning", "a.py has a syntax error", "common.verbatim"),
    ],
)
def test_a_notices_detail(migrated, kind, english, becomes):
    old = {"kind": kind, "names": [], "detail": english}
    (notice,) = change_of(migrated, notices=[old]).notices
    assert (notice.detail.kind, str(notice.detail)) == (becomes, english)
    assert (notice.detail.worded("zh-CN") == english) == (kind == "warning")


def test_a_summary_with_a_damaged_byte_stops_nothing(migrated):
    insert = (
        "INSERT INTO changes VALUES (1, 0, CAST(? AS TEXT), 0, 0, '[]', '[]', '[]', '[]', '', 0)"
    )
    new = migrated(insert, b"run \xff")
    with new.locked():
        assert new.changes()[0].command == "\ufffd"


def test_a_running_commands_record(migrated):
    created = {"kind": "file", "digest": "d", "mode": 420, "owner": [0, 0], "attributes": {}}
    step = {"name": "a", "before": None, "after": created, "moved_to": "", "noticed": [0, 1.5]}
    stored = {"job": "j1", "summary": "run x", "background": True, "seconds": 1800, "masked": []}
    stored |= {"key": "k", "started": 1.0, "steps": {"a": [step]}, "others": []}
    stored["notices"] = [{"kind": "protected", "names": [".envrc (created)"], "detail": ""}]
    new = migrated("INSERT INTO commands VALUES ('k', ?, 'd')", json.dumps(stored))
    with new.locked():
        recording = Recording.load(new.snapshots.commands()["k"])
    assert (recording.command, recording.digests()) == ("x", {"d"})
    assert recording.notices[0].names == [".envrc"]
    assert Recording.load(recording.dump()).changes() == recording.changes()


def test_why_a_folder_is_not_watched(migrated):
    unwatched = {"too many files": "too many files"}
    new = migrated("INSERT INTO snapshot_info VALUES ('v', 0, 0, 0, ?)", json.dumps(unwatched))
    with new.locked():
        assert json.loads(new.snapshots.info().unwatched) == {"too many files": "too_many"}
