"""How the commands find, open and check Ansible."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from adapters._shared.adapter import ConfiguratorAdapter, Evidence, InitContext, Question
from adapters._shared.findings import Finding
from adapters.ansible.settings import AnsibleSettings
from controller.ports import Configurator


class AnsibleAdapter(AnsibleSettings, ConfiguratorAdapter):
    @classmethod
    def detect(cls, context: InitContext) -> Evidence:
        return Evidence.EXPLICIT if context.is_given("configurator.playbook_dir") else Evidence.NONE

    @classmethod
    def questions(cls, context: InitContext) -> Iterator[Question]:
        found = context.machine.playbook_dir
        yield Question("configurator.playbook_dir", found and str(found), "The playbook's folder")

    def open(self) -> Configurator:
        from adapters.ansible.configurator import Ansible

        return Ansible(self)

    async def diagnose(self, placeholder_hosts: Collection[str]) -> list[Finding]:
        from adapters.ansible.checks import diagnose

        return await diagnose(self, placeholders=placeholder_hosts)

    def replaced_files(self) -> Sequence[Path]:
        return [self.playbook_dir / "ansible_hosts"]
