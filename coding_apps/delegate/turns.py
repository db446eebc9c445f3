"""One turn of a session, from the prompt to the reply. It runs in its job's thread."""

import re
import time
from pathlib import Path

from coding_apps.delegate.agents import Outcome, Request, is_conversation_id
from coding_apps.delegate.execution import Execution
from coding_apps.delegate.folder_copy import FolderCopy
from coding_apps.delegate.options import Options
from coding_apps.delegate.sessions import Session, Sessions
from coding_apps.delegate.workspace_state import WorkspaceState, differences, read_state
from coding_apps.delegate.worktree import remove
from coding_kit.base import limits, secrets
from coding_kit.base.errors import Refusal, cause
from coding_kit.base.replies import clip, head_and_tail, join_limited, printable, valid_unicode
from coding_kit.base.stores import private_folder, write_private
from coding_kit.processes.bounds import Bounds
from coding_kit.processes.jobs import Job
from coding_kit.processes.terminal_output import Cleaner
from coding_kit.server.parts import Parts

# A killed server's agent is asked to end, and is itself killed a second later.
_DYING_SECONDS = 2.0
_ERROR_CHARS = 1_500

# Coming first, a preface also keeps a prompt from being read as an option or a slash command.
_EXECUTE = (
    "Carry out the plan below in {cwd}, which is a git worktree: a copy of {origin}. Change "
    "nothing in that original, even where the plan names a path in it. Leave your changes "
    "uncommitted, and do not switch branch, stash or push. End with a short summary.\n\n"
)
_LOGGED_OUT = re.compile(
    r"authenticat|auth method|not (?:logged|signed) in|(?:please|to) (?:log|sign) ?in|API[_ ]key"
    # Gemini CLI's answer to a personal account.
    r"|IneligibleTier|no longer supported for Gemini Code Assist",
    re.IGNORECASE,
)
# These messages go on to suggest another login or an API key.
_OVER_QUOTA = re.compile(r"quota|rate.?limit", re.IGNORECASE)


class Turn:
    """For the holder of the session's lock."""

    def __init__(
        self, parts: Parts, options: Options, sessions: Sessions, session: Session, job: Job
    ) -> None:
        self._parts, self._ws = parts, parts.workspace
        self._options, self._agent = options, options.agent
        self._sessions, self._session, self._job = sessions, session, job
        self._folder = sessions.folder(session) / "turn"
        self._execution: Execution | None = None
        self._copy: FolderCopy | None = None
        self._notes: list[str] = []
        self._is_first = session.status == "new"

    def run(self, program: Path, prompt: str) -> None:
        """Leave the answer in the job's log and the rest in its notes, or raise all of it."""
        session, job = self._session, self._job
        try:
            before = self._begin()
        except (Refusal, OSError):
            if self._is_first:
                self._discard()
            raise
        job.notes.append(f"session_id: {session.id}")
        status = "failed"
        try:
            outcome, problem = self._ask_agent(program, prompt)
            status = self._status(problem)
            if self._copy:
                self._notes += self._copy.notes()
            if unsaved := self._commit_work(prompt, status):
                status, problem = "failed", f"{problem} {unsaved}".strip()
            elif self._execution and self._execution.blocked:
                status, problem = "blocked", f"{problem} {self._execution.blocked}".strip()
        finally:
            session.status = status
            self._sessions.save(session)
            remove(self._folder)
        self._notes += differences(before, self._workspace_state())
        untouched = self._execution is None or self._execution.untouched
        if self._is_first and status == "failed" and outcome.error is not None and untouched:
            self._discard()
        self._reply(outcome.answer, problem, blocked=status == "blocked")

    def _begin(self) -> WorkspaceState:
        session = self._session
        if session.status == "interrupted":
            time.sleep(_DYING_SECONDS)
            self._record_conversation(self._agent.read(self._output("stdout"), ""))
            self._notes.append("The turn before this one was cut off when its server ended")
        if not self._is_first and not session.conversation:
            self._notes.append("No earlier turn named its conversation, so this one began anew")
        if not session.workspace.is_dir():
            raise Refusal("The session's workspace no longer exists.")
        if session.mode == "execute":
            self._execution = Execution(self._ws, self._parts.programs, self._sessions, session)
            self._execution.begin()
        before = self._workspace_state()
        remove(self._folder)
        session.status = "running"
        self._sessions.save(session)
        return before

    def _ask_agent(self, program: Path, prompt: str) -> tuple[Outcome, str]:
        """What the agent said, and what was wrong with that, if anything."""
        job, name = self._job, self._agent.name
        try:
            code = self._run(program, prompt)
        except Refusal as error:
            return Outcome(), str(error)
        except OSError as error:
            return Outcome(), f"Cannot run {name}: {cause(error)}."
        stderr = self._output("stderr")
        outcome = self._agent.read(self._output("stdout"), stderr)
        if outcome.timed_out or job.timed_out_after is not None:
            job.timed_out_after = self._options.seconds
        cut_short = job.timed_out_after is not None or job.stop_reason
        failed = not cut_short and (code != 0 or outcome.error is not None)
        self._record_conversation(outcome)
        denied = self._without_secrets(join_limited(outcome.denied), always=True)
        denied = printable(clip(denied, _ERROR_CHARS))
        if denied and (outcome.answer or failed or cut_short):
            self._notes.append(f"In this conversation {name} was denied: {denied}")
        if cut_short or (outcome.answer and not failed):
            return outcome, ""
        said = Cleaner().feed((outcome.error or stderr).encode(), final=True)
        said = self._without_secrets(said, always=True).strip()[-_ERROR_CHARS:]
        if denied and not failed:
            return outcome, (
                f"{name} gave no answer, because it was denied: {denied}. It cannot ask for "
                "permission here. A prompt that needs none of that works."
            )
        problem = self._failure(outcome, code, said) if failed else f"{name} gave an empty answer."
        return outcome, f"{problem} It said: {said}" if said else problem

    def _failure(self, outcome: Outcome, code: int, said: str) -> str:
        name = self._agent.name
        if _LOGGED_OUT.search(said) and not _OVER_QUOTA.search(said):
            return f"{name} is not logged in. {self._agent.login}"
        if code == 0 and not outcome.error:
            return f"{name} printed no result as JSON; a newer {self._agent.title} may."
        return f"{name} failed with exit code {code}."

    def _run(self, program: Path, prompt: str) -> int:
        session, options = self._session, self._options
        env = dict(options.env)
        if self._execution:
            cwd = self._execution.cwd
            preface = _EXECUTE.format(cwd=cwd, origin=session.workspace)
        else:
            # Its path is the same in each turn, as a conversation belongs to one folder.
            self._copy = FolderCopy(self._parts, session.workspace, self._folder / "copy")
            cwd, preface = self._copy.path, self._copy.preface
            # The home folder, and so the copy, may lie in a repository.
            env["GIT_CEILING_DIRECTORIES"] = str(cwd.parent)
        request = Request(
            mode=session.mode,
            prompt=valid_unicode(preface) + prompt,
            cwd=cwd,
            conversation=session.conversation,
            origin=session.workspace,
            adopted=session.adopted,
            seconds=options.seconds,
            scratch=private_folder(self._folder / "given"),
            env=options.env,
        )
        arguments, text = self._agent.command(request)
        write_private(self._folder / "stdin", text.encode())
        with (
            open(self._folder / "stdin", "rb") as stdin,
            open(self._folder / "stdout", "wb") as stdout,
            open(self._folder / "stderr", "wb") as stderr,
        ):
            return self._job.run(
                [str(program), *arguments],
                cwd,
                env,
                options.seconds + min(self._agent.grace_seconds, options.seconds),
                Bounds.of(self._ws.settings),
                {0: stdin.fileno(), 1: stdout.fileno(), 2: stderr.fileno()},
            )

    def _output(self, name: str) -> str:
        try:
            with open(self._folder / name, "rb") as file:
                return file.read(limits.JOB_OUTPUT_BYTES).decode("utf-8-sig", "replace")
        except FileNotFoundError:
            return ""

    def _record_conversation(self, outcome: Outcome) -> None:
        session, name, found = self._session, self._agent.name, outcome.conversation
        if not is_conversation_id(found):
            return
        asked = session.conversation
        if not self._sessions.link(session, found):
            self._notes.append(f"{name} answered in another session's conversation")
        elif asked and asked.lower() != found.lower() and not self._agent.copies_to_move:
            self._notes.append(f"{name} did not resume conversation {asked}, and began a new one")

    def _status(self, problem: str) -> str:
        if self._job.timed_out_after is not None:
            return "timed out"
        return "stopped" if self._job.stop_reason else "failed" if problem else "idle"

    def _commit_work(self, plan: str, status: str) -> str:
        """Commit the work so far, however the turn ended. Gives what went wrong, if anything."""
        if self._execution is None:
            return ""
        session = self._session
        first_line = self._without_secrets(plan, always=True).strip().partition("\n")[0]
        subject = printable(clip(first_line.strip("#\r\t ") or "Carry out a plan", 72))
        ending = "" if status == "idle" else f" The turn is unfinished: {status}."
        message = f"{subject}\n\nWritten by {session.agent} in session {session.id}.{ending}\n"
        try:
            self._execution.finish(message, self._options.known_secrets)
        except (Refusal, OSError) as error:
            reason = f"{cause(error)}." if isinstance(error, OSError) else str(error)
            place = printable(str(self._sessions.worktree(session)))
            return f"The work in {place} could not be committed: {reason}"
        return ""

    def _workspace_state(self) -> WorkspaceState:
        return read_state(self._parts, self._ws.relative(self._session.workspace))

    def _discard(self) -> None:
        """A session that never got under way leaves nothing behind."""
        if self._execution:
            self._execution.discard()
            self._execution = None
        remove(self._sessions.folder(self._session))
        self._sessions.forget(self._session)
        self._job.notes.clear()

    def _without_secrets(self, text: str, *, always: bool) -> str:
        # Guesses would garble the code in an ordinary answer.
        text = secrets.without(valid_unicode(text), self._options.known_secrets)
        if always or any(finding.sure for finding in secrets.find(text)):
            return secrets.redact(text)
        return text

    def _reply(self, answer: str, problem: str, *, blocked: bool) -> None:
        job = self._job
        if self._copy:
            answer = self._copy.with_original_paths(answer)
        answer = self._without_secrets(answer, always=blocked)
        notes = (self._execution.notes if self._execution else []) + self._notes
        notes = [self._without_secrets(note, always=False) for note in notes]
        if not problem:
            job.log.write(answer.encode(), final=True)
            job.closing_notes += notes
            return
        if job.timed_out_after is not None:
            problem = f"timed out after {job.timed_out_after:g} s\n{problem}"
        elif job.excess:
            problem = f"ended: {job.excess.cause}\n{problem}"
        parts = [self._without_secrets(problem, always=False)]
        parts += [f"[{note}]" for note in notes + job.notes]
        if answer:
            parts.append(f"Its answer:\n{head_and_tail(answer, limits.COMMAND_REPLY_CHARS // 2)}")
        raise Refusal(head_and_tail("\n".join(parts), limits.COMMAND_REPLY_CHARS))
