"""Where a utility does not run: the call of a tool that does the same."""

import json
import re
from collections.abc import Callable, Collection, Sequence

from coding_kit.base.messages import Message
from coding_kit.whitelist import rules

_Arguments = dict[str, str | int | bool]


def call_for(
    program: str, arguments: Sequence[str], options: Collection[str], name_of: Callable[[str], str]
) -> Message | None:
    """`name_of` gives an operand's path as the tools spell it. None if no call does the same."""
    words = rules.read(arguments, options)
    operands = [word.text for word in words if not word.is_option]
    flags = "".join(w.text[1:] for w in words if w.is_option and not w.text.startswith("--"))

    def value(*names: str) -> str:
        for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
            for name in (name for name in names if word.startswith(name)):
                return word[len(name) :].removeprefix("=") or following
        return ""

    calls: list[tuple[str, _Arguments]] = []
    if program in ("grep", "egrep", "fgrep", "rg") and "v" not in flags:
        query = value("-e", "--regexp") or (operands.pop(0) if operands else "")
        is_regex = bool(re.search(r"[\\.*+?^$|()\[\]{}]", query))
        is_regex &= "F" not in flags and program != "fgrep"
        if is_regex and program == "grep" and not {"E", "P"} & {*flags}:
            # In a basic expression, a backslash is what makes these special.
            query = re.sub(r"\\([+?|(){}])|([+?|(){}])", lambda m: m[1] or "\\" + m[2], query)
        search: _Arguments = {"regex": is_regex, "case_sensitive": "i" not in flags}
        search["glob"] = value("--include", "--glob", "-g")
        search["context"] = _number(value("-C", "-A", "-B"))
        for path in (operands or ["."]) if query else ():
            calls.append(("search_code", {"query": query, "path": name_of(path), **search}))
    elif program in ("ls", "dir", "tree", "find"):
        depth = _number(value("-maxdepth", "-L")) or int(
            program in ("ls", "dir") and "R" not in flags
        )
        listing: _Arguments = {"depth": depth, "glob": value("-name", "-iname")}
        is_listing = not {"-delete", "-exec"} & {*arguments}
        for path in (operands or ["."]) if is_listing else ():
            calls.append(("list_files", {"path": name_of(path), **listing}))
    elif program in ("cat", "less", "more", "nl", "type"):
        calls = [("read_file", {"path": name_of(path)}) for path in operands]
    elif program in ("head", "tail"):
        count = value("-n", "--lines") or flags
        lines = _number(count) or 10
        first = lines if count.startswith("+") else -lines
        span: _Arguments = {"end_line": lines} if program == "head" else {"start_line": first}
        calls = [("read_file", {"path": name_of(path), **span}) for path in operands]
    elif program == "sed" and (found := re.fullmatch(r"(\d+)(?:,(\d+|\$))?p", [*operands, ""][0])):
        span = {"start_line": _number(found[1]), "end_line": _number(found[2] or found[1])}
        calls = [("read_file", {"path": name_of(path), **span}) for path in operands[1:]]
    elif program in ("mkdir", "rmdir", "touch"):
        tool = {"mkdir": "create_directory", "rmdir": "delete_directory"}.get(program, "write_file")
        empty: _Arguments = {"content": "", "mode": "create"} if program == "touch" else {}
        calls = [(tool, {"path": name_of(path), **empty}) for path in operands]
    elif program in ("cp", "mv") and len(operands) > 1:
        tool = "copy_file" if program == "cp" else "move_or_rename_file"
        for source in map(name_of, operands[:-1]):
            # The tools take the full new path.
            new = name_of(operands[-1] + "/")
            new = new + source.rstrip("/").rpartition("/")[2] if new.endswith("/") else new
            calls.append((tool, {"source": source, "destination": new.removeprefix("./")}))
    spelled = "; ".join(_spelled(tool, given) for tool, given in calls[:5]) + "; …" * (
        len(calls) > 5
    )
    return Message("no_shell.same_call", call=spelled) if calls else None


def _number(text: str) -> int:
    found = re.search("[0-9]{1,9}", text)
    return int(found[0]) if found else 0


def _spelled(tool: str, arguments: _Arguments) -> str:
    given = {name: value for name, value in arguments.items() if value or name == "content"}
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in given.items())
    return f"{tool}({', '.join(pairs)})"
