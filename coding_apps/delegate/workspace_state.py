"""Whether the user's files, index or branches changed while an agent ran."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from coding_kit.base.replies import join_limited, printable
from coding_kit.server.parts import Parts


@dataclass(frozen=True)
class WorkspaceState:
    files: Mapping[str, object]
    git: Mapping[str, object]


def read_state(parts: Parts, folder: str) -> WorkspaceState:
    """The whole workspace, and the repository that holds `folder`."""
    project = parts.workspace
    survey = parts.finder.survey()
    statuses = parts.finder.scan(survey)
    # Most ignored files are output that comes and goes. These, such as .env, are not.
    for name in survey.ignored:
        if not name.endswith("/") and (
            project.rules.is_hidden(name) or project.rules.is_protected(name)
        ):
            with suppress(OSError):
                statuses[name] = os.lstat(project.root / name)
    files = {
        name: (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for name, status in statuses.items()
    }

    def git_output(*arguments: str) -> str:
        return os.fsdecode(parts.git.output("-C", folder, *arguments) or b"")

    git: dict[str, object] = {
        "the current branch": git_output("rev-parse", "--abbrev-ref", "HEAD"),
        "the index": hash(git_output("ls-files", "--stage")),
        "the config": git_output("config", "--local", "--list"),
    }
    for row in git_output("for-each-ref", "refs/heads", "refs/tags", "refs/stash").splitlines():
        target, _, ref = row.partition("\t")
        # Other sessions move theirs at any time.
        if not ref.startswith("refs/heads/agy/"):
            git[ref] = target
    return WorkspaceState(files, git)


def differences(before: WorkspaceState, after: WorkspaceState) -> list[str]:
    """Notes for the reply. An editor or the client itself may be the cause, so none blames."""
    notes = []
    for subject, old, new in (
        ("files in the workspace", before.files, after.files),
        ("the user's repository", before.git, after.git),
    ):
        names = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
        if names:
            listed = join_limited(
                [f"{printable(name)}{_new_or_deleted(name, old, new)}" for name in names]
            )
            notes.append(f"The agent or something else changed {subject} meanwhile: {listed}")
    return notes


def _new_or_deleted(name: str, old: Mapping[str, object], new: Mapping[str, object]) -> str:
    return " (new)" if name not in old else " (deleted)" if name not in new else ""
