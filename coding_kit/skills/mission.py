"""What a skill's `mission.toml` declares to be finished. No key in it can widen anything."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coding_kit.base.config import check_table, parse_config
from coding_kit.base.errors import Refusal

FILE = "mission.toml"

_KEYS: dict[str, type] = {"read_only": bool, "steps": list, "files": dict}
_FILE_KEYS: dict[str, type] = {"sections": list, "entries": dict, "citations": int}


@dataclass(frozen=True)
class Report:
    path: str
    sections: list[str] = field(default_factory=list)
    # For a section, the labels that each heading below it needs, such as Severity.
    entries: dict[str, list[str]] = field(default_factory=dict)
    # The fewest `path:line` that it holds.
    citations: int = 0


@dataclass(frozen=True)
class Mission:
    steps: list[str]
    files: list[Report]
    # No commands and no other servers' tools, and nothing is written but `files`.
    read_only: bool = False

    def brief(self) -> str:
        return "\n".join(self._brief_lines())

    def _brief_lines(self) -> Iterator[str]:
        if self.steps:
            yield "Steps:"
            yield from (f"{number}. {step}" for number, step in enumerate(self.steps, 1))
        for report in self.files:
            headings = f", with these headings: {'; '.join(report.sections)}"
            yield f"Write {report.path}{headings if report.sections else ''}."
            for section, labels in report.entries.items():
                yield (
                    f"Under {section}, each entry has a subheading, cites a line, and has these "
                    f"labels, each followed by a colon: {', '.join(labels)}."
                )
        if self.files:
            yield (
                "Cite as `path:line` or `path:first-last`, with the whole path from the project's "
                "top, and only lines that you have read."
            )
        if self.read_only:
            yield "Run no command, use no other server's tools, and change no other file."


def parse_mission(content: bytes, where: Path) -> Mission:
    table = parse_config(content, where)
    check_table(table, _KEYS, where)
    files = table.get("files", {})
    check_table(files, dict.fromkeys(files, dict), where, "files.")
    reports = [_report(path, values, where) for path, values in files.items()]
    mission = Mission(table.get("steps", []), reports, table.get("read_only", False))
    if not (mission.steps or mission.files):
        raise Refusal.of("mission.empty", file=str(where))
    return mission


def _report(path: str, values: Mapping[str, Any], where: Path) -> Report:
    prefix = f'files."{path}".'
    check_table(values, _FILE_KEYS, where, prefix)
    entries = values.get("entries", {})
    check_table(entries, dict.fromkeys(entries, list), where, f"{prefix}entries.")
    name = path.replace("\\", "/").removeprefix("./")
    if re.search(r"^~|:|(^|/)\.{0,2}(/|$)", name):
        raise Refusal.of("mission.bad_path", path=path, file=str(where))
    sections = list(dict.fromkeys([*values.get("sections", []), *entries]))
    return Report(name, sections, entries, values.get("citations", 0))
