"""Match a command against a `Rule`, knowing little of its program's grammar.

The word after an unknown option may be that option's value, or a subcommand. A refusal holds if
either reading matches. An install must match `surely`: with no unknown option on the way.
"""

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import NamedTuple

from coding_kit.base.toolchain import Rule


class Word(NamedTuple):
    # Of an option, without its `=value`.
    text: str
    at: int
    is_option: bool
    # False for an unknown option, and for the word that may be its value.
    is_sure: bool


class Match(NamedTuple):
    # The arguments that the pattern names, and where the last of them ends among all.
    named: list[str]
    end: int
    arguments: list[str]

    @property
    def rest(self) -> list[str]:
        return self.arguments[self.end :]


def read(arguments: Sequence[str], options: Collection[str]) -> list[Word]:
    """The arguments, without the values of those `options` that end in `=`."""
    words = []
    options_ended = is_value = may_be_value = False
    for at, text in enumerate(arguments):
        name = text.partition("=")[0]
        if options_ended or text == "-" or not text.startswith("-"):
            if not is_value:
                words.append(Word(text, at, False, not may_be_value))
            is_value = may_be_value = False
        elif is_value:
            # Some programs obey it as an option all the same.
            words.append(Word(name, at, True, False))
            is_value = False
        else:
            is_known = any(each in options for each in (text, f"{name}=", f"{text[:2]}="))
            words.append(Word(name, at, True, is_known))
            options_ended, is_value = text == "--", f"{text}=" in options
            may_be_value = not (is_known or options_ended or "=" in text)
    return words


def find(
    rules: Iterable[Rule],
    command: Sequence[str],
    options: Collection[str] = (),
    *,
    surely: bool = False,
) -> list[Match]:
    program, *arguments = command
    return [
        Match([word.text for word in way], way[-1].at + 1 if way else 0, arguments)
        for first, *wanted in _patterns(rules)
        if _fits(program, first)
        for way in _ways(wanted, read(arguments, options), surely)
    ]


def _ways(wanted: Sequence[str], words: Sequence[Word], surely: bool) -> Iterator[list[Word]]:
    if not wanted or wanted[0] == "$":
        if not wanted or all(word.is_option and word.is_sure for word in words):
            yield []
        return
    anywhere = wanted[0] == "..."
    first, *later = wanted[anywhere:]
    is_tried = False
    for at, word in enumerate(words):
        if surely and not word.is_sure:
            return
        is_last = word.is_sure and not (word.is_option or anywhere)
        fits = word.is_option == first.startswith("-") and _fits(word.text, first)
        # What can follow a later word can follow the first that fits, but for the last.
        if fits and (is_last or not (is_tried and later)):
            is_tried = True
            for more in _ways(later, words[at + 1 :], surely) if later else [[]]:
                yield [word, *more]
        if is_last:
            return


@functools.lru_cache(1024)
def _fits(word: str, choices: str) -> bool:
    folded = word if word.startswith("-") else word.lower()
    found = [
        choice
        for choice in choices.split("|")
        if word == choice.lstrip("!") or ("*" in choice and fnmatchcase(folded, choice.lstrip("!")))
    ]
    return bool(found) and not any(choice.startswith("!") for choice in found)


def _patterns(rules: Iterable[Rule]) -> list[list[str]]:
    return [pattern.split() for rule in rules for pattern in rule.patterns.split(",") if pattern]


def spelled_out(rules: Iterable[Rule]) -> dict[str, set[str]]:
    """Rules without wildcards, in the shape of ALLOWED_COMMANDS."""
    spelled: dict[str, set[str]] = {}
    for pattern in (each for each in _patterns(rules) if "$" not in each):
        for program, *words in product(*(word.split("|") for word in pattern)):
            spelled.setdefault(program, set()).add(" ".join(words))
    return spelled
