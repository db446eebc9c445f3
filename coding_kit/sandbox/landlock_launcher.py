"""Confine this process and become the command.

Usage: python -c SOURCE RULESET_FD,... SECCOMP_PROGRAM_HEX FOLDER COMMAND...

The server passes this file as text, since it may lie in a workspace that commands can write.
"""

import ctypes
import posix
import sys

assert sys.platform == "linux"

PR_SET_SECCOMP, SECCOMP_MODE_FILTER, PR_SET_NO_NEW_PRIVS = 22, 2, 38
LANDLOCK_RESTRICT_SELF, CAPABILITY_VERSION_3 = 446, 0x20080522
SIGPIPE, SIGXFSZ = 13, 25


class Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("program", ctypes.c_char_p))


def enter(rulesets: list[str], program: bytes, folder: str, command: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def call(name: str, *arguments: object) -> None:
        words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
        if libc[name](*words) == -1:
            raise OSError(ctypes.get_errno(), f"{name}: {posix.strerror(ctypes.get_errno())}")

    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    for ruleset in map(int, rulesets):
        call("syscall", LANDLOCK_RESTRICT_SELF, ruleset, 0)
        posix.close(ruleset)
    if program:
        # With no new privileges, not even root gets its capabilities back from an exec.
        call("capset", (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())
        seccomp = Filter(len(program) // 8, program)
        call("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(seccomp), 0, 0)
    # Python ignores these, and an exec would hand that on.
    for number in (SIGPIPE, SIGXFSZ):
        libc.signal(number, None)
    env = {name[8:]: value for name, value in posix.environ.items() if name[:8] == b"MCP_FOR_"}
    posix.chdir(folder)
    posix.execve(command[0], command, env)


if __name__ == "__main__":
    try:
        enter(sys.argv[1].split(","), bytes.fromhex(sys.argv[2]), sys.argv[3], sys.argv[4:])
    except OSError as error:
        print(f"sandbox: cannot start {sys.argv[4]}: {error.strerror}", file=sys.stderr)
        sys.exit(126)
