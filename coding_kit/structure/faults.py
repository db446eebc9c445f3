"""Tell the syntax errors that an edit added from those that the file had."""

import json
import re
import tomllib
from collections.abc import Sequence
from functools import partial

from coding_kit.structure import jsonc, python_faults, tree_faults
from coding_kit.structure.parse_results import Fault, unpaired

_UNMATCHED = ("unclosed", "stray", "string")
# JSON files whose readers take comments and trailing commas.
_JSONC = re.compile(
    r"(?:\.jsonc|(?:^|/)(?:[tj]sconfig[^/]*|\.eslintrc|\.babelrc|\.?devcontainer|deno|turbo|tslint|"
    r"typedoc|pyrightconfig|api-extractor|language-configuration|appsettings[^/]*|"
    r"\.(?:vscode|zed)/[^/]*)\.json)$"
)


def added(name: str, language: str, before: str, after: str) -> list[Fault]:
    """The old text is parsed only if the new one has errors."""
    if language == "Python":
        found = python_faults.faults(before, after)
        old = python_faults.old_faults(before, after) if found and before else []
    else:
        checks = {"JSON": partial(_json_faults, name, before), "TOML": partial(_toml_faults)}
        check = checks.get(language, partial(tree_faults.faults, language))
        found = check(after)
        old = check(before) if found and before else []
    if not found:
        return []
    old_lines, lines = before.split("\n"), after.split("\n")
    first, last = _changed_lines(old_lines, lines)
    if old:
        fresh = unpaired(found, partial(_key, lines), (_key(old_lines, fault) for fault in old))
        found = [fault for fault in fresh if _is_new(fault, old, len(found) > len(old), last)]
    # A grammar may give up on a whole class. The edit's first line there is the better lead.
    found = [
        fault._replace(line=first) if fault.line < first <= fault.last_line else fault
        for fault in found
    ]
    end = after.removesuffix("\n").count("\n") + 1
    return [fault._replace(line=min(fault.line, end)) for fault in found]


def _is_new(fault: Fault, old: Sequence[Fault], more: bool, last_changed: int) -> bool:
    """Judge an error in a text that had others. Mending one can uncover the next, and the way a
    grammar misreads a file shifts with any edit."""
    if fault.kind in _UNMATCHED and not fault.certain:
        return not any(other.kind in _UNMATCHED for other in old)
    says = fault.kind, fault.text
    return (
        fault.line <= last_changed + 1
        and (more or all(says != (other.kind, other.text) for other in old))
        and (fault.certain or (more and says == ("missing", "`;`")))
    )


def _changed_lines(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """The first and last lines of the new text that the edit touched."""
    most = min(len(old), len(new))
    head = next((n for n in range(most) if old[n] != new[n]), most)
    tail = next((n for n in range(most - head) if old[-1 - n] != new[-1 - n]), most - head)
    return head + 1, max(len(new) - tail, head + 1)


def _key(lines: Sequence[str], fault: Fault) -> tuple[str, ...]:
    """Errors are the same if their words and their line's text are, wherever that line now is."""
    line = lines[min(fault.line, len(lines)) - 1]
    return fault.kind, re.sub(r"\d+", "", fault.text), line.strip()


def _json_faults(name: str, before: str, text: str) -> list[Fault]:
    """Comments are valid where the file's name, or its text before the edit, says so."""
    strict = _strict_faults(text)
    if strict and (_JSONC.search(name) or jsonc.without_comments(before) != before):
        return _strict_faults(jsonc.as_json(text))
    return strict


def _strict_faults(plain: str) -> list[Fault]:
    if not plain.strip():
        return []
    try:
        # Numbers stay text: a very long one is valid, though Python refuses to convert it.
        json.loads(plain, parse_int=str)
    except json.JSONDecodeError as error:
        ahead = plain[: error.pos].rstrip()
        if ahead.endswith(",") and plain.startswith(("}", "]"), error.pos):
            return [Fault(ahead.count("\n") + 1, "comma")]
        return [_said(error.lineno, re.sub(r"(?: starting)? at$", "", error.msg))]
    except RecursionError:
        pass
    return []


def _toml_faults(text: str) -> list[Fault]:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        message, _, place = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", place)
        return [_said(int(line[1]) if line else text.rstrip().count("\n") + 1, message)]
    except (RecursionError, ValueError):
        pass
    return []


def _said(line: int, words: str) -> Fault:
    return Fault(line, "said", words[:1].lower() + words[1:])
