"""The scan for secrets that comes before every commit."""

import sqlite3
from contextlib import closing

import pytest

from tests import harness
from tests.apps.delegate.support import AWS_KEY, session_of
from tests.wine import needs_links

GITHUB_TOKEN = "ghp_" + "a1B2c3" * 6
SLACK_TOKEN = "xoxb-" + "123456789-abcDEF123456"
HEADER = "-----BEGIN " + "PRIVATE KEY-----"


def writing(files):
    return "RUN: " + "; ".join(f"write({name!r}, {data!r})" for name, data in files.items())


def test_a_secret_blocks_the_commit_until_a_later_turn_takes_it_out(delegate, project):
    code = writing({"ok.py": "fine\n", "conf.py": f"a = 1\nkey = '{AWS_KEY}'\n"})
    reply = delegate.refused("agy_execute", plan=f"Use {AWS_KEY} {code}")
    session = session_of(reply)
    assert reply.startswith("Nothing was committed. The scan found conf.py:2 (AWS access key)")
    assert str(project.worktree(session)) in reply and "heard Use [redacted]" in reply
    assert AWS_KEY not in reply + project.stored()
    assert project.changed_on(session) == []
    assert project.git("status", "-s", cwd=project.worktree(session)) == "?? conf.py\n?? ok.py"
    assert f"{session} execute: blocked" in delegate.ok("agy_list_sessions")

    unmended = delegate.refused("agy_execute", plan="RUN: write('b.py')", session_id=session)
    assert "conf.py:2" in unmended
    delegate.ok("agy_execute", plan=f"Drop {AWS_KEY}\nRUN: write('conf.py')", session_id=session)
    assert project.changed_on(session) == ["b.py", "conf.py", "ok.py"]
    assert AWS_KEY not in project.stored()


@needs_links
def test_each_kind_of_secret_is_named_by_file_and_line_and_never_by_value(serve, project, environ):
    environ["MY_KEY"] = "an-odd-shape-of-key"
    files = {
        "a": f"\n\n{GITHUB_TOKEN}\n",
        "b": f"x\r\n{SLACK_TOKEN}\r\n",
        "c": f"{HEADER}\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n",
        "d/.env.local": "A=b\n",
        "e": "export DB_PASSWORD=s3cr3tpassw0rd\n",
        "f": f"\n{AWS_KEY}".encode("utf-16"),
        "g": b"\0\1" + AWS_KEY.encode("utf-16-le"),
        "h": "\nan-odd-shape-of-key\n",
    }
    plan = f"{writing(files)}; os.symlink({AWS_KEY!r}, 'i'); write({AWS_KEY!r})"
    reply = serve(config='[delegate]\nenv = ["MY_KEY"]').refused("agy_execute", plan=plan)
    for hit in (
        "a:3 (GitHub token)",
        "b:2 (Slack token)",
        "c:1 (private key)",
        "d/.env.local (a name",
        "e:1 (secret-looking",
        "f:2 (AWS",
        "g (AWS",
        "h:2 (the value of a variable",
        "i:1 (AWS",
        "[redacted] (a secret in its name)",
    ):
        assert hit in reply
    for value in (GITHUB_TOKEN, SLACK_TOKEN, AWS_KEY, "MIIE", "s3cr3t", "odd-shape"):
        assert value not in reply


def test_examples_ignored_files_and_made_up_passwords_do_not_block(delegate, project):
    files = {
        ".env.example": "API_KEY=your-key-123\nDB_URL=postgres://user:password@localhost:5432/db\n",
        "test_login.py": "password = 'test1234'\n",
        "debug.log": AWS_KEY,
    }
    reply = delegate.ok("agy_execute", plan=writing(files))
    assert project.changed_on(session_of(reply)) == [".env.example", "test_login.py"]
    assert "worth a look" in reply and "test_login.py:1" in reply


def test_only_a_secret_that_the_file_did_not_have_blocks(delegate, project):
    old = f"{AWS_KEY}\n{HEADER}\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n{'A' * 32}\n-----END\n"
    project.commit({"fixture": old})
    session = session_of(delegate.ok("agy_execute", plan=writing({"fixture": f"top\n{old}end\n"})))
    plan = writing({"fixture": old.replace("A" * 32, "B" * 32)})
    reply = delegate.refused("agy_execute", plan=plan, session_id=session)
    assert "found fixture:2 (private key)." in reply


def test_a_file_too_big_to_scan_is_not_committed(delegate, project):
    reply = delegate.refused("agy_execute", plan="RUN: write('big'); os.truncate('big', 10**9)")
    assert "big (over 50 MB" in reply


@pytest.mark.parametrize(
    "first",
    ["pass", "git('switch', 'agy/' + Path.cwd().name)", "git('switch', '-c', 'own')"],
    ids=["detached", "on the session's branch", "on a branch of its own"],
)
def test_the_agents_own_commits_carry_no_secret_onto_the_branch(delegate, project, first):
    commit = f"git('add', '-A'); git('commit', '-m', {AWS_KEY!r})"
    plan = f"Hide\nRUN: {first}; write('key', {AWS_KEY!r}); {commit}; write('key'); {commit}"
    reply = delegate.ok("agy_execute", plan=plan)
    session = session_of(reply)
    assert "The agent committed or switched branch itself" in reply
    assert ("refs/heads/own (new)" in reply) == ("own" in first)
    assert project.changed_on(session) == ["key"]

    plan = f"RUN: git('switch', 'agy/{session}'); write('key', {AWS_KEY!r}); {commit}"
    assert "key:1" in delegate.refused("agy_execute", plan=plan, session_id=session)
    assert project.git("rev-list", "--count", f"main..agy/{session}") == "1"
    assert AWS_KEY not in project.git("log", "-p", f"agy/{session}")


def test_the_owner_can_commit_a_false_alarm_by_hand_and_the_session_goes_on(delegate, project):
    session = session_of(delegate.refused("agy_execute", plan=writing({"fixture": AWS_KEY})))
    for words in (("switch", f"agy/{session}"), ("add", "-A"), ("commit", "-m", "Reviewed")):
        project.git(*words, cwd=project.worktree(session))
    delegate.ok("agy_execute", plan="More\nRUN: write('b.py')", session_id=session)
    assert project.git("log", "--format=%s", f"main..agy/{session}") == "More\nReviewed"


def test_closing_a_cut_off_session_takes_unscanned_commits_off_the_branch(delegate, project):
    session = session_of(delegate.ok("agy_execute", plan="RUN: write('a.py')"))
    # What a killed server leaves: the turn's status, and an agent's commit on the branch.
    worktree = project.worktree(session)
    harness.write_tree(worktree, {"key": AWS_KEY})
    for words in (("switch", f"agy/{session}"), ("add", "-A"), ("commit", "-m", "Mine")):
        project.git(*words, cwd=worktree)
    with closing(sqlite3.connect(worktree.parent.parent / "sessions.db")) as database, database:
        database.execute("UPDATE sessions SET status = 'running'")
    assert "uncommitted work in key." in delegate.ok("agy_close_session", session_id=session)
    assert project.changed_on(session) == ["a.py"]


def test_an_answer_shows_no_value_of_the_projects_hidden_files(delegate, project):
    project.commit({".env": "API_KEY=tulip-4711-anchor\n"})
    reply = delegate.ok("agy_execute", plan="Say tulip-4711-anchor")
    assert "heard Say [hidden API_KEY #" in reply and "tulip" not in reply
