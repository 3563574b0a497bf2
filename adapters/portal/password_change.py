"""Stores an operator's password, after trying it with a read, which does not replace it."""

import os
from contextlib import aclosing

from adapters.portal.client import FLAVORS, NEW_PASSWORD_LAG, PortalClient
from adapters.portal.password import RESET_REMEDY, PasswordFile, save_password, with_stored
from adapters.portal.settings import PortalSettings
from controller.model.errors import LockedOut, Misconfigured, PortError
from controller.model.units import format_duration

_CHECK_IT = f"Check what you pasted. A new password can take {format_duration(NEW_PASSWORD_LAG)} to work."


async def change_password(settings: PortalSettings, typed: str) -> PortError | None:
    """Store the password, and return why it is not proven, if it is not. The earlier ones then stay beside it.

    Raises `LockedOut`, and stores nothing, if the portal refuses it while a stored one may still work.
    """
    file, password = settings.password_file, typed.strip()
    if not password:
        raise Misconfigured("The password is empty.", RESET_REMEDY)
    before, is_first = with_stored(file), not os.path.lexists(file)  # noqa: ASYNC240
    try:
        async with aclosing(PortalClient(settings)) as portal:
            accepted = await portal.accepts(password)
            may_store = accepted or is_first or await _is_locked_out(portal)
    except PortError as error:
        save_password(file, password)
        return PortError(f"The password could not be tried. {error.detail}", "Try it later with `fleetkeeper doctor`.")
    if not may_store:
        raise LockedOut(f"The portal refuses this password, so the one in {file} stays.", _CHECK_IT)
    # A scaling call may have replaced the stored password since it was tried, and its successor must stay in front.
    if before[:1] != (password,):
        save_password(file, password)
    if not accepted:
        return LockedOut("The portal refuses this password, and no other that works is stored.", _CHECK_IT)
    PasswordFile(file, lock_timeout=0).keep_only(password, among=tuple(dict.fromkeys((password, *before))))
    return None


async def _is_locked_out(portal: PortalClient) -> bool:
    """Whether the portal surely refuses all that is stored. The read waits for a scaling call that is under way."""
    try:
        await portal.read(FLAVORS)
    except PortError as error:
        return isinstance(error, LockedOut)
    return False
