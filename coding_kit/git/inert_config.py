"""The settings, as git itself writes them, that make it run no program and read no other file."""

import re


def _section(header: bytes, settings: bytes) -> bytes:
    return rb"^\[%s\]\r?\n(?:\t(?:%s)\r?\n)*" % (header, settings)


# With no backslash or quote, a line cannot go on into the next.
_TEXT = rb'[^\\"\r\n]+'
# The owner's git and editor write these all day. A remote is named, and not given as an address.
_BRANCH = _section(
    rb'branch "%s"' % _TEXT,
    rb"remote = [\w.-]+|rebase = true|(?:merge|vscode-merge-base|github-pr-[\w-]+) = " + _TEXT,
)
_CORE = rb"repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode"
_FRESH = (
    _BRANCH,
    _section(rb"core", rb"(?:%s|symlinks|autocrlf) = \w+" % _CORE),
    _section(rb"extensions", rb"(?:objectformat|refstorage) = \w+"),
    _section(rb"user", rb"(?:name|email) = " + _TEXT),
    _section(rb'remote "%s"' % _TEXT, rb"(?:url|fetch|tagOpt) = (?![^\n]*::)" + _TEXT),
)


def without_branches(config: bytes) -> bytes:
    return re.sub(_BRANCH, b"", config, flags=re.MULTILINE)


def of_new_repository(config: bytes) -> bytes:
    """Only what `git init` and `git clone` write, and who commits."""
    return b"".join(re.findall(b"|".join(_FRESH), config, flags=re.MULTILINE))
