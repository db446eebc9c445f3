"""Begin a mission, hold the model within it, and say what is still missing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import mcp_coding_agent
from coding_apps.chat.approvals import Approvals
from coding_apps.chat.conversation import Message
from coding_apps.chat.events import (
    Emit,
    MissionFile,
    MissionProgress,
    MissionState,
    MissionStep,
    Notice,
    Result,
)
from coding_apps.chat.ledger import Ledger
from coding_apps.chat.missions import sections
from coding_apps.chat.missions.citations import Citations
from coding_apps.chat.own_server import OwnServer
from coding_apps.chat.project import NotFound, first_lines
from coding_apps.chat.store import Store
from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, count, join_limited
from coding_kit.journal.changes import Step, digest_of, folders_above
from coding_kit.server.parts import Parts
from coding_kit.skills.mission import Mission, Report
from coding_kit.skills.skill import Skill

# For one prompt: in all, and in a row with nothing gained.
MOST_REMINDERS = 10
MOST_IDLE_REMINDERS = 3
_PROBLEMS_A_FILE = 25
_NOTE_CHARS = 2_000
_ON_CHECKS = "All of this is checked, and so is each `path:line`, even in pasted output."
_ON_STEPS = (
    " In place of the to-do list, call finish_step as each step ends: its note is kept when what "
    "you have read no longer fits."
)


@dataclass
class Missions:
    server: OwnServer
    store: Store
    approvals: Approvals
    emit: Emit
    # What was missing at each reminder of this turn.
    _reminders: list[list[str]] = field(default_factory=list)

    @property
    def is_active(self) -> bool:
        return self.store.ledger is not None

    @property
    def is_read_only(self) -> bool:
        return bool(self.store.ledger and self.store.ledger.mission.read_only)

    @property
    def _paths(self) -> list[str]:
        return [one.path for one in self.store.ledger.mission.files] if self.store.ledger else []

    # ── Its start and end ──

    async def begin(self, skill: Skill, mission: Mission) -> str:
        """Gives what the model is told in the skill's place."""
        ledger = self.store.ledger
        if ledger and ledger.skill != skill.id:
            raise Refusal(
                f"The mission {ledger.skill} is unfinished, and one runs at a time. The user can "
                "end it with /mission drop."
            )
        if not ledger:
            if mission.files:
                self._refuse_if_nothing_can_be_written(skill.id)
            ledger = await self.server.gate.query(
                "read_file", "", lambda parts: _new_ledger(parts, skill, mission)
            )
            self.store.set_ledger(ledger)
        await self.report("running")
        return f"[The mission {skill.id} is under way. Its instructions are in the system prompt.]"

    def _refuse_if_nothing_can_be_written(self, id: str) -> None:
        if "write_file" not in self.server.gate.tools:
            raise Refusal(f"{id} writes a report, which --read-only or --tools rules out here.")
        if self.approvals.mode == "review" and not self.approvals.asker:
            raise Refusal(
                f"{id} writes a report, and there is nobody to approve that. It runs with "
                "--approval-mode auto."
            )

    async def drop(self) -> None:
        await self.report("dropped")
        self.store.set_ledger(None)

    async def conclude(self, result: Result) -> None:
        """After every turn, however that ended."""
        self._reminders = []
        if not (progress := await self.progress("incomplete")):
            return
        if not progress.missing:
            if result.status in ("ok", "max_iterations", "no_progress"):
                result.status, result.error = "ok", ""
                self.store.set_ledger(None)
            self.emit(replace(progress, state="running" if self.is_active else "complete"))
            return
        self.emit(progress)
        result.missing = progress.missing
        if result.status in ("ok", "max_iterations"):
            rows = _bullets(progress.missing)
            said = f"The mission {progress.skill} is incomplete:\n{rows}\n{self._how_to_go_on}"
            result.status, result.error = "incomplete", f"{result.error}\n{said}".strip()

    @property
    def _how_to_go_on(self) -> str:
        if self.approvals.asker:
            return "Another prompt in this conversation carries on, and /mission drop ends it."
        if self.store.is_saved:
            return "Another prompt with --resume carries on, and the prompt /mission drop ends it."
        return "This run was not saved. One that is begun with --resume can be carried on."

    # ── What the model is told ──

    def system_section(self) -> str:
        if not (ledger := self.store.ledger):
            return ""
        steps = _ON_STEPS if ledger.mission.steps else ""
        return (
            f"\n\n# The mission {ledger.skill}\n{ledger.instructions}\n\n## What finished means\n"
            f"{ledger.mission.brief()}\n{_ON_CHECKS}{steps}"
        )

    def summary_section(self) -> str:
        ledger = self.store.ledger
        return f"The mission's steps:\n{ledger.step_lines()}" if ledger and ledger.notes else ""

    async def finish_step(self, number: int, note: str) -> str:
        ledger = self.store.ledger
        steps = ledger.mission.steps if ledger else []
        if not ledger or not 1 <= number <= len(steps):
            raise Refusal(
                f"There is no step {number}. The mission has {count(len(steps), 'step')}."
            )
        if not note.strip():
            raise Refusal("note is empty. It says what the step found.")
        notes = ledger.notes | {steps[number - 1]: clip(note, _NOTE_CHARS)}
        self.store.set_ledger(replace(ledger, notes=notes))
        await self.report("running")
        left = [str(n) for n, step in enumerate(steps, 1) if step not in notes]
        return f"Step {number} is done. Steps left: {', '.join(left) or 'none'}."

    async def after_change(self) -> str:
        """What is wrong in the files written so far, for the reply to the write."""
        progress = await self.report("running")
        files = progress.files if progress else []
        wrong = [f"{one.path}: {p}" for one in files if one.written for p in one.problems]
        return f"\n[The mission's check:\n{_bullets(wrong)}]" if wrong else ""

    async def remind(self) -> bool:
        """Tell a model that has stopped what is missing. False if the turn should end."""
        progress = await self.progress("running")
        if not progress or not progress.missing:
            return False
        is_idle = self._reminders[-MOST_IDLE_REMINDERS:] == [progress.missing] * MOST_IDLE_REMINDERS
        if is_idle or len(self._reminders) == MOST_REMINDERS:
            return False
        self._reminders.append(progress.missing)
        rows = _bullets(progress.missing)
        told = f"[The mission is not finished. Go on with what is missing:\n{rows}]"
        self.store.append(Message("user", context=self.approvals.keys.clean(told)))
        self.emit(progress)
        missing = count(len(progress.missing), "thing")
        self.emit(Notice(f"The model stopped with {missing} missing, and was told to go on."))
        return True

    # ── What it may write ──

    def may_write(self, steps: Sequence[Step]) -> bool:
        if not self.is_read_only:
            return True
        folders = {folder for path in self._paths for folder in folders_above(path)}
        return all(
            step.after and step.name in (folders if step.on_folder else self._paths)
            for step in steps
        )

    def refuse_other_files(self, steps: Sequence[Step]) -> None:
        if not self.may_write(steps):
            only = join_limited(self._paths) or "no file"
            raise Refusal(f"Nothing was changed: this mission writes only {only}.")

    # ── Its progress ──

    async def report(self, state: MissionState) -> MissionProgress | None:
        if progress := await self.progress(state):
            self.emit(progress)
        return progress

    async def progress(self, state: MissionState) -> MissionProgress | None:
        if not (ledger := self.store.ledger):
            return None
        mission, messages = ledger.mission, self.store.all_messages()

        def check(parts: Parts) -> list[MissionFile]:
            citations = Citations(parts, messages)
            return [_checked(parts, report, ledger, citations) for report in mission.files]

        try:
            files = await self.server.gate.query("read_file", ", ".join(self._paths), check)
        except Refusal as error:
            files = [MissionFile(path, False, [str(error)]) for path in self._paths]
        steps = [MissionStep(step, step in ledger.notes) for step in mission.steps]
        missing = [f"step {n}: {step.text}" for n, step in enumerate(steps, 1) if not step.done]
        missing += [f"{file.path}: {problem}" for file in files for problem in file.problems]
        return MissionProgress(ledger.skill, state, mission.read_only, steps, files, missing)


def _bullets(rows: Sequence[str]) -> str:
    return "\n".join(f"- {row}" for row in rows)


def _lines(parts: Parts, path: str) -> list[str]:
    return first_lines(parts, path, limits.CONTENT_BYTES).lines


def _digest(lines: list[str]) -> str:
    return digest_of("\n".join(lines).encode(errors="replace"))


def _new_ledger(parts: Parts, skill: Skill, mission: Mission) -> Ledger:
    project, files, found = parts.workspace, [], {}
    for report in mission.files:
        name = project.relative(
            mcp_coding_agent.resolve_safe_path(report.path, project, write=True)
        )
        if name.casefold() != report.path.casefold():
            raise Refusal(f"{skill.id} writes {report.path}, which leads through a link to {name}.")
        files.append(replace(report, path=name))
        try:
            found[name] = _digest(_lines(parts, name))
        except NotFound:
            continue
    return Ledger(skill.id, skill.body, replace(mission, files=files), found)


def _checked(parts: Parts, report: Report, ledger: Ledger, citations: Citations) -> MissionFile:
    try:
        lines = _lines(parts, report.path)
    except NotFound:
        return MissionFile(report.path, False, ["it is not written yet"])
    except Refusal as error:
        return MissionFile(report.path, False, [str(error)])
    is_old = _digest(lines) == ledger.found.get(report.path)
    if is_old and not citations.was_read_whole(report.path):
        return MissionFile(report.path, False, ["it is as it was before the mission"])
    cited = citations.in_text("\n".join(lines), report.path)
    problems = [] if any(map(str.strip, lines)) else ["it is empty"]
    problems += sections.problems(
        report, lines, lambda text: bool(citations.in_text(text, report.path))
    )
    problems += citations.problems(cited)
    if len(cited) < report.citations:
        problems.append(f"it has {count(len(cited), 'citation')}, and needs {report.citations}")
    if len(problems) > _PROBLEMS_A_FILE:
        problems[_PROBLEMS_A_FILE:] = [f"and {len(problems) - _PROBLEMS_A_FILE:,} more"]
    return MissionFile(report.path, True, problems)
