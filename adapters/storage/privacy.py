"""Keeps jobs, users and accounts out of what every user can read, while the scheduler hides them too."""

import stat
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from adapters._shared.files import give_to_owner
from adapters.storage.folder import PUBLIC
from controller.model.problems import Problem, Trouble

PUBLISHED_FILE = "published.json"
CLOSED = stat.S_ISVTX | PUBLIC & ~stat.S_IRWXO
"""The rights of a file that is closed to other users. The sticky bit tells that we closed it, and so may open it."""

_FILES = PUBLISHED_FILE, "ledger.sqlite*"
_FOLDERS = "logs", "samples"
_ABOUT_JOBS = {Trouble.STOP_WAITING, Trouble.STOP_STUCK, Trouble.JOBS_NOT_STARTING, Trouble.IDLE_COST, Trouble.BUG}
_QUOTE_THE_SCHEDULER = {"scheduler", "history"}


def is_closed(folder: Path) -> bool:
    with suppress(OSError):
        return bool((folder / PUBLISHED_FILE).stat().st_mode & stat.S_ISVTX)
    return False


def was_public(folder: Path) -> bool:
    """Whether an earlier controller left the files open. That holds until the scheduler has been read again."""
    return (folder / PUBLISHED_FILE).exists() and not is_closed(folder)


def close_to_others(folder: Path) -> None:
    for path in _naming_jobs(folder):
        with suppress(FileNotFoundError):
            if (mode := path.stat().st_mode) & stat.S_IRWXO:
                path.chmod(mode & ~stat.S_IRWXO | stat.S_ISVTX)


def open_to_others(folder: Path) -> None:
    """What an administrator or the umask has closed stays so."""
    for path in _naming_jobs(folder):
        with suppress(OSError):
            if (mode := path.stat().st_mode) & stat.S_ISVTX:
                path.chmod(mode & ~stat.S_ISVTX | stat.S_IROTH | stat.S_IXOTH * stat.S_ISDIR(mode))


def create_folders(folder: Path) -> None:
    """Create the folders that are yet to be written, so that they can be closed before they hold anything."""
    for name in _FOLDERS:
        with suppress(FileExistsError):
            (folder / name).mkdir()
            give_to_owner(folder / name, folder.stat())


def _naming_jobs(folder: Path) -> list[Path]:
    return [path for pattern in (*_FILES, *_FOLDERS) for path in folder.glob(pattern)]


def without_names(problem: Problem) -> Problem:
    """Return the problem in general words, if its own may name a job or a user."""
    if problem.trouble in _ABOUT_JOBS or problem.subject in _QUOTE_THE_SCHEDULER:
        return replace(problem, detail=problem.trouble.meaning, remedy="")
    return problem
