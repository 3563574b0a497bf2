"""What `doctor` checks of Slurm."""

import time
from collections.abc import Awaitable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from adapters._shared.findings import Finding, Grade
from adapters.slurm.assoc_mgr import QOS_COMMAND
from adapters.slurm.client import SlurmClient
from adapters.slurm.config import Release, SlurmConfig
from adapters.slurm.hostlist import expand
from adapters.slurm.node_records import NodeRecord
from adapters.slurm.nodes import is_placeholder
from adapters.slurm.placeholders import check_gpu_types, check_placeholders
from adapters.slurm.scheduler import Slurm
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.slow_facts import read_accounting
from adapters.slurm.spot_check import check_spot
from adapters.slurm.values import names
from controller.model.cloud import Flavor, Worker
from controller.model.cluster import Node
from controller.model.errors import PortError
from controller.model.units import DAY, counted

OLDEST, NEWEST = (22, 5), (26, 5)

_RISK = "The first worker of a flavor may be bought for a job that it cannot run; its real size counts from then on."


async def diagnose(
    settings: SlurmSettings,
    flavors: Sequence[Flavor] = (),
    workers: Collection[Worker] = (),
    features: Collection[str] = (),
) -> list[Finding]:
    """Runs the checks. `flavors` may be launched, and a new worker has `features`."""
    client, slurm = SlurmClient(settings), Slurm(settings)
    try:
        with client.deadline():
            config = await client.config()
    except PortError as error:
        return [_failed("slurm_connection", error)]
    # Slurm checks the rights before the name, so this tries the real command and changes nothing. The mark of a hold
    # takes the same rights.
    try_a_change = client.set_partition_state("no-such-partition-for-doctor", "UP")
    findings = [
        Finding("slurm_connection", Grade.OK, "slurmctld answers."),
        version(config),
        client_version(config),
        await _attempt("slurm_rights", try_a_change, "Nodes and partitions can be changed, and jobs held."),
        await _attempt("slurm_private_data", client.require_visibility(config), "PrivateData hides nothing we need."),
    ]
    if findings[-1].grade is Grade.FAILED:
        return findings
    try:
        view = await slurm.observe()
        nodes = list((await client.node_records(config)).values())
    except PortError as error:
        return [*findings, _failed("slurm_queue", error)]

    accounting, widest_so_far = await _accounting(slurm, config)
    widest = max(1, widest_so_far, *(sum(needs.nodes for needs in job.needs) for job in view.jobs))
    if not view.counts_scratch:
        flavors = [replace(flavor, size=flavor.size._replace(tmp_mib=0)) for flavor in flavors]
    placeholders = [node for node in nodes if is_placeholder(node.name, settings)]
    shown = f"{counted(len(view.jobs), 'job')} and {counted(len(view.nodes), 'node')}"
    ours = {name for worker in workers for name in (worker.name, *worker.aliases)}
    return [
        *findings,
        Finding("slurm_queue", Grade.OK, f"Slurm shows {shown}."),
        check_placeholders(placeholders, flavors, features, widest),
        check_gpu_types(placeholders, flavors),
        check_reserved(nodes, config.head_nodes, flavors),
        power_saving(config, [node for node in view.nodes if node.name in ours]),
        accounting,
        await _limits(client, config),
        *check_spot(config, flavors, placeholders, view.nodes, workers),
    ]


def version(config: SlurmConfig) -> Finding:
    running = config.controller
    if OLDEST <= running <= NEWEST:
        return Finding("slurm_version", Grade.OK, f"Slurm is {_name(running)}.")
    detail = f"Slurm is {_name(running)}, and fleetkeeper knows {_name(OLDEST)} to {_name(NEWEST)}."
    if running < OLDEST:
        return Finding("slurm_version", Grade.FAILED, detail, "Upgrade Slurm.")
    return Finding("slurm_version", Grade.WARNING, detail, "Compare `fleetkeeper plan` with the queue before a run.")


def client_version(config: SlurmConfig) -> Finding:
    if config.client == config.controller:
        return Finding("slurm_client_version", Grade.OK, "The client programs are of slurmctld's version.")
    detail = f"The client programs are {_name(config.client)}, but slurmctld is {_name(config.controller)}."
    remedy = f"Install those of {_name(config.controller)}. In a container, use an image that has them."
    return Finding("slurm_client_version", Grade.WARNING, detail, remedy)


def power_saving(config: SlurmConfig, workers: Sequence[Node]) -> Finding:
    check = "slurm_power_saving"
    if not config.get("SuspendProgram"):
        return Finding(check, Grade.OK, "Slurm's own power saving is off.")
    exempt_partitions, exempt_nodes = names(config.get("SuspendExcParts")), set[str]()
    # A list with counts, such as `w[1-9]:2`, exempts no node for certain.
    with suppress(ValueError):
        exempt_nodes.update(expand(config.get("SuspendExcNodes")))
    remedy = "List the workers' partitions in SuspendExcParts, or the workers in SuspendExcNodes."
    if exposed := [n.name for n in workers if n.name not in exempt_nodes and not n.queues & exempt_partitions]:
        # Without a general SuspendTime, only partitions that set their own are affected.
        grade = Grade.FAILED if config.get("SuspendTime")[:1].isdecimal() else Grade.WARNING
        return Finding(check, grade, f"Slurm's own power saving may switch off {', '.join(exposed[:5])}.", remedy)
    if not exempt_nodes and not exempt_partitions:
        return Finding(check, Grade.WARNING, "Slurm's own power saving is on, and exempts no node.", remedy)
    return Finding(check, Grade.OK, "Slurm's own power saving is on, but reaches none of the present workers.")


def check_reserved(nodes: Sequence[NodeRecord], head_nodes: Collection[str], flavors: Sequence[Flavor]) -> Finding:
    """Checks that the size assumed for each flavor allows for the cores and memory that Slurm reserves on nodes.

    While there is no worker, the placeholders show whether anything is reserved, and all nodes show how much. A
    reservation on the head node alone is for its own daemons, and says nothing about workers.
    """
    check = "slurm_reserved"
    like_workers = [node for node in nodes if node.name not in head_nodes and any(node.reserved)]
    if not like_workers:
        return Finding(check, Grade.OK, "Slurm reserves no memory or cores on workers.")
    for flavor in flavors:
        example = max(nodes, key=lambda node: _least_reserved_mib(node, flavor))
        if flavor.size.mem_mib > flavor.ram_mib - _least_reserved_mib(example, flavor):
            detail = (
                f"Slurm reserves {example.reserved.mem_mib} of {example.total.mem_mib} MiB on {example.name}, but jobs "
                f"are expected to get {flavor.size.mem_mib} of the {flavor.ram_mib} MiB of {flavor.name}. {_RISK}"
            )
            remedy = "Set policy.usable_memory so that it leaves out the nodes' MemSpecLimit."
            return Finding(check, Grade.WARNING, detail, remedy)
    if node := next((node for node in like_workers if node.reserved.cpus), None):
        detail = f"Slurm reserves {counted(node.reserved.cpus, 'CPU')} on {node.name}. {_RISK}"
        return Finding(check, Grade.WARNING, detail, "Accept that, or drop CoreSpecCount and CpuSpecList for workers.")
    return Finding(check, Grade.OK, "Slurm reserves memory on each node, and the flavors' sizes allow for that.")


def _least_reserved_mib(node: NodeRecord, flavor: Flavor) -> float:
    """Estimates a flavor's reserved memory: the node's amount, or the same share of it if the flavor is smaller."""
    return node.reserved.mem_mib * min(1, flavor.ram_mib / max(1, node.total.mem_mib))


async def _accounting(slurm: Slurm, config: SlurmConfig) -> tuple[Finding, int]:
    """Returns the finding on the accounting, and the most nodes that any job had in the last week."""
    check = "slurm_accounting"
    if not config.has_accounting:
        detail = "Slurm keeps no accounting, so run times are learnt only while fleetkeeper watches."
        return Finding(check, Grade.WARNING, detail, "Set up slurmdbd, or accept a slower start for forecasts."), 0
    try:
        jobs = await slurm.history(time.time() - 7 * DAY)
    except PortError as error:
        return Finding(check, Grade.WARNING, error.detail, "Check that slurmdbd runs."), 0
    widest = max((job.nodes for job in jobs), default=0)
    if "job_comment" not in config.get("AccountingStoreFlags"):
        detail = "The accounting keeps no comments, which is where Snakemake names its rules."
        return Finding(check, Grade.WARNING, detail, "Add AccountingStoreFlags=job_comment to slurm.conf."), widest
    return Finding(check, Grade.OK, f"The accounting holds {counted(len(jobs), 'job')} of the last week."), widest


async def _limits(client: SlurmClient, config: SlurmConfig) -> Finding:
    """Checks the reads that a poll does without if they fail, and what PrivateData leaves out of them."""
    check = "slurm_limits"
    risk = "Workers may be bought for jobs that cannot start."
    hidden = names(config.get("PrivateData").lower()) & {"reservations", "usage", "users", "accounts"}
    try:
        with client.deadline():
            if hidden and not await client.is_operator(config):
                detail = f"Slurm's PrivateData hides {' and '.join(sorted(hidden))}. {risk}"
                return Finding(check, Grade.WARNING, detail, "Run fleetkeeper as root, SlurmUser or an operator.")
            if not config.enforces_limits:
                return Finding(check, Grade.OK, "Slurm enforces no limits of users, accounts or QOS.")
            limits = await read_accounting(client, await client.read(*QOS_COMMAND))
    except PortError as error:
        return Finding(check, Grade.WARNING, f"{error.detail} {risk}", error.remedy or "Check that slurmdbd runs.")
    return Finding(check, Grade.OK, f"The limits of {counted(len(limits.associations), 'association')} can be read.")


async def _attempt(check: str, step: Awaitable[None], success: str) -> Finding:
    try:
        await step
    except PortError as error:
        return _failed(check, error)
    return Finding(check, Grade.OK, success)


def _failed(check: str, error: PortError) -> Finding:
    remedy = error.remedy or "See what `squeue` and `sinfo` say when run as this user, and check that slurmctld runs."
    return Finding(check, Grade.FAILED, error.detail, remedy)


def _name(release: Release) -> str:
    return f"{release[0]}.{release[1]:02}"
