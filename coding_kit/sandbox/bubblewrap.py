"""The `full` level: namespaces of its own, and only an allowlist mounted."""

import json
import os
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from coding_kit.base.access import Level, outermost, within
from coding_kit.base.errors import Refusal
from coding_kit.processes.capture import capture
from coding_kit.processes.launchers import Launcher
from coding_kit.sandbox import landlock
from coding_kit.sandbox.policy import Policy, Prefix
from coding_kit.workspace.disk import Disk

_ISOLATION = """
    --unshare-user --unshare-pid --unshare-ipc --unshare-uts --die-with-parent --new-session
    --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp --dir /var/tmp
"""
# One message to the supervisor carries 250 descriptors, a command's streams among them.
MOST_GUARDED = 240


class Bubblewrap:
    name = "bubblewrap"
    level: Level = "full"

    def __init__(self, program: str) -> None:
        self._program = Launcher(program)

    def prefix(self, policy: Policy, resources: ExitStack) -> Prefix:
        if sys.platform != "linux":
            raise NotImplementedError
        # Not os.memfd_create, which conda's Pythons lack.
        with tempfile.TemporaryFile() as file:
            resources.callback(os.close, status := os.dup(file.fileno()))
        descriptors = [status]
        disks = {folder: Disk(Path(folder)) for folder in policy.folders}

        def bind(option: str, path: str) -> list[str]:
            disk = next((disks[top] for top in disks if within(path, top)), None)
            if disk is None or path in disks:
                return [option, path, path]
            # Another command may swap the path for a link to a secret; a descriptor cannot change.
            with disk.parent(Path(path)) as (folder, name):
                opened = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
                resources.callback(os.close, opened)
            if stat.S_ISLNK(os.fstat(opened).st_mode):
                return []
            if not self._binds_descriptors:
                return [option, path, path]
            if len(descriptors) > MOST_GUARDED:
                raise Refusal.of("sandbox.too_many_locks", most=MOST_GUARDED)
            descriptors.append(opened)
            return [f"{option}-fd", str(opened), path]

        argv = [self._program, *_ISOLATION.split(), *([] if policy.network else ["--unshare-net"])]
        argv += ["--json-status-fd", str(status), *self._mounts(policy, bind)]
        if policy.start_after is not None:
            argv += ["--block-fd", str(policy.start_after)]
            descriptors.append(policy.start_after)
        outer = landlock.socket_guard(policy) if policy.network else Prefix()
        return Prefix(
            [*outer.argv, *argv, "--chdir", policy.cwd, "--"],
            (*outer.pass_fds, *descriptors),
            # Its own failure is exit code 1 too, but then it reports no exit of the command.
            started=lambda: b'"exit-code"' in os.pread(status, 4096, 0),
            namespace=lambda: _network_namespace(os.pread(status, 4096, 0)),
        )

    def _mounts(self, policy: Policy, bind: Callable[[str, str], list[str]]) -> list[str]:
        # A folder that is a mount point cannot be renamed. With the workspace mounted over them
        # again, files still move in and out of such folders, as they could not across mounts.
        # The deepest come first, since each pin covers what is below it.
        pinned = list(filter(os.path.isdir, reversed(policy.pinned())))
        steps = [(path, bind("--ro-bind", path)) for path in policy.read]
        steps += [(path, bind("--bind", path)) for path in policy.write]
        for folder, is_writable in policy.folders.items():
            mount = ["--bind" if is_writable else "--ro-bind", folder, folder]
            pins = [word for path in pinned if within(path, folder) for word in ("--tmpfs", path)]
            steps.append((folder, [*mount, *pins, *mount] if pins else mount))
        steps += [(path, bind("--ro-bind", path)) for path in dict.fromkeys(policy.locked)]
        steps += [(path, ["--ro-bind", shown, path]) for path, shown in policy.replaced.items()]
        steps += [(path, ["--bind", own, path]) for path, own in policy.stand_ins.items()]
        if policy.overlaid and self._has_overlays:
            steps += [(p, ["--overlay-src", p, "--tmp-overlay", p]) for p in policy.overlaid]

        mounted = outermost((*policy.folders, *policy.read, *policy.write, *policy.stand_ins))
        sealed = []
        exposed = [path for path in policy.denied if policy.can_read(os.path.dirname(path))]
        for path in (*exposed, *outermost(policy.masked)):
            if path in policy.replaced:
                continue
            # Masking a missing path would leave a file behind.
            if os.path.isdir(path):
                steps.append((path, ["--tmpfs", path]))
                sealed += ["--remount-ro", path]
            elif os.path.exists(path):
                steps.append((path, ["--ro-bind", policy.blank, path]))
        steps += [
            (link, ["--symlink", target, link])
            for link, target in policy.links.items()
            if not within(link, *mounted)
        ]
        steps += [(path, ["--dir", path]) for path in policy.listed if not within(path, *mounted)]
        if policy.tmp:
            steps = _lasting_tmp(policy.tmp, [path for path, _ in steps]) + steps
        steps.sort(key=lambda step: step[0].count("/"))
        return [word for _, words in steps for word in words] + sealed

    @cached_property
    def _binds_descriptors(self) -> bool:
        return b"--ro-bind-fd" in (self._output("--help") or b"")

    @cached_property
    def _has_overlays(self) -> bool:
        """They need bubblewrap 0.11 and Linux 5.11."""
        trial = "--unshare-user --ro-bind / / --overlay-src /usr/bin --tmp-overlay /tmp"
        return self._output(*trial.split(), "/bin/sh", "-c", ":") is not None

    def _output(self, *arguments: str) -> bytes | None:
        result = capture([self._program, *arguments], cwd=Path("/"), env={}, seconds=30)
        return result.stdout if result and result.returncode == 0 else None


def _lasting_tmp(folder: str, mounts: list[str]) -> list[tuple[str, list[str]]]:
    """What else is mounted in /tmp must not be reached through a link that a command left there."""
    steps = [("/tmp", ["--bind", folder, "/tmp"])]
    for name in {path.split("/")[2] for path in mounts if path.startswith("/tmp/")}:
        with suppress(OSError):
            if os.path.islink(left := f"{folder}/{name}") or os.path.isdir(f"/tmp/{name}"):
                os.unlink(left)
        if (top := f"/tmp/{name}") not in mounts:
            steps.append((top, ["--tmpfs", top]))
    return steps


def _network_namespace(status: bytes) -> tuple[int, int] | None:
    line, is_whole, _ = status.partition(b"\n")
    if not is_whole:
        return None
    report = json.loads(line)
    # No namespace has the inode 0.
    return report["child-pid"], report.get("net-namespace", 0)
