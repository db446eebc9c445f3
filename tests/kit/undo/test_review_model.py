"""The review against a plain model: one dictionary of the files at the last keep."""

import os
import random
import shutil
from contextlib import closing, suppress

import pytest

from coding_kit.base.errors import Refusal
from coding_kit.journal.changes import digest_of, is_under, renamed
from coding_kit.server.call import Call
from coding_kit.undo import UndoRequest
from tests import harness
from tests.harness import write_tree
from tests.kit.journal.support import recorded

SEEDS = int(os.environ.get("MCP_TEST_SEEDS", 25))
STEPS = 30
# So few that names are taken again all the time.
FOLDERS = ("p", "q", "r", "p/q", "q/p")
FILES = [f"{folder}/{base}".lstrip("/") for folder in ("", *FOLDERS) for base in "abc"]


def through(name, moves):
    """The name, once the innermost of the moves that cover it is made."""
    old = max((old for old in moves if is_under(name, old)), key=len, default=None)
    return renamed(name, old, moves[old]) if old else name


def in_folder_through(name, moves):
    folder, _, base = name.rpartition("/")
    return f"{through(folder, moves)}/{base}" if folder else name


class Task:
    """A file's first line is its birth, the second is the owner's, and the rest is the model's."""

    def __init__(self, parts, root, seed):
        self.parts, self.root, self.dice, self.serial = parts, root, random.Random(seed), 0
        write_tree(root, {name: self.new_text() for name in self.dice.sample(FILES, 7)})
        self.kept, self.story = self.disk(), []
        # The births of the files that nothing but tools has moved, and that were never copied.
        self.followed = set(map(birth, self.kept.values()))
        # The lines that were saved while a job ran, and that only tools or commands have removed.
        self.saved, self.has_jobs = set(), False

    def new_text(self):
        self.serial += 1
        return f"born {self.serial}\nowner\nmodel\n"

    def disk(self):
        files = (path for path in self.root.rglob("*") if path.is_file())
        return {path.relative_to(self.root).as_posix(): path.read_text() for path in files}

    def lines(self):
        return {line for text in self.disk().values() for line in text.splitlines()}

    def rows(self):
        return self.parts.history.unreviewed().files

    def pick(self, names):
        return self.dice.choice(sorted(names) or ["missing"])

    def say(self, *words):
        self.story.append(" ".join(map(str, words)))

    # ── What happens ──

    def tool(self):
        editor, root, file = self.parts.editor(Call()), self.root, self.pick(self.disk())
        folder = self.pick(name for name in FOLDERS if (root / name).is_dir())
        action, *arguments = self.dice.choice(
            [
                (editor.write, root / file, f"line {self.serial}\n", "append"),
                (editor.write, root / self.pick(FILES), self.new_text(), "create"),
                (editor.delete, root / file),
                *[(editor.move, root / file, root / self.pick(FILES))] * 2,
                *[(editor.move, root / folder, root / self.pick(FOLDERS))] * 2,
            ]
        )
        with suppress(Refusal):
            action(*arguments)
            self.say(action.__name__, *(repr(str(e).replace(f"{root}/", "")) for e in arguments))

    def command(self, *, job=False):
        files, root = self.disk(), self.root
        file, new, folder = self.pick(files), self.pick({*FILES} - {*files}), self.pick(FOLDERS)
        actions = {
            f"append {file}": lambda: write_tree(root, {file: f"{files[file]}run {self.serial}\n"}),
            f"create {new}": lambda: write_tree(root, {new: self.new_text()}),
            f"rename {file} {new}": lambda: os.renames(root / file, root / new),
            f"remove {folder}": lambda: shutil.rmtree(root / folder, ignore_errors=True),
        }
        if files:
            self.say("job" if job else "run", kind := self.pick(actions))
            recorded(self.parts, actions[kind], job=job)
            if kind.startswith("rename"):
                self.followed.discard(birth(files[file]))

    def job(self):
        before, lines = self.disk(), self.lines()
        self.command(job=True)
        self.saved = (self.saved | self.lines() - lines) & self.lines()
        self.has_jobs = True
        changed = {name for name, _ in self.disk().items() - before.items()}
        rows = [row for row in self.rows() if row.name in changed and row.kind == "file"]
        assert all(row.during_job for row in rows)

    def owner(self):
        files = self.disk()
        name = self.pick(name for name, text in files.items() if birth(text) in self.followed)
        if name not in files:
            return
        self.say("owner edits", name)

        def edited(text):
            first, _, rest = text.split("\n", 2)
            return f"{first}\nowner {self.serial}\n{rest}" if first == birth(files[name]) else text

        write_tree(self.root, {name: edited(files[name])})
        self.kept = {each: edited(text) for each, text in self.kept.items()}

    def models_undo(self):
        with suppress(Refusal):
            self.say(self.parts.history.undo())

    def keep_row(self):
        if not (rows := self.rows()):
            return
        row, files = self.dice.choice(rows), self.disk()
        self.say("keep", row.name)
        self.saved &= self.lines()
        self.parts.history.keep(row.name)
        if self.only_cancels_a_job(row, rows):
            assert row.name not in {each.name for each in self.rows()}
            return
        home = in_folder_through(row.name, {r.name: r.moved_from for r in rows if r.moved_from})
        if row.moved_from:
            self.kept = {through(n, {row.moved_from: home}): t for n, t in self.kept.items()}
        if row.kind == "file":
            self.kept.pop(home, None)
            self.kept |= {home: files[row.name]} if row.name in files else {}
        self.forget_copies()

    def undo_row(self):
        if not (rows := self.rows()):
            return
        row, files = self.dice.choice(rows), self.disk()
        request = UndoRequest(unreviewed=True, only=[row.name], by_owner=True)
        if self.only_cancels_a_job(row, rows):
            return
        (shown,) = self.parts.history.preview(request).effect.files
        assert (shown.name, shown.step) == (row.name, row.step)
        if shown.conflict:
            assert row.moved_from
            return
        self.say("undo", row.name)
        self.parts.history.take_back(request)
        moves = {each.moved_from: each.name for each in rows if each.moved_from}
        earlier = {through(name, moves): text for name, text in self.kept.items()}
        if row.kind == "file":
            files.pop(row.name, None)
            files |= {row.name: earlier[row.name]} if row.name in earlier else {}
        if row.moved_from:
            back = {row.name: in_folder_through(row.moved_from, moves)}
            files = {through(name, back): text for name, text in files.items()}
        assert self.disk() == files
        self.forget_copies()
        self.saved &= self.lines() if row.during_job else set()

    def only_cancels_a_job(self, row, rows):
        """Its path is as at the last keep, but not as a job left it."""
        moves = {each.moved_from: each.name for each in rows if each.moved_from}
        earlier = {through(name, moves): text for name, text in self.kept.items()}
        is_as_kept = earlier.get(row.name) == self.disk().get(row.name)
        return self.has_jobs and row.kind == "file" and not row.moved_from and is_as_kept

    def forget_copies(self):
        for files in (self.kept, self.disk()):
            births = list(map(birth, files.values()))
            self.followed -= {each for each in births if births.count(each) > 1}
        self.followed &= set(map(birth, self.kept.values()))

    def keep_all(self):
        self.say("keep all")
        self.parts.history.keep()
        self.kept, self.has_jobs = self.disk(), False
        self.saved &= self.lines()
        self.forget_copies()

    def undo_all(self):
        rows, present = self.rows(), self.saved & self.lines()
        request = UndoRequest(unreviewed=True, by_owner=True)
        preview = self.parts.history.preview(request)
        assert {row.name for row in preview.left} == {row.name for row in rows if row.during_job}
        if preview.effect.files and not any(row.conflict for row in preview.effect.files):
            self.say("undo all")
            self.parts.history.take_back(request)
            assert (present if preview.stuck else self.saved) <= self.lines()
            assert preview.stuck or all(r.during_job or r.kind == "folder" for r in self.rows())
            self.saved &= self.lines()
            self.forget_copies()

    # ── What must hold ──

    def check(self):
        rows, files = self.rows(), self.disk()
        assert len({row.name for row in rows}) == len(rows)
        assert not [row.conflict for row in rows if row.conflict]
        moves = {row.moved_from: row.name for row in rows if row.moved_from}
        earlier = {through(name, moves): text for name, text in self.kept.items()}
        assert len(earlier) == len(self.kept)
        expected = {
            name: tuple(text and digest_of(text.encode()) for text in sides)
            for name in {*earlier, *files}
            if len({*(sides := (earlier.get(name), files.get(name)))}) == 2
        }
        listed = {
            row.name: tuple(state and state.digest for state in (row.before, row.after))
            for row in rows
            if row.kind == "file" and row.before != row.after
            if not self.only_cancels_a_job(row, rows)
        }
        assert listed == expected
        assert not [(r.name, r.verb, r.kind, r.moved_from) for r in rows if not r.changes]

    def step(self):
        self.serial += 1
        often = [self.tool] * 8 + [self.command, self.owner, self.keep_row, self.undo_row] * 2
        seldom = [self.keep_all, self.undo_all, self.job]
        self.dice.choice([*often, self.models_undo, self.dice.choice(seldom), self.job])()
        self.check()


class TaskBesideAJob(Task):
    """The owner saves all the time, and often takes back all else."""

    def step(self):
        self.serial += 1
        often = [self.tool, self.tool, self.command, self.job] * 3
        self.dice.choice([*often, self.undo_all, self.undo_all, self.keep_row])()
        self.check()


def birth(text):
    return text.partition("\n")[0]


@pytest.mark.parametrize("kind", [Task, TaskBesideAJob])
@pytest.mark.parametrize("seed", harness.seeds(SEEDS))
def test_rows_are_the_paths_that_differ_and_each_is_kept_or_undone_alone(root, environ, seed, kind):
    parts = harness.open_parts(root, environ)
    with closing(parts.journal):
        task = kind(parts, root, seed)
        print(sorted(task.kept))
        try:
            for _ in range(STEPS):
                task.step()
            if task.rows():
                last = task.disk()
                request = UndoRequest(unreviewed=True, by_owner=True, with_jobs=True)
                task.say(parts.history.take_back(request))
                assert task.disk() == task.kept and not task.rows()
                undo = parts.journal.find()
                task.say(parts.history.take_back(UndoRequest(changes=[undo], by_owner=True)))
                assert task.disk() == last
                task.check()
        finally:
            print(*task.story, sep="\n")
