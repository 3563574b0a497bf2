"""How the commands find, open and check the operator's program."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

from adapters._shared.adapter import Evidence, InitContext, ProviderAdapter, ProviderPorts, Question
from adapters._shared.findings import Finding
from adapters.command.settings import CommandSettings


class CommandAdapter(CommandSettings, ProviderAdapter):
    has_inventory = True
    listing_keys = ("program",)
    expects_playbook = False

    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        return Evidence.EXPLICIT if context.is_given("provider.program") else Evidence.NONE

    @classmethod
    def questions(cls, context: InitContext) -> Iterator[Question]:
        flavors = "Flavors, such as small: {cpus: 2, ram_gib: 4, price: 1}, ..."
        yield Question("provider.program", None, "The path of your program, from the settings file's folder")
        yield Question("provider.flavors", None, flavors, brackets="{}")

    @asynccontextmanager
    async def open(self, state_dir: Path, playbook_dir: Path | None) -> AsyncIterator[ProviderPorts]:
        from adapters.command.provider import CommandProvider

        provider = CommandProvider(self, playbook_dir)
        yield ProviderPorts(provider, inventory=provider)

    async def diagnose(self, state_dir: Path, playbook_dir: Path | None) -> list[Finding]:
        from adapters.command.checks import diagnose

        return await diagnose(self, playbook_dir)
