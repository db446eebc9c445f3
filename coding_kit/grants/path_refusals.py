"""Why one path is hidden or never written, and the grant that would open it."""

import os
from pathlib import Path

from coding_kit.base.errors import Refusal
from coding_kit.base.grant import READ_ONLY, TO_TOOLS, Grant
from coding_kit.base.replies import clip, join_limited, printable
from coding_kit.grants import checks
from coding_kit.workspace import other_folders
from coding_kit.workspace.dotenv_files import DotenvFile
from coding_kit.workspace.locating import Outside
from coding_kit.workspace.project import Folder, Project
from coding_kit.workspace.rules import GIT_FOLDER, Patterns


def outside_refusal(ws: Project, refusal: Outside, *, write: bool) -> Refusal:
    wanted = folder_grant(ws, refusal.path, write=write) if refusal.path else None
    return Refusal(refusal.reason, wanted=wanted)


def folder_grant(ws: Project, path: Path, *, write: bool) -> Grant | None:
    """The grant that opens a path in another project, or makes it writable."""
    folder = ws.holding(path)
    top = folder.root if folder else other_folders.project_around(path, ws.settings, ws.root)
    option = "" if write else READ_ONLY
    return checks.grantable(ws, Grant("folder", str(top), option)) if top else None


def read_only_refusal(ws: Project, name: str, more: str = "") -> Refusal:
    message = f"{printable(name)} is in a folder that the owner allows only to be read{more}."
    return Refusal(message, wanted=folder_grant(ws, ws.path(name), write=True))


def refuse_git_across_folders(ws: Project, cwd: Path, argument: str) -> None:
    holder = ws.holding(Path(os.path.normpath(cwd / argument))) if ws.others else None
    if holder and holder is not ws.holding(cwd):
        raise Refusal(
            f"{clip(printable(argument), 200)} is in another folder, and git works in one at a "
            f"time. directory={ws.name(holder.root)} runs it there, with paths that start there."
        )


def never_written_refusal(ws: Project, name: str) -> Refusal:
    folder, inner = ws.split(name) or (ws, name)
    if ws.rules.own.match(name):
        reason = "it belongs to this server"
    elif GIT_FOLDER.match(inner):
        reason = "it belongs to git, whose commands change it"
    elif Patterns(folder.settings.protect).match(inner):
        reason = "the owner protects it"
    elif inner.rpartition("/")[2] == ws.withholding_list:
        reason = "it lists what is withheld from the tools"
    else:
        reason = "other programs act on what it says without asking"
    message = f"{printable(name)} is never written: {reason}."
    return Refusal(message, wanted=checks.for_name(ws, "edit", name))


def hidden_refusal(ws: Project, name: str) -> Refusal:
    folder, inner = ws.split(name) or (ws, name)
    if ws.rules.own.match(name):
        reason = "it belongs to this server"
    elif folder.rules.owner_hidden.match(inner):
        reason = "the owner hides it"
    else:
        reason = "it may hold secrets"
    message = f"{printable(name)} is hidden because {reason}."
    # The keys of a withheld file are withheld too.
    if ws.rules.is_dotenv(name) and not ws.withheld().covers(name):
        message += _about_dotenv(folder, inner)
    return Refusal(message, wanted=checks.for_name(ws, "show", name, TO_TOOLS))


def _about_dotenv(folder: Folder, name: str) -> str:
    if not os.path.lexists(folder.path(name)):
        return " It does not exist; write_file can create it."
    file = DotenvFile(folder, name)
    groups = {
        "Plain keys": [key for key in file.names if key not in file.secret_names],
        "Secret keys": file.secret_names,
    }
    rows = [f" {label}: {join_limited(keys, 60)}." for label, keys in groups.items() if keys]
    if rows and file.is_own:
        rows.append(" write_file wrote all of it, and can replace it.")
    return "".join(rows) + ' write_file with mode="append" adds a key.' if rows else ""


def command_refusal(ws: Project, path: Path, refusal: Refusal) -> Refusal | None:
    """The guard's refusal of a command's argument, given the grants that only commands have.

    None if one of them opens the path.
    """
    grants, real = ws.settings.grants, Path(os.path.realpath(path))
    if refusal.wanted and refusal.wanted.option == TO_TOOLS:
        name = refusal.wanted.value.removeprefix("./")
        folder, inner = ws.split(name) or (ws, name)
        if Patterns(folder.settings.grants.show).match(inner):
            return None
        return Refusal(refusal.reason, wanted=Grant("show", refusal.wanted.value))
    # No grant opens the server's own files, or what does not exist.
    there = real if os.path.exists(real) else real.parent
    wanted = checks.grantable(ws, Grant("read", str(there)))
    if not wanted:
        return refusal
    if any(real.is_relative_to(os.path.realpath(top)) for top in (*grants.read, *grants.write)):
        return None
    return Refusal(refusal.reason, wanted=wanted) if there == real else refusal
