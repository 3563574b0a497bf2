"""Slurm as Scheduler and NodeWeights. Every change reads the state first: scontrol overwrites whatever it finds."""

import heapq
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import anyio

from adapters._shared.bulk import for_each, in_turn
from adapters._shared.threads import in_thread
from adapters.slurm import accounting, jobs, node_records, partitions
from adapters.slurm.arrays import QueueReader
from adapters.slurm.assoc_mgr import Accounting
from adapters.slurm.client import SlurmClient
from adapters.slurm.eviction import Eviction
from adapters.slurm.jobs import DetailsKey
from adapters.slurm.limits import Owner
from adapters.slurm.needs import JobDetails
from adapters.slurm.nodes import OUR_REASON, may_be_worker, node_list, sinfo_command
from adapters.slurm.removal import NodeRemoval
from adapters.slurm.settings import SlurmSettings
from adapters.slurm.slow_facts import SlowFacts
from adapters.slurm.table import Separators
from adapters.slurm.view import InconsistentRead, Outputs, ParsedView, parse, parsing
from controller.model.cluster import ClusterView, Drain, FinishedJob, Job, Node, NodeState
from controller.model.errors import Unavailable

DETAILS_PER_READ = 32

_PING_TIME = 8


class Slurm:
    def __init__(self, settings: SlurmSettings, *, stopped_partitions: Literal["down", "inactive"] = "down") -> None:
        self._settings = settings
        self._closed_state = stopped_partitions.upper()
        self._client = SlurmClient(settings)
        self._facts = SlowFacts(self._client, patience=settings.request_timeout / 10)
        self._unknown_owners: set[Owner] = set()
        self._had_threads = False
        self._details: dict[DetailsKey, JobDetails] = {}

    async def observe(self) -> ClusterView:
        with self._client.deadline():
            try:
                return await self._read()
            except InconsistentRead:
                # The last job may have ended between two of the programs.
                self._facts.forget()
                return await self._read()

    async def history(self, since: float) -> Sequence[FinishedJob]:
        with self._client.deadline():
            if not (await self._facts.config()).has_accounting:
                return ()
            separators = Separators.random()
            output = await self._client.read(*accounting.command(separators, seconds_back=time.time() - since))
        with parsing("sacct"):
            ended = await in_thread(lambda: list(accounting.read_history(output, separators)))
        return [job for job in ended if job.ended_at >= since]

    async def completed(self, jobs: Collection[str]) -> Collection[str]:
        """Asks slurmctld, which keeps an ended job for `MinJobAge`, so that no accounting is needed."""
        with self._client.deadline():
            output = await self._client.read("squeue", "--all", "--noheader", "--states=COMPLETED", "--format=%i")
        return set(output.decode(errors="replace").split()).intersection(jobs)

    async def drain(self, nodes: Collection[str]) -> None:
        with self._client.deadline():
            await self._update(nodes, lambda node: node.drain is None, "State=DRAIN", f"Reason={OUR_REASON}")

    async def resume(self, nodes: Collection[str]) -> None:
        with self._client.deadline():
            ours = [node for node in await self._workers(nodes) if node.drain is Drain.OURS]
            await self._update(nodes, lambda node: node.drain is Drain.OURS, "State=RESUME")
            await self._await_ping([node.name for node in ours if node.state is NodeState.UP])
            await self._trigger_scheduling(ours)

    async def admit(self, nodes: Collection[str]) -> None:
        with self._client.deadline():
            await self._trigger_scheduling(await self._workers(nodes))

    async def forget(self, nodes: Collection[str], *, keep_names: bool = False) -> None:
        """Deletes the nodes that can go safely. With `keep_names`, a FUTURE node takes the place of each."""
        with self._client.deadline():
            config = await self._facts.config()
            workers = {name for name in nodes if may_be_worker(name, self._settings, config)}
            removal = NodeRemoval(self._client, config, patience=self._settings.request_timeout / 10)
            await in_turn(
                lambda: removal.remove(workers, keep_names=keep_names), lambda: self._take_over_drains(workers)
            )

    async def set_weights(self, weights: Mapping[str, int]) -> None:
        async def set_all_of(weight: int) -> None:
            names = [name for name, wanted in weights.items() if wanted == weight]
            await self._update(names, lambda _: True, f"Weight={weight}")

        with self._client.deadline():
            await for_each(sorted(set(weights.values())), set_all_of)

    async def close_queues(self, queues: Collection[str]) -> None:
        with self._client.deadline():
            await self._set_partitions(queues, self._closed_state, if_in=("UP",))

    async def open_queues(self, queues: Collection[str]) -> None:
        with self._client.deadline():
            await self._set_partitions(queues, "UP", if_in=("DOWN", "INACTIVE"))

    async def evict(self, jobs: Collection[Job]) -> None:
        eviction = Eviction(self._client, jobs)
        with self._client.deadline():
            # A queue that PrivateData hides would pass for one whose jobs have ended.
            await self._facts.config()
            await in_turn(eviction.requeue, lambda: self._set_down_if_dead(eviction), eviction.cancel)

    async def _set_down_if_dead(self, eviction: Eviction) -> None:
        """Sets our drained, unresponsive nodes DOWN. Until then, their jobs stay COMPLETING and cannot run elsewhere.

        Jobs that were not requeued then end as NODE_FAIL, which workflow tools retry. Snakemake waits for ever for a
        job that someone else cancelled.
        """

        def is_dead(node: Node) -> bool:
            return node.drain is Drain.OURS and node.state is NodeState.UNRESPONSIVE

        await self._update(await eviction.nodes_to_clear(), is_dead, "State=DOWN", f"Reason={OUR_REASON}")

    async def _take_over_drains(self, nodes: Collection[str]) -> None:
        """Puts our reason on others' drains of nodes that stay, so that the next worker of that name can serve."""

        def stays_drained(node: Node) -> bool:
            return node.drain not in (None, Drain.OURS) and not (node.removable or node.busy)

        idle = set(nodes) - await self._client.suspended_nodes()
        await self._update(idle, stays_drained, "State=DRAIN", f"Reason={OUR_REASON}")

    async def _read(self) -> ClusterView:
        config, separators, read = await self._facts.config(), Separators.random(), self._client.read
        # Read the nodes first: a node that is drained by then cannot get a job that the list of jobs misses.
        nodes = await read(*sinfo_command(separators))
        queue = await QueueReader(self._client, jobs.columns(config.client), separators).read()
        # Every purchase is for a job that waits, and every delete follows a read that shows the node as drained.
        may_buy = b"PENDING" in queue
        may_delete = b"drain" in nodes
        lacks_exclusions = queue and config.client < jobs.HAS_EXCLUDED_COLUMN
        outputs = Outputs(
            config=config,
            separators=separators,
            nodes=nodes,
            jobs=queue,
            partitions=await read(*partitions.COMMAND),
            node_records=await read(*node_records.COMMAND),
            licences=await read("scontrol", "--oneliner", "show", "licenses") if queue else b"",
            exclusions=await read(*jobs.EXCLUSIONS_COMMAND) if lacks_exclusions else b"",
            reservations=await self._facts.reservations(afresh=may_buy or may_delete),
            accounting=await self._facts.accounting() if may_buy else Accounting(),
            had_threads=self._had_threads,
            now=time.time(),
        )
        # Parsing shows which jobs squeue leaves ambiguous, and whose limits are unknown. News calls for a second parse.
        parsed = await self._parse(outputs)
        has_new_owners = config.enforces_limits and self._note_unknown_owners(parsed, outputs.accounting)
        if has_new_owners:
            outputs = replace(outputs, accounting=await self._facts.accounting(afresh=True))
        if await self._fetch_details(parsed) or has_new_owners:
            parsed = await self._parse(outputs)
        self._had_threads = parsed.has_threads
        return parsed.view

    def _note_unknown_owners(self, parsed: ParsedView, limits: Accounting) -> bool:
        """Returns whether any is new. One can stay unknown for good, as under PrivateData."""
        before = self._unknown_owners
        self._unknown_owners = {o for o in parsed.owners if not limits.knows(o.user, o.account, o.qos, o.partition_qos)}
        return not self._unknown_owners <= before

    async def _parse(self, outputs: Outputs) -> ParsedView:
        return await in_thread(partial(parse, outputs, self._settings, dict(self._details)))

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
        config, present = await self._facts.config(), await self._client.nodes()
        return [present[name] for name in names if name in present and may_be_worker(name, self._settings, config)]

    async def _update(self, names: Collection[str], needs_it: Callable[[Node], bool], *changes: str) -> None:
        async def due() -> list[str]:
            return [node.name for node in await self._workers(names) if needs_it(node)]

        await self._client.change_all(due, lambda batch: ("scontrol", "update", node_list(batch), *changes))

    async def _await_ping(self, names: Collection[str]) -> None:
        """Waits until Slurm has pinged resumed nodes. Until then they look unresponsive, and would be bought again."""
        with anyio.move_on_after(_PING_TIME):
            while any(node.state is NodeState.UNRESPONSIVE for node in await self._workers(names)):  # noqa: ASYNC110
                await anyio.sleep(0.2)

    async def _trigger_scheduling(self, nodes: Sequence[Node]) -> None:
        """Makes Slurm schedule now, not up to half a minute later: any update of a partition starts a pass."""
        await self._set_partitions({queue for node in nodes for queue in node.queues}, "UP", if_in=("UP",))

    async def _set_partitions(self, names: Collection[str], state: str, *, if_in: Collection[str]) -> None:
        due = [name for name, now in (await self._client.partitions()).items() if name in names and now.state in if_in]
        await for_each(due, lambda name: self._client.set_partition_state(name, state))
