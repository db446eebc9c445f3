"""What the owner saved while a job ran, build output, and notices that have had their day."""

import json
import os
import subprocess

import pytest

from coding_kit.base.errors import Refusal
from tests import harness
from tests.harness import write_tree
from tests.kit.journal.support import finish, paused_job, run, tree
from tests.kit.undo.test_review import LINES, do, owner, start

__all__ = ["owner"]


def save_during_a_job(agent, root, files):
    job = paused_job(agent, root, "pause()")
    write_tree(root, files)
    finish(agent, root, job)
    for name in ("go", "waiting-go"):
        (root / "__pycache__" / name).unlink()


def texts(root):
    return {name: data.decode() for name, (_, data) in tree(root).items() if data}


def test_a_change_that_cancels_the_owners_save_has_a_row_and_is_undone(launch, owner, root):
    start(root, "a")
    agent = launch()
    job = paused_job(agent, root, "pause()")
    write_tree(root, {"notes.md": "mine\n", "a": "edited\n"})
    do(agent, "delete notes.md, write other")
    run(agent, root, "Path('a').write_bytes(b'first a\\n')")
    finish(agent, root, job)
    assert owner.rows() == ["changed a", "deleted notes.md", "created other"]
    assert "-mine" in owner("diff --all")
    owner("undo --all")
    assert texts(root) == {"a": "edited\n", "notes.md": "mine\n"}
    assert [file["during_job"] for file in owner.files()] == [True, True]


@pytest.mark.parametrize("steps", ["delete notes.md", "move notes.md b, delete b"])
@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("keep notes.md", {}),
        ("undo --all --with-jobs", {}),
        ("undo --all --only notes.md", {"notes.md": "mine"}),
    ],
)
def test_that_row_is_kept_or_undone_like_any(agent, owner, root, steps, line, left):
    save_during_a_job(agent, root, {"notes.md": "mine"})
    do(agent, steps)
    assert owner.rows() == ["deleted notes.md"]
    owner(line)
    assert texts(root) == left and owner.rows() == [f"created {name}" for name in left]


@pytest.mark.parametrize("how", ["command", "copy", "move"])
def test_a_save_that_was_renamed_comes_back(launch, connect, owner, root, how):
    agent = launch() if how == "command" else connect()
    save_during_a_job(agent, root, {"notes.md": "mine"})
    if how == "command":
        run(agent, root, "os.rename('notes.md', 'n2.md')")
    elif how == "copy":
        agent.ok("copy_file", source="notes.md", destination="n2.md")
        do(agent, "delete notes.md")
    else:
        do(agent, "move notes.md n2.md")
    agent.ok("undo_patch", change="c1", and_later=True)
    assert texts(root) == {"notes.md": "mine"}
    assert "[undone]" not in owner("log").splitlines()[-1]


def test_a_renamed_save_stays_where_its_name_was_saved_again(agent, owner, root):
    save_during_a_job(agent, root, {"notes.md": "first"})
    run(agent, root, "os.rename('notes.md', 'n2.md')")
    save_during_a_job(agent, root, {"notes.md": "second"})
    do(agent, "write other")
    assert "is not lost: n2.md." in owner("undo --all")
    assert texts(root) == {"notes.md": "second", "n2.md": "first"}


def test_a_save_in_the_way_of_a_move_refuses_nothing_else(agent, owner, root):
    start(root, "a")
    do(agent, "move a b, write other")
    save_during_a_job(agent, root, {"a": "mine"})
    owner("undo --all")
    assert texts(root) == {"a": "mine", "b": "first a\n"}


def test_a_save_in_a_folder_that_moves_back_is_listed_where_it_ends_up(agent, owner, root):
    start(root, "src/a")
    do(agent, "move src lib")
    save_during_a_job(agent, root, {"lib/notes.md": "mine"})
    assert "by hand: src/notes.md." in owner("undo --all")
    assert texts(root)["src/notes.md"] == "mine"


def test_an_edit_whose_file_a_command_renamed_is_listed_where_it_ends_up(agent, owner, root):
    start(root, "a")
    save_during_a_job(agent, root, {"a": "mine"})
    run(agent, root, "os.rename('a', 'b')")
    assert "by hand: a." in owner("undo --all") and texts(root) == {"a": "mine"}


# ── Build output ──


@pytest.mark.parametrize("in_a_job", [False, True])
def test_output_is_one_line_and_in_nobodys_way(launch, owner, root, in_a_job):
    project = {"package.json": "{}", ".gitignore": "dist\n", "src": "0\n"}
    write_tree(root, project | {"dist/app.js": "0\n", "dist/old.js": "old\n"})
    agent = launch()
    for turn in "12":
        agent.ok("write_file", path="src", content=f"{turn}\n", mode="append")
        run(
            agent,
            root,
            f"shutil.rmtree('dist'); os.mkdir('dist'); Path('dist/app.js').write_text('{turn}')",
        )
        rebuilt = {"dist/app.js": f"the owner's build {turn}"}
        save_during_a_job(agent, root, rebuilt) if in_a_job else write_tree(root, rebuilt)
    shown = owner("status")
    assert shown.splitlines()[2].startswith("output   dist/: changed app.js, deleted old.js")
    assert not any(words in shown for words in ("job", "your own", "Cannot"))
    assert "old.js\n" not in owner("diff --all") and "-old" in owner("diff --all --only dist")
    assert "stays as it is: dist/app.js." in owner("undo --all")
    assert texts(root) == project | rebuilt | {"dist/old.js": "old\n"}
    assert in_a_job or owner.rows() == []


# ── Notices ──


def kinds(owner):
    return [each["kind"] for each in json.loads(owner("status --json"))["notices"]]


def test_the_warning_of_a_jobs_envrc_ends_with_its_undo(launch, owner, root):
    agent = launch()
    finish(
        agent, root, paused_job(agent, root, "Path('.envrc').touch(); Path('b').touch(); pause()")
    )
    assert kinds(owner) == ["left_in_place"]
    owner("undo --all --only .envrc")
    assert kinds(owner) == []
    owner("undo c2")
    assert kinds(owner) == ["left_in_place"]


def test_what_the_owner_put_back_is_not_said_to_be_set_aside(launch, owner, root, environ):
    run(launch(), root, "Path('.envrc').write_text('x')")
    assert kinds(owner) == ["taken_back"]
    allow = [*harness.CLI, "allow", "edit", "./.envrc"]
    subprocess.run(allow, cwd=root, env=environ, check=True, capture_output=True)
    assert owner.rows() == ["created .envrc"] and kinds(owner) == []


def test_keeping_only_notices_counts_no_files(agent, owner, root):
    run(agent, root, "Path('.envrc').write_text('x')")
    assert "No file has changed. Marked 1 note as read." in owner("keep")


def test_that_commands_overlapped_is_said_once_and_with_no_id(agent, owner, root):
    job = paused_job(agent, root, "pause()")
    for name in "ab":
        run(agent, root, f"Path('{name}').touch()")
    finish(agent, root, job)
    shown = owner("status")
    assert shown.count("ran at the same time") == 1 and f" {job}" not in shown


# ── The owner's own hand ──


def test_a_file_that_the_owner_renamed_is_passed_over(launch, owner, root):
    before = start(root, "a b")
    do(launch(), "append a, append b")
    os.rename(root / "a", root / "c")
    assert "changed  a  +1 -0  [deleted or renamed since" in owner("status")
    assert "deleted or renamed since: a." in owner("undo --all")
    os.rename(root / "c", root / "a")
    owner("undo --all")
    assert tree(root) == before


def test_the_footer_promises_no_undo_that_would_be_refused(agent, owner, root):
    write_tree(root, {"f": LINES})
    agent.ok("patch_file", path="f", search="line 2\n", replace="model\n")
    write_tree(root, {"f": LINES.replace("line 2\n", "owner\n")})
    assert "`undo --all` is refused until `keep PATH` leaves out f." in owner("status")
    with pytest.raises(Refusal):
        owner("undo --all")
