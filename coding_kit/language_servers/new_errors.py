"""`patch_file(check=true)`: the errors that an edit brought, also to the files that use it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from pathlib import PurePosixPath

from coding_kit.base.diffs import differing
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, count, join_limited, printable
from coding_kit.base.text import split_lines
from coding_kit.finding.excerpts import window
from coding_kit.finding.finder import Finder
from coding_kit.finding.listing import named
from coding_kit.finding.ranking import kind_of_file
from coding_kit.language_servers.changed_names import changed_symbols, dropped_words
from coding_kit.language_servers.connection import Declined, Slow, Unavailable
from coding_kit.language_servers.positions import Problem
from coding_kit.language_servers.server import Server
from coding_kit.language_servers.servers import Call, Servers
from coding_kit.language_servers.sources import find_word, lines_with, place_of_name
from coding_kit.language_servers.unchecked_callers import EMBEDDING, blind_to
from coding_kit.structure.parse_results import Symbol, unpaired

_MOST_USERS = 60
_MOST_SYMBOLS = 20
_ERRORS_SHOWN = 20
_MESSAGE_CHARS = 300
# A file of such a name goes by the name of its folder.
_PACKAGE_FILES = ("__init__", "index", "mod", "lib")


@dataclass
class Check:
    servers: Servers
    finder: Finder
    call: Call
    # Each file's old and new text.
    edited: Mapping[str, tuple[str, str]]
    _errors: dict[str, list[Problem]] = field(default_factory=dict)
    # The files that use the change and could not be checked, each with the reason.
    _unchecked: dict[str, str] = field(default_factory=dict)
    # The files that use each changed symbol, by its own file and itself.
    _uses: dict[tuple[str, Symbol], set[str]] = field(default_factory=dict)

    def reply(self) -> str:
        for name, (_, new) in self.edited.items():
            self.call.sources.assume(name, new)
        groups = self.servers.grouped(self.edited)
        for names in groups:
            try:
                self.servers.ask(names[0], self.call, partial(self._check, names))
            except Unavailable as error:
                which = printable(names[0]) + (f" and {len(names) - 1} more" if names[1:] else "")
                self.call.notes.append(f"Not checked{f', {which}' if groups[1:] else ''}: {error}")
        return self.call.reply(self._rows() if self._errors else [])

    def _check(self, names: list[str], server: Server) -> None:
        sources, old = self.call.sources, {name: self.edited[name][0] for name in names}
        server.show(old)
        if not server.wait_until_indexed():
            raise Slow(Message("language_server.indexing", server=server.name))
        self.call.notes += server.warnings()
        users = self._users(old, server)
        self._unchecked |= dict.fromkeys(users[_MOST_USERS:], f"past the limit of {_MOST_USERS}")
        server.show({name: sources.text(name) for name in names})
        after = server.errors([*names, *users[:_MOST_USERS]])
        for (name, symbol), files in self._uses.items():
            blind = blind_to(server, sources, name, symbol, files, after) if name in old else []
            why = f"{server.name} does not check the uses of {symbol.name} there"
            self._unchecked |= dict.fromkeys(blind, why)
        server.show(old)
        before = server.errors([name for name in after if after[name]])
        for name, problems in after.items():
            lines = sources.lines(name)
            was = split_lines(old[name]) if name in old else lines
            self._errors[name] = introduced(was, lines, before.get(name, []), problems)

    # ── The files that use what changed ──

    def _users(self, old: Mapping[str, str], server: Server) -> list[str]:
        """Asked of the old texts, in which the uses still resolve."""
        sources = self.call.sources
        users = {user for name in old for user in self._importers(name)}
        changed = [(name, s) for name in old for s in changed_symbols(name, *self.edited[name])]
        if len(changed) > _MOST_SYMBOLS:
            extent = f"{_MOST_SYMBOLS} of the {len(changed):,} changed symbols"
            self.call.notes.append(f"Uses of only {extent} were checked")
        for name, symbol in changed[:_MOST_SYMBOLS]:
            place = place_of_name(name, symbol, split_lines(old[name]))
            if place is None:
                continue
            if server.row.loads_only_open_files:
                server.prepare_for(find_word(self.finder, sources, symbol.name), name)
            with suppress(Declined):
                self._uses[name, symbol] = {each.file for each in server.references(place)}
                users |= self._uses[name, symbol]
        suffixes = EMBEDDING.get(server.row.language, ())
        if any(file.endswith(suffixes) for file in self.call.listing.files):
            words = {symbol.name for _, symbol in changed[:_MOST_SYMBOLS]}
            # A default export goes by any name.
            words |= {PurePosixPath(name).stem for name in old if "export default" in old[name]}
            naming = (file for word in words for file in find_word(self.finder, sources, word).hits)
            unread = sorted(file for file in {*users, *naming} if file.endswith(suffixes))
            self._unchecked |= dict.fromkeys(unread, f"{server.name} does not read such files")
        served = filter(server.serves, users.difference(old))
        own = (name for name in served if not self.servers.in_package(name, self.call))
        return sorted(filter(sources.text, own), key=lambda name: (kind_of_file(name), name))

    def _importers(self, name: str) -> list[str]:
        """No outline has a name that was only passed on. Who uses it names the module too."""
        words = dropped_words(name, *self.edited[name])[:_MOST_SYMBOLS]
        path, sources = PurePosixPath(name), self.call.sources
        module = path.parent.name if path.stem in _PACKAGE_FILES else path.stem
        if not words or not module:
            return []
        naming = find_word(self.finder, sources, module).hits
        return [user for user in naming if any(lines_with(w, sources.text(user)) for w in words)]

    # ── The reply ──

    def _rows(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for name, why in self._unchecked.items():
            by_reason.setdefault(why, []).append(name)
        rows = [f"Callers not checked ({why}): {named(by_reason[why], 20)}" for why in by_reason]
        return [*self._error_rows(), *rows]

    def _error_rows(self) -> list[str]:
        found = [(name, each) for name in self._errors for each in sorted(self._errors[name])]
        files = self._errors.keys() - self._unchecked.keys() | {name for name, _ in found}
        checked = f"{count(len(files), 'file')} checked"
        if not found and self._unchecked:
            return [f"The check is incomplete. It found nothing new in the {checked}."]
        if not found:
            return [f"No new errors ({checked})."]
        rows, last = [f"{count(len(found), 'new error')} ({checked}):"], ("", -1)
        for name, (at, message) in found[:_ERRORS_SHOWN]:
            if name != last[0]:
                rows.append(printable(name))
            if (name, at.line) != last:
                line = self.call.sources.line(name, at.line)
                rows.append(f"{at.line + 1}|{window(line, at.column)}")
            rows.append("  " + clip(" ".join(message.split()), _MESSAGE_CHARS))
            last = name, at.line
        if rest := [printable(name) for name, _ in found[_ERRORS_SHOWN:]]:
            rows.append(f"[{len(rest):,} more, in {join_limited([*dict.fromkeys(rest)])}]")
        return rows


def introduced(
    old: Sequence[str], new: Sequence[str], before: Sequence[Problem], after: Sequence[Problem]
) -> list[Problem]:
    """`old` and `new` are a file's lines. Each old error accounts for one new one at most."""
    gone, come = tuple(zip(*differing(old, new), strict=True)) or ((), ())
    was = [_marks(problem, old, gone) for problem in before]
    now = [_marks(problem, new, come) for problem in after]
    # By text and position; by text, for code that was moved past other code; then by position.
    for key in (itemgetter(1, 2, 3), itemgetter(1, 2), itemgetter(1, 3)):
        was, now = unpaired(was, key, map(key, now)), unpaired(now, key, map(key, was))
    return [problem for problem, *_ in now]


def _marks(
    problem: Problem, lines: Sequence[str], changed: Sequence[range]
) -> tuple[Problem, str, str, tuple[bool, int]]:
    number = problem.at.line
    text = lines[number].strip() if number < len(lines) else ""
    return problem, problem.message, text, _aligned(number, changed)


def _aligned(line: int, changed: Sequence[range]) -> tuple[bool, int]:
    """The same in both texts: the number of the change that holds the line, or of the kept line."""
    skipped = 0
    for number, lines in enumerate(changed):
        if line in lines:
            return True, number
        if lines.start > line:
            break
        skipped += len(lines)
    return False, line - skipped
