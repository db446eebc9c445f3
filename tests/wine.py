"""Skipping under Wine, which is not Windows."""

import ctypes
import sys

import pytest

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")


def wine_cannot_show(what):
    return pytest.mark.skipif(UNDER_WINE, reason=f"Wine cannot show {what}")


# Wine 8 reports success, and makes none.
needs_links = wine_cannot_show("symbolic links")


def without_wines_own(variables):
    """Wine adds its own to every process's environment."""
    own = ("WINE", "SYSTEMDRIVE") if UNDER_WINE else ()
    return {name for name in variables if not name.startswith(own)}
