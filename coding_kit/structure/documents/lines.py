"""A document of any of the three kinds as one run of lines, and the part that a read asks for."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from importlib import import_module
from itertools import accumulate

from coding_kit.structure.documents.markup import HEADING
from coding_kit.structure.documents.package import Package, Part, Unreadable, name_of

# By the top element of the main part. Only the module that is needed is loaded.
_KINDS = {
    "document": ("Word", "word"),
    "workbook": ("Excel", "sheets"),
    "presentation": ("PowerPoint", "slides"),
}
_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"


class Lines:
    def __init__(self, data: bytes) -> None:
        if data.startswith(_OLD_CONTAINER):
            is_locked = "EncryptedPackage".encode("utf-16-le") in data
            raise Unreadable("encrypted" if is_locked else "old", {})
        if not data.startswith(b"PK"):
            raise Unreadable("other", {})
        main = Part(Package(data)).related("officeDocument")
        if main.name.endswith(".bin"):
            raise Unreadable("old", {})
        if name_of(main.root) not in _KINDS:
            raise Unreadable(
                "damaged" if name_of(main.root) == "missing" and main.name else "other", {}
            )
        self.kind, module = _KINDS[name_of(main.root)]
        sections = import_module(f"{__package__}.{module}").sections(main)
        self._sections: list[Sequence[str]] = [*filter(len, sections)]
        *self._starts, after = accumulate(map(len, self._sections), initial=1)
        self.total = after - 1
        # Each with its line. A sheet's rows, which are no list, hold none.
        self.headings = [
            (number, line[1:])
            for start, section in zip(self._starts, self._sections, strict=True)
            if isinstance(section, list)
            for number, line in enumerate(section, start)
            if line.startswith(HEADING)
        ]

    def line(self, number: int) -> str:
        index = bisect_right(self._starts, number) - 1
        return self._sections[index][number - self._starts[index]].replace(HEADING, "")

    def lead(self, number: int) -> list[str]:
        """For a page that starts at this line: the heading above it, and a sheet's first rows."""
        at, heading = max((each for each in self.headings if each[0] <= number), default=(0, ""))
        if at in (0, number):
            return []
        index = bisect_right(self._starts, number) - 1
        tops = () if isinstance(self._sections[index], list) else range(at + 1, number)[:2]
        return [f"[in {heading.lstrip('# ')}]", *map(self.line, tops)]

    def under(self, name: str) -> tuple[int, int] | None:
        """The first and last line of the heading, sheet or slide that is best called so."""
        wanted = re.escape(name.strip("# "))
        for pattern in (rf"(?:#+|:) {wanted}(?: \([^(]*\))?$", rf"\b{wanted}\b", wanted):
            for start, heading in self.headings:
                if re.search(pattern, heading, re.IGNORECASE):
                    ends = (
                        at - 1
                        for at, other in self.headings
                        if at > start and other.find(" ") <= heading.find(" ")
                    )
                    return start, next(ends, self.total)
        return None
