"""Python's syntax errors, from this interpreter's compiler.

The project's Python may be newer than ours, so a text that fails is tried again with the syntax of
3.12 to 3.15 respelled in older terms.
"""

import re

from coding_kit.structure import grammars
from coding_kit.structure.parse_results import Fault
from coding_kit.structure.python_text import blocks

_TYPE_PARAMETERS = (
    r"\[(?=(?:\s|#.*\n)*\*{0,2}\w+\s*[,:=#\]])"
    r"(?:[^\[\]]|\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*\])*\])*\])+\]"
)
# What stands before the new syntax, the new syntax, and its older spelling.
_NEWER = [
    (rf"^([ \t]*(?:async +)?(?:def|class) +\w+) *({_TYPE_PARAMETERS})(?= *[(:])", ""),
    (rf"((?:^|[;:])[ \t]*)(type +\w+ *(?:{_TYPE_PARAMETERS})?)(?= *=(?!=))", "_"),
    (r"^([ \t]*except\*? +)([\w.]+(?: *, *[\w.]+)+,?)(?= *:)", "_"),
    (r"^([ \t]*)(lazy +)(?=import |from )", ""),
    (r"([\[({]\s*)(\*\*?)(?=[\w.]+(?:\([^()\n]*\)|\[[^\[\]\n]*\])*\s+(?:async +)?for )", ""),
]
_FORMATTED = re.compile(rb"(?i:r?[ft]|[ft]r)[\"']")


def faults(before: str, after: str) -> list[Fault]:
    """The first error of each top-level statement that the edit changed and that had none like it.

    Statements are compiled apart, which is quick and keeps an old error from hiding a new one.
    """
    if before:
        kept = set(blocks(before))
        if not _fault("".join(block for block in blocks(after) if block not in kept)):
            return []
    if not _fault(after):
        return []
    after = _in_older_terms(after)
    return _by_block(after, _in_older_terms(before)) if _fault(after) else []


def old_faults(before: str, after: str) -> list[Fault]:
    """The errors that the changed statements had before the edit."""
    return _by_block(_in_older_terms(before), _in_older_terms(after))


def _by_block(text: str, other: str) -> list[Fault]:
    kept = set(blocks(other))
    found, line = [], 0
    for block in blocks(text):
        # Compiled again at its own line, because a message may name other lines.
        if block not in kept and _fault(block) and (fault := _fault("\n" * line + block)):
            found.append(fault)
        line += block.count("\n")
        if len(found) == 20:
            break
    return found


def _fault(text: str) -> Fault | None:
    try:
        compile(text.replace("\0", "?"), "", "exec", dont_inherit=True)
    except SyntaxError as error:
        return Fault(error.lineno or 1, "said", re.sub(r" \(detected at line \d+\)", "", error.msg))
    except (ValueError, RecursionError, MemoryError):
        pass
    return None


def _in_older_terms(text: str) -> str:
    """The text with every line where it was."""
    text = _with_plain_strings(text)
    for pattern, older in _NEWER:

        def respell(found: re.Match[str], older: str = older) -> str:
            return found[1] + older + "\\\n" * found[2].count("\n")

        text = re.sub(pattern, respell, text, flags=re.MULTILINE)
    return text


def _with_plain_strings(text: str) -> str:
    """Empty each sound f-string and t-string. Their fields have taken any expression since 3.12."""
    source = grammars.encoded(text)
    pieces, copied = [], 0
    pending = [grammars.parse("Python", source)]
    while pending:
        node = pending.pop()
        if node.type != "string":
            pending += reversed(node.children)
        elif not node.has_error and _FORMATTED.match(source, node.start_byte):
            lines = b"\\\n" * source.count(b"\n", node.start_byte, node.end_byte)
            pieces += [source[copied : node.start_byte], b'"' + lines + b'" ']
            copied = node.end_byte
    return b"".join([*pieces, source[copied:-1]]).decode()
