"""The net change of a conversation, and going back to before one of its prompts."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from coding_apps.chat import previews
from coding_apps.chat.own_server import OwnServer
from coding_apps.chat.store import Store
from coding_kit.base import limits
from coding_kit.base.messages import sentences
from coding_kit.base.replies import count, printable
from coding_kit.journal.change_text import DiffItem, listed_names
from coding_kit.journal.changes import Change
from coding_kit.overview.last_work import task_heading
from coding_kit.server.parts import Parts
from coding_kit.undo import NetEffect, NetFile, UndoRequest, to_take_back


@dataclass(frozen=True)
class FileRewind:
    # None if no file would change.
    request: UndoRequest | None = None
    # What would be done to the files.
    preview: str = ""
    # What stays as it is, and why.
    warnings: list[str] = field(default_factory=list)


async def net_diff(server: OwnServer, store: Store) -> str:
    recorded = store.changes_since(0)

    def describe(parts: Parts) -> str:
        changes, warnings = _changes(parts, recorded)
        if not changes:
            return "\n".join(warnings)
        effect = parts.history.preview(UndoRequest(changes=changes, by_owner=True)).effect
        shown = previews.of_differences(_differences(parts, effect, effect.files))
        # The preview tells what an undo would do in git, and this is about what was done.
        notices = [notice.text for _, notice in effect.notices if notice.kind != "git"]
        done = (notice for change in changes if not change.undone for notice in change.notices)
        notices += [notice.text for notice in done if notice.kind == "git"]
        return "\n".join(filter(None, [shown, *notices, *warnings]))

    return await asyncio.to_thread(describe, server.parts)


def diff_of(parts: Parts, id: str) -> str:
    """Of a task, with its commits and commands, or of one change."""
    if isinstance(named := parts.tasks.named(id), Change):
        rows = [f"{named.id} {named.summary}"]
        effect = parts.history.between(named.number, named.number)
    else:
        rows, effect = [task_heading(named), str(named.loss or "")], parts.history.of_task(named)
        rows += [f"commit {commit}" for commit in named.commits]
        rows += [f"$ {ran.described()}" for ran in named.commands]
    shown = previews.of_differences(_differences(parts, effect, effect.files))
    return "\n".join(filter(None, [*rows, shown]))


async def plan(server: OwnServer, store: Store, checkpoint: int) -> FileRewind:
    found = await asyncio.to_thread(_plan, server.parts, store.changes_since(checkpoint))
    running = [
        f"{job.title} is still running, so what it changes stays. /stop ends it."
        for job in server.running
    ]
    return replace(found, warnings=found.warnings + running)


async def carry_out(server: OwnServer, request: UndoRequest) -> str:
    return str(await asyncio.to_thread(server.parts.history.take_back, request))


def _plan(parts: Parts, recorded: set[tuple[int, float]]) -> FileRewind:
    changes, warnings = _changes(parts, recorded)
    if not changes:
        return FileRewind(warnings=warnings)
    jobs = listed_names([change.id for change in changes if change.may_be_the_owners])
    advice = f"/undo takes a job's change back by id: {jobs}."
    request = UndoRequest(changes=changes, by_owner=True, gathered=True, jobs_advice=advice)
    preview = parts.history.preview(request, skips_conflicts=True)
    warnings += [str(sentences(*preview.notes))] if preview.notes else []
    # A notice tells of what no undo takes back, and of what this one does in git.
    warnings += [notice.text for _, notice in preview.effect.notices if notice.kind != "warning"]
    warnings += [
        f"{printable(file.name)} stays as it is: it {file.conflict.problem}."
        for file in preview.skipped
        if file.conflict
    ]
    if preview.merged:
        warnings.append(f"Other edits are kept in {listed_names(preview.merged)}.")
    if not preview.effect.files and not preview.git:
        return FileRewind(warnings=warnings)
    backwards = map(_reversed, preview.effect.files)
    shown = previews.of_differences(_differences(parts, preview.effect, backwards))
    return FileRewind(preview.request, shown, warnings)


def _changes(parts: Parts, recorded: set[tuple[int, float]]) -> tuple[list[Change], list[str]]:
    """Those that the journal still has, with the undos of them that were made elsewhere."""
    if not recorded:
        return [], []
    history = parts.journal.changes_since(min(recorded)[0] - 1)
    own = {change.number for change in history if (change.number, change.time) in recorded}
    warnings = []
    if gone := len(recorded) - len(own):
        warnings.append(
            f"{count(gone, 'change')} cannot be shown or taken back: the journal keeps "
            f"a reviewed change for {limits.JOURNAL_DAYS} days."
        )
    return [
        each for each in to_take_back(own, history) if each.steps or each.notices or each.git
    ], warnings


def _differences(parts: Parts, effect: NetEffect, files: Iterable[NetFile]) -> list[DiffItem]:
    return [item for file in files for item in parts.history.differences(effect, file)]


def _reversed(file: NetFile) -> NetFile:
    name, origin = (file.moved_from, file.name) if file.moved_from else (file.name, "")
    return replace(file, name=name, before=file.after, after=file.before, moved_from=origin)
