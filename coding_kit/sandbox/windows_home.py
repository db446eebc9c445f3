"""The private home on Windows: junctions in place of links to folders, and copies for files."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from coding_kit.base.access import Access
from coding_kit.base.toolchain import PackageCache
from coding_kit.sandbox.private_home import PrivateHome
from coding_kit.sandbox.windows_links import copy_into, has_no_link, link_folder

LOCAL = "AppData/Local"
# Of a cache's files, marks and hashes are copied, and archives are not.
_LARGEST_COPY = 100_000


class WindowsHome(PrivateHome):
    def furnish(self, program: str, near: Sequence[Path], installs: bool) -> tuple[Access, Access]:
        """APPDATA stays the owner's, for the programs and registry settings opened there."""
        self._caches: dict[str, str] = {}
        home, caches = super().furnish(program, near, installs)
        self._make(Path(LOCAL), {})
        env = {name: value for name, value in home.env.items() if name != "PYTHONUSERBASE"}
        env |= {"USERPROFILE": str(self.path), "LOCALAPPDATA": str(self.path / LOCAL)}
        return replace(home, env=env | self._caches), caches

    def link(self, name: str, target: Path) -> None:
        """No file: a copy would outlast its grant."""
        if os.path.isdir(target):
            super().link(name, target)

    def link_each(self, name: str, target: str) -> None:
        """A link to each thing in `target`, beside which an install can put its own."""
        with suppress(OSError):
            shown = (each for each in os.listdir(target) if each[0] not in "._")
            self._make(Path(name), {each: os.path.join(target, each) for each in shown})

    def _make(self, folder: Path, links: Mapping[str, str]) -> None:
        if not has_no_link(place := self.path / folder):
            return
        with suppress(OSError):
            place.mkdir(parents=True, exist_ok=True)
            for name in links.keys() - os.listdir(place):
                if os.path.isdir(target := Path(links[name])):
                    link_folder(place / name, target)
                elif os.path.getsize(target) < _LARGEST_COPY:
                    copy_into(place, name, target)

    def _package_cache(self, cache: PackageCache, folders: Sequence[Path], installs: bool) -> None:
        own, host = self.path / cache.folder, self._host(cache.variable, cache.folder)
        if cache.variable != "CARGO_HOME":
            super()._package_cache(cache, folders, installs)
            self._caches[cache.variable] = self._env.get(cache.variable, str(own))
        # Its packages are files, too many to copy. It reads the owner's until it has installed.
        elif not (installs or os.path.exists(own / "registry")):
            self._read += [str(host / part) for part in cache.parts]
            self._caches[cache.variable] = str(host)

    def _java(self, installs: bool) -> None:
        """No write to the owner's Maven repository can be thrown away here."""
        super()._java(installs=True)
