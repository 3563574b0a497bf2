"""How the commands find, open and check the portal."""

import os
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from adapters._shared.adapter import Evidence, InitContext, ProviderAdapter, ProviderPorts, Question
from adapters._shared.findings import Finding, Grade
from adapters.portal.settings import PortalSettings, cluster_id_of


class PortalAdapter(PortalSettings, ProviderAdapter):
    has_inventory = True
    listing_keys = ("cluster_id", "url")

    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        on_bibigrid = cluster_id_of(context.machine.host_name) or context.denbi_config is not None
        return Evidence.STRONG if on_bibigrid or context.is_given("provider.url") else Evidence.NONE

    @classmethod
    def questions(cls, context: InitContext) -> Iterator[Question]:
        machine, old, password_file = context.machine, context.denbi_config or {}, context.denbi_password_file
        yield Question("provider.url", old.get("portal_scaling_link"), "The address of the portal's autoscaling API")
        yield Question("provider.web_page", old.get("portal_webapp_link"))
        yield Question("provider.cluster_id", cluster_id_of(machine.host_name), "The cluster's id")
        # The file is shared and not copied, because every scaling call replaces the password.
        yield Question("provider.password_file", password_file and str(password_file))
        has_v1_playbook = os.path.lexists(machine.home / "playbook" / "vars" / "instances.yml")
        is_v1 = "scaling_script_url" not in old if old else has_v1_playbook
        yield Question("provider.version", "1.8.7" if is_v1 else None)
        yield Question("configurator.kind", "ansible")

    @asynccontextmanager
    async def open(self, state_dir: Path, playbook_dir: Path | None) -> AsyncIterator[ProviderPorts]:
        from adapters.portal.provider import Portal

        async with Portal(self, playbook_dir=playbook_dir) as portal:
            yield ProviderPorts(portal, inventory=portal)

    async def diagnose(self, state_dir: Path, playbook_dir: Path | None) -> list[Finding]:
        from adapters.portal.checks import diagnose

        return await diagnose(self, playbook_dir=playbook_dir)

    def diagnose_host_name(self, host_name: str) -> Finding:
        check = "container_cluster_id"
        if self.cluster_id:
            return super().diagnose_host_name(host_name)
        if found := cluster_id_of(host_name):
            return Finding(check, Grade.OK, f"The container has the head node's name, with the cluster id {found}.")
        detail = f"The cluster id would come from the container's host name, {host_name}, which holds none."
        remedy = "Set provider.cluster_id, or give the container the head node's name."
        return Finding(check, Grade.FAILED, detail, remedy)

    def persistent_files(self) -> Sequence[Path]:
        return [self.password_file]

    def placeholder_hosts(self) -> Collection[str]:
        from adapters.portal.listing import PLACEHOLDERS

        return PLACEHOLDERS

    def next_commands(self) -> Sequence[str]:
        return [] if self.password_file.exists() else ["password"]
