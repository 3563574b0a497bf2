"""The warm pool: stopped instances that have had their first boot, and so start faster than new ones.

An instance that boots may join the cluster and get a job, and this module cannot see jobs. So it terminates
only stopped instances, and stops one only if `stop_after` is set, which promises that it cannot join. Any other
surplus instance becomes a worker, which the controller drains before deleting it.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import anyio

from adapters.ec2.instances import LISTING_LAG, Instance, Instances, Role, Tag
from adapters.ec2.launch_progress import LaunchProgress, LaunchStore
from adapters.ec2.launching import Clock, Launcher, on_demand_targets
from adapters.ec2.settings import Ec2Settings
from controller.model.cloud import WarmPoolChange, WarmPoolGoal, WorkerState
from controller.model.errors import Misconfigured, OutcomeUnknown


@dataclass
class Ec2WarmPool:
    settings: Ec2Settings
    instances: Instances
    launcher: Launcher
    store: LaunchStore
    clock: Clock
    lock: anyio.Lock
    """The lock that launches hold too, so that none takes an instance which is about to be terminated."""
    _refill_token: str = ""
    _refilled_at: float = 0

    def stopped_ids(self, listing: Sequence[Instance], instance_type: str) -> list[str]:
        return [each.id for each in self._members(listing) if each.state == "stopped" and each.type == instance_type]

    async def tend(self, goal: WarmPoolGoal) -> WarmPoolChange | None:
        """Stop, delete or launch instances. A call makes one kind of change, so that a failed refill hides no other."""
        async with self.lock:
            listing = await self.instances.listing()
            size = 0 if goal is WarmPoolGoal.EMPTY else self.settings.warm_pool.size
            members = sorted(self._members(listing), key=lambda each: each.state != "stopped")
            kept = [each for each in members if each.type == self.settings.warm_type][:size]
            if stopped := await self._stop_or_mark_overdue([each for each in kept if each.state == "running"]):
                return WarmPoolChange(stopped=stopped)
            if deleted := await self._remove([each for each in members if each not in kept]):
                return WarmPoolChange(deleted=deleted)
            missing = size - len(kept)
            if goal is WarmPoolGoal.FILL and missing and (count := await self._refill(missing, listing)):
                return WarmPoolChange(self.settings.warm_type, count)
            return None

    def _members(self, listing: Sequence[Instance]) -> list[Instance]:
        # A listing that lags still shows an instance as warm after a launch took it.
        taken = self.store.taken_from_warm_pool(since=self.clock() - LISTING_LAG)
        return [each for each in listing if each.role == Role.WARM and not each.ended and each.id not in taken]

    async def _remove(self, members: Sequence[Instance]) -> tuple[str, ...]:
        await self.instances.tag([each.id for each in members if each.state != "stopped"], {Tag.ROLE: Role.WORKER})
        stopped = tuple(each.id for each in members if each.state == "stopped")
        await self.instances.terminate(stopped)
        return stopped

    async def _stop_or_mark_overdue(self, running: Sequence[Instance]) -> tuple[str, ...]:
        warm_pool = self.settings.warm_pool
        limit = warm_pool.timeout if warm_pool.stop_after is None else warm_pool.stop_after
        due = tuple(each.id for each in running if self.clock() - each.launched.timestamp() >= limit)
        if warm_pool.stop_after is None:
            await self.instances.tag(due, {Tag.ROLE: Role.OVERDUE})
            return ()
        await self.instances.stop(due)
        return due

    async def _refill(self, count: int, listing: Sequence[Instance]) -> int:
        _refuse_after_a_failure(listing)
        listed = any(each.launch_token == self._refill_token for each in listing)
        if not listed and self.clock() < self._refilled_at + LISTING_LAG:
            return 0
        token, instance_type = uuid.uuid4().hex, self.settings.warm_type
        on_demand = on_demand_targets(self.settings, instance_type, listing)
        try:
            accepted = await self.launcher.run(token, LaunchProgress(instance_type, Role.WARM, count, on_demand))
        except OutcomeUnknown:
            self._refill_token, self._refilled_at = token, self.clock()
            raise
        self._refill_token, self._refilled_at = token, self.clock()
        return accepted


def _refuse_after_a_failure(listing: Sequence[Instance]) -> None:
    """Raise if a warm instance failed, as the next would too. It stays listed about an hour, which paces retries."""
    for each in listing:
        cause = f"The warm pool is not refilled, because {each.id}"
        if each.role == Role.OVERDUE:
            remedy = f"Have the user data power off while the tag {Tag.ROLE} is {Role.WARM}, as docs/ec2.md shows."
            raise Misconfigured(f"{cause} did not power off in time.", remedy)
        if each.role == Role.WARM and each.ended_by_ec2 is WorkerState.FAILED:
            raise Misconfigured(f"{cause} ended with {each.reason}.", "Check the launch template's image and disks.")
