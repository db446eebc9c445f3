"""Options that a program needs where it runs, and that nobody should have to type."""

from collections.abc import Mapping, Sequence


def with_options(
    argv: Sequence[str], table: Mapping[str, Sequence[str]], *, launches: bool
) -> list[str]:
    """They follow the longest key that matches: the program's, or that of the one it launches."""
    for start in range(len(argv) if launches else 1):
        for end in (start + 2, start + 1):
            if (options := table.get(" ".join(argv[start:end]))) is not None:
                return [*argv[:end], *(one for one in options if one not in argv), *argv[end:]]
    return [*argv]
