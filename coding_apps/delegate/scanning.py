"""What in a worktree's changed files must keep them from being committed."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coding_apps.delegate.worktree import Worktree
from coding_kit.base import limits, secrets, text
from coding_kit.base.replies import printable, size
from coding_kit.workspace.rules import PathRules

SCAN_BYTES = 50 * limits.MB

# `DB_PASSWORD=…` as a .env file spells it, with a value that is no plain word or placeholder.
_ENV_LINE = re.compile(r"\s*(?:export )?[A-Z][A-Z0-9_]*=(?=\S{0,200}\d)(?=\S{0,200}[A-Za-z])\S{10}")


@dataclass(frozen=True)
class Hit:
    """`blocks` is false for a guess from a name in code, usually a test's made-up value."""

    place: str
    kind: str
    blocks: bool = True

    def __str__(self) -> str:
        return f"{self.place} ({self.kind})"


def scan(
    worktree: Worktree, commit: str, names: list[str], known: Sequence[str], rules: PathRules
) -> list[Hit]:
    """Hits in the named files, but for lines that `commit` has already."""
    # Committed unfiltered, a git-crypt file would be in plain text, and an LFS file no pointer.
    hits = [
        Hit(printable(name), f"needs git's {printable(chosen)} filter, which is not run here")
        for name, chosen in worktree.filtered(names)
    ]
    for name in names:
        path = worktree.path / name
        if rules.is_hidden(name):
            hits.append(Hit(printable(name), "a name under which credentials are kept"))
        if any(finding.sure for finding in secrets.find(name)):
            hits.append(Hit(printable(secrets.redact(name)), "a secret in its name"))
        if path.lstat().st_size > SCAN_BYTES:
            hits.append(Hit(printable(name), f"over {size(SCAN_BYTES)}, too big to scan"))
            continue
        data = os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
        if found := list(_hits(name, data, known)):
            before = worktree.repository.text_or_none("cat-file", "blob", f"{commit}:{name}") or ""
            old = {lines for _, lines in _hits(name, os.fsencode(before), known)}
            hits += dict.fromkeys(hit for hit, lines in found if lines not in old)
    return hits


def _hits(name: str, data: bytes, known: Sequence[str]) -> Iterator[tuple[Hit, str]]:
    """Each hit, with the text that tells it from any other."""
    decoded = text.decode(data)
    # A binary file can hold a key too, in single bytes or as unmarked UTF-16.
    content = decoded[0] if decoded else _strings(data)
    findings = secrets.find(content)
    holds_known = secrets.without(content, known) != content
    if not findings and not holds_known:
        return
    lines = text.split_lines(content)
    if holds_known:
        findings += [
            secrets.Finding(number, "the value of a variable that the agent was given", True)
            for number, line in enumerate(lines, 1)
            if secrets.without(line, known) != line
        ]
    for finding in findings:
        line = lines[finding.line - 1]
        blocks = finding.sure or bool(_ENV_LINE.match(line))
        place = printable(f"{name}:{finding.line}" if decoded else name)
        if finding.kind == "private key":
            # All keys have the same header, and much the same first line.
            line = "".join(lines[finding.line - 1 : finding.line + 200]).partition("-----END")[0]
        if blocks or decoded:
            yield Hit(place, finding.kind, blocks), line


def _strings(data: bytes) -> str:
    wide = [run.replace(b"\0", b"") for run in re.findall(rb"(?:[ -~]\0){10,}", data)]
    return b"\n".join([*re.findall(rb"[ -~]{10,}", data), *wide]).decode()
