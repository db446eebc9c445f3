"""What was taken back from never-written paths, and waits in the state folder for a yes."""

import io
import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal, cause, os_error
from coding_kit.base.file_locks import sole_writer
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message, sentences
from coding_kit.base.replies import printable
from coding_kit.base.stores import (
    private_folder,
    read_record,
    replace_file,
    write_private,
    write_record,
)
from coding_kit.workspace.project import Project
from coding_kit.workspace.versions import Version, content_at, remove, write

_FORMAT = 1
_NEWS = "news"
_COPY_SUFFIX = ".txt"


@dataclass(frozen=True)
class TakenBack:
    name: str
    # What stands there since it was taken back, and what the command had left.
    before: Version
    after: Version
    # The yes that it waits for.
    grant: Grant | None = None
    # When it was set aside, or put back.
    time: float = 0
    # Once it is back, it waits for a server or a command of the owner's to enter it in the journal.
    is_back: bool = False
    is_news: bool = False


class SetAside:
    def __init__(self, project: Project) -> None:
        self._project, self._folder = project, project.state_dir / "set-aside"
        self._record = self._folder / "entries.json"

    def keep_copy(self, name: str) -> Version:
        """Copy what stands at the name into the state folder."""
        mode, content = content_at(self._project, name)
        temporary = private_folder(self._folder) / f"{os.urandom(8).hex()}.tmp"
        try:
            with content, open(temporary, "w+b") as copy:
                shutil.copyfileobj(content, copy)
                copy.seek(0)
                os.fsync(copy.fileno())
                version = Version.of(mode, copy) if mode else Version()
            if mode and not stat.S_ISDIR(mode):
                replace_file(temporary, self.copy_path(name, version))
        finally:
            temporary.unlink(missing_ok=True)
        return version

    def add(self, new: Sequence[TakenBack], waiting: Collection[Grant]) -> None:
        """Enter what has been copied. What has not been `waiting` for a long time is dropped."""
        now = time.time()
        oldest = now - limits.JOURNAL_DAYS * 86_400
        with sole_writer(self._record):
            again = {(each.name, each.after) for each in new}
            entries = [
                each
                for each in self.stored()
                if each.time > oldest or each.grant in waiting
                if (each.name, each.after) not in again
            ]
            entries += [replace(each, time=now) for each in new]
            self._write_record(entries)
            needed = {self.copy_path(each.name, each.after) for each in entries}
            for copy in self._folder.glob(f"*{_COPY_SUFFIX}"):
                with suppress(OSError):
                    if copy not in needed and copy.stat().st_mtime < oldest:
                        copy.unlink()

    def stored(self) -> list[TakenBack]:
        """Oldest first."""
        entries = []
        try:
            for row in (read_record(self._record, _FORMAT) or {}).get("entries", []):
                versions = {key: Version(**row[key]) for key in ("before", "after")}
                grant = row["grant"] and Grant(**row["grant"])
                entries.append(TakenBack(**{**row, **versions, "grant": grant}))
        except (TypeError, KeyError):
            raise Refusal.of("store.damaged", path=str(self._record)) from None
        return entries

    def put_back(self, is_allowed: Callable[[TakenBack], bool]) -> None:
        """Of each name the latest version. Refuses, after the rest, for one that cannot be."""
        if not self.stored():
            return
        problems = []
        with sole_writer(self._record):
            entries = self.stored()
            chosen = {each.name: each for each in entries if each.grant and is_allowed(each)}
            # Folders are emptied before they go, and made before they are filled.
            going = [name for name in sorted(chosen, reverse=True) if not chosen[name].after.mode]
            for name in (*going, *sorted(chosen.keys() - {*going})):
                if (entry := chosen[name]).is_back:
                    continue
                try:
                    is_news = self._put_back(entry)
                    done = replace(entry, time=time.time(), is_back=True, is_news=is_news)
                    entries[entries.index(entry)] = done
                except OSError as error:
                    why = cause(error)
                    problem = Message("grant.not_put_back", name=printable(name), cause=why)
                    copy = self.copy_path(name, entry.after)
                    where = Message("grant.copy_is", path=str(copy)) if copy.exists() else None
                    problems.append(sentences(problem, where))
            self._write_record(entries)
        if problems:
            raise Refusal(sentences(*problems[:3]))

    def _put_back(self, entry: TakenBack) -> bool:
        """Gives False if it was there already."""
        now, after = self.keep_copy(entry.name), entry.after
        if now == after:
            return False
        if now != entry.before:
            raise os_error(Message("cause.changed_since"))
        if stat.S_IFMT(now.mode) != stat.S_IFMT(after.mode):
            remove(self._project, entry.name)
        if stat.S_ISDIR(after.mode):
            write(self._project, entry.name, after.mode, io.BytesIO())
        elif after.mode:
            with open(self.copy_path(entry.name, after), "rb") as copy:
                write(self._project, entry.name, after.mode, copy)
        return True

    def has_news(self) -> bool:
        """At the cost of one `stat`."""
        return os.path.exists(self._folder / _NEWS)

    @contextmanager
    def taking_news(self) -> Iterator[list[TakenBack]]:
        """What has been put back since the last time that this block ended well."""
        with sole_writer(self._record):
            entries = self.stored()
            yield [each for each in entries if each.is_news]
            self._write_record([replace(each, is_news=False) for each in entries])

    def _write_record(self, entries: Sequence[TakenBack]) -> None:
        write_record(self._record, _FORMAT, {"entries": [*map(asdict, entries)]})
        if any(each.is_news for each in entries):
            write_private(self._folder / _NEWS, b"")
        else:
            (self._folder / _NEWS).unlink(missing_ok=True)

    def copy_path(self, name: str, version: Version) -> Path:
        """Under a name by which a person finds it, and no program obeys it."""
        base = name.rpartition("/")[2].lstrip(".")[:40]
        return self._folder / f"{base}-{version.digest[:24]}{_COPY_SUFFIX}"
