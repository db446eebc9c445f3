"""The `status`, `keep`, `log`, `diff`, `undo` and `stop` commands."""

import argparse
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from coding_apps.history.opening import name_in, open_project
from coding_apps.history.output import BOLD, DIM, GREEN, RED, YELLOW, Output
from coding_apps.history.records import (
    change_fields,
    effect_fields,
    file_records,
    files_to_watch,
    job_records,
    print_record,
    task_fields,
)
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import sentences
from coding_kit.base.replies import count, printable
from coding_kit.base.settings import PROGRAM, Parser
from coding_kit.journal.change_text import listed_names, running_note
from coding_kit.journal.tasks import task_number
from coding_kit.processes.job_registry import ask_to_stop, running_jobs
from coding_kit.server.parts import Parts
from coding_kit.undo import NetEffect, NetFile, UndoPreview, UndoRequest

_NOTHING = "Nothing has changed since the last keep."
_LOGGED_ROWS = 3


def status(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    parser = _parser("status", "Show all that tools and commands changed since the last keep.")
    _add_json(parser)
    flags, out = parser.parse_args(arguments), Output(environ)
    with open_project(flags.workspace, environ) as parts:
        effect = parts.history.unreviewed()
        if flags.json:
            more = {"jobs": job_records(parts), "watch": files_to_watch(parts)}
            print_record(parts, effect_fields(parts, effect) | more)
            return 0
        out.line(str(parts.workspace.root), BOLD)
        if effect.files:
            _print_stat(parts, effect, out, folds_output=True)
        elif not effect.notices:
            out.line(_NOTHING)
        _print_notices(effect, out)
        if effect.files:
            out.line(_next_steps(parts, effect.files), DIM)
    return 0


def _next_steps(parts: Parts, files: Sequence[NetFile]) -> str:
    planned = files
    if any(file.conflict for file in files):
        planned = parts.history.preview(UndoRequest(unreviewed=True, by_owner=True)).effect.files
    if blocked := [file.name for file in planned if file.conflict]:
        return (
            "`diff --all` shows it, and `keep` accepts it. `undo --all` is refused until "
            f"`keep PATH` leaves out {listed_names(blocked)}."
        )
    staying = ["what changed while a job ran"] * any(file.during_job for file in files)
    staying += ["what has gone since"] * any(file.is_gone for file in files)
    but = f", but for {' and '.join(staying)}" if staying else ""
    return f"`diff --all` shows it, `keep` accepts it, and `undo --all` takes it back{but}."


def keep(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    parser = Parser(f"{PROGRAM} keep", "Mark changes as reviewed. They can still be undone by id.")
    hint = "a row of `status`, or a folder of rows (default: all of the current folder's project)"
    parser.add_argument("path", nargs="?", metavar="PATH", help=hint)
    parser.add_argument("--up-to", metavar="CHANGE", help="leave later changes to be reviewed")
    flags, out = parser.parse_args(arguments), Output(environ)
    start = Path(os.path.abspath(flags.path)) if flags.path else None
    with open_project(None, environ, start) as parts:
        _require_history(parts)
        name = name_in(parts, flags.path) if flags.path else "."
        only = [] if name == "." else [name]
        effect = parts.history.unreviewed(only)
        if only and not effect.files and not effect.notices:
            raise Refusal(f"Nothing has changed in {printable(name)} since the last keep.")
        newest = parts.journal.find(flags.up_to).number if flags.up_to else effect.newest
        parts.history.keep(name, newest)
        left = parts.history.unreviewed(only).files
    out.line(str(parts.workspace.root), BOLD)
    if left:
        later = listed_names([file.name for file in left])
        if any(change.number > newest for file in left for change in file.changes):
            out.line(f"Kept the changes up to c{newest}. Changed since then: {later}.", GREEN)
        else:
            out.line(f"Kept the row of {printable(name)}. Still to review: {later}.", GREEN)
    elif effect.files:
        out.line(f"Kept the changes to {count(len(effect.files), 'file')}.", GREEN)
    elif effect.notices:
        out.line(
            f"No file has changed. Marked {count(len(effect.notices), 'note')} as read.", GREEN
        )
    else:
        out.line(_NOTHING)
    return 0


def log(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    parser = _parser("log", "List the changes that tools and commands made, newest first.")
    parser.add_argument("-n", type=int, default=30, metavar="COUNT", help="how many (default: 30)")
    parser.add_argument("--tasks", action="store_true", help="list tasks, each a piece of work")
    _add_json(parser)
    flags, out = parser.parse_intermixed_args(arguments), Output(environ)
    if flags.n < 1:
        parser.error("-n takes a number from 1")
    noun, most = "task" if flags.tasks else "change", min(flags.n, 2**31) + 1
    with open_project(flags.workspace, environ) as parts:
        tasks = parts.tasks.recent(most) if flags.tasks else []
        changes = [] if flags.tasks else parts.journal.recent(most)
    root, has_more = parts.workspace.root, len(tasks or changes) > flags.n
    tasks, changes = tasks[: flags.n], changes[: flags.n]
    if flags.json:
        records = [*map(task_fields, tasks), *map(change_fields, changes)]
        print_record(parts, {f"{noun}s": records, "more": has_more})
        return 0
    if not tasks and not changes:
        out.line(f"No {noun} is recorded for {root}. `{PROGRAM} log FOLDER` names another.")
        return 0
    out.line(str(root), BOLD)
    for task in tasks:
        out.task(task, most=_LOGGED_ROWS)
    for change in changes:
        out.heading(change, width := len(changes[0].id))
        for notice in change.notices:
            out.notice(notice, " " * (width + 2))
    if has_more:
        out.line(f"Older {noun}s are left out; -n shows more.", DIM)
    return 0


def diff(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    ids = "an id such as c12 or t3, or a range such as c3..c9 (default: the newest)"
    parser = _parser("diff", "Show changes as one unified diff.", ids)
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--stat", action="store_true", help="only each file's net lines")
    hint = "in place of a diff, the bytes of the --only file without these changes"
    forms.add_argument("--before", action="store_true", help=hint)
    hint = "in place of a diff, the bytes of the --only file as these changes left it"
    forms.add_argument("--after", action="store_true", help=hint)
    _add_json(forms)
    flags, out = _with_change(parser, arguments), Output(environ)
    gives_bytes = flags.before or flags.after
    if gives_bytes and len(flags.only) != 1:
        parser.error(f"{'--before' if flags.before else '--after'} needs one --only PATH")
    with open_project(flags.workspace, environ) as parts:
        _require_history(parts)
        only = [name_in(parts, path) for path in flags.only]
        has_heading = not (gives_bytes or flags.json)
        if flags.all:
            effect = parts.history.unreviewed(only)
        elif task_number(flags.change) is not None:
            effect = parts.history.of_task(task := parts.tasks.find(flags.change), only)
            if has_heading:
                out.task(task)
        else:
            first, last = _range(parts, flags.change)
            effect = parts.history.between(first, last, only)
            if ".." not in flags.change and has_heading:
                out.heading(parts.journal.find(str(first)))
        if gives_bytes:
            effect = _backwards(effect, only[0]) if flags.after else effect
            parts.history.copy_earlier_content(effect, only[0], sys.stdout.buffer)
        elif flags.json:
            print_record(parts, effect_fields(parts, effect))
        elif flags.stat:
            _print_stat(parts, effect, out)
        else:
            files, folded = (
                _fold_output(effect.files) if flags.all and not only else (effect.files, [])
            )
            for file in files:
                for difference in parts.history.differences(effect, file):
                    out.difference(difference)
            for line in folded:
                out.line(line, DIM)
    return 0


def _backwards(effect: NetEffect, name: str) -> NetEffect:
    if any(file.name == name and file.verb == "deleted" for file in effect.files):
        raise Refusal(f"These changes deleted {printable(name)}.")
    files = [replace(file, before=file.after, after=file.before) for file in effect.files]
    return replace(effect, files=files)


def _range(parts: Parts, typed: str) -> tuple[int, int]:
    """Both ends belong to it. `c3..` runs to the newest change, and `..c9` from the oldest."""
    start, dots, end = typed.partition("..")
    last = parts.journal.find(end if dots else start).number
    if not dots:
        return last, last
    first = parts.journal.find(start).number if start else 0
    if last < first:
        raise Refusal(f"A range starts at the older change: c{last}..c{first}.")
    return first, last


def undo(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    ids = (
        "an id such as c12, or a task's such as t3 (default: the latest change that is not undone)"
    )
    parser = _parser("undo", "Take changes back. Later edits stay, unless they overlap.", ids)
    parser.add_argument("--and-later", action="store_true", help="and every change after it")
    hint = "with a task, --all or --and-later, also the files that changed while a job ran"
    parser.add_argument("--with-jobs", action="store_true", help=hint)
    hint = "leave out the files that cannot be undone, and take back the rest"
    parser.add_argument("--skip-conflicts", action="store_true", help=hint)
    parser.add_argument("--dry-run", action="store_true", help="list the files, and change none")
    _add_json(parser)
    flags, out = _with_change(parser, arguments), Output(environ)
    with open_project(flags.workspace, environ) as parts:
        _require_history(parts)
        request = UndoRequest(
            and_later=flags.and_later,
            unreviewed=flags.all,
            only=[name_in(parts, path) for path in flags.only],
            by_owner=True,
            with_jobs=flags.with_jobs,
            # A program shows the message to a person who has no flags.
            jobs_advice="" if flags.json else "--with-jobs takes them back too.",
            and_later_option="--and-later",
            only_option="`keep PATH` leaves a file out, and --only" if flags.all else "--only",
        )
        request = parts.history.naming(flags.change, request)
        if flags.skip_conflicts:
            request = parts.history.preview(request, skips_conflicts=True).request
        if flags.dry_run:
            _print_preview(parts, parts.history.preview(request), out, as_json=flags.json)
            return 0
        reply = str(parts.history.take_back(request))
    if flags.json:
        print_record(parts, {"message": reply})
    else:
        out.line(str(parts.workspace.root), BOLD)
        out.line(reply, GREEN)
    return 0


def stop(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    parser = _parser("stop", "End the commands and jobs that any client runs in the project.")
    parser.add_argument("--job", metavar="KEY", help="only this one of `status --json`")
    flags, out = parser.parse_args(arguments), Output(environ)
    with open_project(flags.workspace, environ) as parts:
        state_dir = parts.workspace.state_dir
        jobs = [job for job in running_jobs(state_dir) if flags.job in (None, job.key)]
        lines = [f"Stopping {job.command}" for job in jobs if ask_to_stop(state_dir, job.key)]
    for line in lines or ["That job has ended." if flags.job else "No command is running."]:
        out.line(line)
    return 0


def _print_preview(parts: Parts, preview: UndoPreview, out: Output, *, as_json: bool) -> None:
    if as_json:
        ids = [change.id for change in preview.changes]
        fields = effect_fields(parts, preview.effect) | {"undoes": ids, "merged": preview.merged}
        left = file_records(parts, preview.effect, preview.left)
        print_record(parts, fields | {"left": left})
        return
    out.line(str(parts.workspace.root), BOLD)
    out.line("Nothing was changed. The undo would take back:")
    _print_stat(parts, preview.effect, out)
    if preview.notes:
        out.line(str(sentences(*preview.notes)), YELLOW)
    if preview.merged:
        out.line(f"Later edits would stay in {listed_names(preview.merged)}.")
    if ids := [change.id for change in preview.carried_along]:
        out.line(f"Would stay in force under the old name, and can be undone: {listed_names(ids)}.")
    _print_notices(preview.effect, out)


def _print_notices(effect: NetEffect, out: Output) -> None:
    for change, notice in effect.notices:
        out.notice(notice, f"{change.id}  ")
    for command in effect.running:
        out.line(str(running_note(command)), YELLOW)


def _fold_output(files: Sequence[NetFile]) -> tuple[Sequence[NetFile], list[str]]:
    """All but what commands did to build output, and a line for each folder of that."""
    rest, folders = [], dict[str, list[NetFile]]()
    for file in files:
        if file.output and all(change.command or change.is_undo for change in file.changes):
            folders.setdefault(file.output, []).append(file)
        else:
            rest.append(file)
    return rest, [
        f"output   {printable(folder)}/: "
        + str(listed_names((f"{e.verb} {e.name.removeprefix(folder + '/')}" for e in inside), 5))
        + f"  [`diff --all --only {printable(folder)}` shows it]"
        for folder, inside in folders.items()
    ]


def _print_stat(
    parts: Parts, effect: NetEffect, out: Output, *, folds_output: bool = False
) -> None:
    total_added = total_removed = 0
    files, folded = _fold_output(effect.files) if folds_output else (effect.files, [])
    for file, counts in zip(files, parts.history.line_counts(effect, files), strict=True):
        row = f"{file.verb:8} {printable(file.name)}{'/' if file.kind == 'folder' else ''}"
        if file.moved_from:
            row += f" (from {printable(file.moved_from)})"
        if counts:
            row += f"  +{counts[0]:,} -{counts[1]:,}"
            total_added, total_removed = total_added + counts[0], total_removed + counts[1]
        if file.is_gone:
            row += "  [deleted or renamed since, by you or another program]"
        elif file.own_edits:
            row += "  [also has your own edits, which are not counted]"
        if file.conflict and not file.is_gone:
            row += f"  [{file.conflict}]"
        if file.during_job:
            row += "  [while a job ran: may be your own save]"
        out.line(row, RED if file.conflict else "")
    for line in folded:
        out.line(line, DIM)
    out.line(f"{count(len(effect.files), 'file')}, +{total_added:,} -{total_removed:,}", BOLD)


def _parser(word: str, description: str, change_help: str = "") -> Parser:
    parser = Parser(f"{PROGRAM} {word}", description)
    add = parser.add_argument
    if change_help:
        add("change", nargs="?", default="", metavar="CHANGE", help=change_help)
        add("--all", action="store_true", help="all since the last keep")
        add("--only", action="append", default=[], metavar="PATH", help="only this file or folder")
    hint = (
        "the project folder (default: MCP_WORKSPACE_DIR, then the nearest folder from here "
        "upwards that has changes, then the config file)"
    )
    add("workspace", nargs="?", metavar="WORKSPACE", help=hint)
    return parser


def _add_json(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, for a program")


def _with_change(parser: Parser, arguments: Sequence[str]) -> argparse.Namespace:
    """Either positional argument may be left out, and they may come in either order."""
    flags = parser.parse_intermixed_args(arguments)
    if not re.fullmatch(r"[cC]?[0-9]*|[tT][0-9]+", flags.change) and os.path.isdir(flags.change):
        flags.change, flags.workspace = flags.workspace or "", flags.change
    if flags.all and flags.change:
        parser.error("--all takes no change id")
    return flags


def _require_history(parts: Parts) -> None:
    if not parts.journal.exists():
        raise Refusal(
            f"No change is recorded for {parts.workspace.root}. Another folder can be named last."
        )
