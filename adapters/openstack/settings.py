"""The settings of `provider.kind: openstack`."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from adapters._shared.paths import SettingsPath
from controller.model.section import Section, like
from controller.model.units import MINUTE, Interval

_Name = Annotated[str, Field(min_length=1, max_length=255)]
# With its prefix, the id has to fit the 60 characters of a tag.
_ClusterId = Annotated[
    str, like(r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}", "a letter or digit, then up to 39 of those, dots, `-` or `_`")
]


class OpenStackSettings(Section):
    kind: Literal["openstack"] = "openstack"
    """Servers in an OpenStack project."""
    cloud: _Name | None = None
    """An entry of `clouds.yaml`. Unset: the `OS_*` variables."""
    cluster_id: _ClusterId
    """Every server with the tag `fleetkeeper:cluster=` and this id is ours, and no other."""
    image: _Name
    """The name or id of the workers' image."""
    network: _Name
    """The name or id of the workers' network."""
    key_name: _Name | None = None
    """A key pair of the user who logs in."""
    security_groups: tuple[_Name, ...] = ()
    """Names or ids. Empty: the project's group `default`."""
    user_data_file: SettingsPath | None = None
    """Given to each new server, with `${name}`, `${cpus}`, `${memory_mib}`, `${gpus}` and `${flavor}` filled in."""
    boot_volume_gib: PositiveInt | None = None
    """Boot from a volume of this size, which is deleted with its server. Unset: from the flavor's disk."""
    flavor_gpus: Mapping[str, NonNegativeInt] = Field(default_factory=dict)
    """The GPUs of flavors, by name or pattern, in place of what their extra specs suggest."""
    poll_interval: Interval = 10
    """How often the servers and the quota are read."""
    request_timeout: Interval = MINUTE
    """The longest that one call with its login, or one whole listing, may take. A launch may take twice as long."""
