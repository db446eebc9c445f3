"""What a command gets of the masked dotenv files: the plain settings, and no secret."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from coding_kit import grants
from coding_kit.base import dotenv
from coding_kit.base.replies import clip, join_limited, printable
from coding_kit.sandbox.policy import Policy
from coding_kit.workspace.dotenv_files import DotenvFile
from coding_kit.workspace.project import Folder

# A loader reads these in every mode, and the later one wins.
_ALWAYS_LOADED = (".env", ".env.local")
_MOST_FILES = 50


class DotenvViews:
    """For one command, in one folder."""

    def __init__(self, ws: Folder, hidden: Iterable[str], masked: Collection[str]) -> None:
        self._ws = ws
        names = sorted(filter(ws.rules.is_dotenv, hidden), key=lambda n: (n.count("/"), n))
        self._all = {name: DotenvFile(ws, name) for name in names[:_MOST_FILES] if name[-1] != "/"}
        real = {name: ws.relative(_real(ws, name)) for name in self._all}
        # Each with the name that is masked, which for a link is its target's.
        self._masked = {name: target for name, target in real.items() if target in masked}

    def as_copies(self, policy: Policy, scratch: Path) -> None:
        """Each file reads as its plain settings, so every loader goes by its own rules."""
        for name, target in self._masked.items():
            copy = scratch / f"dotenv-{len(os.listdir(scratch))}"
            copy.write_bytes(self._all[name].plain_bytes)
            policy.replaced[str(self._ws.root / target)] = str(copy)

    def as_variables(
        self, policy: Policy, env: dict[str, str], reserved: Collection[str]
    ) -> list[str]:
        """Where no file can be shown in another's place. One with no secret is simply readable.

        A variable outranks every file, so one is set only where its value is beyond doubt.
        Gives a note on the others.
        """
        for name in list(self._masked):
            if self._all[name].plain and not self._all[name].has_secrets:
                path = str(self._ws.root / self._masked.pop(name))
                policy.masked = [each for each in policy.masked if each != path]
                policy.locked.append(path)
        files = {name: self._all[name] for name in self._around(policy.cwd, self._all)}
        values = {name: dotenv.expanded(file.plain, env) for name, file in files.items()}
        unset = []
        for key in dict.fromkeys(k for name in files if name in self._masked for k in values[name]):
            having = [name for name, file in files.items() if key in file.names]
            # A secret has no value here.
            choices = {name: values[name].get(key) for name in _deciding(having, self._top(policy))}
            # That of a folder below would also reach the programs of the folders beside it.
            is_always = any(
                base in _ALWAYS_LOADED and self._top(policy).startswith(name.removesuffix(base))
                for name in choices
                for base in [os.path.basename(name)]
            )
            value, *others = set(choices.values())
            if key in env or any(fnmatchcase(key.upper(), each) for each in reserved):
                continue
            if value is not None and is_always and not others and "\0" not in value:
                env[key] = value
            elif plain := [f"{clip(v, 60)} in {n}" for n, v in choices.items() if v is not None]:
                unset.append(printable(f"{key} ({join_limited(plain, 3)})"))
        if not unset:
            return []
        return [
            f"Not set, since the mode or the folder decides: {join_limited(unset, 5)}. "
            "NAME=value before a command sets one, and directory chooses the folder"
        ]

    def notes(self, cwd: str) -> Iterator[str]:
        """What a command that runs there goes without."""
        ws, around = self._ws, self._around(cwd, self._all)
        with_secrets = [n for n in around if n in self._masked and self._all[n].secret_names]
        if with_secrets:
            keys = dict.fromkeys(key for n in with_secrets for key in self._all[n].secret_names)
            names = join_limited([printable(ws.lead + name) for name in with_secrets], 3)
            note = f"Commands run without the secrets of {names}: {join_limited([*keys], 20)}"
            wanted = grants.for_name(ws.project, "show", ws.lead + with_secrets[0])
            yield f"{note}. {wanted.offer}" if wanted else note
        for name in around:
            if os.path.exists(ws.path(name)) and not ws.project.holding(_real(ws, name)):
                yield f"{printable(ws.lead + name)} links out of the project, and may not load"

    def changed(self) -> str:
        """A masked file whose plain settings are no longer those that the command was given."""
        now = ((name, DotenvFile(self._ws, name)) for name in self._masked)
        return next((name for name, file in now if file.plain != self._all[name].plain), "")

    def _top(self, policy: Policy) -> str:
        return (self._ws.relative(Path(policy.cwd)) + "/").removeprefix("./")

    def _around(self, cwd: str, names: Iterable[str]) -> list[str]:
        """Those in the folder, above it or below it."""
        here = Path(cwd)
        folders = {name: (self._ws.root / name).parent for name in names}
        return [
            n for n, up in folders.items() if here.is_relative_to(up) or up.is_relative_to(here)
        ]


def _deciding(names: Collection[str], cwd: str) -> list[str]:
    """Of the files that have a key, those that no other one outranks."""
    above: Mapping[str, str] = {
        name: folder for name in names if cwd.startswith(folder := name[: name.rfind("/") + 1])
    }
    nearest = max(above.values(), key=len, default="")
    return [n for n in names if above.get(n, nearest) == nearest and f"{n}.local" not in names]


def _real(ws: Folder, name: str) -> Path:
    return Path(os.path.realpath(ws.path(name)))
