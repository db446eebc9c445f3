"""A model's git command, once its arguments have been read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class GitCommand:
    # The subcommand, with its action if it has one, as in "stash pop".
    name: str
    # Whether it may change the repository or the working tree.
    writes: bool
    options: Mapping[str, str] = field(default_factory=dict)
    # The plain arguments before `--`, and those after it if it is there.
    words: Sequence[str] = ()
    paths: Sequence[str] | None = None
    # The options that no table lists. Only a grant lets them through.
    unlisted: Sequence[str] = ()
    # The files that its options name.
    files: Sequence[str] = ()

    @property
    def subcommand(self) -> str:
        return self.name.partition(" ")[0]

    @property
    def plain(self) -> list[str]:
        return [*self.words, *(self.paths or ())]

    def has(self, *options: str) -> bool:
        return any(option in self.options for option in options)

    def value(self, *options: str) -> str:
        return next((self.options[option] for option in options if option in self.options), "")
