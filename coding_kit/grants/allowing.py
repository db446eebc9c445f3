"""List, give and withdraw grants. Only the owner's own programs call this, never a tool."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from coding_kit import PROGRAM
from coding_kit.base.config import read_config
from coding_kit.base.config_file import ConfigFile, Entry, with_tilde
from coding_kit.base.errors import Refusal
from coding_kit.base.file_locks import sole_writer
from coding_kit.base.grant import READ_ONLY, TO_TOOLS, Grant
from coding_kit.base.messages import Message
from coding_kit.grants import checks
from coding_kit.grants.requests import Request, remove_request, stored_requests
from coding_kit.grants.set_aside import SetAside, TakenBack
from coding_kit.workspace.project import Project
from coding_kit.workspace.rules import GIT_FOLDER, Patterns

# Where each kind and option is stored. Commands have a table of their own.
_KEYS = {
    ("installs", ""): ("grants", "installs"),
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


@dataclass(frozen=True)
class Given:
    grant: Grant
    # Whether it stands at the top of the file, and so holds for every project.
    everywhere: bool
    entry: Entry


def meaning(grant: Grant) -> Message:
    """What the grant lets, for whoever is about to give it."""
    return Message(f"meaning.{grant.kind}{grant.option}", value=grant.value)


def granted(ws: Project) -> list[Given]:
    """What the config file gives this project now."""
    return _granted(ws, _read(ws))


def waiting(ws: Project) -> list[Request]:
    """The refusals that a grant would lift, the latest first."""
    requests = stored_requests(ws)
    given = granted(ws) if requests else []
    return [one for one in requests if not any(_lifts(had.grant, one.grant) for had in given)]


def _lifts(had: Grant, wanted: Grant) -> bool:
    is_wider = wanted.kind == "folder" and had == Grant("folder", wanted.value)
    return is_wider or covers(had, wanted)


def dismiss(ws: Project, wanted: Grant) -> bool:
    """Take a request off the list until it is made again. Gives whether it was there."""
    return remove_request(ws, checks.spelled(ws, wanted))


def grant(ws: Project, wanted: Grant, *, everywhere: bool = False) -> bool:
    """Gives False if it was allowed already. A relative path starts at the workspace."""
    new, settings = checks.checked(ws, wanted), ws.settings
    if new.kind == "restore":
        return _restore(ws, new, everywhere=everywhere)
    with sole_writer(settings.config_path):
        config = _read(ws)
        given = [had for had in _granted(ws, config) if had.everywhere or not everywhere]
        is_new = not any(covers(had.grant, new) for had in given)
        if is_new:
            names = config.names_of(ws.root) or [with_tilde(ws.root, settings.home)]
            entry = _entry(new, () if everywhere else ("projects", names[-1]))
            # A folder is either read-only or not, so the new grant takes the other's place.
            replaced = [
                had.entry
                for had in given
                if (had.grant.kind, had.grant.value) == ("folder", new.value)
                and new.kind == "folder"
                if had.everywhere == everywhere
            ]
            _edit_config(ws, add=[entry], remove=replaced)
    remove_request(ws, new)
    if new.kind == "edit":
        covered = Patterns([new.value])
        # The same files as the grant opens to the tools.
        _put_back(ws, lambda each: covered.match(each.name) and not GIT_FOLDER.match(each.name))
    return is_new


def _restore(ws: Project, wanted: Grant, *, everywhere: bool) -> bool:
    """This one is not stored: it acts once."""
    if everywhere:
        raise Refusal.of("grant.restore_everywhere")
    entries = [each for each in SetAside(ws).stored() if each.grant == wanted]
    if not entries:
        raise Refusal.of("grant.not_waiting", grant=str(wanted), program=PROGRAM)
    remove_request(ws, wanted)
    _put_back(ws, lambda each: each.grant == wanted)
    return not all(each.is_back for each in entries)


def _put_back(ws: Project, is_allowed: Callable[[TakenBack], bool]) -> None:
    try:
        SetAside(ws).put_back(is_allowed)
    except Refusal as refusal:
        raise Refusal.of("grant.allowed_but", problem=refusal.reason) from None


def withdraw(ws: Project, unwanted: Grant, *, everywhere: bool = False) -> None:
    old, settings = checks.spelled(ws, unwanted), ws.settings
    with sole_writer(settings.config_path):
        given = granted(ws)
        same = [had for had in given if had.grant == old]
        entries = [had.entry for had in same if had.everywhere == everywhere]
        if not entries:
            raise Refusal(_why_not_withdrawn(old, given))
        _edit_config(ws, add=[], remove=entries)


def _why_not_withdrawn(old: Grant, given: list[Given]) -> Message:
    for had in given:
        if covers(had.grant, old) or covers(old, had.grant) or had.grant.value == old.value:
            line = f"{PROGRAM} allow --remove{' --everywhere' * had.everywhere} {had.grant}"
            return Message(
                "grant.allowed_everywhere" if had.everywhere else "grant.allowed_here",
                grant=str(had.grant),
                line=line,
            )
    return Message("grant.not_given", grant=str(old))


def _edit_config(ws: Project, *, add: list[Entry], remove: list[Entry]) -> None:
    # A server never edits the config, so its start does not wait for tomlkit.
    from coding_kit.base.config_editing import edit_entries

    edit_entries(ws.settings.config_path, ws.settings.home, add=add, remove=remove)


def _read(ws: Project) -> ConfigFile:
    path = ws.settings.config_path
    return ConfigFile(read_config(path, required=False), path, ws.settings.home)


def covers(had: Grant, wanted: Grant) -> bool:
    whole_program = had.kind == wanted.kind == "command" and had.value == wanted.value.split()[0]
    return had == wanted or whole_program


def _entry(new: Grant, table: tuple[str, ...]) -> Entry:
    if new.kind == "command":
        program, _, subcommand = new.value.partition(" ")
        return Entry((*table, "commands", program), subcommand or True)
    item = int(new.value) if new.kind == "port" else new.value or True
    return Entry((*table, *_KEYS[new.kind, new.option]), item)


def _granted(ws: Project, config: ConfigFile) -> list[Given]:
    tables: dict[tuple[str, ...], Mapping[str, Any]] = {
        ("projects", name): config.projects[name] for name in config.names_of(ws.root)
    }
    return [
        Given(found, not keys, Entry((*keys, *entry.keys), entry.item))
        for keys, table in (*tables.items(), ((), config.top))
        for found, entry in _grants_in(table, config)
    ]


def _grants_in(table: Mapping[str, Any], config: ConfigFile) -> Iterator[tuple[Grant, Entry]]:
    for (kind, option), keys in _KEYS.items():
        stored = (table.get("grants", {}) if len(keys) > 1 else table).get(keys[-1])
        for item in [True] if stored is True else stored or ():
            value = "" if item is True else str(item)
            if kind in checks.PATH_KINDS:
                value = with_tilde(config.absolute(value), config.home)
            yield Grant(kind, value, option), Entry(keys, item)
    for program, stored in table.get("commands", {}).items():
        for item in [True] if stored is True else stored:
            value = program if item is True else f"{program} {item}"
            yield Grant("command", value), Entry(("commands", program), item)
