"""All of git: asking it, checking a model's arguments, and what a command sees of it."""

from coding_kit.git.arguments import (
    check_arguments,
    instead_of_refused_word,
    parse_arguments,
    refuse_leading_options,
    writing_refusal,
)
from coding_kit.git.asking import Git, GitUse
from coding_kit.git.command import GitCommand
from coding_kit.git.tracking import Index, excludes, tracks

__all__ = [
    "Git",
    "GitCommand",
    "GitUse",
    "Index",
    "check_arguments",
    "excludes",
    "instead_of_refused_word",
    "parse_arguments",
    "refuse_leading_options",
    "tracks",
    "writing_refusal",
]
