"""`workspace_info`: what a model needs to start work, in one short reply."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.replies import clip, join_limited, printable, take_within
from coding_kit.base.toolchain import Toolchain
from coding_kit.finding.finder import Finder
from coding_kit.git import Git
from coding_kit.journal.journal import Journal
from coding_kit.journal.tasks import Tasks
from coding_kit.overview.last_work import last_work
from coding_kit.overview.projects import Package, projects
from coding_kit.structure.languages import language_of
from coding_kit.workspace import notes_files
from coding_kit.workspace.project import Project

# What a model that sees no schema would otherwise learn from refusals.
_HABITS = (
    'No shell, so no && ; | or >: run_command takes command="a", then=["b", "c"], tail=20. '
    "No rm or git reset: delete_file deletes, /tmp cleans itself, and undo_patch undoes a commit"
)
Whitelist = Mapping[str, set[str] | None]

_MAP_CHARS = 1_600
_BRIEF_CHARS = 350
_FAMILIES = {"TSX": "TypeScript", "C": "C/C++", "C++": "C/C++"}
# Languages that have no outline.
_LANGUAGES = dict(
    pair.split(":")
    for pair in """
        cs:C# css:CSS ex:Elixir html:HTML lua:Lua m:Objective-C php:PHP rb:Ruby scala:Scala
        sh:Shell sql:SQL svelte:Svelte vue:Vue zig:Zig
    """.split()
)


def describe(
    project: Project,
    finder: Finder,
    git: Git,
    journal: Journal,
    tasks: Tasks,
    *,
    access: str,
    toolchains: Collection[Toolchain],
    commands: Whitelist,
    confined: bool,
    utilities: bool,
    describe_sandbox: Callable[[], str],
    with_notes: bool,
) -> str:
    """`commands` is empty where none may run."""
    names = finder.file_names()
    # What the server vouches for comes first, so that no text from the project can pose as it.
    lines = [f"Folder: {clip(printable(str(project.root)), 300)}", access]
    lines += _other_folders(project)
    if commands:
        try:
            lines.append(f"Sandbox: {describe_sandbox()}")
        except Refusal as error:
            lines.append(f"Sandbox: unknown. {error}")
    git_line, uncommitted = _git(git)
    lines += [git_line, _languages(names)]
    only = None if confined else commands
    if commands:
        found = projects(project.main, names, toolchains)
        lines += _likely_commands(found, only)
        lines.append(_HABITS)
        lines.append(
            _allowed_when_confined(project, utilities) if confined else _allowed(commands, found)
        )
    for other in project.others.values():
        theirs, name = finder.of(other).file_names(), clip(printable(other.lead[:-1]), 80)
        lines.append(f"In {name}: {_languages(theirs)}. {clip(_git(git.of(other))[0], 250)}")
        if commands:
            lines += _likely_commands(projects(other, theirs, toolchains)[:2], only, name + "/")
    try:
        lines += last_work(project, git, journal, tasks, names, uncommitted)
    except Refusal as error:
        lines.append(f"The last tasks cannot be read: {clip(str(error), 300)}")
    head = "\n".join(take_within(lines, limits.INFO_CHARS - _MAP_CHARS))

    room = limits.INFO_CHARS - len(head) - 2
    tree = f"Tree:\n{finder.tree_map(min(_MAP_CHARS, room // 2))}" if names else ""
    notes = notes_files.shown(project, room - len(tree)) if with_notes else ""
    return "\n".join(filter(None, [head, tree, notes]))


def describe_briefly(
    project: Project, finder: Finder, access: str, toolchains: Collection[Toolchain]
) -> str:
    """For a model with a small window. `toolchains` is empty where no command may run."""
    names = finder.file_names()
    lines = [access, *_other_folders(project)]
    lines += _likely_commands(projects(project.main, names, toolchains)[:1], None)
    tree = [f"Tree:\n{finder.tree_map(_BRIEF_CHARS)}"] if names else []
    return "\n".join(take_within(lines, _BRIEF_CHARS) + tree)


def _other_folders(project: Project) -> Iterator[str]:
    named = [
        clip(printable(lead[:-1]), 200) + ("" if other.is_writable else " (read-only)")
        for lead, other in project.others.items()
    ]
    if named:
        yield (
            f"Other folders: {join_limited(named)}. Their paths start so, in any tool; a listing, "
            "search or command is there only with such a path or directory"
        )
    for path, problem in project.granted.unusable.items():
        yield f"Allowed, but closed: {clip(printable(f'{path} {problem}'), 300)}"


def _git(git: Git) -> tuple[str, list[str] | None]:
    """Its line, and the names that have changed."""
    prefix = git.output("rev-parse", "--show-prefix")
    if prefix is None:
        return "Git: no repository, or no git", None
    status = git.output("status", "--porcelain", "--branch", "--no-renames", "-z", "--", ".")
    if status is None:
        return "Git: a repository whose status could not be read", None
    branch, *entries = os.fsdecode(status).rstrip("\0").split("\0")
    branch = re.sub(r"^No commits yet on (.*)", r"\1 (no commits yet)", branch.removeprefix("## "))
    branch = "detached HEAD" if branch.startswith("HEAD ") else f"branch {branch}"
    top = os.fsdecode(prefix).removesuffix("\n")
    names = [entry[3:].removeprefix(top) for entry in entries]
    changed = [
        f"{entry[:2].strip()} {clip(printable(name or './'), 80)}"
        for entry, name in zip(entries, names, strict=True)
    ]
    state = "clean"
    if changed:
        state = f"{len(changed):,} changed: {join_limited(changed, len(take_within(changed, 500)))}"
    return f"Git: {clip(printable(branch), 160)}; {state}", names


def _languages(names: Sequence[str]) -> str:
    suffixes = Counter(name.rpartition(".")[2].lower() for name in names if "." in name)
    languages: Counter[str] = Counter()
    for suffix, files in suffixes.items():
        if language := _LANGUAGES.get(suffix) or language_of("." + suffix):
            languages[_FAMILIES.get(language, language)] += files
    shares = ", ".join(f"{name} {files:,}" for name, files in languages.most_common(6))
    return f"Files: {len(names):,}" + (f" ({shares})" if shares else "")


def _likely_commands(found: list[Package], only: Whitelist | None, lead: str = "") -> Iterator[str]:
    for package in found:
        commands = [each for each in package.commands if not only or each.split()[0] in only]
        folder = clip(printable((lead + package.folder).removesuffix("/.")), 80)
        place = "" if folder == "." else f" (directory={folder})"
        if commands:
            yield f"Likely test and lint commands{place}: {'; '.join(commands)}"


def _allowed_when_confined(project: Project, utilities: bool) -> str:
    settings = project.settings
    may_install = settings.network or settings.grants.installs
    added = [
        f"{program} {subcommand}".strip()
        for program, subcommands in settings.commands.items()
        for subcommand in sorted(subcommands or [""])
    ]
    return (
        "Allowed commands: the usual test, lint, format, build and dev-server tools; the project's "
        "own scripts, targets and installed programs; everyday git"
        + ("; utilities (ls, grep, sed, jq, sqlite3…) and inline code" if utilities else "")
        + ("; package installs" if may_install else "")
        + (f"; {clip(join_limited(added, 20), 600)}" if added else "")
        + ("" if may_install else ". Installs need the owner's yes")
        + ". Not publishing, deploying or containers"
    )


def _allowed(commands: Whitelist, found: Sequence[Package]) -> str:
    """Subcommands are spelled out for the programs that this project uses."""
    used = {"git"} | {command.split()[0] for each in found for command in each.commands}
    entries = [
        f"{program} ({'-m ' * program.startswith('python')}{', '.join(sorted(allowed))})"
        if allowed and program in used
        else program
        for program, allowed in commands.items()
    ]
    if len(", ".join(entries)) > 1_000:
        entries = list(commands)
    return f"Allowed commands: {join_limited(entries, len(take_within(entries, 1_000)))}"
