"""The `reduced` level: Landlock and seccomp, which need nothing installed."""

import ctypes
import os
import stat
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from coding_kit.base.access import Level, within
from coding_kit.base.errors import Refusal
from coding_kit.processes import launchers
from coding_kit.sandbox import seccomp
from coding_kit.sandbox.policy import Policy, Prefix

_CREATE_RULESET, _ADD_RULE = 444, 445
_PATH_RULE, _PORT_RULE = 1, 2

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_FIRST_RIGHTS = (1 << 13) - 1
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_CONNECT_TCP = 2
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2
# The version of the ABI that brought each.
_RIGHTS_SINCE = {_FIRST_RIGHTS: 1, _REFER: 2, _TRUNCATE: 3, _IOCTL_DEV: 5, _RESOLVE_UNIX: 9}
_PORTS_SINCE, SCOPES_SINCE = 4, 6

_READ = _EXECUTE | _READ_FILE | _READ_DIR
# A command's own sockets need no right, so no folder has the one that opens other programs'.
_WRITE = _FIRST_RIGHTS & ~_MAKE_DEVICES | _REFER | _TRUNCATE
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")

_LAUNCHER = Path(__file__).with_name("landlock_launcher.py").read_text(encoding="utf-8")
PYTHON = launchers.PYTHON


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(*arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    result: int = _libc().syscall(*words)
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def kernel_abi() -> int:
    """The version of Landlock that this kernel offers; 0 if none."""
    try:
        return _call(_CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def _ruleset(abi: int, rights: int, port_rights: int, scopes: int) -> int:
    handled = struct.pack("=QQQ", rights, port_rights, scopes if abi >= SCOPES_SINCE else 0)
    return _call(_CREATE_RULESET, handled, len(handled), 0)


@cache
def _socket_ruleset(abi: int, blocked: frozenset[int]) -> int:
    """Kept open for good: Landlock has only allowlists, so every other port takes a rule."""
    ruleset = _ruleset(abi, 0, _CONNECT_TCP if blocked else 0, _SCOPE_ABSTRACT_SOCKETS)
    for port in range(65536 if blocked else 0):
        if port not in blocked:
            _call(_ADD_RULE, ruleset, _PORT_RULE, struct.pack("=QQ", _CONNECT_TCP, port), 0)
    return ruleset


def _entering(*rulesets: int, program: bytes = b"", cwd: str = "/") -> Prefix:
    numbers = ",".join(map(str, rulesets))
    return Prefix(launchers.in_python(_LAUNCHER, numbers, program.hex(), cwd), rulesets)


def socket_guard(policy: Policy) -> Prefix:
    """On the host's network, keeps a command from our own ports and from abstract sockets."""
    abi = kernel_abi()
    if abi < (_PORTS_SINCE if policy.blocked_ports else SCOPES_SINCE):
        return Prefix()
    return _entering(_socket_ruleset(abi, policy.blocked_ports))


def _around(path: str, denied: Sequence[str]) -> Iterator[str]:
    """The path or, since a rule covers all that is below it, its parts but the denied ones."""
    if path in denied:
        return
    below = [inner for inner in denied if within(inner, path)]
    if not below:
        yield path
        return
    with suppress(OSError):
        for name in os.listdir(path):
            yield from _around(os.path.join(path, name), below)


class Landlock:
    name = "landlock"
    level: Level = "reduced"

    def __init__(self) -> None:
        self.abi = kernel_abi()
        if not self.abi:
            raise Refusal.of("sandbox.no_landlock")
        self._rights = sum(right for right, since in _RIGHTS_SINCE.items() if self.abi >= since)

    def prefix(self, policy: Policy, resources: ExitStack) -> Prefix:
        if any(within(path, policy.workspace) for path in policy.denied):
            raise Refusal.of("sandbox.holds_own_files")
        scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS
        resources.callback(os.close, ruleset := _ruleset(self.abi, self._rights, 0, scopes))
        for paths, rights in (
            ((*policy.read, "/proc"), _READ),
            (policy.folders, _READ),
            ((*policy.writable_folders, *policy.write, *_DEVICES), _WRITE),
            # Process pools keep their semaphores here. Others' names stay unlisted.
            (("/dev/shm",), _WRITE & ~_READ_DIR),
        ):
            for path in paths:
                for part in _around(path, policy.denied):
                    self._allow(ruleset, part, rights)
        for path in policy.listed:
            self._allow(ruleset, path, _READ_DIR)
        program = seccomp.program(
            network=policy.network,
            # Below ABI 9, its own Unix sockets would open the host's too.
            unix_sockets=bool(self._rights & _RESOLVE_UNIX),
            truncation=bool(self._rights & _TRUNCATE),
        )
        outer = socket_guard(policy) if policy.network and policy.blocked_ports else Prefix()
        return _entering(*outer.pass_fds, ruleset, program=program, cwd=policy.cwd)

    def _allow(self, ruleset: int, path: str, rights: int) -> None:
        if sys.platform != "linux":
            raise NotImplementedError
        try:
            opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        try:
            mode = os.fstat(opened).st_mode
            rights &= self._rights if stat.S_ISDIR(mode) else self._rights & _FILE_RIGHTS
            if rights and not stat.S_ISLNK(mode):
                _call(_ADD_RULE, ruleset, _PATH_RULE, struct.pack("=Qi", rights, opened), 0)
        finally:
            os.close(opened)
