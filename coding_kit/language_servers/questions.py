"""What the tools ask of language servers."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message
from coding_kit.base.replies import clip
from coding_kit.editing.drafts import Draft
from coding_kit.editing.editor import Editor
from coding_kit.finding import globs
from coding_kit.finding.file_tree import Listing
from coding_kit.finding.finder import Finder
from coding_kit.language_servers.new_errors import Check
from coding_kit.language_servers.references import References
from coding_kit.language_servers.renaming import Rename
from coding_kit.language_servers.servers import Call, Servers
from coding_kit.language_servers.sources import NAME, Sources, Word, find_word, name_query
from coding_kit.workspace.project import Project

_log = logging.getLogger(__name__)


class Questions:
    """`may_run_unconfined`: whether, with no sandbox, a server may run the project's code."""

    def __init__(self, project: Project, finder: Finder, servers: Servers) -> None:
        self._project, self._finder, self._servers = project, finder, servers
        self._renamed: set[tuple[str, str]] = set()

    def references(
        self,
        path: Path,
        query: str,
        *,
        glob: str,
        context: int,
        include_ignored: bool,
        max_results: int,
        offset: int,
        encoding: str = "",
        may_run_unconfined: bool,
    ) -> str:
        call = self._call(limits.LANGUAGE_SERVER_SECONDS, may_run_unconfined, encoding)
        name = name_query(query)
        word = self._find(call, name.name, Message("language_server.query"), include_ignored)
        top = self._project.relative(path)
        start = "" if top == "." else top + "/" if path.is_dir() else top[: top.rfind("/") + 1]

        def is_wanted(file: str) -> bool:
            if top != "." and not f"{file}/".startswith(top + "/"):
                return False
            return not glob.strip() or bool(globs.matching(glob, [file], start))

        found = References(self._servers, call, name, word, cache(is_wanted))
        return found.reply(context, offset, max_results)

    def rename(
        self,
        path: Path,
        symbol: str,
        new_name: str,
        *,
        line: int,
        dry_run: bool,
        editor: Editor,
        guard: Callable[[Path], Path],
        may_run_unconfined: bool,
    ) -> str:
        call = self._call(limits.LANGUAGE_SERVER_SECONDS, may_run_unconfined)
        file = self._project.relative(path)
        symbol = name_query(symbol).name if symbol.strip() else symbol
        word = self._find(call, symbol, "symbol", ignored=False)
        # The file may be an ignored one.
        word.look_in(file)
        # `Cart.sum` is a natural answer to `Cart.total`.
        new_name = new_name.strip().removeprefix(symbol.removesuffix(word.text))
        rename = Rename(self._servers, call, guard, file, symbol, word, new_name, line)
        rename.may_override = (word.text, new_name) in self._renamed
        reply = rename.run(editor, dry_run=dry_run)
        if not dry_run:
            self._renamed.add((word.text, new_name))
        return reply

    def new_errors(self, drafts: Sequence[Draft], *, may_run_unconfined: bool) -> str:
        """It never refuses: the edit has been made."""
        call = self._call(limits.CHECK_SECONDS, may_run_unconfined)
        edited = {self._project.relative(d.path): (d.old or "", d.new) for d in drafts}
        try:
            call.listing = self._finder.survey(self._project.others.values())
            return Check(self._servers, self._finder, call, edited).reply()
        except Exception:
            # An error would tell the model that nothing was written.
            _log.exception("The check for new errors failed")
            return "[Not checked: the check failed, and the server's log has the details]"

    def close(self) -> None:
        self._servers.close()

    def _find(self, call: Call, name: str, argument: Message | str, ignored: bool) -> Word:
        """The last part of a name such as `Cart.total`. The call gets its listing on the way."""
        letters = name.rpartition(".")[2]
        if not NAME.fullmatch(letters):
            raise Refusal.of("language_server.no_name", argument=argument, name=clip(name, 60))
        word = find_word(self._finder, call.sources, letters, ignored=ignored)
        call.listing = found = word.listing
        # The search's own listing serves, unless it left files out or took in ignored ones.
        is_plain = not found.with_ignored and self._project.withheld(found.listed_folders).is_empty
        if not (is_plain and found.complete):
            call.listing = self._finder.survey(self._project.others.values())
        return word

    def _call(self, seconds: float, may_run_unconfined: bool, encoding: str = "") -> Call:
        deadline = time.monotonic() + seconds
        return Call(Sources(self._project, encoding), Listing(), deadline, may_run_unconfined)
