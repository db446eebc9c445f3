"""A seccomp filter for what Landlock leaves open: sockets, keyrings and, on old kernels, more."""

import errno
import platform
import struct
import sys
from typing import NamedTuple

from coding_kit.base.errors import Refusal


class _Calls(NamedTuple):
    architecture: int
    socket: int
    socketpair: int
    truncate: int
    # The calls that open a file, each with the position of its flags.
    opens: tuple[tuple[int, int], ...]
    keyring: tuple[int, int, int]


_MACHINES = {
    "x86_64": _Calls(0xC000003E, 41, 53, 76, ((2, 1), (257, 2)), (248, 249, 250)),
    "aarch64": _Calls(0xC00000B7, 198, 199, 45, ((56, 2),), (217, 218, 219)),
}
_IO_URING_SETUP, _OPENAT2, _X32_CALLS = 425, 437, 0x40000000
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET, _TYPE_BITS = 1, 5, 0xF
_O_ACCMODE, _O_TRUNC = 0o3, 0o1000

_Instruction = tuple[int, int, int, int]
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW: _Instruction = (_RETURN, 0, 0, 0x7FFF0000)
_DENY: _Instruction = (_RETURN, 0, 0, 0x00050000 | errno.EACCES)
# Programs take this as a sign to fall back on an older call.
_ABSENT: _Instruction = (_RETURN, 0, 0, 0x00050000 | errno.ENOSYS)


def _when(value: int, *then: _Instruction) -> list[_Instruction]:
    return [(_IF_EQUAL, 0, len(then), value), *then]


def _by_argument(
    call: int, position: int, bits: int, values: list[int], then: _Instruction, other: _Instruction
) -> list[_Instruction]:
    tests = [instruction for value in values for instruction in _when(value, then)]
    return _when(call, (_LOAD, 0, 0, 16 + 8 * position), (_AND, 0, 0, bits), *tests, other)


def program(*, network: bool, unix_sockets: bool, truncation: bool) -> bytes:
    """Classic BPF that allows these three things only where told to."""
    calls = _MACHINES.get(platform.machine()) if sys.maxsize > 2**32 else None
    if calls is None:
        raise Refusal.of("sandbox.no_filter")
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, calls.architecture), _ABSENT]
    code += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_CALLS), _ABSENT]
    # An io_uring makes sockets without a system call.
    for call in (_IO_URING_SETUP, *calls.keyring):
        code += _when(call, _ABSENT)
    families = [_NETLINK, *([_UNIX] if unix_sockets else []), *([_INET, _INET6] if network else [])]
    code += _by_argument(calls.socket, 0, 0xFFFFFFFF, families, _ALLOW, _DENY)
    if not unix_sockets:
        # One of a datagram pair can still send to any named socket.
        code += _by_argument(calls.socketpair, 1, _TYPE_BITS, [_STREAM, _SEQPACKET], _ALLOW, _DENY)
    if not truncation:
        code += _when(calls.truncate, _DENY) + _when(_OPENAT2, _ABSENT)
        without_writing = [_O_TRUNC, _O_TRUNC | _O_ACCMODE]
        for call, flags in calls.opens:
            code += _by_argument(call, flags, _O_TRUNC | _O_ACCMODE, without_writing, _DENY, _ALLOW)
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in (*code, _ALLOW))
