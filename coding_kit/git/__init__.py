"""All of git: asking it, checking a model's arguments, and what a command sees of it."""

from coding_kit.git.asking import Git, GitUse
from coding_kit.git.command import GitCommand

__all__ = ["Git", "GitCommand", "GitUse"]
