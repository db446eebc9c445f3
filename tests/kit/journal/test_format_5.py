"""From format 5 on, a change holds what it did to git."""

from contextlib import closing

from coding_kit.base.messages import Message
from coding_kit.base.stores import open_database
from coding_kit.journal import formats
from coding_kit.journal.changes import NewChange, State, Step, dump_steps
from coding_kit.journal.connection import DATABASE
from coding_kit.journal.git_changes import Commit, GitChange
from coding_kit.journal.store import Store


def test_a_journal_of_format_4_opens_whole_and_takes_a_commit(tmp_path):
    steps = [Step("a.txt", None, State("file", "digest", 0o644))]
    summary = '{"kind": "change.run", "fields": {"command": "make"}, "text": "run make"}'
    with closing(open_database(tmp_path / DATABASE, formats.MIGRATIONS[:4])) as old:
        insert = "INSERT INTO changes VALUES (1, 7, ?, 0, 0, '[]', ?, '[]', '[]', 'one', 0)"
        old.execute(insert, (summary, dump_steps(steps)))
    index, commits = {"说\udcff": ["", "100644 b 0"]}, [Commit("b", "Fix")]
    git = GitChange(".", {"refs/heads/main": "a"}, {"refs/heads/main": "b"}, index, commits, [])
    with closing(Store(tmp_path)) as store, store.locked():
        with store.writing():
            store.add(NewChange(Message("change.run", command="git commit"), [], git=[git]))
        new, earlier = store.changes()
    assert (earlier.command, earlier.steps, earlier.server) == ("make", steps, "one")
    assert (earlier.git, earlier.commits) == ([], [])
    assert (new.git[0].index, new.git[0].after) == (index, git.after)
    assert [(commit.id, commit.subject) for commit in new.commits] == [("b", "Fix")]
