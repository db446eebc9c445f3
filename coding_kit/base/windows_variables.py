"""The variables of a Windows sign-in. An MCP client passes on about twelve of them."""

import functools
import os
import sys
from collections.abc import Mapping


def with_defaults(given: Mapping[str, str]) -> Mapping[str, str]:
    """With what a program gets from the Start menu, for each that is missing or empty."""
    if sys.platform != "win32":
        return given
    # Our own settings have been read, from what was given alone.
    usual = {name: value for name, value in _of_sign_in().items() if not name.startswith("MCP_")}
    environ = usual | {name: value for name, value in given.items() if value}
    # PowerShell turns a missing one into `.CPL`, with which no program is found by its name.
    if ".EXE" not in environ.get("PATHEXT", "").upper():
        environ["PATHEXT"] = usual.get("PATHEXT", ".COM;.EXE;.BAT;.CMD")
    environ["PATH"] = os.pathsep.join(filter(None, (given.get("PATH"), usual.get("PATH"))))
    return environ


@functools.cache
def _of_sign_in() -> dict[str, str]:
    if sys.platform != "win32":
        return {}
    import ctypes

    kernel, userenv = ctypes.WinDLL("kernel32"), ctypes.WinDLL("userenv")
    token, block, this_process = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p(-1)
    duplicate_impersonate_query = 0xE
    ctypes.WinDLL("advapi32").OpenProcessToken(
        this_process, duplicate_impersonate_query, ctypes.byref(token)
    )
    # Without a token, it gives the system's variables alone.
    userenv.CreateEnvironmentBlock(ctypes.byref(block), token, False)
    kernel.CloseHandle(token)
    if not (address := block.value):
        return {}
    found = {}
    while entry := ctypes.wstring_at(address):
        name, _, value = entry.partition("=")
        found[name.upper()] = value
        address += len(entry.encode("utf-16-le", "surrogatepass")) + 2
    userenv.DestroyEnvironmentBlock(block)
    return found
