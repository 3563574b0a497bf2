"""Who has typed a command, and so what its answer may hold."""

import os
import pwd
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from adapters._shared.errors import Failure, UsageError
from adapters._shared.variables import PREFIX
from adapters.cli.help import Command
from adapters.service.query_client import USERS_COMMANDS
from adapters.settings.document import Document
from adapters.settings.source import find_settings_file, find_state_dir, is_denied, state_dir_in
from adapters.storage.administrators import may_administer
from controller.model.errors import PortError

_ASK_THE_ADMINISTRATOR = "Your administrator can look into it."
_OWN_INSTALLATION = {"init", "migrate", "demo", "simulate", "modes", "report"}
"""Any user may run these on files of their own, so their remedies are the user's."""


class Installation(NamedTuple):
    """What this process can find of an installation."""

    folder: Path
    is_administrator: bool
    has_settings: bool
    """Whether this process can read a settings file, or has variables in its place."""


def find_installation(config: Path | None) -> Installation:
    """Whoever cannot read the settings looks in the usual state folder, or in the one that the environment names."""
    file = find_settings_file(config)
    denied = file is not None and is_denied(file)
    try:
        folder = state_dir_in(Document()) if denied else find_state_dir(file)
    except UsageError:
        # A mistake in another's settings is not for this user to mend.
        folder, denied = state_dir_in(Document()), True
        if not (file and file.exists()) or os.access(file, os.W_OK, effective_ids=True) or may_administer(folder):
            raise
    has_settings = not denied if file else any(name.startswith(PREFIX) and "__" in name for name in os.environ)
    # Settings that are closed to this user are another's, and may name a folder elsewhere.
    is_administrator = may_administer(folder) and not (denied and not os.path.lexists(folder))
    return Installation(folder, is_administrator, has_settings)


class CallersCommand(Command):
    """A command that gives an ordinary user no remedy that is meant for an administrator."""

    def invoke(self, ctx: Any) -> Any:
        if ctx.obj is not None and ctx.params.get("config"):
            raise UsageError("The controller answers with its own settings, and takes no --config.")
        try:
            return super().invoke(ctx)
        except* (Failure, PortError) as errors:
            for error in _leaves(errors):
                error.remedy = self._remedy_for_caller(error, ctx) or error.remedy
            raise

    def _remedy_for_caller(self, error: Failure | PortError, context: Any) -> str:
        if self.name in _OWN_INSTALLATION or (self.name in USERS_COMMANDS and isinstance(error, Failure)):
            return ""
        if context.obj is not None:
            return "" if context.obj.is_for_administrator else _ASK_THE_ADMINISTRATOR
        refusal = refusal_to_others(context.params.get("config"))
        return refusal and (_ASK_THE_ADMINISTRATOR if self.name in USERS_COMMANDS else refusal)


def refusal_to_others(config: Path | None) -> str:
    """Return who the administrators are, unless this process is one, or its settings leave that open."""
    try:
        folder, is_administrator, _ = find_installation(config)
    except Failure:
        return ""
    if is_administrator:
        return ""
    owner = ""
    with suppress(OSError, KeyError):
        owner = f" ({pwd.getpwuid(folder.stat().st_uid).pw_name})"
    return f"This is for root and the owner of {folder}{owner}. Other users have {', '.join(USERS_COMMANDS)}."


def _leaves(error: BaseException) -> Iterator[Failure | PortError]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    elif isinstance(error, Failure | PortError):
        yield error
