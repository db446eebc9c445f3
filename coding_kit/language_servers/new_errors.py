"""`patch_file(check=true)`: the errors that an edit brought, also to the files that use it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from coding_kit.base.messages import Message
from coding_kit.base.replies import clip, count, join_limited, printable
from coding_kit.base.text import split_lines
from coding_kit.finding.excerpts import window
from coding_kit.finding.finder import Finder
from coding_kit.finding.ranking import kind_of_file
from coding_kit.language_servers import targets
from coding_kit.language_servers.changed_names import changed_symbols, dropped_words
from coding_kit.language_servers.connection import Declined, Slow, Unavailable
from coding_kit.language_servers.error_matching import introduced
from coding_kit.language_servers.positions import Problem
from coding_kit.language_servers.server import Server
from coding_kit.language_servers.servers import Call, Servers
from coding_kit.language_servers.sources import find_word, lines_with

_MOST_USERS = 60
_MOST_SYMBOLS = 20
_ERRORS_SHOWN = 20
_MESSAGE_CHARS = 300
# A file of such a name goes by the name of its folder.
_PACKAGE_FILES = ("__init__", "index", "mod", "lib")


class Edited(NamedTuple):
    old: str
    new: str


@dataclass
class Check:
    servers: Servers
    finder: Finder
    call: Call
    edited: Mapping[str, Edited]
    _errors: dict[str, list[Problem]] = field(default_factory=dict)
    _notes: dict[str, None] = field(default_factory=dict)

    def reply(self) -> str:
        groups: dict[object, list[str]] = {}
        for name, (_, new) in self.edited.items():
            self.call.sources.assume(name, new)
            key = self.servers.key_for(name) if self.servers.row_for(name) else None
            groups.setdefault(key, []).append(name)
        for names in groups.values():
            try:
                self.servers.ask(names[0], self.call, partial(self._check, names))
            except Unavailable as error:
                which = printable(names[0]) + (f" and {len(names) - 1} more" if names[1:] else "")
                self._notes[f"Not checked{f', {which}' if len(groups) > 1 else ''}: {error}"] = None
        return "\n".join([*self._rows(), *(f"[{note}]" for note in self._notes)])

    def _check(self, names: list[str], server: Server) -> None:
        old = {name: self.edited[name].old for name in names}
        server.show(old)
        server.wait_until_indexed()
        if server.is_partial:
            raise Slow(Message("language_server.indexing", server=server.name))
        self._notes |= dict.fromkeys(server.warnings())
        users = self._users(names, server)
        if len(users) > _MOST_USERS:
            extent = f"{_MOST_USERS} of the {len(users):,} files"
            self._notes[f"Only {extent} that use the change were checked"] = None
        server.show({name: self.edited[name].new for name in names})
        after = server.errors([*names, *users[:_MOST_USERS]])
        server.show(old)
        before = server.errors([name for name in after if after[name]])
        for name, problems in after.items():
            lines = split_lines(self.call.sources.text(name) or "")
            was = split_lines(old[name]) if name in old else lines
            self._errors[name] = introduced(was, lines, before.get(name, []), problems)

    # ── The files that use what changed ──

    def _users(self, names: list[str], server: Server) -> list[str]:
        """Asked of the old text, in which the uses still resolve."""
        users: set[str] = set()
        changed = [
            (name, symbol) for name in names for symbol in changed_symbols(name, *self.edited[name])
        ]
        if len(changed) > _MOST_SYMBOLS:
            extent = f"{_MOST_SYMBOLS} of the {len(changed):,} changed symbols"
            self._notes[f"Uses of only {extent} were checked"] = None
        for name, symbol in changed[:_MOST_SYMBOLS]:
            place = targets.place_of_name(name, symbol, split_lines(self.edited[name].old))
            if place is None:
                continue
            if server.row.loads_only_open_files:
                server.prepare_for(find_word(self.finder, self.call.sources, symbol.name), name)
            with suppress(Declined):
                users.update(each.file for each in server.references(place))
        for name in names:
            users.update(self._importers(name))
        readable = (
            name
            for name in users.difference(names)
            if server.serves(name) and not self.servers.in_package(name, self.call)
            if self.call.sources.text(name)
        )
        return sorted(readable, key=lambda name: (kind_of_file(name), name))

    def _importers(self, name: str) -> list[str]:
        """No outline has a name that was only passed on. Who uses it names the module too."""
        words = dropped_words(name, *self.edited[name])[:_MOST_SYMBOLS]
        path, sources = PurePosixPath(name), self.call.sources
        module = path.parent.name if path.stem in _PACKAGE_FILES else path.stem
        if not words or not module:
            return []
        naming = find_word(self.finder, sources, module).hits
        texts = {user: sources.text(user) or "" for user in naming}
        return [user for user in texts if any(lines_with(word, texts[user]) for word in words)]

    # ── The reply ──

    def _rows(self) -> list[str]:
        if not self._errors:
            return []
        checked = f"{count(len(self._errors), 'file')} checked"
        found = [(name, each) for name in self._errors for each in sorted(self._errors[name])]
        if not found:
            return [f"No new errors ({checked})."]
        rows, last = [f"{count(len(found), 'new error')} ({checked}):"], ("", -1)
        for name, (at, message) in found[:_ERRORS_SHOWN]:
            if name != last[0]:
                rows.append(printable(name))
            if (name, at.line) != last:
                rows.append(
                    f"{at.line + 1}|{window(self.call.sources.line(name, at.line), at.column)}"
                )
            rows.append("  " + clip(" ".join(message.split()), _MESSAGE_CHARS))
            last = name, at.line
        if rest := [printable(name) for name, _ in found[_ERRORS_SHOWN:]]:
            rows.append(f"[{len(rest):,} more, in {join_limited([*dict.fromkeys(rest)])}]")
        return rows
