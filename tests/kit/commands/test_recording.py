"""Build output, what is closed or still being written, and whose change is whose."""

import os
import random
import re
import shutil
from contextlib import closing

import pytest

from coding_kit import grants
from coding_kit.base import limits
from coding_kit.journal.notices import BUILT, Notice
from tests import harness
from tests.command_support import RawServer, job_in
from tests.harness import posix_only, until, write_tree
from tests.kit.commands.support import while_running
from tests.kit.journal.support import command_for, finish, paused_job, recorded, run, tree

PROJECT = {".gitignore": "build/\nvendor/\n", "package.json": "{}", "go.mod": ""}
BUILD = """
os.makedirs('build/js', exist_ok=True)
for name in ('index.html', 'js/app.js'): Path('build', name).write_text(os.urandom(8).hex())
"""


def recorded_names(root, environ):
    """Of all changes: the names that any undo takes back, and those that it takes only by id."""
    with closing(harness.open_parts(root, environ).journal) as journal:
        changes = journal.recent(100)
    return tuple(
        sorted({name for each in changes if each.only_by_name == by_name for name in each.names})
        for by_name in (False, True)
    )


# ── Build output ──


def test_a_hand_made_file_in_ignored_output_comes_back(launch, root):
    write_tree(root, {**PROJECT, "build/notes.txt": "mine", "vendor/a/patched.go": "mine"})
    before, agent = tree(root), launch()
    assert "hange" not in run(agent, root, BUILD)
    reply = run(agent, root, "shutil.rmtree('build'); os.remove('vendor/a/patched.go')")
    assert reply.endswith("[change c1: deleted build/notes.txt, vendor/a/patched.go]")
    agent.ok("undo_patch")
    assert tree(root) == before


def test_what_a_command_made_is_not_copied_until_the_owner_edits_it(connect, root, environ):
    write_tree(root, PROJECT)
    agent = connect()
    for _ in range(2):
        assert "hange" not in run(agent, root, BUILD)
    with closing(harness.open_parts(root, environ).journal) as journal:
        assert len(journal.held_digests()) == len(PROJECT)
    write_tree(root, {"build/js/app.js": "patched", "build/notes.txt": "mine"})
    restarted = connect()
    reply = run(restarted, root, "shutil.rmtree('build')")
    assert reply.endswith("[change c1: deleted build/js/app.js, build/notes.txt]")
    restarted.ok("undo_patch")
    assert (root / "build/js/app.js").read_text() == "patched"


def test_removing_only_what_was_built_is_said(agent, root):
    write_tree(root, PROJECT)
    run(agent, root, BUILD)
    assert "[Removed or moved build/, which is not" in run(agent, root, "shutil.rmtree('build')")


BUNDLE = """
shutil.rmtree('build'); os.makedirs('build/js')
Path('build/index.html').write_text(name := os.urandom(8).hex())
Path(f'build/js/{name}.js').touch()
"""
OWNERS_BUILD = {**PROJECT, "build/index.html": "old", "build/js/app-1f.js": "old"}


def test_a_build_over_the_owners_is_one_change_that_names_its_output(agent, root, environ):
    write_tree(root, OWNERS_BUILD)
    reply = run(agent, root, BUNDLE + "Path('log').touch()")
    assert reply.endswith("c1: changed build/index.html; created log; deleted build/js/app-1f.js]")
    with closing(harness.open_parts(root, environ).journal) as journal:
        (change,) = journal.recent(9)
    assert not change.only_by_name and change.notices == [Notice("output", ["build/"], value=BUILT)]
    agent.ok("undo_patch")
    assert (root / "build/js/app-1f.js").read_text() == "old" and not (root / "log").exists()


def test_a_bare_undo_after_builds_reaches_the_patch(launch, root):
    write_tree(root, OWNERS_BUILD)
    agent = launch()
    agent.ok("write_file", path="main.js", content="1")
    for _ in range(2):
        run(agent, root, BUNDLE)
    reply = agent.ok("undo_patch")
    assert "removed main.js" in reply and "Passed over c3, c2" in reply


def test_a_bare_undo_takes_a_build_that_deleted_a_hand_made_file(agent, root):
    write_tree(root, {**OWNERS_BUILD, "build/notes.txt": "mine"})
    agent.ok("write_file", path="main.js", content="1")
    run(agent, root, BUNDLE)
    agent.ok("undo_patch")
    assert (root / "build/notes.txt").read_text() == "mine" and (root / "main.js").exists()


def test_hand_made_files_stay_kept_however_often_commands_go_over_them(launch, root):
    write_tree(root, {**PROJECT, "vendor/a.go": "mine", "vendor/b.go": "mine"})
    agent = launch()
    for _ in range(3):
        run(agent, root, "for name in 'ab': open(f'vendor/{name}.go', 'a').write('!')")
    assert "deleted vendor/a.go]" in run(agent, root, "os.remove('vendor/a.go')")
    agent.ok("undo_patch")
    assert (root / "vendor/a.go").read_text() == "mine!!!"


@pytest.mark.parametrize("how", ["forced", "no longer ignored", "forced, then a restart"])
def test_what_a_command_made_is_kept_once_git_has_it(connect, root, environ, how):
    harness.need("git")
    write_tree(root, PROJECT)
    harness.git(root, environ, "init", "-q")
    agent = connect()
    run(agent, root, BUILD + "time.sleep(0.1)")
    built = tree(root / "build")
    if how == "no longer ignored":
        write_tree(root, {".gitignore": ""})
    else:
        harness.git(root, environ, "add", "-f", "build")
    agent = connect() if "restart" in how else agent
    reply = run(agent, root, BUILD + "os.remove('build/js/app.js')")
    assert "changed build/index.html; deleted build/js/app.js]" in reply
    agent.ok("undo_patch")
    assert tree(root / "build") == built


@pytest.mark.parametrize("target", ["build/report.md", "build/index.html"])
def test_a_file_that_is_moved_into_output_stays_kept(agent, root, target):
    write_tree(root, {**PROJECT, "report.md": "mine"})
    run(agent, root, BUILD)
    source = f"os.replace('report.md', '{target}'); Path('build/as-long').write_text('made')"
    assert run(agent, root, source).endswith(f"[change c1: moved report.md to {target}]")
    assert run(agent, root, "shutil.rmtree('build')").endswith(f"c2: deleted {target}]")
    agent.ok("undo_patch")
    assert (root / target).read_text() == "mine"


def test_a_folder_that_is_renamed_to_output_goes_back_whole(agent, root):
    write_tree(root, {**PROJECT, "src/a": "one", "src/deep/b": "two"})
    before = tree(root)
    assert "moved src/ to build/]" in run(agent, root, "os.rename('src', 'build')")
    agent.ok("undo_patch")
    assert tree(root) == before


def test_a_hand_made_file_beside_cargos_output_is_kept(agent, root):
    cargos = dict.fromkeys(("CACHEDIR.TAG", ".rustc_info.json", "debug/app"), "")
    write_tree(root, {"Cargo.toml": "", ".gitignore": "target/"})
    write_tree(root / "target", {**cargos, "notes/n.md": "mine"})
    reply = run(agent, root, "os.remove('target/notes/n.md'); os.remove('target/debug/app')")
    assert reply.endswith("[change c1: deleted target/notes/n.md]")
    agent.ok("undo_patch")
    assert (root / "target/notes/n.md").read_text() == "mine"


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_owner_wrote_in_output_can_be_brought_back(root, environ, seed):
    dice, mine, restored = random.Random(seed), {}, 0
    names = [f"build/{folder}{base}" for folder in ("", "x/", "x/y/") for base in "ab"]
    write_tree(root, PROJECT)

    def write(most):
        files = {n: "." * dice.randrange(999) for n in dice.sample(names, dice.randint(0, most))}
        write_tree(root, files)
        return files

    def command():
        if dice.random() < 0.4:
            shutil.rmtree(root / dice.choice(["build", "build/x"]), ignore_errors=True)
        write(3)

    def differing():
        return [n for n in mine if not (root / n).exists() or (root / n).read_text() != mine[n]]

    parts = harness.open_parts(root, environ)
    with closing(parts.journal):
        for _ in range(25):
            mine |= write(1)
            notes = recorded(parts, command)
            if differing():
                for change in reversed(re.findall(r"change (c\d+)", notes)):
                    parts.history.undo(change)
                restored += 1
                assert not differing()
    assert restored > 3


def test_a_build_after_a_clean_does_not_block_the_cleans_undo(connect, root):
    write_tree(root, {**PROJECT, "build/index.html": "old", "build/notes.txt": "mine"})
    run(connect(), root, "shutil.rmtree('build')")
    agent = connect()
    run(agent, root, BUILD)
    agent.ok("undo_patch", change="c1", and_later=True)
    assert [(root / "build" / n).read_text() for n in ("index.html", "notes.txt")] == [
        "old",
        "mine",
    ]


def test_what_appears_in_output_during_a_job_is_kept(agent, root):
    write_tree(root, PROJECT)
    job = paused_job(agent, root, BUILD + "pause()")
    write_tree(root, {"build/notes.txt": "mine"})
    assert "hange" not in finish(agent, root, job)
    run(agent, root, "shutil.rmtree('build')")
    agent.ok("undo_patch")
    assert (root / "build/notes.txt").read_text() == "mine"


def test_of_too_big_output_the_top_is_kept_and_the_rest_is_named(agent, root, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_FOLDER_FILES", 9)
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 100)
    many = {f"build/many/{n}": "" for n in range(10)}
    write_tree(root, {**PROJECT, **many, "build/notes.txt": "mine", "build/app.bin": "x" * 101})
    assert "no copy of the subfolders of build/, which is too big" in run(agent, root, "")
    assert "too big" not in run(agent, root, "")
    reply = run(agent, root, "shutil.rmtree('build')")
    assert "[change c1: deleted build/notes.txt]" in reply
    assert "Removed or replaced build/app.bin, build/many/, which was too big" in reply


def test_a_kept_file_stays_kept_when_the_output_grows_too_big(agent, root, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_FOLDER_FILES", 9)
    write_tree(root, {**PROJECT, "build/docs/notes.txt": "mine"})
    run(agent, root, "for n in range(10): Path(f'build/docs/{n}').touch()")
    run(agent, root, "")
    run(agent, root, "shutil.rmtree('build')")
    agent.ok("undo_patch")
    assert (root / "build/docs/notes.txt").read_text() == "mine"


# ── Modes. They bind only an ordinary user, as under scripts/test_as_user ──


def steps_of(root, environ):
    """For each name of the newest change, its mode and content before and after."""
    with closing(harness.open_parts(root, environ).journal) as journal, journal.locked() as store:
        return {
            step.name: [
                state and (state.mode, store.contents.read(state.digest) if state.digest else None)
                for state in (step.before, step.after)
            ]
            for step in journal.find().steps
        }


@posix_only
@pytest.mark.parametrize("mode", [0o644, 0o000, 0o311])
def test_what_changed_in_a_folder_that_was_then_closed_is_recorded(
    launch, connect, root, environ, mode
):
    write_tree(root, {"mod/f.go": "old", "mod/deep/g.go": "old"})
    for name, was in {"mod": 0o755, "mod/f.go": 0o644, "mod/deep/g.go": 0o644}.items():
        (root / name).chmod(was)
    agent = (launch if mode == 0o644 else connect)()
    source = "Path('mod/f.go').write_text('new'); os.remove('mod/deep/g.go')\n"
    run(agent, root, source + f"os.chmod('mod', {mode})")
    assert (root / "mod").stat().st_mode & 0o777 == mode
    assert steps_of(root, environ) == {
        "mod": [(0o755, None), (mode, None)],
        "mod/f.go": [(0o644, b"old"), (0o644, b"new")],
        "mod/deep/g.go": [(0o644, b"old"), None],
    }
    assert "hange" not in run(agent, root, "")
    (root / "mod").chmod(0o755)


@posix_only
def test_a_closed_file_and_one_in_a_read_only_folder_are_recorded(launch, root, environ):
    write_tree(root, {"sealed/a": "old", "b": "old"})
    for name, mode in {"sealed/a": 0o644, "b": 0o644, "sealed": 0o555}.items():
        (root / name).chmod(mode)
    source = "for name in ('sealed/a', 'b', 'c'): Path(name).write_text('new')\n"
    run(launch(), root, source + "os.chmod('b', 0); os.chmod('c', 0)")
    assert (root / "b").stat().st_mode & 0o777 == 0
    assert steps_of(root, environ) == {
        "sealed/a": [(0o644, b"old"), (0o644, b"new")],
        "b": [(0o644, b"old"), (0, b"new")],
        "c": [None, (0, b"new")],
    }


@posix_only
def test_a_folder_that_cannot_be_opened_is_never_taken_for_unchanged(agent, root, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    write_tree(root, {"mod/f.go": "old", "other/f.go": "old"})
    monkeypatch.setattr(os, "chmod", refuse)
    source = "for name, mode in (('mod', 0o644), ('other', 0)):\n"
    reply = run(agent, root, source + "    os.remove(name + '/f.go'); os.chmod(name, mode)")
    seen = "deleted mod/f.go, other/f.go" if os.geteuid() == 0 else "Cannot read mod/f.go, other/"
    assert seen in reply


@posix_only
@pytest.mark.parametrize("mode", [0o555, 0o000])
def test_a_command_cannot_close_the_project_itself(agent, root, mode):
    write_tree(root, {"f": "old"})
    reply = run(agent, root, f"Path('f').write_text('new'); os.chmod('.', {mode})")
    assert "changed f]" in reply and "the mode of ./" in reply
    assert root.stat().st_mode & 0o700 == 0o700
    agent.ok("undo_patch")
    assert (root / "f").read_text() == "old"


# ── A file that is still being written ──

GROW = """
with open('data.bin', 'wb', buffering=0) as file:
    file.seek(60_000_000); file.write(b'x')
    Path('__pycache__/waiting-go').touch()
    while not os.path.exists('__pycache__/go'):
        file.write(b'x'); time.sleep(0.02)
"""


def test_a_file_that_a_job_still_writes_is_kept_once(launch, root, environ):
    agent = launch()
    job = paused_job(agent, root, GROW)
    copies = harness.open_workspace(root, environ).state_dir / "contents"
    for _ in range(2):
        assert "change" not in run(agent, root, "")
    assert not list(copies.glob("*"))
    reply = finish(agent, root, job)
    assert "[change c1: created data.bin]" in reply
    assert [copy.stat().st_size for copy in copies.iterdir()] == [
        (root / "data.bin").stat().st_size
    ]


def test_a_large_file_that_a_command_wrote_beside_a_job_is_its_own(agent, root):
    job = paused_job(agent, root, "pause()")
    assert "created big]" in run(agent, root, "open('big', 'wb').truncate(60_000_000)")
    assert "change c" not in finish(agent, root, job)


# ── What changes while a job runs ──


@pytest.mark.parametrize("how", ["background", "until", "outlasting"])
@pytest.mark.parametrize("ending", ["by itself", "stopped"])
def test_the_owners_saves_during_a_job_are_the_jobs(
    launch, connect, root, environ, monkeypatch, how, ending
):
    agent = (launch if (how, ending) == ("background", "stopped") else connect)()
    options = {"background": {"background": True}, "until": {"until": "ready"}, "outlasting": {}}
    command = command_for(root, "print('ready', flush=True); pause()", "job.py")
    with monkeypatch.context() as patch:
        if how == "outlasting":
            patch.setattr(limits, "FOREGROUND_SECONDS", 0.3)
        job = job_in(agent.ok("run_command", command=command, **options[how]))
    until((root / "__pycache__/waiting-go").exists)
    write_tree(root, {"before.md": "mine"})
    agent.ok("write_file", path="tool", content="1")
    run(agent, root, "Path('command').touch()")
    write_tree(root, {"after.md": "mine"})
    finish(agent, root, job) if ending == "by itself" else agent.ok("stop_command", job=job)
    assert recorded_names(root, environ) == (["command", "tool"], ["after.md", "before.md"])


def test_a_job_that_ends_beside_a_command_takes_what_is_in_doubt(agent, root, environ):
    job = paused_job(agent, root, "pause(); Path('result').touch()")
    with while_running(agent, root, "pause(); Path('command').touch()"):
        write_tree(root, {"notes.md": "mine"})
        finish(agent, root, job)
    assert recorded_names(root, environ) == (["command"], ["notes.md", "result"])


def test_after_the_server_dies_all_is_the_jobs_and_nothing_is_removed(connect, root, environ):
    server = RawServer(root, environ, "off")
    with server.process:
        server.call("run_command", command=command_for(root, "pause()"), background=True)
        until((root / "__pycache__/waiting-go").exists)
        write_tree(root, {"notes.md": "mine", ".envrc": "mine"})
        server.process.kill()
    (root / "__pycache__/go").touch()
    assert "may be the owner's" in connect().ok("read_file", path="notes.md")
    assert recorded_names(root, environ) == ([], [".envrc", "notes.md"])
    (request,) = grants.waiting(harness.open_workspace(root, environ))
    assert str(request.grant) == "edit ./.envrc" and (root / ".envrc").exists()
