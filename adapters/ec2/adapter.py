"""How the commands find, open and check EC2."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

from adapters._shared.adapter import Evidence, InitContext, ProviderAdapter, ProviderPorts, Question
from adapters._shared.findings import Finding
from adapters.ec2.settings import Ec2Settings


class Ec2Adapter(Ec2Settings, ProviderAdapter):
    currency = "USD"
    has_inventory = True
    listing_keys = ("cluster_id", "region", "profile", "endpoint_url")

    @property
    def has_own_spot_prices(self) -> bool:
        return self.market == "auto"

    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        if context.is_given("provider.launch_template"):
            return Evidence.EXPLICIT
        return Evidence.WEAK if context.machine.on_ec2 else Evidence.NONE

    @classmethod
    def questions(cls, context: InitContext) -> Iterator[Question]:
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        yield Question("provider.cluster_id", None, "A name for this cluster, to tag its instances with")
        yield Question("provider.region", region, "The region, such as eu-central-1")
        yield Question("provider.launch_template", None, "The name of the workers' launch template")
        types = "Types, each with a price unless AWS's is to be read, such as m6i.large, c6i.xlarge: 0.2"
        yield Question("provider.instance_types", None, types, brackets="{}")
        yield Question("provider.subnets", None, "Subnets, if not the template's", optional=True, brackets="[]")
        yield Question("configurator.kind", "ansible" if context.machine.playbook_dir else None)

    @asynccontextmanager
    async def open(self, state_dir: Path, playbook_dir: Path | None) -> AsyncIterator[ProviderPorts]:
        from adapters.ec2.provider import Ec2

        async with Ec2(self, playbook_dir=playbook_dir, state_dir=state_dir) as ec2:
            yield ProviderPorts(ec2, inventory=ec2, warm_pool=ec2.warm_pool, spot_market=ec2.spot_market)

    async def diagnose(self, state_dir: Path, playbook_dir: Path | None) -> list[Finding]:
        from adapters.ec2.checks import diagnose

        return await diagnose(self, playbook_dir=playbook_dir)
