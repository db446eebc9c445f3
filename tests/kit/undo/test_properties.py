"""Random mixtures of tools, commands, the owner's edits and undos lose nothing."""

import os
import random
import re
from contextlib import closing

import pytest

from coding_kit.journal import retention
from coding_kit.journal.changes import digest_of, digests_of
from coding_kit.undo import UndoRequest
from tests import harness
from tests.harness import git, posix_only, write_tree
from tests.kit.journal.support import PRELUDE, recorded, run, tree

SEEDS = int(os.environ.get("MCP_TEST_SEEDS", 6))
STEPS = 40
# Tracked, ignored, and too large to be held in the database.
TEXTS = {"a.txt": 9, "src/b.txt": 9, "src/deep/c.txt": 9, "data/d.csv": 9, "data/large.csv": 13_000}
BINARIES = {"model.bin": 200_000, "cache.db": 100}
PLACES = ("", "src/", "data/", "new/inner/")


def text_of(name, lines):
    return f"owner of {name}: 0\n".encode() + b"".join(b"line %d;\n" % n for n in range(lines))


class Task:
    def __init__(self, agent, parts, root, seed):
        self.agent, self.parts, self.root, self.dice = agent, parts, root, random.Random(seed)
        self.runs_processes = seed == 0
        self.expected, self.displaced = files_and_folders(root), set()
        # To undo, a command's rename makes another file, so an edit of that is a true conflict.
        self.renamed_by_command = set()
        self.serial = 0

    def files(self):
        found = files_and_folders(self.root).items()
        return {name: data for name, (_, data) in found if data is not None}

    def some_file(self):
        return self.dice.choice(sorted(self.files()) or ["missing"])

    def some_path(self):
        name = self.some_file()
        return name.rpartition("/")[0] or name if self.dice.random() < 0.3 else name

    def new_name(self):
        gone = [name for name in (*TEXTS, *BINARIES) if not (self.root / name).exists()]
        fresh = f"{self.dice.choice(PLACES)}n{self.serial}"
        return self.dice.choice(gone) if gone and self.dice.random() < 0.3 else fresh

    def tool(self):
        file, line = self.some_file(), f"line {self.dice.randrange(9)};"
        calls = [
            ("patch_file", {"path": file, "search": line, "replace": f"{line} {self.serial}"}),
            ("write_file", {"path": file, "content": f"end {self.serial}\n", "mode": "append"}),
            ("write_file", {"path": self.new_name(), "content": f"new {self.serial}\n"}),
            ("delete_file", {"path": file}),
            ("move_or_rename_file", {"source": self.some_path(), "destination": self.new_name()}),
        ]
        tool, arguments = self.dice.choice(calls)
        self.call(tool, **arguments)

    def command(self):
        file, path, new = self.some_file(), self.some_path(), self.new_name()
        remove = f"(shutil.rmtree if os.path.isdir({path!r}) else os.remove)({path!r})"
        sources = {
            "delete": remove,
            "overwrite": f"with open({file!r}, 'r+b') as f: f.write(b'{self.serial}' * 40)",
            "mode": f"os.chmod({file!r}, {self.dice.choice([0o600, 0o755])})",
            "rename": f"os.renames({path!r}, {new!r})",
            "pack": f"shutil.make_archive('n{self.serial}', 'tar', '.', {path!r}); {remove}",
        }
        kind = self.dice.choice(sorted(sources))
        if kind == "rename":
            moved = [data for name, data in self.files().items() if name.startswith(path)]
            self.renamed_by_command.update(map(first_name, moved))
        source = f"try:\n    {sources[kind]}\nexcept OSError:\n    pass"
        if self.runs_processes:
            run(self.agent, self.root, source)
        else:
            recorded(self.parts, lambda: exec(PRELUDE + source, {}))

    def undo(self):
        change = self.dice.choice(["", *(each.id for each in self.parts.journal.recent(6))])
        only = self.some_path() if self.dice.random() < 0.2 else ""
        self.call("undo_patch", change=change, and_later=self.dice.random() < 0.3, only=only)

    def call(self, tool, **arguments):
        before = files_and_folders(self.root)
        reply = self.agent.call(tool, **arguments)
        assert "internal error" not in reply.text
        assert not reply.is_error or files_and_folders(self.root) == before

    def owner(self):
        name = self.some_file()
        data = self.files().get(name, b"")
        if (first := first_name(data)) and first not in self.renamed_by_command:
            line = f"owner of {first}: {self.serial}\n".encode()
            (self.root / name).write_bytes(line + data.partition(b"\n")[2])
            mode, start = self.expected[first]
            self.expected[first] = mode, line + start.partition(b"\n")[2]
        else:
            write_tree(self.root, {(name := f"mine{self.serial}"): "the owner's"})
            self.expected[name] = files_and_folders(self.root)[name]

    def step(self):
        self.serial += 1
        action = self.dice.choice([self.tool, self.tool, self.command, self.undo, self.owner])
        before = set(self.files().values())
        action()
        if action != self.owner:
            self.displaced |= before - set(self.files().values())


def first_name(data):
    found = re.match(rb"owner of ([\w/.]+): \d+\n", data)
    return found and found[1].decode()


def files_and_folders(root):
    return {name: entry for name, entry in tree(root).items() if name.split("/")[0] != ".git"}


@posix_only
@pytest.mark.parametrize("seed", harness.seeds(SEEDS))
def test_nothing_is_beyond_recovery_and_undoing_all_leaves_the_owners_edits(
    connect, root, environ, monkeypatch, seed
):
    write_tree(root, {name: text_of(name, lines) for name, lines in TEXTS.items()})
    write_tree(root, {name: random.Random(0).randbytes(size) for name, size in BINARIES.items()})
    write_tree(root, {".gitignore": "data/\n*.db\n*.tar\n"})
    git(root, environ, "init", "--template=")
    git(root, environ, "add", ".")
    monkeypatch.chdir(root)
    parts = harness.open_parts(root, environ)
    with closing(parts.journal):
        task = Task(connect("--sandbox", "off"), parts, root, seed)
        for _ in range(STEPS):
            task.step()

        recorded_steps = [step for change in parts.journal.recent(999) for step in change.steps]
        assert task.displaced and set(map(digest_of, task.displaced)) <= digests_of(recorded_steps)
        with parts.journal.locked() as store:
            store.database.execute("DELETE FROM loose")
            retention.prune(store)
            assert all(store.contents.read(digest_of(data)) == data for data in task.displaced)

        last = files_and_folders(root)
        parts.history.take_back(UndoRequest(unreviewed=True, by_owner=True))
        assert files_and_folders(root) == task.expected
        parts.history.undo(parts.journal.find().id)
        assert files_and_folders(root) == last
