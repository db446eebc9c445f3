"""Split a command without a shell, and find the parts of it that may be paths."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from coding_kit.base.errors import Refusal
from coding_kit.base.messages import Message, sentences

# No command holds this character.
UNQUOTED = "\0"
_MOST_CHARS = 100_000
_AT_WORD_START = r"(?<![^ \t])"
_OPERATOR = rf"&&|\|\||\$\(|{_AT_WORD_START}2>&1|(?:{_AT_WORD_START}[12&])?>>?|[;&|<`\n\r]"
# On Windows a backslash separates folders; elsewhere it escapes, as in a shell.
_PIECE = rf"(?P<space>[ \t]+)|(?P<operator>{_OPERATOR})|'(?P<single>[^']*)'|"
_PIECES = {
    True: _PIECE + r'"(?P<double>(?:\\.|[^"\\])*)"|(?P<join>\\\r?\n)|\\(?P<escaped>.)|(?P<plain>.)',
    False: _PIECE + r'"(?P<literal>[^"]*)"|(?P<plain>.)',
}
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
_WRAPPER_SPELLINGS = ("gradlew", "gradlew.bat", "./gradlew.bat", ".\\gradlew", ".\\gradlew.bat")


@dataclass
class Token:
    text: str
    # As it was typed, with its quotes.
    spelling: str
    is_operator: bool = False
    # The text, with `UNQUOTED` before each character that a shell would expand.
    pattern: str = ""


def tokens(command: str, *, escapes: bool = os.name != "nt") -> list[Token]:
    """The words and the shell operators."""
    found: list[Token] = []
    in_word = False
    for kind, text, spelling in _pieces(command.strip(), escapes):
        pattern = UNQUOTED + text if kind == "plain" and text in "*?[{,}" else text
        if kind == "operator":
            found.append(Token(text, spelling, is_operator=True))
        elif kind != "space" and in_word:
            found[-1].text += text
            found[-1].spelling += spelling
            found[-1].pattern += pattern
        elif kind != "space":
            found.append(Token(text, spelling, pattern=pattern))
        in_word = kind not in ("space", "operator")
    return found


def _pieces(command: str, escapes: bool) -> Iterator[tuple[str, str, str]]:
    if "\0" in command or len(command) > _MOST_CHARS:
        raise Refusal.of("no_shell.malformed", most=_MOST_CHARS)
    for piece in re.finditer(_PIECES[escapes], command, re.DOTALL):
        kind = piece.lastgroup or ""
        text = piece[kind]
        if kind == "plain" and text in ("'\"\\" if escapes else "'\""):
            raise Refusal.of("no_shell.unclosed")
        # Taken as text, the idiom -m "$(cat <<EOF …)" would be committed as the message.
        if kind in ("double", "literal") and text.startswith("$(cat <<"):
            raise Refusal.of("no_shell.here_document")
        if kind != "join":
            yield kind, _ESCAPE_IN_QUOTES.sub(r"\1", text) if kind == "double" else text, piece[0]


def split(command: str, *, escapes: bool = os.name != "nt") -> list[str]:
    found = tokens(command, escapes=escapes)
    if operators := [token.text for token in found if token.is_operator]:
        # In `pytest 2>&1 | tail`, the pipe is what cannot be done.
        raise Refusal(_no_shell(min(operators, key=lambda operator: operator == "2>&1")))
    words = [token.text for token in found]
    if not words:
        raise Refusal.of("no_shell.empty")
    if words[0] in _WRAPPER_SPELLINGS:
        words[0] = "./gradlew"
    return words


def _no_shell(operator: str) -> Message:
    if operator.isspace():
        return Message("no_shell.line_break")
    reason = Message("no_shell.operator", operator=operator)
    if operator in ("$(", "`"):
        return sentences(reason, Message("no_shell.inner_command"))
    if operator == "<":
        return sentences(reason, Message("no_shell.no_input"))
    return sentences(reason, Message("no_shell.both_streams") if ">" in operator else None)


def possible_paths(arguments: Sequence[str], text_options: Collection[str]) -> list[str]:
    """Every part of the arguments that a program might open."""
    found = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        option, _, value = argument.partition("=")
        is_value = before in text_options and not argument.startswith("-")
        if is_value or option in text_options:
            continue
        whole = argument[2:] if argument.startswith("-") else argument
        # @file lists arguments, a.py::test names a test, and a value can be a list or `xml:path`.
        found += [whole.removeprefix("@").partition("::")[0], value]
        found += re.split(r"[,=]|(?<=\w\w):(?!//)", value or argument)
    return list(dict.fromkeys(found))
