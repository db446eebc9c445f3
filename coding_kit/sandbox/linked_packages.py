"""A package that is not found because it was installed as a link to a project outside."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from coding_kit import grants
from coding_kit.base.messages import Message
from coding_kit.sandbox.failures import Cause, Failure
from coding_kit.workspace.disk import read_small

_PYTHON = re.compile(r"No module named '(\w+)")
_NODE = re.compile(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)")


def causes(failure: Failure) -> Iterator[Cause]:
    for name, place in (*_editable(failure), *_linked(failure)):
        if failure.is_outside(str(place)):
            reason = Message("denial.linked_package", name=name, place=failure.spelled(str(place)))
            yield Cause(reason, grants.folder_grant(failure.project, place, write=False))
            return


def _editable(failure: Failure) -> Iterator[tuple[str, Path]]:
    """As by `pip install -e ../lib`."""
    missing, virtualenv = _PYTHON.search(failure.output), failure.policy.env.get("VIRTUAL_ENV")
    if not (missing and virtualenv):
        return
    for record in Path(virtualenv).glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            url = json.loads(read_small(record))["url"]
            place = Path(os.path.realpath(unquote(url.removeprefix("file://"))))
            homes = (place / up / (missing[1] + end) for up in ("", "src") for end in ("", ".py"))
            if url.startswith("file://") and any(map(os.path.exists, homes)):
                yield missing[1], place


def _linked(failure: Failure) -> Iterator[tuple[str, Path]]:
    """As by `npm link`, or a `file:` dependency."""
    missing, cwd = _NODE.search(failure.output), Path(failure.policy.cwd)
    for up in (cwd, *cwd.parents):
        if missing and os.path.islink(link := up / "node_modules" / missing[1]):
            yield missing[1], Path(os.path.realpath(link))
