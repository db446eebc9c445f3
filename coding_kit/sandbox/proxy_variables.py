"""Tell a command where its proxy is, and keep that from changing what it does otherwise."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from coding_kit.base.access import Access
from coding_kit.programs.toolchains import folders_up
from coding_kit.sandbox.scan import Scan

# Before a command, `on` or `off`: whether it gets the variables that name the proxy.
CHOICE = "MCP_PROXY"
# With it, every Node process takes twice as long to start, and in Node 22 warns on stderr.
NODES_SWITCH = "NODE_USE_ENV_PROXY"
_NODES_WARNING = re.compile(rb"\(node:\d+\) \[UNDICI-EHPA\] .*\n(\(Use `.*--trace-warnings.*\n)?")


def are_given(scan: Scan, mocks: Collection[str]) -> bool:
    if choice := scan.request.variables.get(CHOICE):
        return choice != "off"
    return not (scan.request.tests and has_mocks(scan, mocks))


def has_mocks(scan: Scan, mocks: Collection[str]) -> bool:
    """Of a library whose mocks do not match a request that goes to a proxy."""
    places = [*folders_up(scan.here.folder, scan.request.cwd)]
    places += [Path(scan.virtualenv)] if scan.virtualenv else []
    return any(path for place in places for name in mocks for path in place.glob(name))


def access(scan: Scan, settings: Mapping[str, str], port: int, env: Mapping[str, str]) -> Access:
    """Options are added to those that a variable holds."""
    given = {name: value.format(port=port) for name, value in settings.items()}
    for name in given.keys() & env.keys():
        if given[name].startswith("-"):
            given[name] = f"{env[name]} {given[name]}"
    # Tests start many processes, and check what those print.
    if scan.request.tests and not (scan.settings.grants.hosts or CHOICE in scan.request.variables):
        given.pop(NODES_SWITCH, None)
    return Access(env=given)


def without_echoes(env: Mapping[str, str], output: Iterable[bytes]) -> Iterator[bytes]:
    """Java and Node begin by remarking on these variables."""
    javas = os.fsencode(f"Picked up JAVA_TOOL_OPTIONS: {env.get('JAVA_TOOL_OPTIONS')}\n")
    for chunk in output:
        yield (_NODES_WARNING.sub(b"", chunk) if NODES_SWITCH in env else chunk).replace(javas, b"")
