"""A turn that gains nothing is told so and ends, and honest work is never stopped."""

import itertools
import random
from dataclasses import dataclass

import pytest

from coding_apps.chat import circles
from coding_apps.chat.circles import Circles
from coding_apps.chat.conversation import Call
from coding_kit.base.messages import Message
from coding_kit.journal.changes import NewChange, State, Step
from tests.apps.chat.stand_in import Say, call
from tests.harness import write_tree

YOLO = ("--approval-mode", "yolo", "--sandbox", "off")
FILES = {
    "a.txt": "one\n",
    "timed.py": "import os, time\nprint(f'1 failed in {time.time() % 9:.4f}s, pid {os.getpid()}')",
    "serve.py": "import time\ntime.sleep(60)",
}
READ, TEST = call("read_file", path="a.txt"), call("run_command", command="python3 timed.py")


def patch(old, new):
    return call("patch_file", path="a.txt", search=old, replace=new)


def warned(chat):
    return [n for n, one in enumerate(chat.seen("tool_result"), 1) if circles.WARNING in one.text]


@pytest.mark.parametrize(
    "circle",
    [
        [READ],
        [call("read_file", path="absent.txt")],
        [call("no_such_tool")],
        [TEST],
        [READ, call("list_files"), TEST],
        [patch("one", "two"), patch("two", "one")],
        [patch("one", "two"), call("undo_patch")],
        [
            call("move_or_rename_file", source="a.txt", destination="b.txt"),
            call("move_or_rename_file", source="b.txt", destination="a.txt"),
        ],
    ],
)
def test_a_circle_is_told_of_at_the_third_round_and_ends_at_the_fourth(
    circle, open_chat, model, root
):
    write_tree(root, FILES)
    model.will(*circle * 30)
    chat = open_chat(*YOLO)
    result = chat.send("Go")
    assert result.status == "no_progress"
    (told,) = warned(chat)
    assert 2 * len(circle) < told <= 3 * len(circle)
    assert result.usage.tool_calls == told + len(circle)
    assert circles.WARNING in "".join(model.last.texts("result"))
    model.steps[:] = [circle[result.usage.tool_calls % len(circle)], Say("Done.")]
    assert chat.ok("Try once more") == "Done."


def test_a_test_that_is_run_again_on_purpose_is_shown_the_way(open_chat, model, root):
    write_tree(root, FILES)
    command = "python3 timed.py"
    model.will(TEST, TEST, TEST, call("run_command", command=command, then=[command] * 4), "Done.")
    assert open_chat(*YOLO).ok("Is it flaky?") == "Done."
    *_, third, together = model.last.texts("result")
    assert third.endswith(circles.ON_PURPOSE) and together.count("1 failed") == 5


def test_starting_a_job_over_and_over_is_a_circle(open_chat, model, root):
    write_tree(root, FILES)
    for n in range(1, 9):
        model.will(call("run_command", command="python3 serve.py", background=True))
        model.will(call("wait_command", job=f"j{n}", seconds=0), call("stop_command", job=f"j{n}"))
    result = open_chat(*YOLO).send("Go")
    assert (result.status, result.usage.tool_calls) == ("no_progress", 10)


def test_thirty_copies_in_one_answer_do_not_all_run(open_chat, model, root):
    write_tree(root, FILES)
    model.will(Say(calls=READ.calls * 30 + patch("one", "two").calls + READ.calls), "Done.")
    chat = open_chat(*YOLO)
    assert chat.ok("Go") == "Done." and warned(chat) == [3]
    results = model.last.texts("result")
    assert results[3:30] == [circles.SKIPPED] * 27 and results[-1] == "1|two"


def test_edits_waiting_and_heeding_the_warning_are_progress(open_chat, model, root):
    write_tree(root, FILES)
    for old, new in itertools.pairwise(["one", "2", "3", "4", "5", "6"]):
        model.will(patch(old, new), TEST)
    model.will(call("run_command", command="python3 serve.py", background=True))
    model.will(*[call("wait_command", job="j6", seconds=0), call("list_files")] * 6)
    model.will(*[call("write_file", path="log.txt", content="x", mode="append")] * 5)
    model.will(READ, READ, READ, patch("6", "7"), READ, "Done.")
    chat = open_chat(*YOLO)
    assert chat.ok("Go") == "Done." and warned(chat) == [31]


# ── Seeded runs, in a made-up project ──


@dataclass
class Job:
    id: str
    title: str
    finished: bool = False


class World:
    def __init__(self, seed):
        self.dice, self.circles = random.Random(seed), Circles()
        self.files, self.jobs, self.ids = dict.fromkeys("abc", 0), [], itertools.count(1)
        self.warnings = 0

    def step(self, name, reply, changes=(), **arguments):
        self.circles.begin_answer()
        self.warnings += self.circles.add(
            Call("", name, arguments, reply, False), changes, self.jobs
        )

    def noise(self):
        n = self.dice.randrange
        forms = [
            f"in {n(999) / 100}s",
            f"({n(999)} ms)",
            f"Time: {n(9)}m {n(60)}.{n(9)}s",
            f"# duration_ms {n(9999) / 10}",
            f"2031-01-02T{n(24):02}:{n(60):02}:{n(60):02}.{n(999)}Z",
            f"<Cart at 0x{n(2**40, 2**44):x}>",
            f"{n(2**32):08x}-{n(2**16):04x}-4000-8000-{n(2**48):012x}",
            f"(node:{n(99999)}) PID {n(99999)} at localhost:{n(1024, 65536)}",
            f"/tmp/tmp{n(2**32):08x}/pytest-{n(99)}",
            f"wait_command job=j{next(self.ids)} offset=0",
        ]
        return " ".join(forms)

    def read(self, name):
        self.step("read_file", f"1|{self.files[name]}", path=name)

    def test(self, command, failed=1):
        self.step("run_command", f"{failed} failed {self.noise()}", command=command)

    def write(self, name, value):
        step = Step(name, State("file", str(self.files[name])), State("file", str(value)))
        self.files[name] = value
        change = NewChange(Message("change.run", command=""), [step])
        self.step("write_file", f"Wrote c{next(self.ids)}", [change], path=name, content=value)

    def work(self):
        """A stretch of what a careful model does, with the same calls many times."""
        dice, name, times = self.dice, self.dice.choice("abc"), self.dice.randint(1, 9)
        kind = dice.choice(["fix", "try", "explore", "wait", "count down"])
        self.jobs.append(job := Job(f"j{next(self.ids)}", f"build {next(self.ids)}"))
        self.step("run_command", f"running as job {job.id}", command=job.title)
        for left in reversed(range(times)):
            before = self.files[name]
            if kind in ("fix", "try"):
                self.write(name, next(self.ids))
                self.test("pytest")
            if kind == "try":
                self.write(name, before)
            elif kind == "explore":
                self.step("search_code", "No hits", query=f"word {next(self.ids)}")
            elif kind == "wait":
                self.step("wait_command", f"running as job {job.id}", job=job.id)
            elif kind == "count down":
                self.test(f"retry {job.title}", failed=left)
            if dice.random() < 0.7:
                self.read(name)
        job.finished = True

    def circle(self):
        """The steps of one round, which leave the files as they were."""
        steps = []
        for n in range(self.dice.randint(1, 6)):
            name, other = self.dice.choice("abc"), next(self.ids)
            flip = [(self.write, name, other), (self.write, name, self.files[name])]
            read = [(self.read, name)] * ((self.read, name) not in steps)
            steps += self.dice.choice([read, [(self.test, f"make {n}")], flip])
        return steps


def test_honest_work_is_left_alone_and_any_circle_after_it_is_ended():
    for seed in range(300):
        world = World(seed)
        for _ in range(world.dice.randint(0, 8)):
            world.work()
            # It would have been warned before it was stopped.
            assert not world.warnings and not world.circles.is_hopeless, seed
        world.write("a", next(world.ids))
        steps = world.circle()
        for action, *arguments in steps * 4:
            was_warned = world.warnings
            action(*arguments)
            if world.circles.is_hopeless:
                break
        assert world.circles.is_hopeless and was_warned == world.warnings == 1, seed
