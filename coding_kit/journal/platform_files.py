"""The parts of replacing a file that differ between operating systems."""

import errno
import functools
import os
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from coding_kit.base.stores import replace_file
from coding_kit.journal.changes import State
from coding_kit.workspace.disk import NOFOLLOW, READ_FLAGS

# A folder's descriptor and a name in it, as `Disk.parent` gives them.
Place = tuple[int | None, str]

# These vouch for the old bytes, so a write in place would drop or renew them too.
_NOT_CARRIED = ("security.capability", "security.ima", "security.evm")
# The call that never overwrites, with its flag: RENAME_EXCL, or RENAME_NOREPLACE.
_RENAME, _RENAME_FLAG = ("renameatx_np", 4) if sys.platform == "darwin" else ("renameat2", 1)
_MACOS_COPY_ACL_AND_XATTR = 1 | 4
_LINUX_FICLONE = 0x40049409
_MACOS_AT_FDCWD, _MACOS_CLONE_NO_OWNER_COPY = -2, 2
_MACOS_LOCKS = stat.UF_IMMUTABLE | stat.UF_APPEND | stat.SF_IMMUTABLE | stat.SF_APPEND
_WINDOWS_DELETE, _WINDOWS_SHARE_ALL, _WINDOWS_OPEN_EXISTING = 0x10000, 7, 3
_WINDOWS_SHARING_VIOLATION = 32


@functools.cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def read_attributes(descriptor: int) -> dict[str, str]:
    """An open file's extended attributes, which on Linux include its ACL."""
    attributes: dict[str, str] = {}
    if sys.platform == "linux":
        with suppress(OSError):
            for key in os.listxattr(descriptor):
                if key not in _NOT_CARRIED:
                    attributes[key] = os.getxattr(descriptor, key).hex()
    return attributes


def _write_attributes(descriptor: int, attributes: Mapping[str, str], replaced: Place) -> None:
    if sys.platform == "linux":
        # The folder's default ACL may have given the new file one that the old one lacked.
        with suppress(OSError):
            os.removexattr(descriptor, "system.posix_acl_access")
        for key, value in attributes.items():
            try:
                os.setxattr(descriptor, key, bytes.fromhex(value))
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    raise
    elif sys.platform == "darwin":
        with suppress(OSError):
            old = os.open(replaced[1], READ_FLAGS, dir_fd=replaced[0])
            _libc().fcopyfile(old, descriptor, None, _MACOS_COPY_ACL_AND_XATTR)
            os.close(old)


def copy_metadata(descriptor: int, state: State, replaced: Place) -> None:
    """Give a new file or folder the owner, attributes and mode of `state`, as far as allowed."""
    if sys.platform == "win32" or state.mode is None:
        return
    mode, status = state.mode, os.fstat(descriptor)
    if state.owner and tuple(state.owner) != (status.st_uid, status.st_gid):
        try:
            os.fchown(descriptor, *state.owner)
        except OSError:
            mode &= 0o1777
            with suppress(OSError):
                os.fchown(descriptor, -1, state.owner[1])
    _write_attributes(descriptor, state.attributes, replaced)
    try:
        os.fchmod(descriptor, mode)
    except OSError as error:
        # FAT and many network disks have one fixed mode for all files.
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise


def set_mode(place: Place, mode: int) -> None:
    """Of an entry that cannot be opened. A link is never followed."""
    try:
        os.chmod(place[1], mode, dir_fd=place[0], follow_symlinks=False)
    except (NotImplementedError, ValueError):
        # It is a link, or the system has no such call.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES)) from None


def creation_mode(state: State) -> int:
    """The mode to create it with: private at first, where `copy_metadata` gives the real one."""
    is_folder = state.kind == "folder"
    if state.mode is None:
        return 0o777 if is_folder else 0o666
    if sys.platform == "win32":
        # Only the read-only bit counts, except that 0o700 would cut a folder off its parent's ACL.
        return 0o777 if is_folder else state.mode
    return 0o700 if is_folder else 0o600


@contextmanager
def _despite_read_only(place: Place) -> Iterator[None]:
    """Windows neither removes nor replaces what is read-only; elsewhere the folder decides."""
    read_only = False
    if sys.platform == "win32":
        with suppress(FileNotFoundError):
            status = os.lstat(place[1])
            read_only = not (status.st_mode & stat.S_IWRITE or status.st_reparse_tag)
    if read_only:
        os.chmod(place[1], stat.S_IWRITE)
    try:
        yield
    except OSError:
        if read_only:
            os.chmod(place[1], stat.S_IREAD)
        raise


def remove(place: Place, *, folder: bool = False) -> None:
    with _despite_read_only(place):
        (os.rmdir if folder else os.unlink)(place[1], dir_fd=place[0])


def replace(source: Place, target: Place) -> None:
    with _despite_read_only(target):
        replace_file(source[1], target[1], src_dir_fd=source[0], dst_dir_fd=target[0])


def rename_to_free_name(source: Place, target: Place) -> None:
    """Rename, or raise FileExistsError; in one step where the system has such a call."""
    if source[0] is not None and (call := getattr(_libc(), _RENAME, None)):
        import ctypes

        old, new = os.fsencode(source[1]), os.fsencode(target[1])
        if call(source[0], old, target[0], new, _RENAME_FLAG) == 0:
            return
        code = ctypes.get_errno()
        if code not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EPERM):
            raise OSError(code, os.strerror(code))
    try:
        os.stat(target[1], dir_fd=target[0], follow_symlinks=False)
    except FileNotFoundError:
        os.rename(source[1], target[1], src_dir_fd=source[0], dst_dir_fd=target[0])
    else:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))


def clone(source: int, target: Path) -> bool:
    """Make `target` share the open file's blocks, if the disk can: APFS, Btrfs and XFS do."""
    if sys.platform == "darwin":
        # A clone of a file that is locked in Finder is locked too, and could never be removed.
        if os.fstat(source).st_flags & _MACOS_LOCKS:
            return False
        flags = _MACOS_CLONE_NO_OWNER_COPY
        return bool(_libc().fclonefileat(source, _MACOS_AT_FDCWD, os.fsencode(target), flags) == 0)
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError), open(target, "wb") as file:
            fcntl.ioctl(file.fileno(), _LINUX_FICLONE, source)
            return True
    return False


def is_locked(path: Path) -> bool:
    """Whether another process holds a lock on any part of the file, as a database does."""
    if sys.platform == "win32":
        import ctypes

        # A database opens its files so that no other program may delete them.
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateFileW.restype = ctypes.c_ssize_t
        handle = kernel.CreateFileW(
            str(path), _WINDOWS_DELETE, _WINDOWS_SHARE_ALL, None, _WINDOWS_OPEN_EXISTING, 0, None
        )
        if handle == -1:
            return ctypes.get_last_error() == _WINDOWS_SHARING_VIOLATION
        kernel.CloseHandle(ctypes.c_ssize_t(handle))
    else:
        import fcntl

        with suppress(OSError), open(os.open(path, os.O_RDWR | NOFOLLOW), "r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return error.errno in (errno.EAGAIN, errno.EACCES)
    return False


CAN_FLUSH_DISK = sys.platform == "linux"


def flush_disk(folder: int) -> None:
    """Flush all of the file system that holds the folder, in one call."""
    if _libc().syncfs(folder):
        raise OSError(errno.EIO, os.strerror(errno.EIO))
