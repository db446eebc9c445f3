"""Let the owner's programs go first."""

import os
import sys
import threading
from contextlib import suppress

_LINUX_NICENESS = 10
_MACOS_UTILITY = 0x11
_WINDOWS_THIS_THREAD, _WINDOWS_BELOW_NORMAL = -2, -1

_thread = threading.local()


def is_lowered() -> bool:
    return hasattr(_thread, "is_lowered")


def lower_for_thread() -> None:
    """For good. On Linux, the processes that it starts from now on are lowered too."""
    _thread.is_lowered = True
    with suppress(OSError):
        if sys.platform == "linux":
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _LINUX_NICENESS)
        elif sys.platform == "win32":
            import ctypes

            thread = ctypes.c_void_p(_WINDOWS_THIS_THREAD)
            ctypes.windll.kernel32.SetThreadPriority(thread, _WINDOWS_BELOW_NORMAL)
        elif sys.platform == "darwin":
            import ctypes

            ctypes.CDLL(None).pthread_set_qos_class_self_np(_MACOS_UTILITY, 0)
