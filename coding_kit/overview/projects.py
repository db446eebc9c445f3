"""What a project's own files say about it: how it is tested."""

import fnmatch
import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from coding_kit.base.toolchain import Suggestion, Toolchain
from coding_kit.workspace.guarded_text import read_start
from coding_kit.workspace.project import Folder

_PYTHON_SETTINGS = "pyproject.toml setup.cfg tox.ini requirements.txt requirements-dev.txt setup.py"
_UNITTEST_IN = {"": "python3 -m unittest", "tests": "python3 -m unittest discover -s tests"}
_NOT_PROJECTS = {"docs", "doc", "example", "examples", "test", "tests", "vendor", "third_party"}
_INNER_PROJECTS = 4


class Package(NamedTuple):
    # "." for the workspace itself.
    folder: str
    commands: list[str]


def projects(folder: Folder, names: list[str], toolchains: Collection[Toolchain]) -> list[Package]:
    """The likely test and lint commands at the top, then in the nearest folders with a manifest.

    Commands are made of fixed words. No text from the project becomes part of one.
    """
    manifests = {name for each in toolchains for name in each.manifests}
    inner = {
        inside
        for inside, _, file in (name.rpartition("/") for name in names if 0 < name.count("/") < 3)
        if file in manifests and _NOT_PROJECTS.isdisjoint(inside.split("/"))
    }
    found: list[Package] = []
    covered: set[str] = set()
    for inside in ["", *sorted(inner, key=lambda name: (name.count("/"), name))[:20]]:
        place = _Place(folder, inside and inside + "/", names)
        suggested = [each for each in place.suggested(toolchains) if each.files not in covered]
        if not inside:
            covered = {each.files for each in suggested if each.covers_modules}
        if commands := list(place.commands(suggested)):
            found.append(Package(inside or ".", commands))
        if len(found) > _INNER_PROJECTS:
            break
    return found


class _Place:
    def __init__(self, folder: Folder, prefix: str, names: Sequence[str]) -> None:
        self._folder, self._prefix, self._all = folder, prefix, names
        below = [name[len(prefix) :] for name in names if name.startswith(prefix)]
        self._names, self._own = set(below), [name for name in below if "/" not in name]

    def _has(self, *names: str) -> bool:
        return not self._names.isdisjoint(names)

    def _read(self, name: str) -> str:
        return read_start(self._folder, self._prefix + name) if self._has(name) else ""

    def suggested(self, toolchains: Collection[Toolchain]) -> Iterator[Suggestion]:
        for toolchain in toolchains:
            yield from islice(filter(self._applies, toolchain.suggestions), 1)

    def _applies(self, suggestion: Suggestion) -> bool:
        patterns = suggestion.files.split()
        files = [name for name in patterns if self._has(name)]
        files += [name for each in patterns for name in fnmatch.filter(self._own, each)]
        if not files or not (self._has(suggestion.beside) or not suggestion.beside):
            return False
        return not suggestion.holding or bool(re.search(suggestion.holding, self._read(files[0])))

    def commands(self, suggested: Sequence[Suggestion]) -> Iterator[str]:
        yield from self._python()
        yield from self._node()
        yield from filter(None, "; ".join(each.commands for each in suggested).split("; "))
        justfile = self._read("justfile") or self._read("Justfile")
        makefile = self._read("Makefile") or self._read("makefile")
        for target in ("test", "check", "lint"):
            if re.search(rf"(?m)^{target} *:(?!=)", makefile):
                yield f"make {target}"
            if re.search(rf"(?m)^@?{target}\b[^:\n-]*:(?!=)", justfile):
                yield f"just {target}"

    def _python(self) -> Iterator[str]:
        files = [name for name in self._names if name.endswith(".py")]
        if not files:
            return
        settings = "\n".join(map(self._read, _PYTHON_SETTINGS.split()))
        tests = [name for name in files if re.search(r"(?:^|/)(?:test[^/]*|.*_test)\.py$", name)]
        runner = next(filter(self._has, ("runtests.py", "tests/runtests.py")), None)
        if "pytest" in settings or self._has("pytest.ini", "conftest.py", "tests/conftest.py"):
            yield "pytest -q"
        elif runner:
            yield f"python3 {runner}"
        elif self._has("manage.py"):
            yield "python3 manage.py test"
        elif tests:
            nearest = min(tests, key=lambda name: (name.count("/"), name))
            command = _UNITTEST_IN.get(nearest.rpartition("/")[0])
            yield command if command and "unittest" in self._read(nearest) else "pytest -q"
        for command, files_of_its_own in (
            ("ruff check", ("ruff.toml", ".ruff.toml")),
            ("flake8", (".flake8",)),
            ("black --check .", ()),
            ("mypy .", ("mypy.ini", ".mypy.ini")),
        ):
            section = rf"(?m)^\[(?:tool\.)?{command.split()[0]}\b"
            if self._has(*files_of_its_own) or re.search(section, settings):
                yield command

    def _node(self) -> Iterator[str]:
        try:
            scripts = dict(json.loads(self._read("package.json"))["scripts"])
        except (ValueError, TypeError, KeyError, RecursionError):
            return
        locks = self._names.union(self._all)
        program = "pnpm" if "pnpm-lock.yaml" in locks else "yarn" if "yarn.lock" in locks else "npm"
        if "test" in scripts and "no test specified" not in str(scripts["test"]):
            yield f"{program} test"
        for script in ("lint", "typecheck", "check", "build"):
            if script in scripts:
                yield f"{program} run {script}"
