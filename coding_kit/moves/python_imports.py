"""The imports of one Python file that a move breaks, each with the text that mends it.

A name that an import binds stays as it is here, by `as` if need be.
"""

import re
import sys
from collections.abc import Iterator

from coding_kit.base.text import LINE_ENDING, line_start
from coding_kit.editing.endings import ending_near
from coding_kit.journal.changes import is_under
from coding_kit.moves import python_source
from coding_kit.moves.move import Break, base, parent
from coding_kit.moves.python_modules import Modules, below, dotted, module_of
from coding_kit.moves.python_source import Item, Statement, is_rebound, uses_of

_CHECKERS_COMMENT = re.compile(r"#\s*(?:noqa|type:|pyright:|pylint:|ty:)[^\r\n]*")
_COMMA_AFTER = re.compile(r"\s*,[ \t]*")
_COMMA_BEFORE = re.compile(r",[ \t]*\Z")


class PythonFile:
    def __init__(self, modules: Modules, file: str) -> None:
        self._modules, self._move, self._file = modules, modules.move, file
        self._text = self._move.text(file)
        self._code = python_source.code_of(self._text)
        self._statements = found = python_source.statements(self._code)
        names = [each.module or item.name for each in found for item in each.items]
        self._packages = {name.partition(".")[0] or base(parent(file)) for name in names}
        # The names that stand for a module, each with it.
        self._bound: dict[str, str] = {}
        # For each `import a.b` that changes: the module, and how the code must now spell it.
        self._respelled: dict[str, str] = {}
        # The packages that got an import of their own, at the top level.
        self._added: set[str] = set()

    def breaks(self) -> list[Break]:
        found: list[Break] = []
        for each in self._statements:
            found += self._from_import(each) if each.module else self._plain_import(each)
        return [*found, *self._uses()]

    def _source(self, name: str) -> tuple[str, str]:
        return self._modules.source_of(name, self._file, self._packages)

    def _new_name(self, module: str, written: str, start: str) -> str | None:
        modules, file = self._modules, self._move.moved(self._file)
        if written.startswith("."):
            is_kept = modules.source_of(written, file, ())[0] == modules.moved(module)
            return written if is_kept else modules.relative(module, self._file, start)
        if start == parent(self._file) and self._move.moved(start) != parent(file):
            # It found its neighbour because Python puts a script's own folder on the path.
            if re.search(r"""__name__ == ['"]__main__""", self._text):
                return None
            if not (is_under(file, start) or modules.is_declared(start)):
                new = modules.moved(module)
                return dotted(new, modules.root_of(new, after=True))
        return modules.absolute(module, start)

    def _doubtful(self, statement: Statement, name: str) -> Iterator[Break]:
        """It means a module of the project only if that one's folder is put on `sys.path`."""
        modules, top, own = self._modules, name.partition(".")[0], parent(self._file)
        roots = {root: self._move.moved(root) for root in modules.tops.get(top, ())}
        roots[own] = parent(self._move.moved(self._file))
        for root, new_root in () if top in sys.stdlib_module_names else roots.items():
            inner = below(root, name)
            is_other = modules.exists(inner) and below(root, top) != module_of(self._file)
            if is_other and modules.moved(inner) != below(new_root, name):
                yield Break(statement.start, statement.end, None)

    # ── from a import b ──

    def _from_import(self, statement: Statement) -> Iterator[Break]:
        modules, written = self._modules, statement.module
        source, start = self._source(written)
        if not source:
            for name in (written, *(f"{written}.{item.name}" for item in statement.items)):
                yield from self._doubtful(statement, name)
            return
        # By the module that they will come from: the items, each with its new text.
        groups: dict[str, list[tuple[Item, str]]] = {}
        for item in statement.items:
            spelled = self._text[item.start : item.end]
            if modules.is_submodule(source, item.name):
                inner = self._bound[item.alias or item.name] = below(source, item.name)
                way = written + ("" if written.endswith(".") else ".") + item.name
                new, name = _split(self._new_name(inner, way, start))
                if new is not None and name != item.name:
                    spelled = _aliased(name, item.alias or item.name)
            else:
                new = self._new_name(source, written, start)
            if new is None:
                yield Break(item.start, item.end, None)
            groups.setdefault(written if new is None else new, []).append((item, spelled))
        yield from self._regrouped(statement, groups)

    def _regrouped(
        self, statement: Statement, groups: dict[str, list[tuple[Item, str]]]
    ) -> Iterator[Break]:
        """One group keeps the statement, with its layout and comments. The rest follow it."""
        written = statement.module
        first = written if written in groups else next(filter(None, groups), "")
        staying = groups.pop(first)
        if not first:
            names = ", ".join(spelled for _, spelled in staying)
            yield Break(statement.start, statement.end, f"import {names}")
            return
        if first != written:
            yield Break(statement.module_start, statement.module_start + len(written), first)
        for item, spelled in staying:
            if spelled != self._text[item.start : item.end]:
                yield Break(item.start, item.end, spelled)
        for module, items in groups.items():
            removals = [self._removal(item, staying[-1][0]) for item, _ in items]
            yield from removals
            gone = (self._text[each.start : each.end].partition("#") for each in removals)
            comment = " ".join((mark + words).strip() for _, mark, words in gone if mark)
            names = ", ".join(spelled for _, spelled in items)
            added = f"from {module} import {names}" if module else f"import {names}"
            yield self._added_after(statement, added, comment)

    def _removal(self, item: Item, last_staying: Item) -> Break:
        code, line = self._code, line_start(self._text, item.start)
        comma = _COMMA_AFTER.match(code, item.end)
        end = comma.end() if comma else item.end
        ending = LINE_ENDING.search(self._text, item.end)
        is_alone = ending and not (code[line : item.start] + code[end : ending.start()]).strip()
        if ending and is_alone and code[line - 1] == code[ending.start()] == "\n":
            return Break(line, max(end, ending.end()), "")
        before = _COMMA_BEFORE.search(code, last_staying.end, item.start)
        if before:
            return Break(before.start(), item.end, "")
        return Break(item.start, end, "")

    def _added_after(self, statement: Statement, added: str, comment: str = "") -> Break:
        text, code = self._text, self._code
        indent = text[line_start(text, statement.start) : statement.start]
        end = (code + "\n").index("\n", statement.end)
        if indent.strip() or code[statement.end : end].strip():
            return Break(statement.end, statement.end, f"; {added}")
        first_line = LINE_ENDING.split(text[statement.start : end])[0]
        comment = comment or "".join(_CHECKERS_COMMENT.findall(first_line))
        ending = ending_near(text, end) or "\n"
        return Break(end, end, ending + indent + added + (f"  {comment}" if comment else ""))

    # ── import a.b ──

    def _plain_import(self, statement: Statement) -> Iterator[Break]:
        for item in statement.items:
            module, start = self._source(item.name)
            if not module:
                yield from self._doubtful(statement, item.name)
                continue
            top = item.name.partition(".")[0]
            self._bound[item.alias or top] = module if item.alias else below(start, top)
            new = self._new_name(module, item.name, start)
            if new == item.name:
                continue
            if new is None:
                yield Break(item.start, item.end, None)
            elif item.alias:
                yield Break(item.start, item.start + len(item.name), new)
            elif top != item.name:
                yield from self._dotted_import(statement, item, new, module, start)
            elif "." in new and len(statement.items) == 1:
                package, name = _split(new)
                spelled = f"from {package} import {_aliased(name, top)}"
                yield Break(statement.start, statement.end, spelled)
            else:
                yield Break(item.start, item.end, _aliased(new, top))

    def _dotted_import(
        self, statement: Statement, item: Item, new: str, module: str, start: str
    ) -> Iterator[Break]:
        top, new_top = (name.partition(".")[0] for name in (item.name, new))
        plain = [i.name for s in self._statements if not s.module for i in s.items if not i.alias]
        is_bound = any(name.partition(".")[0] == new_top for name in plain)
        names = {i.alias or i.name for s in self._statements for i in s.items}
        is_used = new_top in names or any(uses_of(self._code, self._statements, new_top))
        is_taken = is_used and not is_bound
        self._respelled[module] = spelled = new.replace(".", "_") if is_taken else new
        if spelled == new_top and is_taken:
            self._respelled[module] = spelled = item.name.replace(".", "_")
        yield Break(item.start, item.end, _aliased(new, spelled))
        # It also bound `a`, which other code may use.
        chains = uses_of(self._code, self._statements, top)
        uses = (re.sub(r"\s", "", chain[0]) + "." for chain in chains)
        covered = tuple(f"{name}." for name in plain if self._is_moved(name) and "." in name)
        is_needed = any(not use.startswith(covered) for use in uses)
        still = [
            n for n in plain if n == top or (n.startswith(f"{top}.") and not self._is_moved(n))
        ]
        if is_needed and not still and (new_top != top or is_taken) and top not in self._added:
            if line_start(self._code, statement.start) == statement.start:
                self._added.add(top)
            package = self._new_name(below(start, top), top, start) or top
            yield self._added_after(statement, f"import {_aliased(package, top)}")

    def _is_moved(self, name: str) -> bool:
        module, start = self._source(name)
        return bool(module) and self._new_name(module, name, start) != name

    # ── a.b.x ──

    def _uses(self) -> Iterator[Break]:
        """Of a module that is reached as an attribute of its package."""
        modules = self._modules
        for name, bound in self._bound.items():
            if not (is_under(self._move.old, bound) or is_under(bound, self._move.old)):
                continue
            # In `def f(shop): shop.cart`, that is no module.
            is_unsure = is_rebound(self._code, self._statements, name)
            for chain in uses_of(self._code, self._statements, name):
                steps = [(bound, chain.start() + len(name))]
                for part in re.finditer(r"\.\s*(\w+)", chain[0]):
                    inner = below(steps[-1][0], part[1])
                    if not (
                        modules.is_submodule(steps[-1][0], part[1]) or inner in self._respelled
                    ):
                        break
                    steps.append((inner, chain.start() + part.end()))
                for each in self._use(name, chain.start(), steps):
                    yield each._replace(text=None) if is_unsure else each

    def _use(self, name: str, start: int, steps: list[tuple[str, int]]) -> Iterator[Break]:
        """`steps` are the modules along a chain, each with where its name ends."""
        modules, bound = self._modules, steps[0][0]
        for module, end in reversed(steps[1:]):
            if module in self._respelled:
                yield Break(start, end, self._respelled[module])
                return
        for module, end in steps[1:]:
            package, new = parent(module), modules.moved(module)
            # If the package imports it, the mended import keeps the attribute.
            if new == below(modules.moved(package), base(module)):
                continue
            if modules.binding(package, base(module)) is None:
                rest = dotted(new, modules.moved(bound))
                yield Break(start, end, rest and f"{name}.{rest}")
            return


def _split(name: str | None) -> tuple[str | None, str]:
    """What follows `from` and `import`, to import the module of that name."""
    if not name or not name.strip("."):
        return None, ""
    package, dot, last = name.rpartition(".")
    return package if package.strip(".") else package + dot, last


def _aliased(name: str, bound: str) -> str:
    return name if name == bound else f"{name} as {bound}"
