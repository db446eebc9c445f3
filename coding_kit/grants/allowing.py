"""List, give and withdraw grants. Only the owner's word leads here, never a tool."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from coding_kit import PROGRAM
from coding_kit.base import hosts
from coding_kit.base.config import read_config
from coding_kit.base.config_file import ConfigFile, Entry, with_tilde
from coding_kit.base.errors import Refusal
from coding_kit.base.file_locks import sole_writer
from coding_kit.base.grant import READ_ONLY, TO_TOOLS, Grant
from coding_kit.base.messages import Message
from coding_kit.base.settings import Settings
from coding_kit.grants import checks
from coding_kit.grants.requests import Request, remove_request, stored_requests
from coding_kit.grants.set_aside import SetAside, TakenBack
from coding_kit.workspace.project import Project
from coding_kit.workspace.rules import GIT_FOLDER, Patterns

# Where each kind and option is stored. Commands have a table of their own.
_KEYS = {
    ("installs", ""): ("grants", "installs"),
    ("host", ""): ("grants", "hosts"),
    ("host", TO_TOOLS): ("grants", "page_hosts"),
    ("port", ""): ("grants", "ports"),
    ("env", ""): ("grants", "env"),
    ("read", ""): ("grants", "read"),
    ("write", ""): ("grants", "write"),
    ("show", ""): ("grants", "show"),
    ("show", TO_TOOLS): ("show",),
    ("edit", ""): ("grants", "edit"),
    ("folder", ""): ("grants", "folders"),
    ("folder", READ_ONLY): ("grants", "read_only_folders"),
}


class Given(NamedTuple):
    grant: Grant
    # Whether it stands at the top of the file, and so holds for every project.
    everywhere: bool
    entry: Entry


def meaning(grant: Grant) -> Message:
    """What the grant lets, for whoever is about to give it."""
    return Message(f"meaning.{grant.kind}{grant.option}", value=grant.value)


def granted(project: Project) -> list[Given]:
    """What the config file gives this project now."""
    config = _read(project.settings)
    tables = [(("projects", name), config.projects[name]) for name in config.names_of(project.root)]
    return [each for table in (*tables, ((), config.top)) for each in _given_in(config, *table)]


def waiting(project: Project) -> list[Request]:
    """The refusals that a grant would lift, the latest first."""
    requests = stored_requests(project)
    held = [had.grant for had in granted(project)] if requests else []
    # Whoever may change a folder may read it.
    held += [Grant("folder", each.value, READ_ONLY) for each in held if each.kind == "folder"]
    return [one for one in requests if not any(covers(had, one.grant) for had in held)]


def dismiss(project: Project, wanted: Grant) -> bool:
    """Take a request off the list until it is made again. Gives whether it was there."""
    return remove_request(project, checks.spelled(project, wanted))


def grant(project: Project, wanted: Grant, *, everywhere: bool = False) -> bool:
    """Gives False if it was allowed already. A relative path starts at the workspace."""
    new, settings, root = checks.checked(project, wanted), project.settings, project.root
    if new.kind == "restore":
        return _restore(project, new, everywhere=everywhere)
    with sole_writer(settings.config_path):
        given = [had for had in granted(project) if had.everywhere or not everywhere]
        is_new = not any(covers(had.grant, new) for had in given)
        if is_new:
            names = _read(settings).names_of(root) or [with_tilde(root, settings.home)]
            entry = _entry(new, () if everywhere else ("projects", names[-1]))
            # A folder is either read-only or not, so the new grant takes the other's place.
            other = Grant("folder", new.value, "" if new.option else READ_ONLY)
            replaced = _entries(given, other, everywhere) if new.kind == "folder" else []
            _edit_config(settings, add=[entry], remove=replaced)
    remove_request(project, new)
    if new.kind == "edit":
        opens = Patterns([new.value]).match
        # The same files as the grant opens to the tools.
        _put_back(project, lambda each: opens(each.name) and not GIT_FOLDER.match(each.name))
    return is_new


def _restore(project: Project, wanted: Grant, *, everywhere: bool) -> bool:
    """This one is not stored: it acts once."""
    if everywhere:
        raise Refusal.of("grant.restore_everywhere")
    entries = [each for each in SetAside(project).stored() if each.grant == wanted]
    if not entries:
        raise Refusal.of("grant.not_waiting", grant=str(wanted), program=PROGRAM)
    remove_request(project, wanted)
    _put_back(project, lambda each: each.grant == wanted)
    return not all(each.is_back for each in entries)


def _put_back(project: Project, is_allowed: Callable[[TakenBack], bool]) -> None:
    try:
        SetAside(project).put_back(is_allowed)
    except Refusal as refusal:
        raise Refusal.of("grant.allowed_but", problem=refusal.reason) from None


def withdraw(project: Project, unwanted: Grant, *, everywhere: bool = False) -> None:
    old = checks.spelled(project, unwanted)
    with sole_writer(project.settings.config_path):
        given = granted(project)
        if not (entries := _entries(given, old, everywhere)):
            raise Refusal(_why_not_withdrawn(old, given))
        _edit_config(project.settings, add=[], remove=entries)


def _entries(given: list[Given], grant: Grant, everywhere: bool) -> list[Entry]:
    return [had.entry for had in given if had.grant == grant and had.everywhere == everywhere]


def _why_not_withdrawn(old: Grant, given: list[Given]) -> Message:
    for had in given:
        if covers(had.grant, old) or covers(old, had.grant) or had.grant.value == old.value:
            line = f"{PROGRAM} allow --remove{' --everywhere' * had.everywhere} {had.grant}"
            if had.everywhere:
                return Message("grant.allowed_everywhere", grant=str(had.grant), line=line)
            return Message("grant.allowed_here", grant=str(had.grant), line=line)
    return Message("grant.not_given", grant=str(old))


def _edit_config(settings: Settings, *, add: list[Entry], remove: list[Entry]) -> None:
    # A server never edits the config, so its start does not wait for tomlkit.
    from coding_kit.base.config_editing import edit_entries

    edit_entries(settings.config_path, settings.home, add=add, remove=remove)


def _read(settings: Settings) -> ConfigFile:
    path = settings.config_path
    return ConfigFile(read_config(path, required=False), path, settings.home)


def covers(had: Grant, wanted: Grant) -> bool:
    if had.kind == wanted.kind == "host":
        is_as_wide = had.option in ("", wanted.option)
        return is_as_wide and hosts.covers(had.value, *hosts.split(wanted.value))
    whole_program = had.kind == wanted.kind == "command" and had.value == wanted.value.split()[0]
    return had == wanted or whole_program


def _entry(new: Grant, table: tuple[str, ...]) -> Entry:
    if new.kind == "command":
        program, _, subcommand = new.value.partition(" ")
        return Entry((*table, "commands", program), subcommand or True)
    item = int(new.value) if new.kind == "port" else new.value or True
    return Entry((*table, *_KEYS[new.kind, new.option]), item)


def _given_in(config: ConfigFile, at: tuple[str, ...], table: Mapping[str, Any]) -> Iterator[Given]:
    for (kind, option), keys in _KEYS.items():
        stored = (table.get("grants", {}) if len(keys) > 1 else table).get(keys[-1])
        for item in [True] if stored is True else stored or ():
            value = "" if item is True else str(item)
            if kind in checks.PATH_KINDS:
                value = with_tilde(config.absolute(value), config.home)
            elif kind == "host":
                value = hosts.spelled(value)
            yield Given(Grant(kind, value, option), not at, Entry((*at, *keys), item))
    for program, stored in table.get("commands", {}).items():
        for item in [True] if stored is True else stored:
            value = program if item is True else f"{program} {item}"
            yield Given(Grant("command", value), not at, Entry((*at, "commands", program), item))
