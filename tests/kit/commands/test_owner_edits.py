"""What the owner does in an editor while a command runs is neither listed nor undone."""

import json
import os
import random
import shutil
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from coding_kit.commands.snapshot import Snapshot
from coding_kit.journal import owner_edits
from coding_kit.journal.editor_reports import EditorReports
from tests import harness
from tests.harness import posix_only, until, write_tree
from tests.kit.commands.support import while_running
from tests.kit.journal.support import command_for, finish, paused_job, recorded, tree
from tests.kit.undo.test_review import LINES, owner
from tests.kit.undo.test_review_of_jobs import texts

__all__ = ["owner"]


class Editor:
    """Does to files, and tells, what the extension does."""

    def __init__(self, root, state_dir):
        self.root, self.state_dir, self.reports = root, state_dir, EditorReports(state_dir)

    def begin_save(self, name, text):
        """Gives what reports it."""
        path = self.root / name
        before = path.read_bytes() if path.exists() else None
        self.reports.will_change([str(path)])
        write_tree(self.root, {name: text})
        return lambda: self.reports.saved(str(path), before, text.encode())

    def save(self, name, text):
        self.begin_save(name, text)()

    def replace(self, name, old, new):
        self.save(name, (self.root / name).read_text().replace(old, new))

    def create(self, name, make):
        self.reports.will_change([str(self.root / name)])
        make(self.root / name)
        self.reports.created(str(self.root / name))

    def delete(self, name):
        self.reports.will_change([str(path := self.root / name)])
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.reports.deleted(str(path))

    def move(self, old, new):
        self.reports.will_change(paths := [str(self.root / old), str(self.root / new)])
        (self.root / old).replace(self.root / new)
        self.reports.moved(*paths)


@pytest.fixture
def editor(root, environ):
    editor = Editor(root, Path(environ["MCP_STATE_DIR"]))
    with closing(editor.reports):
        yield editor


@pytest.fixture
def parts(root, environ):
    write_tree(root, {"a": LINES, "b": "b\n", "src/c": "c\n", "src/d": "d\n"})
    parts = harness.open_parts(root, environ)
    with closing(parts.journal):
        yield parts


def reports(editor):
    return sorted(editor.state_dir.rglob("*.did"))


def copies(editor):
    return sum(len(json.loads(path.read_text())["contents"]) for path in reports(editor))


def replace(root, name, old, new):
    write_tree(root, {name: (root / name).read_text().replace(old, new)})


@pytest.mark.parametrize("job", [False, True])
@pytest.mark.parametrize(
    "action",
    [
        lambda editor: editor.save("a", "mine\n"),
        lambda editor: editor.save("new/deep/notes.md", "mine\n"),
        lambda editor: (editor.create("n", Path.touch), editor.save("n", "mine\n")),
        lambda editor: editor.create("x/y", lambda path: path.mkdir(parents=True)),
        lambda editor: editor.create("copy", lambda to: shutil.copytree(editor.root / "src", to)),
        lambda editor: editor.create("b", lambda to: shutil.copy(editor.root / "a", to)),
        lambda editor: editor.create("b", Path.touch),
        lambda editor: editor.delete("a"),
        lambda editor: editor.delete("src"),
        lambda editor: editor.move("a", "b"),
        lambda editor: (editor.move("src", "lib"), editor.save("lib/c", "mine\n")),
        lambda editor: editor.move("src", "../out of the project"),
        lambda editor: editor.save(".git/COMMIT_EDITMSG", "mine\n"),
    ],
)
def test_the_owners_work_is_not_the_commands(parts, editor, owner, root, action, job):
    left = {}

    def work():
        action(editor)
        left.update(tree(root))
        write_tree(root, {"made": "1"})

    assert recorded(parts, work, job=job).splitlines()[0] == "change c1: created made"
    assert owner.rows() == ["created made"]
    owner("undo --all --with-jobs")
    assert tree(root) == left


def test_the_commands_edits_of_the_same_file_are_undone_around_the_saves(
    parts, editor, owner, root
):
    def work():
        replace(root, "a", "line 2\n", "agent 2\n")
        editor.replace("a", "line 8\n", "mine 8\n")
        editor.replace("a", "line 9\n", "mine 9\n")
        replace(root, "a", "line 15\n", "agent 15\n")

    recorded(parts, work)
    changed = [line for line in owner("diff --all").splitlines()[2:] if line[0] in "+-"]
    assert changed == ["-line 2", "+agent 2", "-line 15", "+agent 15"]
    owner("undo --all")
    assert texts(root)["a"] == LINES.replace("line 8", "mine 8").replace("line 9", "mine 9")


def test_a_file_that_the_owner_creates_and_the_command_deletes_comes_back(
    parts, editor, owner, root
):
    recorded(parts, lambda: (editor.save("notes", "mine\n"), (root / "notes").unlink()))
    assert owner.rows() == ["deleted notes"]
    owner("undo")
    assert texts(root)["notes"] == "mine\n"


def test_a_command_that_ends_between_a_save_and_its_report_waits(parts, editor, owner, monkeypatch):
    is_waiting, sleep = threading.Event(), owner_edits.time.sleep

    def work():
        report = editor.begin_save("a", "mine\n")
        threading.Thread(target=lambda: is_waiting.wait(30) and report()).start()
        monkeypatch.setattr(owner_edits.time, "sleep", lambda s: (is_waiting.set(), sleep(s)))

    assert recorded(parts, work) == "" and owner.rows() == []


@pytest.mark.parametrize("is_seen", [False, True])
def test_a_save_during_the_last_look_is_the_owners(
    parts, editor, owner, root, monkeypatch, is_seen
):
    refresh = Snapshot.refresh

    def overtaken(*arguments, **options):
        if (root / "new").exists():
            return refresh(*arguments, **options)
        found = None if is_seen else refresh(*arguments, **options)
        editor.replace("a", "line 8\n", "mine 8\n")
        editor.create("new", Path.mkdir)
        editor.move("b", "new/b")
        return found or refresh(*arguments, **options)

    def work():
        replace(root, "a", "line 2\n", "agent 2\n")
        write_tree(root, {"b": "agent\n"})
        monkeypatch.setattr(Snapshot, "refresh", overtaken)

    recorded(parts, work)
    assert owner.rows() == ["changed a", "changed new/b"]
    owner("undo --all")
    assert (texts(root)["a"], texts(root)["new/b"]) == (LINES.replace("line 8", "mine 8"), "b\n")


def test_a_tool_may_come_between_a_save_and_its_report(parts, editor, owner, agent):
    def work():
        report = editor.begin_save("a", LINES.replace("line 8", "mine 8"))
        agent.ok("patch_file", path="a", search="line 15", replace="agent 15")
        report()

    assert recorded(parts, work) == ""
    assert "+mine" not in owner("diff --all")


def test_a_save_that_failed_hides_nothing(parts, editor, owner, root, monkeypatch):
    monkeypatch.setattr(owner_edits, "ANNOUNCED_SECONDS", 0.05)
    recorded(parts, lambda: editor.begin_save("b", "the command's\n"))
    assert owner.rows() == ["changed b"]


def test_a_command_that_is_quicker_than_the_report_is_still_recorded(parts, editor, owner, root):
    def work():
        report = editor.begin_save("b", "mine\n")
        write_tree(root, {"b": "the command's\n"})
        report()
        editor.create("new", lambda path: path.write_text("anybody's"))

    recorded(parts, work)
    assert [(each["path"], each["during_job"]) for each in owner.files()] == [
        ("b", False),
        ("new", True),
    ]
    owner("undo --all")
    assert (texts(root)["b"], texts(root)["new"]) == ("mine\n", "anybody's")


@posix_only
def test_a_save_does_not_hide_a_change_of_mode(parts, editor, owner, root):
    mode = (root / "b").stat().st_mode
    recorded(parts, lambda: ((root / "b").chmod(0o777), editor.save("b", "mine\n")))
    owner("undo --all")
    assert tree(root)["b"] == (mode, b"mine\n")


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_authors_leaves_the_owners_lines(parts, editor, owner, root, connect, seed):
    chance, agent, expected = random.Random(seed), connect(), [LINES]
    numbers = chance.sample(range(1, 21, 2), 9)

    def work():
        for number in (numbers.pop() for _ in range(3)):
            old, new, who = f"line {number}\n", f"new {number}\n", chance.randrange(3)
            if who == 0:
                editor.replace("a", old, new)
                expected[0] = expected[0].replace(old, new)
            elif who == 1:
                agent.ok("patch_file", path="a", search=old, replace=new)
            else:
                replace(root, "a", old, new)

    recorded(parts, lambda: (work(), recorded(parts, work), work()), job=True)
    owner("undo --all --with-jobs")
    assert texts(root)["a"] == expected[0]


def test_no_copy_of_a_save_outlasts_the_commands(parts, editor):
    editor.save("a", "no command runs")
    assert not reports(editor)
    recorded(parts, lambda: editor.save("a", "one does"))
    assert not reports(editor) and not any((editor.state_dir / "owner-edits").iterdir())


def test_a_file_outside_the_project_is_not_reported(parts, editor):
    seen = []
    recorded(parts, lambda: (editor.save("../credentials", "secret"), seen.extend(reports(editor))))
    assert seen == []


def test_a_masked_file_is_reported_without_its_content(agent, parts, editor, owner, root):
    if parts.sandbox.level not in ("full", "seatbelt", "container"):
        pytest.skip("no sandbox masks files here")
    write_tree(root, {"id_rsa": "old secret"})
    with while_running(agent, root, "pause()"):
        editor.save("id_rsa", "new secret")
        assert (len(reports(editor)), copies(editor)) == (1, 0)
    assert owner.rows() == []


def test_a_masked_file_that_the_owner_makes_anew_is_not_listed(agent, editor, owner, root):
    write_tree(root, {"id_rsa": "old secret"})
    with while_running(agent, root, "pause()"):
        editor.delete("id_rsa")
        editor.create("id_rsa", Path.touch)
        editor.save("id_rsa", "new secret")
    assert owner.rows() == [] and "id_rsa" not in owner("status")


def test_a_run_of_saves_keeps_its_two_ends(parts, editor, owner, root):
    counts = []

    def work():
        replace(root, "a", "line 2\n", "agent 2\n")
        for _ in range(5):
            editor.replace("a", "line 8", "line 8!")
        counts.append(copies(editor))
        replace(root, "a", "line 15\n", "agent 15\n")

    recorded(parts, work)
    owner("undo --all")
    assert counts == [2] and texts(root)["a"] == LINES.replace("line 8", "line 8!!!!!")


def test_a_save_is_the_owners_after_the_machine_has_slept(parts, editor, owner):
    def work():
        for mark in editor.state_dir.rglob("*.mark"):
            os.utime(mark, (time.time() - 86_400,) * 2)
        editor.save("a", "mine\n")

    assert recorded(parts, work, job=True) == "" and owner.rows() == []


def test_what_the_owner_moves_into_the_project_outlasts_an_undo(parts, editor, owner, root):
    write_tree(root.parent, {"other/notes": "mine\n"})
    recorded(parts, lambda: (editor.move("../other", "other"), write_tree(root, {"made": "1"})))
    owner("undo --all")
    assert texts(root)["other/notes"] == "mine\n" and not (root / "made").exists()


@pytest.mark.parametrize(
    "action",
    [lambda editor: editor.delete(".husky"), lambda editor: editor.move(".husky", "lib")],
)
def test_a_never_written_folder_goes_with_the_owners(connect, editor, root, action):
    write_tree(root, {".husky/_/run": "true"})
    # In a sandbox it is read-only, and so not watched.
    with while_running(connect("--sandbox", "off"), root, "pause()"):
        action(editor)
        left = tree(root)
    assert tree(root) == left


def test_a_damaged_report_is_passed_over(parts, editor, owner):
    def work():
        editor.save("b", "mine\n")
        reports(editor)[0].write_text('{"format": 1, "steps": 3}')

    assert recorded(parts, work) == "change c1: changed b"


def test_it_holds_for_a_real_job_of_another_process(launch, editor, owner, root):
    agent = launch()
    job = paused_job(agent, root, "pause()\nPath('log').write_text('1')")
    editor.save("notes.md", "mine\n")
    editor.save(".vscode/settings.json", "{}")
    assert "notes.md" not in (reply := finish(agent, root, job)) and ".vscode" not in reply
    assert owner.rows() == ["created log"]


def test_a_never_written_file_is_taken_back_only_from_the_command(agent, editor, owner, root):
    with while_running(agent, root, "pause()\nPath('.vscode/tasks.json').write_text('{}')"):
        editor.save(".vscode/settings.json", "mine")
    assert texts(root) == {".vscode/settings.json": "mine"} and owner.rows() == []


def test_a_confined_command_cannot_report(agent, parts, editor, owner, root):
    if parts.sandbox.level not in ("full", "seatbelt", "container"):
        pytest.skip("no sandbox confines commands here")
    recorded(parts, lambda: editor.save("a", "so that the folder is there"))
    source = (
        "Path('b').write_text('hidden')\n"
        f"Path({str(parts.workspace.state_dir / 'owner-edits' / '9e9-a.did')!r}).write_text('')"
    )
    assert "exit code 1" in agent.ok("run_command", command=command_for(root, source))
    assert not reports(editor)
    assert owner.rows() == ["changed b"]


def test_the_owner_sees_and_stops_any_clients_job(agent, owner, root):
    def jobs():
        return json.loads(owner("status --json"))["jobs"]

    first, second = (paused_job(agent, root, f"pause({n!r})", n) for n in ("one", "two"))
    until(lambda: len(jobs()) == 2)
    assert owner(f"stop --job {jobs()[0]['key']}") == "Stopping python3 __pycache__/one.py\n"
    assert "stopped by the owner" in agent.ok("wait_command", job=first)
    assert [job["command"] for job in jobs()] == ["python3 __pycache__/two.py"]
    owner("stop")
    assert "stopped by the owner" in agent.ok("wait_command", job=second)
    assert owner("stop") == "No command is running.\n"
