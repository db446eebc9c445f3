"""Why one path is hidden or never written, and the grant that would open it."""

import os
from collections.abc import Iterator
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import READ_ONLY, TO_TOOLS, Grant
from coding_kit.base.messages import Message, listed, sentences
from coding_kit.base.replies import clip, printable
from coding_kit.grants import checks
from coding_kit.workspace import other_folders
from coding_kit.workspace.dotenv_files import DotenvFile
from coding_kit.workspace.locating import Outside
from coding_kit.workspace.project import Folder, Project
from coding_kit.workspace.rules import GIT_FOLDER, Patterns


def outside_refusal(project: Project, refusal: Outside, *, write: bool) -> Refusal:
    wanted = folder_grant(project, refusal.path, write=write) if refusal.path else None
    return Refusal(refusal.reason, wanted=wanted)


def folder_grant(project: Project, path: Path, *, write: bool) -> Grant | None:
    """The grant that opens a path in another project, or makes it writable."""
    folder = project.holding(path)
    top = (
        folder.root
        if folder
        else other_folders.project_around(path, project.settings, project.root)
    )
    option = "" if write else READ_ONLY
    return checks.grantable(project, Grant("folder", str(top), option)) if top else None


def read_only_refusal(project: Project, name: str, more: Message | None = None) -> Refusal:
    wanted = folder_grant(project, project.path(name), write=True)
    return Refusal.of("path.read_only", name=printable(name), more=more, wanted=wanted)


def refuse_git_across_folders(project: Project, cwd: Path, argument: str) -> None:
    holder = project.holding(Path(os.path.normpath(cwd / argument))) if project.others else None
    if holder and holder is not project.holding(cwd):
        name = clip(printable(argument), 200)
        raise Refusal.of("path.git_across_folders", name=name, folder=project.name(holder.root))


def never_written_refusal(project: Project, name: str) -> Refusal:
    folder, inner = project.split(name) or (project.main, name)
    if project.rules.own.match(name):
        why = Message("guarded.servers")
    elif GIT_FOLDER.match(inner):
        why = Message("guarded.gits")
    elif Patterns(folder.settings.protect).match(inner):
        why = Message("guarded.protected")
    elif inner.rpartition("/")[2] == project.withholding_list:
        why = Message("guarded.withholding_list")
    else:
        why = Message("guarded.acted_on")
    message = Message("path.never_written", name=printable(name), why=why)
    return Refusal(message, wanted=checks.for_name(project, "edit", name))


def hidden_refusal(project: Project, name: str) -> Refusal:
    folder, inner = project.split(name) or (project.main, name)
    if project.rules.own.match(name):
        why = Message("guarded.servers")
    elif folder.rules.owner_hidden.match(inner):
        why = Message("guarded.owner_hides")
    else:
        why = Message("guarded.secrets")
    message = Message("path.hidden", name=printable(name), why=why)
    # The keys of a withheld file are withheld too.
    if project.rules.is_dotenv(name) and not project.withheld().covers(name):
        message = sentences(message, *_about_dotenv(folder, inner))
    return Refusal(message, wanted=checks.for_name(project, "show", name, TO_TOOLS))


def _about_dotenv(folder: Folder, name: str) -> Iterator[Message]:
    if not os.path.lexists(folder.path(name)):
        yield Message("path.dotenv_missing")
        return
    file = DotenvFile(folder, name)
    if plain := [key for key in file.names if key not in file.secret_names]:
        yield Message("path.plain_keys", keys=listed(plain, 60))
    if file.secret_names:
        yield Message("path.secret_keys", keys=listed(file.secret_names, 60))
    if file.names and file.is_own:
        yield Message("path.dotenv_own")
    if file.names:
        yield Message("path.dotenv_append")


def command_refusal(project: Project, path: Path, refusal: Refusal) -> Refusal | None:
    """The guard's refusal of a command's argument, given the grants that only commands have.

    None if one of them opens the path.
    """
    grants, real = project.settings.grants, Path(os.path.realpath(path))
    if refusal.wanted and refusal.wanted.option == TO_TOOLS:
        name = refusal.wanted.value.removeprefix("./")
        folder, inner = project.split(name) or (project.main, name)
        if Patterns(folder.settings.grants.show).match(inner):
            return None
        return Refusal(refusal.reason, wanted=Grant("show", refusal.wanted.value))
    # No grant opens the server's own files, or what does not exist.
    there = real if os.path.exists(real) else real.parent
    wanted = checks.grantable(project, Grant("read", str(there)))
    if not wanted:
        return refusal
    if any(real.is_relative_to(os.path.realpath(top)) for top in (*grants.read, *grants.write)):
        return None
    return Refusal(refusal.reason, wanted=wanted) if there == real else refusal
