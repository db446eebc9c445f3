"""The names that tsconfig.json and package.json give to a project's own files."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from coding_kit.moves.move import Move, above, base, joined, parent
from coding_kit.structure.jsonc import as_json

_TSCONFIG = re.compile(r"[tj]sconfig(?:\.[\w.-]+)?\.json")
_BUILT = re.compile(r"^(?:\./)?(?:dist|lib|build|out)/")
# Bundlers and frameworks set these in code, or in files that they generate.
_CUSTOMARY = {"@/*": "/*", "~/*": "/*", "$lib/*": "/lib/*"}
_MOST_EXTENDS = 10


class Alias(NamedTuple):
    """Either both of the first two hold a `*`, or the name stands for one file."""

    name: str
    target: str
    # The file that says so, or beside which it is customary.
    config: str
    kind: Literal["stated", "package", "customary"] = "stated"

    def path_for(self, specifier: str) -> str | None:
        return _swapped(specifier, self.name, self.target)

    def specifier_for(self, path: str) -> str | None:
        return _swapped(path, self.target, self.name)


def _swapped(text: str, pattern: str, other: str) -> str | None:
    head, star, tail = pattern.partition("*")
    if not star:
        return other if text == pattern else None
    fits = text.startswith(head) and text.endswith(tail) and len(text) >= len(head + tail)
    return other.replace("*", text[len(head) : len(text) - len(tail)]) if fits else None


class Aliases:
    def __init__(self, move: Move) -> None:
        self._move = move
        self._json = cache(self._read)
        # By the folder in which they hold.
        self._local: dict[str, list[Alias]] = defaultdict(list)
        self._of_packages: list[Alias] = []
        own = (f for f in move.before if f.endswith(".json") and "/node_modules/" not in f)
        configs = sorted(own, key=lambda file: (len(file), file))
        manifests = [file for file in configs if base(file) == "package.json"]
        # Those that have a manifest.
        self.folders = list(map(parent, manifests))
        self._packages = {str(self._json(f).get("name")): parent(f) for f in manifests[::-1]}
        for file in configs:
            if _TSCONFIG.fullmatch(base(file)):
                self._local[parent(file)] += self._of_tsconfig(file)
        for file in manifests:
            self._add_manifest(file)

    def every(self) -> list[Alias]:
        return [*(alias for each in self._local.values() for alias in each), *self._of_packages]

    def before(self, folder: str) -> list[Alias]:
        """For a file in this folder, in the order in which they are tried."""
        return self._in_force(folder, self._local)

    def after(self, folder: str) -> list[Alias]:
        """What a config file names goes along with it, if both move."""
        move, local = self._move, self._local.items()
        return [
            alias._replace(target=move.moved(alias.target))
            if move.is_folder and move.moved(alias.config) != alias.config
            else alias
            for alias in self._in_force(folder, {move.moved(home): each for home, each in local})
        ]

    def _in_force(self, folder: str, by_folder: dict[str, list[Alias]]) -> list[Alias]:
        local = [alias for up in above(folder + "/") for alias in by_folder.get(up, ())]
        stated = [alias for alias in (*local, *self._of_packages) if alias.kind != "customary"]
        taken = {alias.name for alias in stated}
        guessed = {alias.name: alias for alias in reversed(local) if alias.name not in taken}
        return [*stated, *guessed.values()]

    def entries(self, folder: str) -> list[str]:
        """The files that a package's folder stands for."""
        manifest = self._json(f"{folder}/package.json")
        ways = [manifest.get(key) for key in ("source", "module", "main", "types")]
        return [joined(folder, way) for way in _with_sources(ways)]

    def is_dependency(self, name: str) -> bool:
        """Or the scope of one."""
        named = re.compile(rf'"{re.escape(name)}["/]')
        return any(named.search(self._move.text(f"{each}/package.json")) for each in self.folders)

    def _read(self, file: str) -> dict[str, Any]:
        try:
            return _table(json.loads(as_json(self._move.text(file))))
        except (ValueError, RecursionError):
            return {}

    def _options(self, file: str, chain: tuple[str, ...] = ()) -> dict[str, tuple[Any, str]]:
        """Each of its compiler options, with the file that sets it."""
        options: dict[str, tuple[Any, str]] = {}
        if file in chain or len(chain) > _MOST_EXTENDS:
            return options
        for way in _strings(self._json(file).get("extends")):
            path = joined(parent(file), way)
            for name, folder in self._packages.items():
                if f"{way}/".startswith(f"{name}/"):
                    path = folder + way[len(name) :]
            for other in {path, f"{path}.json", f"{path}/tsconfig.json"} & self._move.before:
                options |= self._options(other, (*chain, file))
        own = _table(self._json(file).get("compilerOptions"))
        return options | {key: (value, file) for key, value in own.items()}

    def _of_tsconfig(self, file: str) -> Iterator[Alias]:
        options = self._options(file)
        paths, config = options.get("paths", ({}, file))
        way, base_config = options.get("baseUrl", (None, config))

        def placed(folder: str, way: str) -> str:
            return joined(folder, way.replace("${configDir}", parent(file)))

        folder = placed(parent(base_config), way if isinstance(way, str) else ".")
        for name in _longest_first(_table(paths)):
            for target in _strings(paths[name]):
                yield Alias(name, placed(folder, target), config)
        if isinstance(way, str):
            yield Alias("*", f"{folder}/*", base_config)

    def _add_manifest(self, file: str) -> None:
        manifest, folder = self._json(file), parent(file)

        def mapped(table: dict[str, Any], lead: str) -> Iterator[Alias]:
            for key in _longest_first(table):
                for way in _with_sources(table[key]):
                    name = lead + key.removeprefix(".")
                    yield Alias(name, joined(folder, way), file, "package" if lead else "stated")

        self._local[folder] += mapped(_table(manifest.get("imports")), "")
        top = f"{folder}/src" if f"{folder}/src" in self._move.folders else folder
        for key, way in _CUSTOMARY.items():
            self._local[folder].append(Alias(key, top + way, file, "customary"))
        name, exports = manifest.get("name"), manifest.get("exports")
        if not isinstance(name, str):
            return
        if not exports:
            entries = [*self.entries(folder), f"{folder}/index"]
            self._of_packages += (Alias(name, entry, file, "package") for entry in entries)
            exports = {"./*": "./*"}
        has_keys = any(key.startswith(".") for key in _table(exports))
        self._of_packages += mapped(exports if has_keys else {".": exports}, name)


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _strings(value: Any) -> list[str]:
    """All that a value holds, whatever the conditions that choose among them."""
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [each for item in inner for each in _strings(item)]
    return [value] if isinstance(value, str) else []


def _longest_first(table: dict[str, Any]) -> list[str]:
    return sorted(table, key=lambda name: ("*" in name, -name.find("*")))


def _with_sources(ways: Any) -> list[str]:
    """What is built has its source at the same place under `src`."""
    return [
        *dict.fromkeys(each for way in _strings(ways) for each in (way, _BUILT.sub("src/", way)))
    ]
