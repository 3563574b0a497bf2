"""Tells why the state folder cannot be written, without writing and for any user who may read it."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from adapters.storage.folder import JOURNAL_FILE, cannot_write
from controller.model.errors import CannotWrite


def obstacle_to_writing(folder: Path, user: int | None = None) -> CannotWrite | None:
    """Returns what is seen to keep `user`, or else the folder's owner, from writing the journal."""
    with suppress(OSError):
        about, disk = folder.stat(), os.statvfs(folder)
        user = about.st_uid if user is None else user
        if disk.f_flag & os.ST_RDONLY:
            return cannot_write(folder, os.strerror(errno.EROFS))
        blocks, files = (disk.f_bavail, disk.f_favail) if user else (disk.f_bfree, disk.f_ffree)
        # A file system without a limit states a total of 0.
        if (disk.f_blocks and not blocks) or (disk.f_files and not files):
            return cannot_write(folder, os.strerror(errno.ENOSPC))
        if not about.st_nlink:
            remedy = "Create it again, and restart the container or unit into which it is mounted."
            return CannotWrite(f"Cannot write {folder}: it was deleted.", remedy)
        for path in (folder, folder / JOURNAL_FILE):
            if _is_denied(path, user):
                return cannot_write(path, os.strerror(errno.EACCES))
    return None


def _is_denied(path: Path, user: int) -> bool:
    about = path.stat()
    if user == os.geteuid():
        return not os.access(path, os.W_OK, effective_ids=True)
    # Another user's groups are not known here, so any right that might be theirs counts.
    rights = stat.S_IWUSR if about.st_uid == user else stat.S_IWGRP | stat.S_IWOTH
    return user != 0 and not about.st_mode & rights


def mount_namespace() -> int | None:
    """Processes for which this is the same see the same mounts, so a folder is read-only for all or for none."""
    with suppress(OSError):
        return Path("/proc/self/ns/mnt").stat().st_ino
    return None
