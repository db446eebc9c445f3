"""The tray icon. It reads how to look from stdin, as JSON lines, and prints what is clicked."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pystray
from PIL import Image, ImageDraw

_SIZE = 256
_X11_BUTTON_EXPOSURE_AND_STRUCTURE = 1 << 2 | 1 << 15 | 1 << 17


def picture(paused: bool) -> Image.Image:
    image = Image.new("RGBA", (_SIZE, _SIZE))
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((0, 0, _SIZE - 1, _SIZE - 1), 72, "#b26a00" if paused else "#4f46e5")
    brackets = [[(96, 84), (52, 128), (96, 172)], [(160, 84), (204, 128), (160, 172)]]
    bars = [[(98, 76), (98, 180)], [(158, 76), (158, 180)]]
    for line in bars if paused else brackets:
        draw.line(line, "white", 28 if paused else 22, "curve")
    return image


def menu(labels: dict[str, str]) -> Any:
    def item(action: str) -> Any:
        # Where the tray has no menus, a click is the default item.
        return pystray.MenuItem(
            labels[action], lambda: print(action, flush=True), default=action == "open"
        )

    return pystray.Menu(*map(item, labels))


def show(icon: Any, line: bytes) -> None:
    look = json.loads(line)
    icon.icon, icon.menu = picture(look["paused"]), menu(look["menu"])
    # GTK takes no title while the icon is hidden.
    icon.visible = True
    # The plain X11 back end, which is the one without menus, takes only Latin-1 here.
    icon.title = look["title"] if icon.HAS_MENU else icon.name


def leave(icon: Any) -> None:
    icon.visible = False
    icon.stop()


def apply(change: Callable[..., None], *arguments: object) -> None:
    if sys.platform == "darwin":
        from PyObjCTools import AppHelper

        # macOS ends a process that touches its menu bar item from any but the main thread.
        AppHelper.callAfter(change, *arguments)
    else:
        change(*arguments)


def follow(icon: Any) -> None:
    """Until the panel closes the pipe, which it also does by dying."""
    with ending_the_process():
        for line in sys.stdin.buffer:
            apply(show, icon, line)
        apply(leave, icon)
        # Time for the main thread to tidy up. Not every back end's loop ends when asked.
        time.sleep(0.5)


@contextmanager
def ending_the_process() -> Iterator[None]:
    """Whichever of the two threads ends, the other would otherwise wait for ever."""
    try:
        yield
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
    finally:
        os._exit(0)


def main() -> None:
    if sys.platform == "darwin":
        from AppKit import NSApplication, NSApplicationActivationPolicyAccessory

        # Otherwise Python's own icon stays in the Dock.
        application = NSApplication.sharedApplication()
        application.setActivationPolicy_(NSApplicationActivationPolicyAccessory)
    icon = pystray.Icon("mcp-coding-agent")
    if not icon.HAS_MENU:
        # That back end handles a click, but never asks X11 to be told of one.
        icon._window.change_attributes(event_mask=_X11_BUTTON_EXPOSURE_AND_STRUCTURE)
        # It also asks for a place at each change. A tray that is asked twice may drop the icon.
        dock = icon._dock_window
        icon._dock_window = lambda: icon._systray_manager or dock()
    with ending_the_process():
        icon.run(follow)


if __name__ == "__main__":
    main()
