"""The memory that jobs can expect on a virtual machine, until the controller learns the true size from its node."""

_USABLE_SHARE = 0.92
"""The share of RAM that the hypervisor and kernel leave."""


def usable_mib(ram_mib: int) -> int:
    return int(ram_mib * _USABLE_SHARE)
