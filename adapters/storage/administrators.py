"""Who administers a state folder: root, its owner, and whoever may use its journal. All others are ordinary users."""

import os
import stat
from collections.abc import Collection
from pathlib import Path

from adapters.storage.folder import JOURNAL_FILE


def is_administrator(folder: Path, uid: int, groups: Collection[int]) -> bool:
    """A folder that is not there yet will be this user's own. One that cannot be entered is another's."""
    try:
        if uid == 0 or (about := folder.stat()).st_uid == uid:
            return True
    except OSError as error:
        return not isinstance(error, PermissionError)
    try:
        journal = (folder / JOURNAL_FILE).stat()
    except OSError:
        return bool(about.st_mode & (stat.S_IWGRP if about.st_gid in groups else stat.S_IWOTH))
    return journal.st_uid == uid or bool(journal.st_mode & (stat.S_IRGRP if journal.st_gid in groups else stat.S_IROTH))


def may_administer(folder: Path) -> bool:
    """Whether this process is an administrator's."""
    return is_administrator(folder, os.geteuid(), {os.getegid(), *os.getgroups()})
