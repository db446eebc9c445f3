"""A command as its task keeps it: masked, bounded, and with what it checks."""

import re
import time
from pathlib import Path

from coding_kit.base.replies import clip, printable
from coding_kit.journal.tasks import Ran
from coding_kit.processes.jobs import Job
from coding_kit.sandbox.known_secrets import KnownSecrets
from coding_kit.whitelist.plan import Command
from coding_kit.workspace.project import Project

_LINE_CHARS = 300
_MOST_WORDS = 30
# In a program's or a goal's name.
_CHECKS = re.compile(
    r"(?<!la)test|\bspec\b|rspec|check(?!out|point)|lint|build|compile|assemble|verify|"
    r"analy[sz]e$|^(t|jest|mocha|pest|phpunit|phpstan|tox|nox|make|ninja|ci|mypy|pyright|flake8|tsc|vue-tsc|"
    r"vet|clippy|rubocop)$",
    re.IGNORECASE,
)
# One that does not narrow what is checked, unlike `-kcart` or `--filter=cart`.
_PLAIN_OPTION = re.compile(r"-\w{1,2}|--[\w-]*|--(tb|colou?r|reporter|maxfail|durations)=.*")
_ONLY_TELLS = {"--help", "-h", "help", "--version", "-V", "--collect-only", "--co", "--list"}


def ran(job: Job, title: str, command: Command, project: Project, secrets: KnownSecrets) -> Ran:
    """Of the job's command that has just ended."""

    def safe(text: str) -> str:
        return printable(clip(secrets.masked(text), _LINE_CHARS))

    # It may have written a secret that its own line holds.
    secrets.learn()
    exit_code = None if job.stop_reason and not job.excess else job.exit_code
    checks = [*map(safe, checks_of(command)[:_MOST_WORDS])]
    directory, timed_out = safe(project.relative(command.cwd)), job.timed_out_after is not None
    return Ran(time.time(), safe(title), directory, exit_code, timed_out, checks)


def checks_of(command: Command) -> list[str]:
    """`python -m pytest -q tests/a.py` gives `pytest` and `tests/a.py`."""
    task = [word for word in command.task if word != "run"]
    if command.git or command.installs or not _ONLY_TELLS.isdisjoint(command.argv):
        return []
    if not any(_CHECKS.search(Path(name).name) for name in task):
        return []
    rest = (word for word in command.argv[1:] if word not in (*command.task, "."))
    return [" ".join(task), *(word for word in rest if not _PLAIN_OPTION.fullmatch(word))]
