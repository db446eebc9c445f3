"""Syntax errors in JSON and TOML."""

import json
import re
import tomllib

from coding_kit.structure import jsonc
from coding_kit.structure.parse_results import Fault

# JSON files whose readers take comments and trailing commas.
_JSONC = re.compile(
    r"(?:\.jsonc|(?:^|/)(?:[tj]sconfig[^/]*|\.eslintrc|\.babelrc|\.?devcontainer|deno|turbo|tslint|"
    r"typedoc|pyrightconfig|api-extractor|language-configuration|appsettings[^/]*|"
    r"\.(?:vscode|zed)/[^/]*)\.json)$"
)


def json_faults(name: str, before: str, text: str) -> list[Fault]:
    """Comments are valid where the file's name, or its text before the edit, says so."""
    strict = _json_faults(text)
    if strict and (_JSONC.search(name) or jsonc.without_comments(before) != before):
        return _json_faults(jsonc.as_json(text))
    return strict


def _json_faults(plain: str) -> list[Fault]:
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


def toml_faults(text: str) -> list[Fault]:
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
