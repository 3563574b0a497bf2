"""HTTP requests to the portal, whose password changes with every scaling call."""

import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import anyio
import httpx

from adapters._shared.http import http_client
from adapters.portal.password import RESET_REMEDY, PasswordFile, Passwords
from adapters.portal.replies import MAX_DEPTH, MAX_MIB, Reply, parse_body, parse_retry_after, safe_quote
from adapters.portal.settings import PortalSettings, ScriptVersion, cluster_id_of
from controller.model.errors import LockedOut, Misconfigured, OutcomeUnknown, PortError, Unavailable
from controller.model.units import format_duration

LISTING, FLAVORS, SCALE_UP, SCALE_DOWN = "scale-data", "usable_flavors", "scale-up", "scale-down/specific"
_NEVER_SENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError
# How long some of the portal's servers may still know only the old password.
NEW_PASSWORD_LAG = 300


@cache
def _ssl_context() -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        detail = f"Cannot load the trusted certificates: {error.strerror}."
        raise Misconfigured(detail, "Mend or unset SSL_CERT_FILE.") from None


class PortalClient:
    def __init__(self, settings: PortalSettings) -> None:
        cluster_id = settings.cluster_id or cluster_id_of(socket.gethostname())
        if not cluster_id:
            detail = f"The host name {socket.gethostname()} is not of the form bibigrid-master-<id>."
            raise Misconfigured(detail, "Set provider.cluster_id.")
        self._settings = settings
        self._password = PasswordFile(settings.password_file, lock_timeout=settings.scaling_timeout)
        self._maybe_replaced = ""
        """The password sent with the last scaling call whose outcome is unknown. That call may have replaced it."""
        self._issued, self._issued_until = "", 0.0
        """The password from the last scaling call that succeeded, and until when a refusal of it may only be a lag."""
        self._http = http_client(
            base_url=f"{settings.url}/{cluster_id}/",
            verify=_ssl_context(),
            # Shorter than our deadlines, so that a call which never connected is known to have changed nothing.
            timeout=httpx.Timeout(None, connect=min(settings.request_timeout, settings.scaling_timeout) / 2),
            # No keep-alive: on a connection that the portal has just closed, a scaling call's outcome would be unknown.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def read(self, route: str) -> Any:
        return await self._read(route, {}, self._settings.autoscaling_py)

    async def accepts(self, password: str) -> bool:
        """Try a password with a read, which changes neither it nor the file."""
        return await self._proven_among((password,)) is not None

    async def read_as_scaling_py(self) -> Any:
        """Read the listing with its inventory, as de.NBI's manual `scaling.py` does. The call changes nothing."""
        version = self._settings.scaling_py
        fields = {"scaling": "scaling_up", "scaling_type": "manualscaling", "version": version.number}
        return await self._read(LISTING, fields, version)

    async def _read(self, route: str, fields: Mapping[str, object], version: ScriptVersion) -> Any:
        with self._read_deadline():
            passwords = self._password.read()
            while not (reply := await self._first_accepted(route, passwords, fields)):
                # A scaling call, ours or another process's, may have replaced the password that we sent.
                await self._password.wait_for_rotation()
                refused, passwords = passwords, self._password.read()
                if set(passwords) <= set(refused):
                    raise self._locked_out(refused)
        if not reply.ok:
            raise reply.failure(version, scaling=False, secrets=passwords)
        if reply.content is None:
            raise Unavailable(f"The portal's {route} is not JSON of at most {MAX_MIB} MiB and {MAX_DEPTH} levels.")
        refused = passwords[: passwords.index(reply.sent_password)]
        may_lag = self._issued in refused and anyio.current_time() < self._issued_until
        if reply.proves_password and not may_lag:
            self._password.keep_only(reply.sent_password, among=passwords)
        return reply.content

    async def scale(self, route: str, fields: Mapping[str, object]) -> None:
        async with self._password.rotation() as (passwords, save_new):
            password = await self._valid_among(passwords)
            with anyio.CancelScope(shield=True), self._noting_doubt(password):
                reply = await self._scaling_call(route, password, fields)
                if reply.new_password:
                    save_new(reply.new_password, password)
                if reply.ok:
                    self._issued, self._issued_until = reply.new_password, anyio.current_time() + NEW_PASSWORD_LAG
        if reply.new_password:
            # The read proves one of the two. If it fails, a later one does.
            with suppress(PortError):
                await self.read(FLAVORS)
        with self._noting_doubt(password):
            self._raise_unless_scaled(reply)

    async def _first_accepted(self, route: str, passwords: Passwords, fields: Mapping[str, object]) -> Reply | None:
        """Return the first reply that does not refuse its password.

        The newest password goes first, since an old one may still work for a while after it was replaced.
        """
        for password in passwords:
            if not (reply := await self._post(route, password, fields)).refuses_password(self._settings.generation):
                return reply
        return None

    async def _valid_among(self, passwords: Passwords) -> str:
        """Return the password for a scaling call. None begins while it is in doubt, so doubts cannot pile up."""
        if len(passwords) == 1:
            return passwords[0]
        if not (proven := await self._proven_among(passwords)):
            raise self._locked_out(passwords)
        return proven

    async def _proven_among(self, passwords: Passwords) -> str | None:
        """Return the first password that a read proves, or None if the portal refuses them all."""
        with self._read_deadline():
            reply = await self._first_accepted(FLAVORS, passwords, {})
        if not reply:
            return None
        if not reply.ok:
            raise reply.failure(self._settings.autoscaling_py, scaling=False, secrets=passwords)
        if not reply.proves_password:
            raise Unavailable(f"The portal's {FLAVORS} is not a list of flavors.")
        return reply.sent_password

    @contextmanager
    def _read_deadline(self) -> Iterator[None]:
        with anyio.move_on_after(self._settings.request_timeout) as timer:
            yield
        if timer.cancelled_caught:
            raise Unavailable(f"The portal gave no answer within {format_duration(self._settings.request_timeout)}.")

    @contextmanager
    def _noting_doubt(self, password: str) -> Iterator[None]:
        try:
            yield
        except OutcomeUnknown:
            self._maybe_replaced = password
            raise

    async def _scaling_call(self, route: str, password: str, fields: Mapping[str, object]) -> Reply:
        with anyio.move_on_after(self._settings.scaling_timeout):
            return await self._post(route, password, fields, on_disconnect=OutcomeUnknown)
        waited = format_duration(self._settings.scaling_timeout)
        raise OutcomeUnknown(f"The portal did not answer a scaling call within {waited}.")

    def _raise_unless_scaled(self, reply: Reply) -> None:
        if reply.refuses_password(self._settings.generation):
            raise self._locked_out((reply.sent_password,))
        if not reply.ok:
            raise reply.failure(self._settings.autoscaling_py, scaling=True)
        if not reply.new_password:
            raise OutcomeUnknown("The portal answered a scaling call without a new password.")

    async def _post(
        self, route: str, password: str, fields: Mapping[str, object], on_disconnect: type[PortError] = Unavailable
    ) -> Reply:
        scaling_type = {"scaling_type": "autoscaling"} if self._settings.generation == 2 else {}
        request = {"password": password, "version": self._settings.version, **scaling_type, **fields}
        body = bytearray()
        try:
            async with self._http.stream("POST", f"{route}/", json=request) as response:
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_MIB << 20:
                        body.clear()
                        break
        except _NEVER_SENT as error:
            raise Unavailable(f"Cannot reach the portal at {self._settings.url}{safe_quote(str(error), [])}.") from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise on_disconnect(f"The connection to the portal broke off ({type(error).__name__}).") from None
        except UnicodeEncodeError:
            raise Misconfigured(f"The password in {self._settings.password_file} is not text.", RESET_REMEDY) from None
        retry_after = parse_retry_after(response.headers.get("Retry-After", ""))
        return Reply(response.status_code, parse_body(bytes(body)), retry_after, password)

    def _locked_out(self, passwords: Passwords) -> LockedOut:
        cause = "The usual cause is that someone scaled the cluster in the portal's web page, which replaces it."
        if self._maybe_replaced in passwords:
            cause = "The reply to our last scaling call, which held the new one, never arrived."
        link = f" The page is {self._settings.web_page}" if self._settings.web_page else ""
        detail = f"The portal refuses the password in {self._settings.password_file}. {cause}"
        return LockedOut(detail, RESET_REMEDY + link)
