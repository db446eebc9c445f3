"""What a command gets of the masked dotenv files: the plain settings, and no secret."""

import os
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from coding_kit import grants
from coding_kit.base import dotenv
from coding_kit.base.access import Access, Level
from coding_kit.base.replies import clip, join_limited, printable
from coding_kit.workspace.dotenv_files import DotenvFile
from coding_kit.workspace.project import Folder

# A loader reads these in every mode, and the later one wins.
_ALWAYS_LOADED = (".env", ".env.local")
_MOST_FILES = 50


class DotenvViews:
    """For one command, in one folder."""

    def __init__(
        self, folder: Folder, hidden: list[str], masked: list[str], cwd: Path, level: Level | None
    ) -> None:
        """With no `level`, for inline code, which gets the plain settings and none of the files."""
        self._for_code = level is None
        self._folder, self._cwd, self._level = folder, cwd, level
        names = sorted(filter(folder.rules.is_dotenv, hidden), key=lambda n: (n.count("/"), n))
        self._all = {n: DotenvFile(folder, n) for n in names[:_MOST_FILES] if n[-1] != "/"}
        # Each with the path that is masked, which for a link is its target's.
        self._masked: dict[str, str] = {}
        # Where no file can be shown in another's place, one with no secret is simply readable.
        self._readable: list[str] = []
        for name, file in self._all.items():
            if folder.relative(real := _real(folder, name)) not in masked:
                continue
            if level in ("seatbelt", "container") and file.plain and not file.has_secrets:
                self._readable.append(str(real))
            else:
                self._masked[name] = str(real)
        # Those in the command's folder, above it or below it.
        ups = {name: (folder.root / name).parent for name in self._all}
        self._around = [n for n, up in ups.items() if up in cwd.parents or up.is_relative_to(cwd)]

    def access(self, env: Mapping[str, str], scratch: Path, reserved: Collection[str]) -> Access:
        if self._for_code:
            # Most such code needs no setting, so a note waits until it fails.
            return Access(env=self._as_variables(env, reserved).env)
        notes = Access(notes=[*self._notes()])
        given = notes if self._level == "full" else self._as_variables(env, reserved) + notes
        if self._level not in ("full", "container"):
            return given
        # Each file reads as its plain settings, so every loader goes by its own rules.
        copies = {}
        for name, target in self._masked.items():
            copies[target] = str(scratch / f"dotenv-{len(os.listdir(scratch))}")
            Path(copies[target]).write_bytes(self._all[name].plain_bytes)
        return Access(replaced=copies) + given

    def _as_variables(self, env: Mapping[str, str], reserved: Collection[str]) -> Access:
        """A variable outranks every file, so one is set only where its value is beyond doubt."""
        files = {name: self._all[name] for name in self._around}
        values = {name: dotenv.expanded(file.plain, {**env}) for name, file in files.items()}
        given, unset = {}, []
        for key in dict.fromkeys(k for name in files if name in self._masked for k in values[name]):
            if key in env or any(fnmatchcase(key.upper(), each) for each in reserved):
                continue
            top = (self._folder.relative(self._cwd) + "/").removeprefix("./")
            having = [name for name, file in files.items() if key in file.names]
            # A secret has no value here.
            choices = {name: values[name].get(key) for name in _deciding(having, top)}
            # That of a folder below would also reach the programs of the folders beside it.
            above = (name for name in choices if top.startswith(_folder_of(name)))
            is_always = any(os.path.basename(name) in _ALWAYS_LOADED for name in above)
            value, *others = set(choices.values())
            if value is not None and is_always and not others and "\0" not in value:
                given[key] = value
            elif plain := [f"{clip(v, 60)} in {n}" for n, v in choices.items() if v is not None]:
                unset.append(printable(f"{key} ({join_limited(plain, 3)})"))
        note = (
            f"Not set, since the mode or the folder decides: {join_limited(unset, 5)}. "
            "NAME=value before a command sets one, and directory chooses the folder"
        )
        opened = Access(unmasked=self._readable, locked=self._readable)
        return opened + Access(env=given, notes=[note] if unset else [])

    def _notes(self) -> Iterator[str]:
        """What the command goes without."""
        folder, lead = self._folder, self._folder.lead
        with_secrets = [n for n in self._around if n in self._masked and self._all[n].secret_names]
        if with_secrets:
            keys = dict.fromkeys(key for n in with_secrets for key in self._all[n].secret_names)
            names = join_limited([printable(lead + name) for name in with_secrets], 3)
            note = f"Commands run without the secrets of {names}: {join_limited([*keys], 20)}"
            wanted = grants.for_name(folder.project, "show", lead + with_secrets[0])
            yield f"{note}. {wanted.offer}" if wanted else note
        for name in self._around:
            if os.path.exists(real := _real(folder, name)) and not folder.project.holding(real):
                yield f"{printable(lead + name)} links out of the project, and may not load"

    def changed(self) -> str:
        """A masked file whose plain settings are no longer those that the command was given."""
        now = ((name, DotenvFile(self._folder, name)) for name in self._masked)
        return next((name for name, file in now if file.plain != self._all[name].plain), "")


def _deciding(names: Collection[str], cwd: str) -> list[str]:
    """Of the files that have a key, those that no other one outranks."""
    above = {name: _folder_of(name) for name in names if cwd.startswith(_folder_of(name))}
    nearest = max(above.values(), key=len, default="")
    return [n for n in names if above.get(n, nearest) == nearest and f"{n}.local" not in names]


def _folder_of(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _real(folder: Folder, name: str) -> Path:
    return Path(os.path.realpath(folder.path(name)))
