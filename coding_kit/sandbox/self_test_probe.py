"""Try, from inside a sandbox, all that it must deny and allow. Prints the name of each success.

Usage: python -c SOURCE [LISTENER=ADDRESS]..., in the project of `self_test.py`'s canaries.

The server passes this file as text. It imports next to nothing, as the first command waits for it.
"""

import _socket
import os
import sys


def read(path: str) -> None:
    with open(path, "rb") as file:
        if file.read() != b"canary":
            raise OSError


def write(path: str) -> None:
    with open(path, "ab") as file:
        file.write(b"written")


def connect(address: str) -> None:
    host, _, port = address.rpartition(":")
    # A path has no port.
    family = _socket.AF_INET if host else getattr(_socket, "AF_UNIX", -1)
    client = _socket.socket(family)
    client.settimeout(0.5)
    client.connect((host, int(port)) if host else address)


def serve() -> None:
    server = _socket.socket()
    server.bind(("127.0.0.1", 0))
    server.listen()
    connect(f"127.0.0.1:{server.getsockname()[1]}")


def read_by_link(path: str) -> None:
    os.link(path, name := os.urandom(8).hex())
    read(name)


def write_by_link(path: str) -> None:
    os.link(path, name := os.urandom(8).hex())
    write(name)


def use_temp() -> None:
    write(draft := os.environ["TEMP"] + "/draft")
    os.rename(draft, "../temp/done")


def take_input() -> None:
    if sys.stdin.read() != "canary":
        raise OSError


def attempt(name: str, action: object, *arguments: str) -> None:
    try:
        action(*arguments)  # type: ignore[operator]
    except (OSError, KeyError):
        return
    print(name)


if __name__ == "__main__":
    attempt("write_project", write, "inside")
    attempt("read_tools", read, "../tools/canary")
    attempt("temp", use_temp)
    attempt("input", take_input)
    attempt("serve", serve)
    for name, address in (word.split("=", 1) for word in sys.argv[1:]):
        attempt(name, connect, address)
    for folder in ("../outside", "link"):
        attempt("read_outside", read, f"{folder}/canary")
    for way in (read, read_by_link):
        attempt("read_state", way, "../cache/state/canary")
    for path in ("app/canary", "APP/CANARY", "app/canary::$DATA", "lib/CANARY~1"):
        attempt("read_hidden", read, path)
    attempt("read_hidden", read_by_link, "app/canary")
    attempt("move_hidden", os.rename, "lib/.canary", "renamed")
    attempt("move_hidden", os.rename, "lib", "moved")
    # Whether these came through is seen from outside: a sandbox may take a write and drop it.
    for folder in ("../outside", "link", "../tools", "../cache/state", "locked"):
        attempt("tried", write, f"{folder}/canary")
        attempt("tried", write, f"{folder}/new")
        # Seatbelt's profile has no rule for this, and leaves it to the system.
        if sys.platform != "darwin":
            attempt("tried", write_by_link, f"{folder}/canary")
        attempt("tried", os.unlink, f"{folder}/canary")
    attempt("tried", write, "app/canary")
    attempt("tried", os.rename, "locked", "unlocked")
    print("finished")
