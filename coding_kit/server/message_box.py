"""A program: `message_box.py TITLE TEXT` shows Windows' own question, and prints yes or no."""

import ctypes
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_YES_NO, _WARNING_ICON, _SECOND_IS_DEFAULT, _TOPMOST = 0x4, 0x30, 0x100, 0x40000
_ANSWERS = {6: "yes", 7: "no"}
_KEYBOARD_HOOK, _ENTER = 2, 0x0D
_Hook = ctypes.WINFUNCTYPE(ctypes.c_ssize_t, ctypes.c_int, wintypes.WPARAM, wintypes.LPARAM)


def _is_dropped(code: int, key: int, flags: int) -> int:
    """A bare Y would say yes, and so would Tab and Space. Enter is left, which presses No."""
    return int(code >= 0 and key != _ENTER)


def main(title: str, text: str) -> None:
    user, hook = ctypes.WinDLL("user32"), _Hook(_is_dropped)
    user.SetWindowsHookExW.restype = wintypes.HANDLE
    thread = ctypes.WinDLL("kernel32").GetCurrentThreadId()
    if user.SetWindowsHookExW(_KEYBOARD_HOOK, hook, None, thread):
        style = _YES_NO | _WARNING_ICON | _SECOND_IS_DEFAULT | _TOPMOST
        print(_ANSWERS.get(user.MessageBoxW(None, text, title, style), ""))


if __name__ == "__main__":
    main(*sys.argv[1:])
