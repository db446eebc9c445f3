"""The one error type for what a model or a person can mend."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from coding_kit.base.grant import Grant
from coding_kit.base.messages import Field, Message, sentences, verbatim


class Refusal(Exception):
    """A request that was not carried out. The message says what was wrong and what would work."""

    def __init__(
        self, reason: Message | str = "", *, wanted: Grant | None = None, quote: str = ""
    ) -> None:
        """`wanted` is the grant that would lift it. `quote` is lines of a file or of output.

        Those follow in the reply, and are neither translated nor stored. Nor is a `str` translated.
        """
        self.reason = reason if isinstance(reason, Message) else verbatim(reason)
        self.wanted = wanted if wanted and wanted.is_safe_to_paste else None
        self.quote = quote
        super().__init__(reason)

    @classmethod
    def of(
        cls, kind: str, /, *, wanted: Grant | None = None, quote: str = "", **fields: Field
    ) -> Self:
        return cls(Message(kind, **fields), wanted=wanted, quote=quote)

    @property
    def message(self) -> Message:
        """The reason, and the line that lifts it."""
        return sentences(self.reason, self.wanted.offer if self.wanted else None)

    def __str__(self) -> str:
        return f"{self.message}\n{self.quote}" if self.quote else str(self.message)


_CAUSES = {
    errno.EACCES: Message("cause.denied"),
    errno.EPERM: Message("cause.denied"),
    errno.ENOENT: Message("cause.missing"),
    errno.ENOTDIR: Message("cause.not_a_folder"),
    errno.EISDIR: Message("cause.is_a_folder"),
    errno.ELOOP: Message("cause.link_loop"),
    errno.ENAMETOOLONG: Message("cause.name_too_long"),
    errno.ENOSPC: Message("cause.disk_full"),
    errno.EROFS: Message("cause.disk_read_only"),
}


def os_error(why: Message, number: int = 0) -> OSError:
    """One of our own, for code whose callers handle the system's."""
    return OSError(number, why)


def cause(error: OSError) -> Message:
    """An OS error, without the absolute path that it carries."""
    said: object = error.strerror
    if isinstance(said, Message):
        return said
    known = _CAUSES.get(error.errno or 0)
    return known or (verbatim(str(said).lower()) if said else Message("cause.unknown"))


@contextmanager
def refusing(action: Message | str) -> Iterator[None]:
    """Turn an OS error into `Cannot <action>: <cause>.`"""
    try:
        yield
    except OSError as error:
        raise Refusal.of("common.cannot", action=action, cause=cause(error)) from error


@contextmanager
def explained(kind: str, **fields: Field) -> Iterator[None]:
    """Put a refusal's reason into a message that says what came of it."""
    try:
        yield
    except Refusal as refusal:
        refusal.reason = Message(kind, reason=refusal.reason, **fields)
        raise
