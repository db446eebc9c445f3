"""Which module a Python import means, and what that module is called after a move.

A module goes by its path with no suffix, and a package by its folder. A root is a folder on
`sys.path`. Nothing is run, so roots are told from the layout.
"""

import keyword
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

from coding_kit.journal.changes import is_under
from coding_kit.moves import python_source
from coding_kit.moves.move import Move, above, base, folders_of, parent

SUFFIXES = (".py", ".pyi", ".pyw")
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "manage.py")


def module_of(file: str) -> str:
    return file.rpartition(".")[0].removesuffix("/__init__")


def dotted(module: str, root: str) -> str | None:
    """None if no import statement can spell it."""
    parts = module[len(root) + 1 :].split("/")
    is_valid = all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)
    return ".".join(parts) if is_valid and is_under(module, root) else None


def below(folder: str, name: str) -> str:
    return f"{folder}/{name.replace('.', '/')}" if name else folder


def _packages_among(files: Iterable[str]) -> set[str]:
    return {parent(file) for file in files if file.endswith(("/__init__.py", "/__init__.pyi"))}


class Modules:
    def __init__(self, move: Move) -> None:
        self.move = move
        files = sorted((f for f in move.before if f.endswith(SUFFIXES)), reverse=True)
        # A module's source wins over its stub.
        self._files = {module_of(file): file for file in files}
        self._folders = folders_of(files)
        self._packages = _packages_among(files)
        self.new_packages = self._missing_packages()
        self._packages_after = _packages_among(move.after)
        self._packages_after.update(self.new_packages)
        # By the name of each module or package that stands in no package: its folders.
        self.tops: dict[str, list[str]] = defaultdict(list)
        for module in self._folders.union(self._files):
            folder, _, name = module.rpartition("/")
            if folder not in self._packages or folder.endswith("/src"):
                self.tops[name].append(folder)
        # What moves, as a module.
        self.old = move.old if move.is_folder else module_of(move.old)
        self.binding = cache(self._binding)

    def _missing_packages(self) -> list[str]:
        """The folders that the move brings code to inside a package, which need an `__init__`."""
        folders: list[str] = []
        for folder in above(self.move.new):
            if folder in self._folders:
                is_code = self.move.new.endswith(SUFFIXES) or self.move.old in self._packages
                wanted = folders if is_code and folder in self._packages else []
                return [each for each in wanted if f"{each}/__init__.py" not in self.move.after]
            folders.append(folder)
        return []

    def import_pattern(self) -> str:
        """For a search: every file that imports what moves has a line like this."""
        word = re.escape(base(self.old))
        edge = r"\b" if word.isascii() else ""
        in_list = rf"^[\s(]*(?:[^,.()]+, *)*{word} *(?:as |[,)#\\]|$)"
        pattern = rf"\.{word}{edge}|(?:from|import)[\s(](?:.*[\s,(])?{word}{edge}|{in_list}"
        return pattern + r"|from \.+ import" * (self.move.stem == "__init__")

    def may_import(self, file: str) -> bool:
        """From outside its package, a module is reached by the name of that."""
        package = parent(self.old)
        if package not in self._packages or base(package) == "src" or is_under(file, package):
            return True
        return base(package) in self.move.text(file)

    def is_quoted_in(self, file: str) -> bool:
        """By a name that the move ends, as in `import_module("a.b")` or a Django setting."""
        root = self.root_of(self.old, after=False)
        name, text = dotted(self.old, root), self.move.text(file)
        if not name or name == self.absolute(self.old, root):
            return False
        end = r"\b" if "." in name else r"\.(?!py\b)\w"
        return bool(re.search(rf"""["']{re.escape(name)}{end}""", text))

    def exists(self, module: str) -> bool:
        return module in self._files or module in self._folders

    def moved(self, module: str) -> str:
        if file := self._files.get(module):
            new = self.move.moved(file)
            return module_of(new) if new.endswith(SUFFIXES) else new + "?"
        return self.move.moved(module)

    def is_declared(self, folder: str) -> bool:
        """Whether it is a project's own folder, or the `src` of one."""
        if base(folder) == "src":
            return True
        files = (f"{folder}/{name}" for name in _MANIFESTS)
        return folder == self.move.top or any(
            file in self.move.before or file in self.move.after for file in files
        )

    # ── Before the move ──

    def root_for(self, name: str, file: str, packages: Collection[str]) -> str | None:
        """Where `import name` finds it in `file`, which imports from the top-level `packages`."""
        top = name.partition(".")[0]

        def is_root(root: str) -> bool:
            first, is_declared = below(root, top), self.is_declared(root)
            if not (first in self._packages or self.exists(below(root, name))):
                return False
            if top in sys.stdlib_module_names:
                return is_declared and root == parent(file) and first != module_of(file)
            if first in self._packages:
                return is_under(root, self.move.top) or first == self.move.top or is_declared
            # A namespace package is no root to a file that imports from it by name.
            is_near = is_under(file, root) and base(root) not in packages
            is_inside = is_under(root, self.move.top) and first != module_of(file)
            return is_inside and (is_declared or is_near)

        def nearness(root: str) -> tuple[bool, int, bool, int, str]:
            shared = len(posixpath.commonpath([root, file]))
            return below(root, top) in self._files, shared, self.is_declared(root), -len(root), root

        return max(filter(is_root, self.tops.get(top, ())), key=nearness, default=None)

    def _binding(self, module: str, name: str, depth: int = 0) -> str | None:
        """What a module's own code binds the name to: a module, `""` for another thing, or None."""
        file = self._files.get(module, "")
        code, found = python_source.code_of(self.move.text(file)), None
        word = re.escape(name)
        if re.search(rf"(?m)^(?:(?:async +)?def +|class +){word}\b|^{word} *[:=]", code):
            return ""
        for statement in python_source.statements(code):
            for item in statement.items:
                if (item.alias or item.name) not in (name, "*") or not statement.module:
                    continue
                source = self.source_of(statement.module, file, ())[0]
                if item.name != "*":
                    found = below(source, item.name) if source == module else ""
                elif source and depth < 3 and self.binding(source, name, depth + 1) == "":
                    found = ""
        return found

    def source_of(self, name: str, file: str, packages: Collection[str]) -> tuple[str, str]:
        """The module that an import names, and the folder that the name starts at; or blanks."""
        rest = name.lstrip(".")
        if rest == name:
            start = self.root_for(name, file, packages)
        else:
            start = [*above(file), *[""] * len(name)][len(name) - len(rest) - 1]
        return (below(start, rest), start) if start else ("", "")

    def is_submodule(self, package: str, name: str) -> bool:
        """As against a function that `__init__.py` gives the same name."""
        inner = below(package, name)
        if not self.exists(inner):
            return False
        return self.moved(inner) == below(self.moved(package), name) or (
            self.binding(package, name) in (None, inner)
        )

    # ── Names ──

    def is_name_taken(self) -> bool:
        """Whether an import of the new name can mean something else."""
        folder, _, name = (new := self.moved(self.old)).rpartition("/")
        if new == self.old or self.move.new.endswith(".pyi"):
            return False
        if new in self._packages or self._files.get(new, "").endswith(".py"):
            return True
        if folder in self._packages_after:
            return self.binding(folder, name) == ""
        is_module = self.old in self._files
        return is_module and name in sys.stdlib_module_names

    def root_of(self, module: str, *, after: bool) -> str:
        packages = self._packages_after if after else self._packages
        outermost = module if module in packages else None
        for folder in above(module):
            if folder in packages:
                outermost = folder
            elif self.is_declared(folder):
                return folder if base(folder) == "src" or not outermost else parent(outermost)
        return parent(outermost or module)

    def absolute(self, module: str, root: str) -> str | None:
        """The new name of a module that was found at `root`."""
        new, new_root = self.moved(module), self.move.moved(root)
        own = self.root_of(new, after=True)
        enters_root = self.is_declared(own) and not is_under(module, own)
        if new_root == root and new != module and (enters_root or not is_under(new, root)):
            return dotted(new, own)
        return dotted(new, new_root)

    def relative(self, module: str, file: str, start: str) -> str | None:
        """Its new name in `file`, whose dots led to `start`. Absolute where dots cannot reach."""
        new, folder = self.moved(module), parent(self.move.moved(file))
        shared, root = posixpath.commonpath([new, folder]), self.root_of(new, after=True)
        if shared == new and self._is_plain_module(module):
            shared = parent(new)
        if not is_under(parent(shared), root) and not is_under(shared, self.move.moved(start)):
            return dotted(new, root)
        rest = "" if new == shared else dotted(new, shared)
        return None if rest is None else "." * (folder[len(shared) :].count("/") + 1) + rest

    def _is_plain_module(self, module: str) -> bool:
        file = self._files.get(module)
        return bool(file) and not base(self.move.moved(file or "")).startswith("__init__.")
