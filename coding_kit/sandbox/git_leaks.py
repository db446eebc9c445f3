"""Keep a commit from recording a secret that a command copied out of a hidden file."""

import os
import re

from coding_kit.base.errors import Refusal
from coding_kit.base.masking import Masker
from coding_kit.base.replies import join_limited, printable
from coding_kit.base.secret_settings import name_words
from coding_kit.programs.git import Git
from coding_kit.programs.git_command import GitCommand
from coding_kit.workspace.workspace import Workspace

_DIFF = "-U0 --no-color --no-prefix --no-renames --relative --diff-filter=AM".split()
_FILE = re.compile(r"^diff --git .*\n(?:(?!diff |\+\+\+ ).*\n)*\+\+\+ (.*?)\t?\n", re.MULTILINE)


def refuse_secrets(ws: Workspace, git: Git, command: GitCommand, masker: Masker) -> None:
    """The model cannot see such a value, so it cannot know that it is about to commit one."""
    if command.name != "commit" or not masker.values:
        return
    takes_files = command.has("-a", "--all") or command.plain
    diffs = [git.output("diff", "--cached", *_DIFF), takes_files and git.output("diff", *_DIFF)]
    _, *pieces = _FILE.split(os.fsdecode(b"".join(diff for diff in diffs if diff)))
    found = {}
    for name, hunks in zip(pieces[::2], pieces[1::2], strict=True):
        old, new = ("\n".join(re.findall(rf"(?m)^\{sign}.*", hunks)) for sign in "-+")
        before = masker.names_in(old)
        # An id opens nothing by itself.
        keys = [k for k in masker.names_in(new) if k not in before and name_words(k)[-1:] != ["id"]]
        if keys and not ws.rules.is_hidden(name):
            found[printable(ws.lead + name)] = join_limited(keys, 3)
    if found:
        places = join_limited([f"{name} ({keys})" for name, keys in found.items()], 5)
        raise Refusal(
            f"Nothing was committed: it would record a hidden value in {places}. It works once "
            "the value is out of that file, or the file is neither staged nor taken by -a."
        )
