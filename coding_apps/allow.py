"""The `allow` command: list, give and withdraw a project's grants."""

import argparse
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import mcp_coding_agent
from coding_apps.history.output import BOLD, DIM, GREEN, YELLOW, Output
from coding_kit import grants
from coding_kit.base.config_file import absolute, with_tilde
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import READ_ONLY, TO_TOOLS, Grant, quoted
from coding_kit.base.replies import printable
from coding_kit.base.settings import PROGRAM, Parser, load_settings, project_tables
from coding_kit.workspace.project import Project

_KINDS = """\
kinds:
  installs         package managers' install commands, and their scripts, reach outside hosts
  host NAME        commands reach that host; also NAME:PORT, or "*.NAME" for its subdomains
  command "A B"    that program or subcommand runs
  port NUMBER      commands reach that port on this machine's loopback
  env NAME         commands get that variable of the server's
  read PATH        commands read that file or folder outside the project
  write PATH       commands write it; also frees a path that is too big to keep
  show PATTERN     commands read a hidden file
  edit PATTERN     tools write a never-written path, and what a command wrote there stays
  restore "PATHS"  what was taken back from a command is put back, once
  folder PATH      tools and commands work in a second folder"""


def main(arguments: Sequence[str], environ: Mapping[str, str]) -> int:
    flags = _parse(list(arguments))
    if not flags.kind and (flags.remove or flags.dismiss or flags.everywhere or flags.option):
        raise Refusal(f"Name a grant, as in `{PROGRAM} allow port 5432`.")
    wanted = Grant(flags.kind, " ".join(flags.value), flags.option) if flags.kind else None
    project = _project(flags, environ, wanted)
    said = _change(project, _from_here(project, wanted), flags) if wanted else []
    out = Output(environ)
    if flags.json:
        print(json.dumps(_as_json(project) | {"message": " ".join(said)}, indent=1))
    elif said:
        for index, line in enumerate(said):
            out.line(line, "" if index else GREEN)
    else:
        _print_lists(project, out)
    return 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    """Flags may stand anywhere before `--`, which `parse_intermixed_args` itself mishandles."""
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    flags = _parser().parse_intermixed_args(arguments[:cut])
    flags.value = [*flags.value, *arguments[cut + 1 :]]
    return flags


def _parser() -> Parser:
    parser = Parser(
        f"{PROGRAM} allow",
        "Let the model do one more thing in this project. With no KIND, list what is allowed,\n"
        "and the refusals that wait for a grant.",
        epilog=_KINDS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("kind", nargs="?", metavar="KIND")
    add("value", nargs="*", default=[], metavar="VALUE")
    action = parser.add_mutually_exclusive_group().add_argument
    action("--remove", action="store_true", help="withdraw the grant")
    action("--dismiss", action="store_true", help="take it off the waiting list, ungranted")
    add("--everywhere", action="store_true", help="for every project")
    option = parser.add_mutually_exclusive_group().add_argument
    for name, meaning in (
        (READ_ONLY, "with `folder`: nothing there can be changed"),
        (TO_TOOLS, "with `show`: tools, git and the model see it too; with `host`: pages alone"),
    ):
        option(name, dest="option", action="store_const", const=name, default="", help=meaning)
    add("--workspace", metavar="FOLDER", help="the project (default: the one you are in)")
    add("--json", action="store_true", help="print both lists as JSON")
    return parser


def _opened(folder: Path | str | None, environ: Mapping[str, str]) -> Project:
    flags = argparse.Namespace(workspace=folder and str(folder))
    return mcp_coding_agent.open_workspace(load_settings(flags, environ))


def _project(
    flags: argparse.Namespace, environ: Mapping[str, str], wanted: Grant | None
) -> Project:
    """The nearest folder, from the current one upwards, that has been served or has a table."""
    if flags.workspace is not None:
        return _opened(flags.workspace, environ)
    here = Path.cwd()
    settings = load_settings(argparse.Namespace(workspace=str(here)), environ)
    for folder in (here, here / "my_coding_workspace", *here.parents):
        with suppress(Refusal):
            project = _opened(folder, environ)
            if project.state_dir.exists() or len(project_tables(project.settings)) > 1:
                return project
    if flags.everywhere:
        with suppress(Refusal):
            return _opened(here, environ)
        # Run in the home folder, which is no project. Any folder does, and this need not exist.
        anywhere = replace(settings, workspace=here / "no project", workspace_is_default=True)
        return mcp_coding_agent.open_workspace(anywhere)
    # A line from a reply is often pasted into a new terminal.
    places = _where_waiting(wanted, settings.state_dir, environ)
    if places and (wanted or here == settings.home):
        flag = f"--workspace {quoted(with_tilde(places[0], settings.home))}"
        line = f"{PROGRAM} allow {flag} {wanted or ''}".rstrip()
        names = ", ".join(printable(str(place)) for place in places)
        raise Refusal(
            f"Nothing has been served in {here}, and the request waits in {names}. Run this in "
            f"the project, or name it: `{line}`"
        )
    try:
        return _opened(here, environ)
    except Refusal:
        raise Refusal(
            f"{here} is no project. Run this in the project's folder, or name it with --workspace."
        ) from None


def _where_waiting(wanted: Grant | None, state_dir: Path, environ: Mapping[str, str]) -> list[Path]:
    places = []
    for folder in grants.projects_with_requests(state_dir):
        with suppress(Refusal):
            project = _opened(folder, environ)
            grant = wanted and grants.spelled(project, wanted)
            if any(grant in (None, request.grant) for request in grants.waiting(project)):
                places.append(folder)
    return places


def _from_here(project: Project, grant: Grant) -> Grant:
    """A typed path counts from the current folder, unless only the project's top has it."""
    if grant.kind not in grants.PATH_KINDS or not grant.value.strip():
        return grant
    path = absolute(grant.value, project.settings.home)
    from_top = absolute(grant.value, project.settings.home, project.root)
    if not os.path.exists(path) and os.path.exists(from_top):
        return grant
    return replace(grant, value=str(path))


def _change(project: Project, wanted: Grant, flags: argparse.Namespace) -> list[str]:
    grant, settings = grants.spelled(project, wanted), project.settings
    where = (
        "every project" if flags.everywhere else printable(with_tilde(project.root, settings.home))
    )
    if flags.dismiss:
        if not grants.dismiss(project, grant):
            raise Refusal(f"`{grant}` is not waiting in {where}.")
        return [f"Dismissed in {where}: {grant}"]
    if flags.remove:
        grants.withdraw(project, grant, everywhere=flags.everywhere)
        said = [f"Withdrawn for {where}: {grant}"]
        if any(grants.covers(had.grant, grant) for had in grants.granted(project)):
            said.append(f"Another grant still allows it; `{PROGRAM} allow` lists them.")
    else:
        _refuse_key(grant)
        grants.require_level(grant, lambda: mcp_coding_agent.open_parts(project).sandbox.level)
        is_new = grants.grant(project, grant, everywhere=flags.everywhere)
        lead = "Allowed" if is_new else "Already allowed"
        said = [f"{lead} for {where}: {grant}", str(grants.meaning(grant))]
    if not settings.follows_config:
        said.append("The config file lies where commands can write, so this needs a restart.")
    return said


def _refuse_key(grant: Grant) -> None:
    patterns = mcp_coding_agent.PROGRAMS.key_variables if grant.kind == "env" else ()
    if any(fnmatchcase(grant.value.upper(), pattern) for pattern in patterns):
        raise Refusal(f"{grant.value} is named like a key, and keys never reach a command.")


def _as_json(project: Project) -> dict[str, Any]:
    def described(grant: Grant) -> dict[str, Any]:
        return {**asdict(grant), "command": grant.command, "meaning": str(grants.meaning(grant))}

    return {
        "project": str(project.root),
        "config": str(project.settings.config_path),
        "granted": [
            described(had.grant) | {"everywhere": had.everywhere} for had in grants.granted(project)
        ],
        "waiting": [
            described(one.grant) | {"reason": str(one.reason), "time": one.time, "count": one.count}
            for one in grants.waiting(project)
        ],
    }


def _print_lists(project: Project, out: Output) -> None:
    granted, requests = grants.granted(project), grants.waiting(project)
    out.line(printable(str(project.root)), BOLD)
    out.line("Allowed:" if granted else "Nothing is allowed beyond the defaults.")
    for had in granted:
        out.line(f"  {had.grant}" + ("  (every project)" if had.everywhere else ""))
    out.line("Waiting:" if requests else "No refusal waits for a grant.")
    for request in requests:
        times = f"  (refused {request.count} times)" if request.count > 1 else ""
        out.line(f"  {request.grant.command}{times}", YELLOW)
        out.line(f"    {printable(str(request.reason))}", DIM)
        out.line(f"    If allowed: {grants.meaning(request.grant)}", DIM)
