"""The text of the config and exclude files that git is given in place of the real ones."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePath

from coding_kit.base.tables import GitTables

_SECTION = re.compile(rb'\s*\[\s*([\w-]+)(?:[^\]"]|"(?:\\.|[^"\\])*")*\]?')
_KEY = re.compile(rb"\s*([\w-]+)\s*=")
_IN_URL = re.compile(rb"(?<=://)[^/\s]*@")
_QUERY = re.compile(rb'(://[^\s"?]*)\?[^\s"]*')


def without_secrets(config: bytes, tables: GitTables) -> bytes:
    """A repository's config with what git needs offline: no comment, login or unknown section."""
    kept, known = [], False
    for line in re.sub(rb"\\\r?\n", b"", config.removeprefix(b"\xef\xbb\xbf")).splitlines(True):
        if section := _SECTION.match(line):
            known = section[1].lower().decode() in tables.shown_sections
        setting = line[section.end() :] if section else line
        if not known:
            continue
        key = _KEY.match(setting)
        is_secret = key and any(word in key[1].lower().decode() for word in tables.secret_key_words)
        if is_secret or setting.lstrip().startswith((b"#", b";")):
            line = section[0] + b"\n" if section else b""
        kept.append(_QUERY.sub(rb"\1", _IN_URL.sub(b"", line)))
    return b"".join(kept)


def is_passed(key: str, tables: GitTables) -> bool:
    """Whether commands are given this setting of the owner's."""
    is_secret = any(word in key.rpartition(".")[2] for word in tables.secret_key_words)
    return not is_secret and any(fnmatchcase(key, each) for each in tables.personal_settings)


def config_text(settings: Mapping[str, str]) -> str:
    lines = []
    for key, value in settings.items():
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        header = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _literal(name: str) -> str:
    return "/" + re.sub(r"[\r\n]", "?", re.sub(r"([\\*?\[ ])", r"\\\1", name))


def all_but(subfolder: PurePath) -> str:
    """Patterns that exclude everything outside a subfolder of the repository."""
    lines, above = [], ""
    for part in subfolder.parts:
        lines.append(f"{above}/*\n!{above}{_literal(part)}/\n")
        above += _literal(part)
    return "".join(lines)


def exactly(names: Iterable[str]) -> str:
    return "".join(_literal(name) + "\n" for name in names)


def never_shown(names: Iterable[str]) -> str:
    """Attributes by which a diff says only that these files differ."""
    return "".join(_literal(name).replace("\\ ", "[[:space:]]") + " -diff\n" for name in names)
