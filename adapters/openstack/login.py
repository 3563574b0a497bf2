"""Has openstacksdk read `clouds.yaml` or the `OS_*` variables, and log in.

The libraries' errors may hold a line of that file or a reply that echoes a password, so none is quoted unless its
wording is known.
"""

import json
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import yaml

from adapters._shared.files import read_text
from adapters.openstack.errors import CREDENTIALS_REMEDY, RestApi, transport_error
from controller.model.errors import LockedOut, Misconfigured, PortError, Unavailable

if TYPE_CHECKING:
    from keystoneauth1.session import Session
    from openstack.config.cloud_region import CloudRegion

_LOGGERS = "openstack", "keystoneauth", "keystoneauth1", "urllib3"
_VERSION = re.compile(r"/v\d+(\.\d+)?(?=/|$)")
_NO_CLOUD = "defaults"
"""The entry that the library makes up if it finds none."""
_COMPARE = "Compare it with the file that the cloud's dashboard offers for an application credential."
_WHERE = "The file may be at OS_CLIENT_CONFIG_FILE, in the working folder, in ~/.config/openstack or /etc/openstack."


@dataclass(frozen=True)
class Endpoint:
    """All that a call to one API needs. Making that call takes no further login."""

    session: "Session"
    url: str
    headers: dict[str, str] = field(repr=False)
    project: str


class Login:
    """Its methods block, so call them in a thread."""

    def __init__(self, cloud: str | None, timeout: float) -> None:
        if not find_spec("openstack"):
            remedy = "Run: pip install 'fleetkeeper[openstack]'"
            raise Misconfigured("The provider is openstack, but openstacksdk is not installed.", remedy)
        for name in _LOGGERS:
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._cloud, self._timeout = cloud, timeout
        self._region: CloudRegion | None = None

    def forget(self) -> None:
        """Drop the token and the credentials, so that the next call reads corrected ones and logs in again."""
        self._region = None

    def endpoint(self, api: RestApi) -> Endpoint:
        """Logs in, unless the last token is still valid."""
        region = self._region = self._region or self._read_configuration()
        try:
            session = region.get_session()
            headers = session.get_auth_headers() or {}
            url, project = region.get_session_endpoint(api.service_type), session.get_project_id()
        except Exception as error:
            self.forget()
            raise _login_error(error) from None
        if not (url and project):
            # Without one of the other services, the token still serves for Nova.
            if api is RestApi.NOVA:
                self.forget()
            remedy = "Check the project, `region_name` and `interface` in clouds.yaml."
            raise Misconfigured(f"The cloud's catalog has no {api.service_type} service for this login.", remedy)
        return Endpoint(session, _with_version(url.rstrip("/"), api.version), headers, project)

    def _read_configuration(self) -> "CloudRegion":
        from openstack.config.loader import CONFIG_FILES, SECURE_FILES, OpenStackConfig

        try:
            clouds = _file_in_force("OS_CLIENT_CONFIG_FILE", CONFIG_FILES)
            secrets = _file_in_force("OS_CLIENT_SECURE_FILE", SECURE_FILES)
            config = OpenStackConfig(config_files=clouds, secure_files=secrets, app_name="fleetkeeper")
            entry = self._cloud or config.default_cloud
            if entry == _NO_CLOUD or (config.config_filename is None and entry != config.envvar_key):
                raise Misconfigured(
                    "No clouds.yaml that this user can read names a cloud, nor does OS_AUTH_URL.", _WHERE
                )
            if entry not in (entries := config.get_cloud_names()):
                lack = f"has no entry {entry}" if entry else "has several entries"
                remedy = f"Set provider.cloud to one of: {', '.join(sorted(entries))}."
                raise Misconfigured(f"{config.config_filename} {lack}.", remedy)
            region = config.get_one(entry, api_timeout=self._timeout)
            _require_certificates(region)
            return region
        except PortError:
            raise
        except Exception as error:
            raise Misconfigured(_flaw_of_configuration(error), _COMPARE) from None


def _file_in_force(variable: str, usual: Sequence[str]) -> list[str]:
    """Return the file that the variable names, or else the first of the usual ones, or none.

    The library passes over a broken file in silence. The next one may lead to another project, which would look as if
    all our servers were gone.
    """
    named = os.environ.get(variable)
    files = [named] if named else [file for file in usual if os.access(file, os.R_OK)][:1]
    for file in map(Path, files):
        try:
            (json.loads if file.suffix == ".json" else yaml.safe_load)(read_text(file, max_kib=1024))
        except OSError as error:
            raise Misconfigured(f"Cannot read {file}: {error.strerror}.", f"Check {variable}.") from None
        except (yaml.YAMLError, ValueError) as error:
            where = f" in line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
            raise Misconfigured(f"{file} is malformed{where}.", _COMPARE) from None
    return files


def _require_certificates(region: "CloudRegion") -> None:
    """Without its file, a call would fail only when it is made, and look like an outage."""
    for key in "cacert", "cert", "key":
        if (file := region.config.get(key)) and not os.access(Path(file).expanduser(), os.R_OK):
            raise Misconfigured(
                f"Cannot read the file of `{key}` in the cloud's entry.", "Check its path and its rights."
            )


def _with_version(url: str, version: str) -> str:
    """A catalog gives some services with a version, which may be followed by the project, and some without."""
    parts = urlsplit(url)
    path, found = _VERSION.subn(f"/{version}", parts.path, count=1)
    return parts._replace(path=path if found else f"{path}/{version}").geturl()


def _flaw_of_configuration(error: Exception) -> str:
    from keystoneauth1 import exceptions

    match error:
        case exceptions.MissingRequiredOptions():
            return f"The cloud's entry lacks {', '.join(option.dest for option in error.options)}."
        case exceptions.NoMatchingPlugin():
            return "The cloud's entry has an unknown auth_type."
    return f"The cloud's entry in clouds.yaml or the OS_* variables cannot be used ({type(error).__name__})."


def _login_error(error: Exception) -> PortError:
    from keystoneauth1 import exceptions

    match error:
        case exceptions.HttpError(http_status=401 | 403 | 404):
            # Keystone answers 404 for an application credential that has been deleted.
            detail = f"Keystone refuses the login with HTTP {error.http_status}."
            return LockedOut(
                f"{detail} The credential may be wrong, expired or deleted, or auth_url wrong.", CREDENTIALS_REMEDY
            )
        case exceptions.HttpError(http_status=400):
            remedy = "Check `auth` and `auth_type` in clouds.yaml, and put quotes around a password of digits."
            return Misconfigured("Keystone finds the login malformed.", remedy)
        case exceptions.HttpError():
            return Unavailable(f"Keystone answered the login with HTTP {error.http_status}.")
    return transport_error("Keystone", error, Unavailable)
