"""The Scheduler port for Slurm. Every change reads the state first, because scontrol overwrites whatever it finds."""

import heapq
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal

import anyio

from adapters.slurm import accounting, jobs, node_records
from adapters.slurm.client import SlurmClient
from adapters.slurm.config import SlurmConfig
from adapters.slurm.hostlist import expand
from adapters.slurm.jobs import DetailsKey
from adapters.slurm.needs import JobDetails
from adapters.slurm.node_records import NodeRecord
from adapters.slurm.nodes import OUR_REASON, PARTITIONS_COMMAND, is_removable, may_be_worker, sinfo_command
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.table import Separators, format_option
from adapters.slurm.view import InconsistentRead, Outputs, ParsedView, parse, parsing
from controller.model.cluster import ClusterView, Drain, FinishedJob, Job, Node, NodeState
from controller.model.errors import Unavailable
from controller.model.units import MINUTE

DETAILS_PER_READ = 32

_CONFIG_LIFETIME = MINUTE
_PING_TIME = 8
# Slurm would read any other name as a list of nodes, or as all nodes.
_ONE_NODE = re.compile(r"(?!all$)\w[\w.-]*", re.ASCII | re.IGNORECASE)
_NODE_STAYS = "Invalid node name|nodes are busy"
# Slurm refuses a new node if the name is still there, or if the cluster has no room for dynamic nodes.
_NOT_CREATED = "rror creating"
# From this release on, slurmctld always survives the deletion of a node that backfill has planned a job for.
_CAN_DELETE_PLANNED = (23, 11)
_BACKFILL_RUNS = b"in the middle of backfilling"
_JOB_GONE = "Invalid job id|already (finished|complet)|pending execution|not running|presently disabled"


class Slurm:
    def __init__(self, settings: SlurmSettings, *, stopped_partitions: Literal["down", "inactive"] = "down") -> None:
        self._settings = settings
        self._closed_state = stopped_partitions.upper()
        self._client = SlurmClient(settings)
        self._cached_config: tuple[SlurmConfig, float] | None = None
        self._details: dict[DetailsKey, JobDetails] = {}

    async def observe(self) -> ClusterView:
        with self._client.deadline():
            try:
                return await self._read()
            except InconsistentRead:
                # The last job may have ended between two of the programs.
                self._cached_config = None
                return await self._read()

    async def history(self, since: float) -> Sequence[FinishedJob]:
        with self._client.deadline():
            if not (await self._config()).has_accounting:
                return ()
            separators = Separators.random()
            output = await self._client.read(*accounting.command(separators, seconds_back=time.time() - since))
        with parsing("sacct"):
            return [job for job in accounting.read_history(output, separators) if job.ended_at >= since]

    async def completed(self, jobs: Collection[str]) -> Collection[str]:
        """Asks slurmctld, which keeps an ended job for `MinJobAge`, so that no accounting is needed."""
        with self._client.deadline():
            output = await self._client.read("squeue", "--all", "--noheader", "--states=COMPLETED", "--format=%i")
        return set(output.decode(errors="replace").split()).intersection(jobs)

    async def drain(self, nodes: Collection[str]) -> None:
        with self._client.deadline():
            in_service = [node for node in await self._workers(nodes) if node.drain is None]
            await self._update(in_service, "State=DRAIN", f"Reason={OUR_REASON}")

    async def resume(self, nodes: Collection[str]) -> None:
        with self._client.deadline():
            ours = [node for node in await self._workers(nodes) if node.drain is Drain.OURS]
            await self._update(ours, "State=RESUME")
            await self._await_ping([node.name for node in ours if node.state is NodeState.UP])
            await self._trigger_scheduling(ours)

    async def admit(self, nodes: Collection[str]) -> None:
        with self._client.deadline():
            await self._trigger_scheduling(await self._workers(nodes))

    async def forget(self, nodes: Collection[str], *, keep_names: bool = False) -> None:
        """Deletes the nodes that can go safely. With `keep_names`, a FUTURE node takes the place of each."""
        with self._client.deadline():
            config = await self._config()
            if config.controller < _CAN_DELETE_PLANNED:
                await self._await_end_of_backfill()
            present, suspended = await self._client.node_records(config), await self._suspended()
            for name in sorted(set(nodes) - suspended):
                record = present.get(name)
                if not _ONE_NODE.fullmatch(name) or not may_be_worker(name, self._settings, config):
                    continue
                is_kept_already = keep_names and record is not None and "future" in record.flags
                if record and is_removable(record.flags) and not is_kept_already:
                    await self._client.change("scontrol", "delete", f"NodeName={name}", unless=_NODE_STAYS)
                if keep_names:
                    await self._create_future_node(name, record)
            await self._take_over_drains(set(nodes) - suspended)

    async def close_queues(self, queues: Collection[str]) -> None:
        with self._client.deadline():
            await self._set_partitions(queues, self._closed_state, if_in=("UP",))

    async def open_queues(self, queues: Collection[str]) -> None:
        with self._client.deadline():
            await self._set_partitions(queues, "UP", if_in=("DOWN", "INACTIVE"))

    async def evict(self, jobs: Collection[Job]) -> None:
        # The parts of a heterogeneous job can only go together.
        requeueable = {job.id.partition("+")[0]: job.requeueable for job in jobs if job.nodes}
        with self._client.deadline():
            for job_id in (job_id for job_id, again in requeueable.items() if again):
                # Without `Incomplete`, a job that has just ended would run a second time.
                await self._client.change("scontrol", "requeue", "Incomplete", job_id, unless=_JOB_GONE)
            # Skip the nodes of a multi-node job: one of them may be only slow, and have other jobs that are to stay.
            await self._set_down_if_dead({job.nodes[0] for job in jobs if len(job.nodes) == 1})
            for job_id in (job_id for job_id, again in requeueable.items() if not again):
                await self._client.change("scancel", job_id, unless=_JOB_GONE)

    async def _set_down_if_dead(self, nodes: Collection[str]) -> None:
        """Sets our drained, unresponsive nodes DOWN. Until then, their jobs stay COMPLETING and cannot run elsewhere.

        Jobs that were not requeued then end as NODE_FAIL, which workflow tools retry. Snakemake waits for ever for a
        job that someone else cancelled.
        """
        workers = await self._workers(nodes)
        dead = [node for node in workers if node.drain is Drain.OURS and node.state is NodeState.UNRESPONSIVE]
        await self._update(dead, "State=DOWN", f"Reason={OUR_REASON}")

    async def _take_over_drains(self, nodes: Collection[str]) -> None:
        """Puts our reason on others' drains of nodes that stay, so that the next worker of that name can serve."""
        staying = [node for node in await self._workers(nodes) if not (node.removable or node.busy)]
        drained_by_others = [node for node in staying if node.drain not in (None, Drain.OURS)]
        await self._update(drained_by_others, "State=DRAIN", f"Reason={OUR_REASON}")

    async def _config(self) -> SlurmConfig:
        if not self._cached_config or self._cached_config[1] < anyio.current_time():
            config = await self._client.config()
            await self._client.require_visibility(config)
            self._cached_config = config, anyio.current_time() + _CONFIG_LIFETIME
        return self._cached_config[0]

    async def _read(self) -> ClusterView:
        config, separators, read = await self._config(), Separators.random(), self._client.read
        squeue = ("squeue", "--all", "--noheader", "--noconvert")
        # Read the nodes first: a node that is drained by then cannot get a job that the list of jobs misses.
        nodes = await read(*sinfo_command(separators))
        queue = await read(*squeue, "--sort=i", format_option(jobs.columns(config.client), separators))
        lacks_exclusions = queue and config.client < jobs.HAS_EXCLUDED_COLUMN
        outputs = Outputs(
            config=config,
            separators=separators,
            nodes=nodes,
            jobs=queue,
            partitions=await read(*PARTITIONS_COMMAND),
            node_records=await read(*node_records.COMMAND),
            licences=await read("scontrol", "--oneliner", "show", "licenses") if queue else b"",
            exclusions=await read(*squeue, "--states=PENDING", "--format=%i %x") if lacks_exclusions else b"",
        )
        # Parsing shows which jobs squeue leaves ambiguous. New details of those call for a second parse.
        parsed = parse(outputs, self._settings, self._details)
        if await self._fetch_details(parsed):
            parsed = parse(outputs, self._settings, self._details)
        return parsed.view

    async def _fetch_details(self, parsed: ParsedView) -> bool:
        """Caches `scontrol show job` for some ambiguous jobs, and returns whether it fetched anything new.

        The largest jobs come first, since they may fit no flavor unless they can spread over several nodes.
        """
        self._details = {key: known for key, known in self._details.items() if key in parsed.ambiguous_jobs}
        known_before = len(self._details)
        missing = (key for key in parsed.ambiguous_jobs if key not in self._details)
        # A slow answer or a job that has just left must not cost the whole read.
        with anyio.move_on_after(self._settings.request_timeout / 10):
            for key in heapq.nlargest(DETAILS_PER_READ, missing, key=lambda key: parsed.ambiguous_jobs[key].size):
                with suppress(Unavailable), parsing("scontrol"):
                    shown = await self._client.read("scontrol", "--all", "--oneliner", "show", "job", key[0])
                    self._details[key] = JobDetails.parse(shown)
        return len(self._details) > known_before

    async def _workers(self, names: Collection[str]) -> list[Node]:
        config, present = await self._config(), await self._client.nodes()
        return [present[name] for name in names if name in present and may_be_worker(name, self._settings, config)]

    async def _suspended(self) -> set[str]:
        """Returns the nodes of suspended jobs, which Slurm reports as idle."""
        output = await self._client.read("squeue", "--all", "--noheader", "--states=SUSPENDED", "--format=%N")
        with parsing("squeue"):
            return {name for hosts in output.decode(errors="replace").split() for name in expand(hosts)}

    async def _await_end_of_backfill(self) -> None:
        """Waits for a backfill cycle to end. During one, no node shows the `planned` flag that forbids deleting it."""
        with anyio.move_on_after(self._settings.request_timeout / 10):
            while _BACKFILL_RUNS in await self._client.read("sdiag"):  # noqa: ASYNC110
                await anyio.sleep(0.2)
            return
        raise Unavailable("Slurm's backfill scheduler is in a long cycle, during which no node can be deleted safely.")

    async def _update(self, nodes: Sequence[Node], *changes: str) -> None:
        if nodes:
            names = ",".join(node.name for node in nodes)
            await self._client.change("scontrol", "update", f"NodeName={names}", *changes)

    async def _await_ping(self, names: Collection[str]) -> None:
        """Waits until Slurm has pinged resumed nodes. Until then they look unresponsive, and would be bought again."""
        with anyio.move_on_after(_PING_TIME):
            while any(node.state is NodeState.UNRESPONSIVE for node in await self._workers(names)):  # noqa: ASYNC110
                await anyio.sleep(0.2)

    async def _trigger_scheduling(self, nodes: Sequence[Node]) -> None:
        """Makes Slurm schedule now, not up to half a minute later: any update of a partition starts a pass."""
        await self._set_partitions({queue for node in nodes for queue in node.queues}, "UP", if_in=("UP",))

    async def _set_partitions(self, names: Collection[str], state: str, *, if_in: Collection[str]) -> None:
        for name, present in (await self._client.partitions()).items():
            if name in names and present in if_in:
                await self._client.set_partition_state(name, state)

    async def _create_future_node(self, name: str, former: NodeRecord | None) -> None:
        # A worker that registers under the name inherits this size, so use the former node's real one.
        size = [f"CPUs={former.size.cpus:.0f}", f"RealMemory={former.size.mem_mib}"] if former else []
        await self._client.change("scontrol", "create", f"NodeName={name}", *size, "State=FUTURE", unless=_NOT_CREATED)
