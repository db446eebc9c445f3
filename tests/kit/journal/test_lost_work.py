"""What git could not bring back: ignored files, large files and databases."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.journal import entries, platform_files
from coding_kit.workspace import stamps
from tests import harness
from tests.harness import linux_only, need, posix_only, write_tree
from tests.kit.journal.support import command_for, run, sparse, tree

TOO_BIG = limits.SNAPSHOT_FILE_BYTES + 1


def test_ignored_and_large_files_are_named_and_restored(agent, root):
    files = {"db.sqlite3": "rows", "data/a.csv": "a", "data/b/c.csv": "c"}
    write_tree(root, {".gitignore": "*.sqlite3\ndata/\n", "big": os.urandom(6_000_000), **files})
    before = tree(root)
    source = "os.remove('db.sqlite3'); shutil.rmtree('data'); os.mkdir('data')\n"
    reply = run(agent, root, source + "open('big', 'r+b').write(b'spoilt')")
    assert "[change c1: changed big; deleted data/a.csv, data/b/c.csv, db.sqlite3]" in reply
    agent.ok("undo_patch")
    assert tree(root) == before


@pytest.mark.parametrize(
    "source",
    [
        "os.rename('data/labels.csv', 'labels.csv')",
        "import gzip; Path('big.gz').write_bytes(gzip.compress(Path('big').read_bytes(), 1))\n"
        "os.remove('big')",
    ],
)
def test_after_a_move_or_a_packing_the_original_comes_back(agent, root, source):
    write_tree(root, {".gitignore": "data/\n", "data/labels.csv": "1", "big": b"ab" * 3_500_000})
    before = tree(root)
    run(agent, root, source)
    agent.ok("undo_patch")
    assert tree(root) == before


def test_a_deleted_file_is_named_among_many_that_only_moved(agent, root):
    write_tree(root, {f"docs/part{n % 3}/page{n}.txt": str(n) for n in range(60)} | {"z": "gone"})
    reply = run(agent, root, "os.rename('docs', 'manual'); os.remove('z')")
    assert "[change c1: deleted z; moved docs/ to manual/]" in reply


def test_what_may_hold_the_only_copy_is_not_removed(connect, root):
    sparse(root / "big", TOO_BIG)
    agent = connect("--sandbox", "off")
    reply = run(agent, root, "Path('big.gz').write_text('packed'); os.remove('big')")
    assert "cannot restore: big (too big to keep)" in reply and "Undo leaves big.gz" in reply
    agent.refused_as("undo.no_steps", "undo_patch", change="c1")
    assert (root / "big.gz").exists()


@pytest.mark.parametrize(
    ("folder", "evidence", "is_kept"),
    [
        ("node_modules", {"package.json": "{}"}, False),
        ("node_modules", {}, True),
        ("env/lib", {"env/pyvenv.cfg": "", "env/main.py": ""}, False),
        ("lib", {"pyvenv.cfg": "", ".gitignore": "lib/"}, True),
        ("venv", {".gitignore": "venv/"}, True),
        ("build", {".gitignore": "build/", "pyproject.toml": ""}, True),
        ("build", {".gitignore": "build/"}, True),
        ("build", {"pyproject.toml": ""}, True),
    ],
)
def test_a_name_alone_makes_no_folder_rebuildable(agent, root, folder, evidence, is_kept):
    write_tree(root, {f"{folder}/file": "1", **evidence})
    reply = run(agent, root, f"shutil.rmtree('{folder}')")
    assert (f"deleted {folder}/file" if is_kept else f"moved {folder}/, which is not") in reply


def test_code_that_is_written_inside_a_virtualenv_is_kept(agent, root):
    virtualenv = {"shop/pyvenv.cfg": "", "shop/.gitignore": "*", "shop/lib/six.py": ""}
    write_tree(root, virtualenv)
    assert "[Removed or moved shop/, which is not" in run(agent, root, "shutil.rmtree('shop')")
    write_tree(root, virtualenv)
    time.sleep(2 * stamps.FINE_TICK_NS / 1e9)
    run(agent, root, "")
    write_tree(root, {"shop/main.py": "only copy"})
    assert "deleted shop/main.py" in run(agent, root, "os.remove('shop/main.py')")
    agent.ok("undo_patch")
    assert (root / "shop/main.py").read_text() == "only copy"


def test_a_command_cannot_make_kept_files_count_as_rebuildable(agent, root):
    write_tree(root, {".gitignore": "data/\n", "data/a": "only copy"})
    run(agent, root, "Path('data/CACHEDIR.TAG').touch()")
    run(agent, root, "shutil.rmtree('data')")
    agent.ok("undo_patch")
    assert (root / "data/a").read_text() == "only copy"


@posix_only
def test_read_only_folders_come_back_and_go(agent, root, monkeypatch):
    def unless_read_only(function):
        """Root may write anywhere, so the test refuses as the system would any other user."""

        def call(place, *arguments, **options):
            assert os.fstat(place[0]).st_mode & 0o200
            return function(place, *arguments, **options)

        return call

    write_tree(root, {"sealed/a": "1", "open/a": "1"})
    (root / "sealed").chmod(0o555)
    before = tree(root)
    source = "os.chmod('sealed', 0o755); shutil.rmtree('sealed'); os.mkdir('new')\n"
    run(agent, root, source + "for d in ('new', 'open'): Path(d, 'b').touch(); os.chmod(d, 0o555)")
    for module, name in ((entries, "stage"), (platform_files, "remove")):
        monkeypatch.setattr(module, name, unless_read_only(getattr(module, name)))
    agent.ok("undo_patch")
    assert tree(root) == before


# ── Too big to keep ──


@pytest.fixture
def confined(connect, root):
    need("bwrap")
    sparse(root / "models/v1/weights.bin", TOO_BIG)
    return connect("--sandbox", "bubblewrap")


@linux_only
@pytest.mark.parametrize(
    "source",
    [
        "open('models/v1/weights.bin', 'r+b').write(b'x')",
        "os.remove('models/v1/weights.bin')",
        "Path('new').touch(); os.replace('new', 'models/v1/weights.bin')",
        "os.rename('models/v1', 'models/v2')",
        "os.rename('models', 'old')",
        "shutil.rmtree('models')",
        "os.symlink('models/v1/weights.bin', 'latest'); open('latest', 'wb')",
    ],
)
def test_a_command_cannot_destroy_what_is_too_big_and_is_told_why(confined, root, source):
    before = (root / "models/v1/weights.bin").stat()
    reply = confined.ok("run_command", command=command_for(root, source))
    assert reply.startswith("exit code 1") and "too big to keep" in reply
    assert f"`mcp-coding-agent allow write {root}/models/v1/weights.bin`" in reply
    after = (root / "models/v1/weights.bin").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@linux_only
def test_work_goes_on_beside_what_is_too_big(confined, root):
    source = "open('models/v1/weights.bin', 'rb').read(9); Path('models/v1/log').touch()\n"
    reply = run(confined, root, source + "os.rename('models/v1/log', 'log')")
    assert "[change c1: created log]" in reply and "too big" not in reply


@linux_only
def test_the_grant_that_a_failure_names_frees_the_file(confined, root, environ):
    command = command_for(root, "os.remove('models/v1/weights.bin')")
    confined.ok("run_command", command=command)
    (request,) = grants.stored_requests(harness.open_workspace(root, environ))
    allow = [*harness.CLI, "allow", request.grant.kind, request.grant.value]
    subprocess.run(allow, cwd=root, env=environ, check=True)
    reply = confined.ok("run_command", command=command)
    assert reply.startswith("exit code 0") and "cannot restore: models/v1/weights.bin" in reply


@pytest.mark.parametrize("sandbox", ["off", pytest.param("landlock", marks=linux_only)])
def test_where_nothing_can_be_locked_the_risk_is_named(connect, root, sandbox):
    sparse(root / "weights.bin", TOO_BIG)
    agent, risk = connect("--sandbox", sandbox), "at this sandbox level: weights.bin"
    assert risk in agent.ok("workspace_info") and risk in run(agent, root, "")


def test_on_a_nearly_full_disk_small_files_are_still_kept(connect, root, monkeypatch):
    usage = shutil.disk_usage(root)._replace(free=100 * limits.MB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    write_tree(root, {"large": b"x" * 2_000_000, "small": "1"})
    reply = run(connect("--sandbox", "off"), root, "os.remove('large'); os.remove('small')")
    assert "deleted small" in reply and "large (too big for the room left" in reply


# ── Databases ──

APP = """
import os, sqlite3, sys
database = sqlite3.connect("app.db", isolation_level=None)
database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE t (n)")
database.executemany("INSERT INTO t VALUES (?)", zip(range(500)))
print(flush=True)
sys.stdin.read()
os._exit(0)
"""
CHECKPOINT = """
import sqlite3
database = sqlite3.connect("app.db", isolation_level=None)
database.executescript("DELETE FROM t WHERE n >= 100; PRAGMA wal_checkpoint(TRUNCATE)")
"""


@contextmanager
def app(root):
    """Holds app.db open, with 500 rows that are only in its log, and ends without closing it."""
    write_tree(root, {".gitignore": "*-wal\n*-shm\n"})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", APP], cwd=root, **pipes) as process:
        process.stdout.readline()
        yield


def query(root, statement):
    with closing(sqlite3.connect(root / "app.db", isolation_level=None)) as database:
        return database.execute(statement).fetchone()


def test_a_database_is_restored_whole_and_never_under_a_live_connection(agent, root):
    with app(root):
        run(agent, root, CHECKPOINT)
        assert "app.db is open in a running program" in agent.refused("undo_patch")
    agent.ok("undo_patch", only="app.db")
    assert query(root, "SELECT count(*) FROM t") == (500,)
    assert query(root, "PRAGMA integrity_check") == ("ok",)


def test_a_database_that_was_written_since_is_left_alone(agent, root):
    with app(root):
        run(agent, root, CHECKPOINT)
    query(root, "INSERT INTO t VALUES (-1)")
    assert "app.db has been" in agent.refused("undo_patch")
    assert query(root, "SELECT count(*) FROM t") == (101,)


def test_a_database_that_was_only_read_since_can_be_restored(agent, root):
    with app(root):
        pass
    run(agent, root, CHECKPOINT)
    assert query(root, "SELECT count(*) FROM t") == (100,)
    agent.ok("undo_patch")
    assert query(root, "SELECT count(*) FROM t") == (500,)


def test_a_deleted_log_is_not_put_beside_a_newer_database(agent, root):
    with app(root):
        pass
    run(agent, root, "os.remove('app.db-wal')")
    query(root, "CREATE TABLE other (n)")
    agent.refused_as("conflict.database_written", "undo_patch")


def test_a_deleted_database_is_not_put_beside_anothers_log(agent, root):
    query(root, "CREATE TABLE old (n)")
    run(agent, root, "os.remove('app.db')")
    with app(root):
        pass
    (root / "app.db").unlink()
    agent.refused_as("conflict.database_written", "undo_patch")
