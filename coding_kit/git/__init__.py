"""All of git: asking it, checking a model's arguments, and what a command sees of it.

This is the way in. Start-up needs only the first few names, so the rest is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from coding_kit.git.arguments import (
    GitCommand,
    check_arguments,
    instead_of_refused_word,
    parse_arguments,
    refuse_leading_options,
    writing_refusal,
)
from coding_kit.git.asking import OFFLINE, Git, overrides

if TYPE_CHECKING:
    from coding_kit.git.going_back import GoingBack
    from coding_kit.git.history import Witness
    from coding_kit.git.output import readable
    from coding_kit.git.own_work import OwnWork
    from coding_kit.git.run import GitRun
    from coding_kit.git.state import moves_head
    from coding_kit.git.tracking import Index, Untracked, tracks
    from coding_kit.git.view import GitView
else:
    _MODULES = {
        "GoingBack": "going_back",
        "Witness": "history",
        "readable": "output",
        "OwnWork": "own_work",
        "GitRun": "run",
        "moves_head": "state",
        "GitView": "view",
        **dict.fromkeys(("Index", "Untracked", "tracks"), "tracking"),
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(name)
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


__all__ = [
    "OFFLINE",
    "Git",
    "GitCommand",
    "GitRun",
    "GitView",
    "GoingBack",
    "Index",
    "OwnWork",
    "Untracked",
    "Witness",
    "check_arguments",
    "instead_of_refused_word",
    "moves_head",
    "overrides",
    "parse_arguments",
    "readable",
    "refuse_leading_options",
    "tracks",
    "writing_refusal",
]
