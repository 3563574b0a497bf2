"""The table of adapters: for each section of the settings, its kinds and their classes. The first is the default.

The classes are named as text, so that `--help` can list the kinds without importing any adapter.
"""

KINDS = {
    "scheduler": {
        "slurm": "adapters.slurm.adapter:SlurmAdapter",
        "swarm": "adapters.swarm.adapter:SwarmAdapter",
        "dq": "adapters.dq.adapter:DqAdapter",
    },
    "provider": {
        "portal": "adapters.portal.adapter:PortalAdapter",
        "ec2": "adapters.ec2.adapter:Ec2Adapter",
        "command": "adapters.command.adapter:CommandAdapter",
        "openstack": "adapters.openstack.adapter:OpenStackAdapter",
        "none": "adapters.none.adapter:NoProviderAdapter",
    },
    "configurator": {
        "ansible": "adapters.ansible.adapter:AnsibleAdapter",
        "none": "adapters.none.adapter:NoConfiguratorAdapter",
    },
}


def kinds_in_words(section: str) -> str:
    *others, last = KINDS[section]
    return f"{', '.join(others)} or {last}"
