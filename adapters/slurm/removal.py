"""Deletes nodes where that cannot crash slurmctld, and keeps their names valid where jobs may still mention them."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import anyio

from adapters._shared.bulk import for_each, in_turn
from adapters.slurm.client import SlurmClient
from adapters.slurm.config import SlurmConfig
from adapters.slurm.node_records import NodeRecord
from adapters.slurm.nodes import is_removable, node_list
from controller.model.errors import Unavailable

# Slurm would read any other name as a list of nodes, or as all nodes.
_ONE_NODE = re.compile(r"(?!all$)\w[\w.-]*", re.ASCII | re.IGNORECASE)
# Slurm goes on with the rest of its list after these.
_NODE_STAYS = "Invalid node name|nodes are busy"
# Slurm refuses a new node if the name is still there, or if the cluster has no room for dynamic nodes.
_NOT_CREATED = "rror creating"
# From this release on, slurmctld always survives the deletion of a node that backfill has planned a job for.
_CAN_DELETE_PLANNED = (23, 11)
_BACKFILL_RUNS = b"in the middle of backfilling"


@dataclass(frozen=True)
class NodeRemoval:
    client: SlurmClient
    config: SlurmConfig
    patience: float
    """How long to wait for a backfill cycle to end."""

    async def remove(self, nodes: Collection[str], *, keep_names: bool) -> None:
        names = set(filter(_ONE_NODE.fullmatch, nodes)) - await self.client.suspended_nodes()
        if not keep_names:
            await self._delete(names)
            return
        former = await self.client.node_records(self.config)
        to_keep = {name for name in names if name not in former or "future" not in former[name].flags}
        await in_turn(lambda: self._delete(to_keep), lambda: self._create_future_nodes(to_keep, former))

    async def _delete(self, names: Collection[str]) -> None:
        async def due() -> list[str]:
            if self.config.controller < _CAN_DELETE_PLANNED:
                await self._await_end_of_backfill()
            present = await self.client.node_records(self.config)
            return [name for name in names if name in present and is_removable(present[name].flags)]

        await self.client.change_all(due, lambda batch: ("scontrol", "delete", node_list(batch)), unless=_NODE_STAYS)

    async def _await_end_of_backfill(self) -> None:
        """Waits for a backfill cycle to end. During one, no node shows the `planned` flag that forbids deleting it."""
        with anyio.move_on_after(self.patience):
            while _BACKFILL_RUNS in await self.client.read("sdiag"):  # noqa: ASYNC110
                await anyio.sleep(0.2)
            return
        raise Unavailable("Slurm's backfill scheduler is in a long cycle, during which no node can be deleted safely.")

    async def _create_future_nodes(self, names: Collection[str], former: Mapping[str, NodeRecord]) -> None:
        # A worker that registers under the name inherits this size, so use the former node's real one.
        by_size: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for name in names:
            size = former[name].size if name in former else None
            by_size[(f"CPUs={size.cpus:.0f}", f"RealMemory={size.mem_mib}") if size else ()].add(name)

        async def create(size: tuple[str, ...]) -> None:
            async def due() -> set[str]:
                return by_size[size].difference(await self.client.node_records(self.config))

            await self.client.change_all(
                due, lambda batch: ("scontrol", "create", node_list(batch), *size, "State=FUTURE"), unless=_NOT_CREATED
            )

        await for_each(by_size, create)
