"""On Windows, nobody can move or delete a folder that is held open."""

import ctypes
import sys
from contextlib import ExitStack
from ctypes import wintypes

assert sys.platform == "win32"

_LIST, _SHARE_READ_AND_WRITE, _OPEN_EXISTING, _AS_FOLDER = 1, 3, 3, 0x02000000

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = wintypes.HANDLE


def hold(folder: str, resources: ExitStack) -> None:
    arguments = (_LIST, _SHARE_READ_AND_WRITE, None, _OPEN_EXISTING, _AS_FOLDER, None)
    handle = wintypes.HANDLE(_kernel.CreateFileW(folder, *arguments))
    if handle.value == wintypes.HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    resources.callback(_kernel.CloseHandle, handle)
