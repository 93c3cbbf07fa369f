"""The disk of the disk cache: a small tmpfs that only this process and its descendants see."""

import ctypes
import os
import shutil
from pathlib import Path

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_REC, _MS_PRIVATE = 0x4000, 0x40000
_MNT_DETACH = 2

_libc = ctypes.CDLL(None, use_errno=True)


class Disk:
    """Make it before any thread, since only then can a process enter a user namespace."""

    def __init__(self, path: Path, size_bytes: int) -> None:
        path.mkdir()
        self._path = path
        self.cache = path / "cache"
        # Why the disk cannot be filled. The cache is then in an ordinary folder.
        self.refusal = _refusal(path, size_bytes)
        if self.refusal is None:
            _mount(path, size_bytes)

    def reset(self, room_bytes: int | None) -> None:
        """Empties the cache, and fills the disk but for `room_bytes`."""
        shutil.rmtree(self.cache, ignore_errors=True)
        with open(self._path / "filler", "wb") as filler:
            if room_bytes is not None and self.refusal is None:
                filler.write(bytes(shutil.disk_usage(self._path).free - room_bytes))

    def close(self) -> None:
        if self.refusal is None:
            _libc.umount2(bytes(self._path), _MNT_DETACH)


def _refusal(path: Path, size_bytes: int) -> str | None:
    """A child tries it, since a failure halfway would leave this process without a user."""
    if (child := os.fork()) == 0:
        code = 255
        try:
            _mount(path, size_bytes)
            code = 0 if shutil.disk_usage(path).total < 2 * size_bytes else code
        except OSError as error:
            code = error.errno or code
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == 0:
        return None
    reason = os.strerror(code) if 0 < code < 255 else "it cannot be made small"
    return f"this machine refuses a private tmpfs: {reason}"


def _mount(path: Path, size_bytes: int) -> None:
    if _libc.unshare(_CLONE_NEWNS) != 0:
        user, group = os.geteuid(), os.getegid()
        _require(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _require(_libc.mount(b"none", b"/", None, _MS_REC | _MS_PRIVATE, None))
    _require(_libc.mount(b"none", bytes(path), b"tmpfs", 0, b"size=%d" % size_bytes))


def _require(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
