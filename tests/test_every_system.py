"""What once worked on Linux alone. `scripts/check_windows` runs these under Wine too."""

import os
import shlex
import sys
import threading
import time
from io import BytesIO

from coding_kit.base.stores import read_record, write_record
from coding_kit.sandbox.masks import holding_only
from coding_kit.workspace import versions
from coding_kit.workspace.stamps import stamp
from tests.command_support import alive, job_in, output_of, script, sleepers, started
from tests.harness import open_parts, until, write_tree

READ_ONLY_FILES = """
    import os
    os.chmod("removed.txt", 0o666)
    os.remove("removed.txt")
    os.mkdir("made")
    for name in ("made/new.txt", "changed.txt"):
        open(name, "w").write("new")
        os.chmod(name, 0o444)
"""


def is_writable(path):
    return bool(path.stat().st_mode & 0o200)


def test_a_command_that_made_or_removed_read_only_files_is_undone(agent, root):
    write_tree(root, {"changed.txt": "old", "removed.txt": "kept"})
    (root / "removed.txt").chmod(0o444)
    assert agent.ok("run_command", command=script(root, READ_ONLY_FILES)).startswith("exit code 0")
    agent.ok("undo_patch")
    assert sorted(os.listdir(root)) == ["changed.txt", "removed.txt", "run.py"]
    assert (root / "changed.txt").read_text() == "old" and is_writable(root / "changed.txt")
    assert (root / "removed.txt").read_text() == "kept" and not is_writable(root / "removed.txt")


def test_output_in_the_systems_own_encoding_is_readable(agent, root):
    encoding = "mbcs" if sys.platform == "win32" else "utf-8"
    command = script(
        root, f"import os; os.write(1, '§ 20°\\n'.encode('{encoding}')); print('完成')"
    )
    assert "§ 20°\n完成" in agent.ok("run_command", command=command)


def test_stopping_a_job_ends_its_children_and_orphans(agent, root):
    command, mark = sleepers(root)
    job = job_in(agent.ok("run_command", command=command, background=True))
    started(root)
    assert len(alive(mark)) >= 4
    agent.ok("stop_command", job=job)
    until(lambda: not alive(mark))


def test_an_argument_may_go_on_after_its_path(agent, root):
    write_tree(root, {"api/test_a.py": "", "api/.env": "KEY=1"})
    command = script(root, "import sys; print(*sys.argv[1:])")
    words = ["api/test_a.py::TestA::test_b[1]", "api/test_a.py:12", "api/**/*.ts", "./..."]
    words += ["./a...", "./.../a", "./api/...a", "api/test_a.py is <done>."]
    reply = agent.ok("run_command", command=f"{command} {shlex.join(words)}")
    assert output_of(reply) == " ".join(words)
    for word, cause in (("api/*/../../../x", "outside"), ("api/*/../.env", "hidden")):
        assert cause in agent.refused("run_command", command=f"{command} '{word}'")


def test_python_runs_each_of_several_quick_edits_of_one_length(agent, root):
    # From one second to the next, Python would notice by itself. Most of these share a second.
    write_tree(root, {"price.py": "CENTS = 0\n"})
    command = script(
        root, "import sys; sys.dont_write_bytecode = False; import price as p; print(p.CENTS)"
    )
    for cents in range(1, 6):
        agent.ok("patch_file", path="price.py", search=str(cents - 1), replace=str(cents))
        assert output_of(agent.ok("run_command", command=command)) == str(cents)
    agent.ok("undo_patch")
    assert output_of(agent.ok("run_command", command=command)) == "4"


def test_a_store_is_replaced_although_another_process_is_reading_it(tmp_path):
    write_record(store := tmp_path / "grants.json", 1, {"granted": False})
    with store.open() as reader:
        threading.Timer(0.03, reader.close).start()
        write_record(store, 1, {"granted": True})
    assert read_record(store, 1)["granted"]


def test_a_protected_file_is_replaced_although_another_process_is_reading_it(root, environ):
    write_tree(root, {".envrc": "old"})
    project = open_parts(root, environ).workspace
    reader = (root / ".envrc").open()
    threading.Timer(0.1, reader.close).start()
    versions.write(project, ".envrc", 0o100644, BytesIO(b"new"))
    assert (root / ".envrc").read_text() == "new"


def test_a_file_has_one_stamp_by_name_and_by_descriptor(tmp_path):
    with (tmp_path / "f").open("wb", buffering=0) as file:
        time.sleep(0.05)
        file.write(b"later")
        assert stamp(os.fstat(file.fileno())) == stamp(os.lstat(tmp_path / "f"))


def test_a_copied_secret_is_put_back_unless_the_build_cleared_it(root, environ):
    write_tree(root, {"out/.env": b"KEY=secret\r\n"})
    folder, copy = open_parts(root, environ).workspace.main, root / "out/.env"
    with holding_only(folder, "out/.env", b""):
        assert copy.read_bytes() == b""
    assert copy.read_bytes() == b"KEY=secret\r\n"
    with holding_only(folder, "out/.env", b""):
        copy.unlink()
    assert not copy.exists()
