"""A command that takes too much is ended, with the cause. Everyday work is not.

Each script here takes a fixed amount and then sleeps, so that it does no harm if a limit fails.
"""

import os
import shlex
import shutil
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest
from mcp import StdioServerParameters

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.limits import MB
from coding_kit.journal.store import Store
from coding_kit.processes.bounds import Bounds
from coding_kit.processes.trees import Spawner
from tests import harness
from tests.command_support import alive, job_in, script, sleepers, started
from tests.harness import linux_only, need, posix_only
from tests.kit.processes.test_ending import every_mode

LIMIT = "command_memory_mb = 150"
OVER = "ended: it took more than 150 MB of memory, which is the limit\n"
ALLOCATES = """
import time
print("begun", flush=True)
held = [b"x" * 10_000_000 for _ in range(25)]
time.sleep(30)
"""


def run(agent, root, source, **arguments):
    return agent.ok("run_command", command=script(root, source), **arguments)


def test_a_command_that_allocates_is_ended_and_the_next_runs(launch, root):
    agent = launch(config=LIMIT)
    reply = run(agent, root, ALLOCATES, then=["python3 --version"])
    assert reply.startswith(f"{OVER}begun") and "can raise command_memory_mb" in reply
    assert "Not run: `python3 --version`" in reply
    assert run(agent, root, "import time; time.sleep(0.3)").startswith("exit code 0")


@every_mode
def test_the_memory_of_all_its_processes_counts_together(connect, root, mode):
    source = """
        import subprocess, sys, time
        holder = [sys.executable, "-c", "import time; x = b'x' * 60_000_000; time.sleep(30)"]
        subprocess.Popen(holder)
        subprocess.Popen(holder, start_new_session=True)
        orphaning = "import subprocess, sys; subprocess.Popen(sys.argv[1:], start_new_session=True)"
        subprocess.run([sys.executable, "-c", orphaning, *holder])
        time.sleep(30)
        """
    assert f"{run(connect('--sandbox', mode, config=LIMIT), root, source)}\n".startswith(OVER)


def test_only_the_job_that_is_over_is_ended_and_its_change_is_recorded(connect, root):
    agent, (command, mark) = connect(config=LIMIT), sleepers(root)
    agent.ok("run_command", command=command, background=True)
    started(root)
    job = job_in(run(agent, root, "open('made', 'w').close()" + ALLOCATES, background=True))
    reply = agent.ok("wait_command", job=job)
    assert reply.startswith(OVER) and "created made" in reply
    assert len(alive(mark)) >= 4


@posix_only
@pytest.mark.parametrize("handler", ["signal.SIG_IGN", "lambda *_: os._exit(0)"])
def test_it_cannot_refuse_to_end_or_pass_for_a_success(connect, root, handler):
    source = f"import os, signal; signal.signal(signal.SIGTERM, {handler})" + ALLOCATES
    assert run(connect(config=LIMIT), root, source).startswith(OVER)


@linux_only
@pytest.mark.parametrize("folder", ["/dev/shm", "/var/tmp"])
def test_files_that_the_sandbox_holds_in_memory_count(connect, root, folder):
    need("bwrap")
    source = f"""
        import time
        with open("{folder}/large", "wb") as file:
            for _ in range(200):
                file.write(bytes(1_000_000))
        time.sleep(30)
        """
    assert run(connect("--sandbox", "bubblewrap", config=LIMIT), root, source).startswith(OVER)


INNOCENT = {
    "reserved address space": "held = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, prot=0)",
    "untouched pages": "held = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)",
    "a mapped file": """
file = open("__pycache__/sparse", "w+b"); file.truncate(250_000_000)
held = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ); held.find(b"x")""",
    "forked workers": """
held = b"x" * 90_000_000
for _ in range(6):
    if not os.fork():
        break""",
    "mapped shared memory": """
file = open("/dev/shm/block", "w+b"); file.truncate(100_000_000)
held = mmap.mmap(file.fileno(), 0)
for _ in range(100):
    held.write(bytes(1_000_000))""",
    "children of a large process": """
held = b"x" * 100_000_000
for _ in range(300):
    os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)""",
}


@linux_only
@pytest.mark.parametrize("source", INNOCENT.values(), ids=INNOCENT)
def test_what_only_looks_large_is_not_ended(connect, root, source):
    need("bwrap")
    harness.write_tree(root, {"__pycache__/CACHEDIR.TAG": ""})
    source = f"import mmap, os, time\n{source}\ntime.sleep(0.5)"
    agent = connect("--sandbox", "bubblewrap", config=LIMIT)
    assert run(agent, root, source).startswith("exit code 0")


def test_a_projects_own_limit_applies_with_no_restart(connect, root, environ):
    agent = connect(config=LIMIT)
    harness.write_config(environ, f"{LIMIT}\n[projects.'{root}']\ncommand_memory_mb = 900")
    assert run(agent, root, ALLOCATES.replace("(30)", "(0.4)")).startswith("exit code 0")


@pytest.mark.parametrize("value", ["0", "-1", "8", "'2 GB'", "1.5"])
def test_a_limit_that_cannot_be_meant_is_refused(root, environ, value):
    harness.write_config(environ, f"command_memory_mb = {value}")
    with pytest.raises(Refusal, match=r"command_memory_mb in .* must be"):
        harness.settings_for([str(root)], environ)


class Measured:
    """A meter with figures that no test should really reach."""

    machine_memory, user_processes = 16_000 * MB, 0

    def __init__(self, held=0, starves=False, processes=1, written=0):
        self.memory, self.starves_machine = lambda _: held * MB, lambda: starves
        self.count, self.written = lambda: processes, lambda: written * MB


def test_the_default_limits_follow_the_machine():
    look = Bounds(0, []).look
    assert not look(Measured(12_000)) and "more than 12 GB" in look(Measured(12_001)).cause
    assert not look(Measured(3_000, starves=True))
    assert "took 5 GB of memory, and the machine" in look(Measured(5_000, starves=True)).cause
    crowd = Measured(processes=700)
    assert not look(crowd)
    crowd.user_processes = 1_333
    assert "over the limit of 666" in look(crowd).cause


@linux_only
def test_a_command_that_starts_too_many_processes_is_ended(launch, root):
    mark = f"60.{os.getpid()}0123"
    source = f"""
        import os, time
        for _ in range({limits.COMMAND_PROCESSES + 50}):
            os.posix_spawn("/bin/sleep", ["sleep", "{mark}"], {{}})
        time.sleep(30)
        """
    first_line = run(launch(), root, source).partition("\n")[0]
    assert first_line.startswith("ended: it had 2,0") and first_line.endswith("limit of 2,000")
    assert not alive(mark)


@every_mode
def test_processes_count_only_while_they_run(connect, root, mode, monkeypatch):
    monkeypatch.setattr(limits, "COMMAND_PROCESSES", 8)
    agent = connect("--sandbox", mode)
    source = """
        import subprocess, sys, time
        for _ in range(10):
            subprocess.{}([sys.executable, "-S", "-c", "import time; time.sleep({})"])
        time.sleep({})
        """
    assert run(agent, root, source.format("run", 0.03, 0)).startswith("exit code 0")
    assert "processes at once, over the limit of 8" in run(
        agent, root, source.format("Popen", 30, 30)
    )


FILLS = """
import time
with open("large", "wb", buffering=0) as file:
    for _ in range({}):
        file.write(bytes(1_000_000))
        time.sleep(0.01)
time.sleep({})
"""


@contextmanager
def small_disk(top, root, environ):
    """A server for which `top` is a disk of 100 MB that only it has, and the way to its project."""
    mount = f"mount -t tmpfs -o size={100 * MB} none {shlex.quote(str(top))}"
    mount += f' && mkdir -p {shlex.quote(str(root))} && exec "$@"'
    # Inside, the owner is an ordinary user again.
    user = ["unshare", "--map-user=1000", "--map-group=1000"]
    arguments = ["-rm", "sh", "-c", mount, "sh", *user, *harness.launcher(), str(root)]
    command = StdioServerParameters(command=need("unshare"), args=arguments, env=environ)
    with harness.client_of(command) as agent:
        (server,) = (each for each in psutil.Process().children() if str(root) in each.cmdline())
        disk = Path(f"/proc/{server.pid}/root{root}")
        assert shutil.disk_usage(disk).total < 101 * MB
        yield agent, disk


@pytest.fixture
def on_small_disk(root, environ):
    with small_disk(root, root, environ) as found:
        yield found


@pytest.fixture
def all_on_small_disk(root, environ):
    """The state folder is there too."""
    environ = {**environ, "MCP_STATE_DIR": str(root / "state")}
    with small_disk(root, root / "project", environ) as found:
        yield found


@linux_only
def test_a_copy_that_does_not_fit_takes_no_room(all_on_small_disk):
    agent, disk = all_on_small_disk
    agent.ok("write_file", path="a", content="1")
    (disk / "big").write_bytes(bytes(70 * MB))
    assert "no room for the copy of 70 MB" in agent.refused("delete_file", path="big")
    assert shutil.disk_usage(disk).free > 25 * MB
    harness.write_tree(disk, {f"data/{n}": f"{n:03}" * 40_000 for n in range(40)})
    (disk / "rest").write_bytes(bytes(shutil.disk_usage(disk).free - 3 * MB))
    assert "no room for the copy" in agent.refused("delete_directory", path="data")
    assert shutil.disk_usage(disk).free > 2 * MB
    agent.ok("undo_patch")


def test_a_too_big_file_that_a_command_made_is_not_deleted_without_a_copy(agent, root, monkeypatch):
    for name in ("SNAPSHOT_FILE_BYTES", "JOURNAL_FILE_BYTES"):
        monkeypatch.setattr(limits, name, 1_000)
    run(agent, root, "open('big', 'wb').write(bytes(2_000))")
    agent.refused_as("journal.too_big_to_keep", "delete_file", path="big")
    assert (root / "big").exists()


def test_a_transaction_that_finds_the_disk_full_gives_the_room_back(root):
    with closing(Store(root)) as store, store.locked():
        store.database.execute("PRAGMA max_page_count = 1500")
        with pytest.raises(sqlite3.OperationalError, match="full"):
            store.contents.add_loose({str(n): bytes(100_000) for n in range(100)})
        assert (root / "journal.db-wal").stat().st_size == 0


@linux_only
def test_a_never_written_path_is_taken_back_on_a_disk_with_no_byte_left(all_on_small_disk):
    agent, disk = all_on_small_disk
    (disk / "the owner's").write_bytes(bytes(90 * MB))
    source = """
        open(".envrc", "w").write("use node")
        with open("rest", "wb", buffering=0) as file:
            for _ in range(3_000):
                file.write(bytes(4096))
        """
    reply = run(agent, disk, source)
    assert "No space left" in reply and "Taken back and set aside" in reply
    assert not (disk / ".envrc").exists()


@linux_only
def test_a_command_that_fills_the_disk_is_ended_and_no_other(on_small_disk, root):
    agent, disk = on_small_disk
    idle = job_in(agent.ok("run_command", command=sleepers(disk)[0], background=True))
    started(disk)
    reply = run(agent, disk, FILLS.format(90, 30))
    assert reply.startswith(f"ended: it was filling the disk of {root}, which had "), reply
    assert "created large" in reply
    assert agent.ok("wait_command", job=idle, seconds=1).startswith("running")
    agent.ok("undo_patch")
    assert not (disk / "large").exists()

    (disk / "the owner's").write_bytes(bytes(92 * MB))
    assert run(agent, disk, FILLS.format(7, 0.4)).startswith("exit code 0")
    assert agent.ok("wait_command", job=idle, seconds=0).startswith("running")


@pytest.mark.parametrize(
    ("looks", "is_ended"),
    [
        ([(50_000, 0), (600, 49_400)], False),
        ([(50_000, 0), (400, 49_600)], True),
        ([(600, 0), (200, 400)], False),
        ([(600, 0), (100, 500)], True),
        # Another program fills it, while the command answers requests.
        ([(50_000, 0), (2_000, 5_000), (100, 5_010), (100, 9_000), (95, 9_005)], False),
        # Another program has taken most, and the command takes the rest.
        ([(50_000, 0), (1_100, 0), (400, 700)], True),
        ([(50_000, 0), (300, 0), (200, 100)], True),
        ([(8, 0), (0, 8)], False),
    ],
)
def test_who_is_ended_for_a_disk(root, monkeypatch, looks, is_ended):
    """Each look is the free and the written megabytes."""
    usage, free = shutil.disk_usage(root), iter(each for each, _ in looks)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=next(free) * MB))
    watch = Bounds(0, [root])
    *earlier, last = (watch.look(Measured(written=written)) for _, written in looks[1:])
    assert not any(earlier) and bool(last) == is_ended


def test_the_systems_own_count_of_writes_is_used(agent, root, monkeypatch):
    """Only the size of the disk is made up, so that this runs on every system."""
    usage, large = shutil.disk_usage(root), root / "large"

    def disk_usage(_):
        return usage._replace(free=40 * MB - (large.stat().st_size if large.exists() else 0))

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    assert run(agent, root, FILLS.format(35, 30)).startswith("ended: it was filling the disk")


@linux_only
def test_without_a_subreaper_as_on_macos_the_meter_finds_the_tree(root, environ, monkeypatch):
    from coding_kit.processes import meter_macos, supervisor

    source = Path(supervisor.__file__).read_text().replace(", adopt_orphans())", ", False)")
    (root / "supervisor.py").write_text(source)
    monkeypatch.setattr(supervisor, "__file__", str(root / "supervisor.py"))
    monkeypatch.setattr(meter_macos, "_usage", lambda _: meter_macos.Usage(MB, 5, 0))
    (command, mark), spawner = sleepers(root), Spawner()
    with open(os.devnull, "wb") as nothing:
        argv = [sys.executable, *command.split()[1:]]
        tree = spawner.start(argv, root, environ, dict.fromkeys((1, 2), nothing.fileno()))
    try:
        started(root)
        # Whichever process takes in orphans here stands for launchd.
        everyone = psutil.process_iter(["cmdline", "ppid"])
        parents = {p.pid: p.info["ppid"] for p in everyone if mark in (p.info["cmdline"] or ())}
        (adopter,) = set(parents.values()) - {*parents, tree._supervisor.process.pid}
        monkeypatch.setattr(meter_macos, "_LAUNCHD", adopter)
        meter = meter_macos.Meter(tree._supervisor.process.pid)
        assert (meter.count(), meter.count(), meter.memory(MB), meter.written()) == (
            4,
            4,
            4 * MB,
            20,
        )
    finally:
        tree.end()
        tree.wait(30)
        spawner.close()
