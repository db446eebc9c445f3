"""Check one program's subcommand, goals or script against its entry and its toolchain's rules."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from coding_kit import grants
from coding_kit.base import hosts
from coding_kit.base.errors import Refusal
from coding_kit.base.grant import Grant
from coding_kit.base.messages import Message, sentences
from coding_kit.base.options import parse_options, with_unknown
from coding_kit.base.replies import clip
from coding_kit.base.settings import Settings
from coding_kit.base.tables import WhitelistTables
from coding_kit.base.toolchain import Rule, Toolchain
from coding_kit.whitelist import rules
from coding_kit.whitelist.rules import Match

_INLINE = Message("whitelist.inline_code")
_GIVES_TEXT = re.compile(r"-[ef]|--(regexp|expression|file|files)$")


@dataclass(frozen=True, kw_only=True)
class Use:
    """One program of a command. Each method checks its arguments, or raises Refusal."""

    program: str
    # Its subcommands that are allowed by name; None allows any arguments.
    listed: set[str] | None
    # Whether a sandbox allows all else that no rule refuses.
    is_open: bool
    # Whether that sandbox can hide files, so that inline code may run.
    hides_files: bool
    may_install: bool
    # The owner's settings, if the sandbox opens the network by host.
    by_host: Settings | None = None
    toolchain: Toolchain
    tables: WhitelistTables

    @property
    def options(self) -> Collection[str]:
        return self.toolchain.options.get(self.program, ())

    def find(self, words: Sequence[str], *wanted: Rule, surely: bool = False) -> list[Match]:
        return rules.find(wanted, [self.program, *words], self.options, surely=surely)

    def plain(self, words: Sequence[str]) -> list[rules.Word]:
        return [word for word in rules.read(words, self.options) if not word.is_option]

    def lists(self, words: Sequence[str]) -> bool:
        return self.listed is None or any(_starts_with(words, each) for each in self.listed)

    def subcommand(self, words: Sequence[str], after: str = "") -> bool:
        """Gives whether it is an install. `after` stands before the words, as -m does.

        The strictest rule that matches wins: a refusal, then the network, then the list.
        """
        prefix, toolchain = f"{self.program} {after}".rstrip(), self.toolchain
        install = self.find(words, toolchain.installs, surely=True)
        if install and not words:
            words = ["install"]
        self.refuse_outward(words, prefix)
        if self.lists(words):
            return bool(install)
        if self.is_open:
            logins = self.tables.logins if self.program in toolchain.runners else Rule()
            refused = filter(self._is_left, self.find(words, toolchain.refused, logins))
            if match := self._not_granted(refused, words):
                wanted = Grant("command", " ".join([prefix, *match.named]))
                raise Refusal(_not_allowed(prefix, match.named + match.rest), wanted=wanted)
            if self.find(words, toolchain.offline, self.tables.offline):
                return bool(install)
        if install and not self.may_install:
            used = _spelled(prefix, install[0].named + install[0].rest or words)
            raise Refusal.of("whitelist.needs_network", used=used, wanted=Grant("installs"))
        if not self.is_open:
            raise self._not_listed(words, prefix)
        if not install and self.find(words, toolchain.installs):
            raise Refusal.of("whitelist.unclear_install", used=_spelled(prefix, words))
        return bool(install)

    def _is_left(self, match: Match) -> bool:
        """An address, as curl's, is for the grant of its host to decide."""
        host = hosts.in_address(match.named[-1]) if match.named else None
        if not (host and self.by_host and hosts.place_of(host[0]) == "outside"):
            return True
        if wanted := grants.lacked_for(self.by_host, *host):
            raise Refusal.of("network.closed", host=wanted.value, wanted=wanted)
        return False

    def refuse_outward(self, words: Sequence[str], prefix: str) -> None:
        found = self.find(words, self.toolchain.outward)
        if self.program in self.toolchain.runners:
            found += self.find(words, self.tables.outward)
            # What follows `add` or `why` is a package, whatever it is called.
            if not (self.lists(words) or self.find(words, self.toolchain.installs)):
                found += self.find(words, self.tables.outward_argument, surely=True)
        if match := self._not_granted(found, words):
            raise outward_refusal([prefix, *match.named])

    def _not_granted(self, found: Iterable[Match], words: Sequence[str]) -> Match | None:
        """An entry lifts a refusal only if it names as much: `run` does not lift `run deploy`."""
        for match in () if self.listed is None else found:
            if not any(
                len(entry.split()) >= len(each) - len(match.rest) and _starts_with(each, entry)
                for entry in self.listed or ()
                for each in (match.named + match.rest, words)
            ):
                return match
        return None

    def _not_listed(self, words: Sequence[str], prefix: str) -> Refusal:
        listed = sorted(self.listed or ())
        installs = rules.spelled_out([self.toolchain.installs]).get(self.program, ())
        groups = {each.partition(" ")[0] for each in (*listed, *installs) if " " in each}
        # The fewest words that name what is asked for: `login`, `-r build`, `pub token`.
        ends = (at for at, word in enumerate(words, 1) if word[:1] != "-" and word not in groups)
        reason = sentences(
            _not_allowed(prefix, words),
            Message("whitelist.options_go_after") if words and words[0][:1] == "-" else None,
            Message("whitelist.allowed_after", prefix=prefix, names=listed) if listed else None,
        )
        wanted = Grant("command", " ".join([prefix, *words[: next(ends, None)]]))
        return Refusal(reason, wanted=wanted)

    def goals(self, words: Sequence[str]) -> list[str]:
        """For a program that runs several, each of which is a subcommand."""
        goals = []
        for word in (each.text for each in self.plain(words)):
            if self.program == "make" and re.fullmatch(r"[0-9]+|\w+=[\w./,:+@-]*", word):
                continue
            if "=" not in word:
                # Gradle puts the project before the task, as in :app:test.
                goals.append(word.rpartition(":")[2] if "gradle" in self.program else word)
            elif self.listed is not None and not self.is_open:
                raise Refusal(_not_allowed(self.program, [word]))
        return goals

    def interpreted(self, arguments: Sequence[str], folder: Path) -> tuple[str, list[str]] | None:
        """For Python and Node: the script, or Python's module with its arguments, or neither.

        None for inline code.
        """
        is_node = self.program == "node"
        # With one of these, Node finds its own files.
        modes = {"--test", "--check"} if self.listed is None else self.listed
        known = {*self.options, *(modes if is_node else ())}
        takes_any = self.is_open or self.listed is None
        readable = with_unknown(known, arguments) if takes_any else known
        words, own, script = iter(arguments), list[str](), ""
        has_mode = has_unknown = False
        for option, value in parse_options(words, readable, self.program, _INLINE):
            if self.is_inline([option]):
                return None
            if is_node and "data:" in value.lower():
                raise Refusal(sentences(Message("whitelist.data_url"), _INLINE))
            if option == "-m" and not is_node:
                return "", [value, *words]
            if option:
                has_mode |= is_node and not modes.isdisjoint((option, f"{option}="))
                has_unknown |= known.isdisjoint((option, f"{option}="))
            elif value != "-" and (not has_unknown or os.path.isfile(folder / value)):
                script = value
                break
            own += filter(None, (option, value))
        self.refuse_outward(own, self.program)
        if script or ((has_mode or has_unknown) and "-" not in arguments):
            return "" if has_mode else script, []
        if is_node:
            raise Refusal.of("whitelist.node_runs")
        raise Refusal.of("whitelist.python_runs", program=self.program)

    def is_inline(self, words: Sequence[str]) -> bool:
        """Raises Refusal if it is, and cannot run here."""
        found = self.find(words, self.toolchain.inline_code)
        if found and not (self.is_open and self.hides_files):
            raise Refusal(sentences(_not_allowed(self.program, found[0].named[-1:]), _INLINE))
        return bool(found)

    def path_operands(self, words: Sequence[str]) -> list[int]:
        """Where those of a utility stand that are no pattern, script or other text."""
        program, toolchain, read = self.program, self.toolchain, rules.read(words, self.options)
        found = [word.at for word in read if not word.is_option]
        if program in toolchain.text_only:
            return []
        if program in toolchain.text_later:
            return found[:1]
        is_given = any(w.is_option and _GIVES_TEXT.match(w.text) for w in read if program != "jq")
        return found[1:] if program in toolchain.text_first and not is_given else found

    def role(self, words: list[str], at: int) -> str:
        """What one of a utility's arguments is to it."""
        is_text = "--" in words[:at] or (words[:at][-1:] == ["-e"] and "-e=" in self.options)
        if words[at].startswith("-") and not is_text:
            return "option" if f"{words[at]}=" in self.options else "flag"
        is_pattern = self.program in ("find", "grep", "egrep", "rg") and "-F" not in words
        return "path" if at in self.path_operands(words) else "pattern" if is_pattern else "text"

    def refuse_options(self, rule: Rule, command: Sequence[str]) -> None:
        if found := rules.find([rule], command):
            option = clip(found[0].named[-1], 40)
            raise Refusal.of("whitelist.option", option=option, program=self.program)


def outward_refusal(words: Sequence[str]) -> Refusal:
    used = " ".join(words)
    return Refusal.of("whitelist.outward", used=clip(used, 80), wanted=Grant("command", used))


def _not_allowed(prefix: str, words: Sequence[str]) -> Message:
    return Message("whitelist.not_allowed", used=_spelled(prefix, words))


def _spelled(prefix: str, words: Sequence[str]) -> str:
    return f"{prefix} {clip(' '.join(words[:2]), 60)}".rstrip()


def _starts_with(words: Sequence[str], entry: str) -> bool:
    return len(words) >= len(entry.split()) and all(map(fnmatchcase, words, entry.split()))
