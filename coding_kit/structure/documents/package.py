"""The parts of an Office file, which is a zip of XML, and small helpers for their elements.

Elements go by their local names, so that Strict files, whose namespaces differ, read the same.
"""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import Any, TypeAlias
from urllib.parse import unquote

from lxml import etree

from coding_kit.base import limits

Element: TypeAlias = Any

_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)


class Unreadable(Exception):
    """Its arguments are a problem, as `media_jobs` has them."""


class Package:
    def __init__(self, data: bytes) -> None:
        self._zip, self._room = zipfile.ZipFile(io.BytesIO(data)), limits.DOCUMENT_BYTES
        self._entries = {
            unquote(entry.filename).replace("\\", "/").lower(): entry
            for entry in self._zip.infolist()
        }

    def read(self, name: str, most: int) -> bytearray:
        """Empty for a part that is missing. No part is unpacked past the size that it states."""
        data, entry = bytearray(), self._entries.get(name.lower())
        if entry is None:
            return data
        self._room -= entry.file_size
        if self._room < 0 or entry.file_size > most:
            raise Unreadable("unpacks", {"most": limits.DOCUMENT_BYTES if self._room < 0 else most})
        if entry.flag_bits & 1:
            raise Unreadable("encrypted", {})
        with self._zip.open(entry) as file:
            for block in iter(partial(file.read, 1 << 20), b""):
                data += block
        return data


class Part:
    def __init__(self, package: Package, name: str = "") -> None:
        self.package, self.name = package, name

    @cached_property
    def root(self) -> Element:
        """An empty element for a part that is missing."""
        data = self.package.read(self.name, limits.DOCUMENT_TREE_BYTES)
        return parse(data or b"<missing/>")

    @cached_property
    def _relations(self) -> dict[str, Element]:
        folder, base = posixpath.split(self.name)
        listing = Part(self.package, posixpath.join(folder, "_rels", f"{base}.rels"))
        return {relation.get("Id"): relation for relation in listing.root}

    def target(self, element: Element, key: str = "id") -> str:
        """The address or the part that an attribute such as `r:id` refers to."""
        ids = (value for name, value in element.items() if name.endswith(f"relationships}}{key}"))
        relation = self._relations.get(next(ids, ""))
        return "" if relation is None else str(relation.get("Target", ""))

    def follow(self, element: Element, key: str = "id") -> "Part":
        return self._part(self.target(element, key))

    def all_related(self, kind: str) -> Iterator["Part"]:
        for relation in self._relations.values():
            if relation.get("Type", "").endswith(f"/{kind}"):
                yield self._part(relation.get("Target", ""))

    def related(self, kind: str) -> "Part":
        return next(self.all_related(kind), Part(self.package))

    def _part(self, target: str) -> "Part":
        path = posixpath.join("/", posixpath.dirname(self.name), unquote(target).replace("\\", "/"))
        return Part(self.package, posixpath.normpath(path).lstrip("/") if target else "")


def parse(data: bytes | bytearray) -> Element:
    root = etree.fromstring(bytes(data), _PARSER)
    # A fallback says again, for older programs, what stands before it.
    etree.strip_elements(root, "{*}Fallback", etree.Entity, with_tail=False)
    return root


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def every(element: Element, path: str) -> list[Element]:
    """What a path of local names leads to, such as `pPr/numPr` or `.//ser`."""
    return [] if element is None else list(element.iterfind(_in_any_namespace(path)))


def first(element: Element, path: str) -> Element:
    if element is None:
        return None
    steps = _in_any_namespace(path)
    # Several times as quick, and each run of a long document asks.
    return element.find(steps) if "/" in path else next(element.iterchildren(steps), None)


@cache
def _in_any_namespace(path: str) -> str:
    return "/".join(f"{{*}}{step}" if step.isalnum() else step for step in path.split("/"))


def attribute(element: Element, name: str = "val", default: str = "") -> str:
    for key, value in () if element is None else element.items():
        if key.rpartition("}")[2] == name:
            return str(value)
    return default


def is_on(element: Element, name: str = "val", *, default: bool = False) -> bool:
    value = attribute(element, name, "1" if default and element is not None else "")
    return value in ("1", "true", "on")
