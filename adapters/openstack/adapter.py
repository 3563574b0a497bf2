"""How the commands find, open and check OpenStack."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from adapters._shared.adapter import Evidence, InitContext, ProviderAdapter, ProviderPorts, Question
from adapters._shared.findings import Finding
from adapters.openstack.settings import OpenStackSettings

_USUAL_FILE = ".config/openstack/clouds.yaml"


class OpenStackAdapter(OpenStackSettings, ProviderAdapter):
    has_inventory = True
    listing_keys = ("cluster_id", "cloud")
    expects_playbook = False

    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        if context.is_given("provider.cloud") or context.is_given("provider.image"):
            return Evidence.EXPLICIT
        if _variables_name_a_cloud():
            return Evidence.STRONG
        has_file = "OS_CLIENT_CONFIG_FILE" in os.environ or os.path.lexists(context.machine.home / _USUAL_FILE)
        return Evidence.WEAK if has_file else Evidence.NONE

    @classmethod
    def questions(cls, context: InitContext) -> Iterator[Question]:
        prompt = "" if _variables_name_a_cloud() else "The entry of clouds.yaml, if it has several"
        yield Question("provider.cloud", os.environ.get("OS_CLOUD"), prompt, optional=True)
        yield Question("provider.cluster_id", None, "A name for this cluster, to tag its servers with")
        yield Question("provider.image", None, "The workers' image")
        yield Question("provider.network", None, "The workers' network")
        yield Question("provider.key_name", None, "A key pair for SSH to the workers, if any", optional=True)
        yield Question("provider.security_groups", None, "Security groups, if any", optional=True, brackets="[]")
        yield Question("provider.user_data_file", None, "The user data that joins a worker, if any", optional=True)
        by_playbook = context.machine.playbook_dir and not context.answers.get("provider.user_data_file")
        yield Question("configurator.kind", "ansible" if by_playbook else None)

    @asynccontextmanager
    async def open(self, state_dir: Path, playbook_dir: Path | None) -> AsyncIterator[ProviderPorts]:
        from adapters.openstack.provider import OpenStack

        with closing(OpenStack(self, playbook_dir)) as openstack:
            yield ProviderPorts(openstack, inventory=openstack)

    async def diagnose(self, state_dir: Path, playbook_dir: Path | None) -> list[Finding]:
        from adapters.openstack.checks import diagnose

        return await diagnose(self, playbook_dir)


def _variables_name_a_cloud() -> bool:
    return bool(os.environ.get("OS_CLOUD") or os.environ.get("OS_AUTH_URL"))
