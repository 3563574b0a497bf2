"""What every Scheduler adapter must do. Subclass the contract and supply a `harness` fixture:

    class TestSlurm(SchedulerContract):
        @pytest.fixture
        def harness(self): ...

A scheduler without queues or history sets `has_queues` or `has_history` to False in its harness. Then the
contract requires that it shows none, and that the calls for them do no harm.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import anyio
import pytest

from controller.model.cluster import ClusterView, Drain, Job, Node, NodeState
from controller.model.errors import PortError
from controller.model.resources import Resources
from controller.ports import Scheduler


class Harness(Protocol):
    """The cluster behind the adapter, as its users and administrators handle it. It starts with no node or job."""

    scheduler: Scheduler
    has_queues: bool
    has_history: bool
    requeues: bool = True
    """False where an evicted job is gone for good. It may be left out, like `unit`."""
    unit: str = "cpus"
    """The resource of which a submitted job takes one."""

    async def add_node(self) -> str:
        """Join a worker with room for at least one job, and give its node's name."""

    async def kill_worker(self, node: str) -> None:
        """End the machine without telling the scheduler."""

    async def drain_as_admin(self, node: str) -> None: ...

    async def submit(self) -> str:
        """Queue a job of one `unit` that runs until `finish`. Gives its id in views."""

    async def finish(self, job: str) -> None:
        """Let the job run to a successful end."""

    async def abort(self, job: str) -> None:
        """End the run before its work is done, as a crash or its user does."""

    async def hurry(self, job: str) -> None:
        """Lift any delay before a requeued job may start again. Only a scheduler that `requeues` needs it."""

    async def tick(self) -> None:
        """Let the scheduler take a step: a short sleep, a dispatch, or a step of virtual time."""

    def outage(self) -> AbstractAsyncContextManager[object]:
        """While entered, the scheduler cannot be reached."""


async def until(harness: Harness, condition: Callable[[ClusterView], object]) -> ClusterView:
    for _ in range(600):
        view = await harness.scheduler.observe()
        if condition(view):
            return view
        await harness.tick()
    pytest.fail(f"the condition never held; the last view was {view}")


def units(harness: Harness, resources: Resources) -> float:
    return getattr(resources, getattr(harness, "unit", Harness.unit))


def node_in(view: ClusterView, name: str) -> Node | None:
    return next((node for node in view.nodes if node.name == name), None)


def job_in(view: ClusterView, job_id: str) -> Job | None:
    return next((job for job in view.jobs if job.id == job_id), None)


async def ready_node(harness: Harness) -> str:
    name = await harness.add_node()
    await until(harness, lambda view: (node := node_in(view, name)) and node.state is NodeState.UP)
    await harness.scheduler.admit([name])
    return name


async def started(harness: Harness, job_id: str) -> Job:
    return job_in(await until(harness, lambda view: (job := job_in(view, job_id)) and job.nodes), job_id)


async def stays_waiting(harness: Harness, job_id: str) -> None:
    await until(harness, lambda view: job_in(view, job_id))
    for _ in range(10):
        await harness.tick()
        assert job_in(await harness.scheduler.observe(), job_id).nodes == ()


async def drain_of(harness: Harness, name: str) -> Drain | None:
    return node_in(await harness.scheduler.observe(), name).drain


class SchedulerContract:
    async def test_a_cluster_without_workers_shows_no_nodes_and_no_jobs(self, harness):
        view = await harness.scheduler.observe()
        assert (view.nodes, view.jobs) == ((), ())

    async def test_a_job_waits_with_its_needs_while_there_is_no_node(self, harness):
        job_id = await harness.submit()
        (job,) = (await until(harness, lambda view: view.jobs)).jobs
        assert (job.id, job.nodes, job.hold, job.copies) == (job_id, (), None, 1)
        assert [(units(harness, needs.size), needs.nodes) for needs in job.needs] == [(1, 1)]

    async def test_an_admitted_node_is_up_empty_and_in_service(self, harness):
        name = await ready_node(harness)
        (node,) = (await harness.scheduler.observe()).nodes
        assert (node.name, node.busy, node.drain, node.admitted, units(harness, node.used)) == (
            name,
            False,
            None,
            True,
            0,
        )
        assert units(harness, node.size) >= 1

    async def test_an_unchanged_cluster_gives_an_equal_view(self, harness):
        name = await ready_node(harness)
        await started(harness, await harness.submit())
        before = await until(harness, lambda view: units(harness, node_in(view, name).used))
        await harness.tick()
        assert await harness.scheduler.observe() == before

    async def test_a_node_is_busy_for_as_long_as_its_job_runs(self, harness):
        name = await ready_node(harness)
        job = await started(harness, await harness.submit())
        node = node_in(await harness.scheduler.observe(), name)
        assert (job.nodes, node.busy, units(harness, node.used)) == ((name,), True, 1)
        await harness.finish(job.id)
        await until(harness, lambda view: not view.jobs and not node_in(view, name).busy)

    async def test_a_drained_node_gets_no_job_until_it_is_resumed(self, harness):
        name = await ready_node(harness)
        await harness.scheduler.drain([name])
        assert await drain_of(harness, name) is Drain.OURS
        job_id = await harness.submit()
        await stays_waiting(harness, job_id)
        await harness.scheduler.resume([name])
        assert await drain_of(harness, name) is None
        assert (await started(harness, job_id)).nodes == (name,)

    async def test_a_drain_ends_no_job(self, harness):
        name = await ready_node(harness)
        job = await started(harness, await harness.submit())
        await harness.scheduler.drain([name])
        for _ in range(10):
            await harness.tick()
        view = await harness.scheduler.observe()
        assert job_in(view, job.id).nodes == (name,)
        assert (node_in(view, name).busy, node_in(view, name).drain) == (True, Drain.OURS)

    async def test_an_administrators_drain_is_neither_overwritten_nor_undone(self, harness):
        name = await ready_node(harness)
        await harness.drain_as_admin(name)
        for action in (harness.scheduler.drain, harness.scheduler.resume, harness.scheduler.admit):
            await action([name])
            assert await drain_of(harness, name) is Drain.ADMIN

    async def test_admitting_a_node_does_not_undo_our_drain(self, harness):
        name = await ready_node(harness)
        await harness.scheduler.drain([name])
        await harness.scheduler.admit([name])
        assert await drain_of(harness, name) is Drain.OURS

    async def test_actions_may_be_repeated_and_pass_over_unknown_nodes(self, harness):
        name = await ready_node(harness)
        scheduler = harness.scheduler
        for action, drain in ((scheduler.drain, Drain.OURS), (scheduler.resume, None), (scheduler.admit, None)):
            for _ in range(2):
                await action(["gone", name])
                assert await drain_of(harness, name) is drain

    async def test_an_action_on_nothing_changes_nothing(self, harness):
        name = await ready_node(harness)
        await started(harness, await harness.submit())
        before = await until(harness, lambda view: units(harness, node_in(view, name).used))
        scheduler = harness.scheduler
        for action in (scheduler.drain, scheduler.forget, scheduler.close_queues, scheduler.evict):
            await action([])
        assert await scheduler.observe() == before

    @pytest.mark.parametrize("keep_names", [False, True])
    async def test_the_node_of_a_deleted_worker_is_forgotten(self, harness, keep_names):
        name = await ready_node(harness)
        await harness.scheduler.drain([name])
        await harness.kill_worker(name)
        for _ in range(2):
            await harness.scheduler.forget(["gone", name], keep_names=keep_names)
            assert (await harness.scheduler.observe()).nodes == ()

    async def test_a_busy_node_is_not_forgotten(self, harness):
        name = await ready_node(harness)
        job = await started(harness, await harness.submit())
        await harness.scheduler.forget([name])
        view = await harness.scheduler.observe()
        assert node_in(view, name).busy
        assert job_in(view, job.id).nodes == (name,)

    async def test_an_evicted_job_leaves_its_node_and_waits_again_if_it_can(self, harness):
        name = await ready_node(harness)
        job = await started(harness, await harness.submit())
        assert job.requeueable == getattr(harness, "requeues", Harness.requeues)
        await harness.scheduler.drain([name])
        left = [()] if job.requeueable else []
        for _ in range(2):
            await harness.scheduler.evict([job])
            await until(harness, lambda view: not node_in(view, name).busy and [j.nodes for j in view.jobs] == left)

    async def test_evicting_a_run_leaves_a_later_one_of_that_job_alone(self, harness):
        name = await ready_node(harness)
        scheduler, judged = harness.scheduler, await started(harness, await harness.submit())
        if judged.requeueable:
            await scheduler.drain([name])
            await scheduler.evict([judged])
            (waiting,) = (await until(harness, lambda view: [job.nodes for job in view.jobs] == [()])).jobs
            await stays_waiting(harness, waiting.id)
            await scheduler.resume([name])
            await harness.hurry(waiting.id)
            rerun = await started(harness, waiting.id)
        else:
            rerun, judged = judged, judged._replace(started_at=judged.started_at - 60)

        await scheduler.drain([name])
        await scheduler.evict([judged])

        for _ in range(10):
            await harness.tick()
        assert [(job.id, job.nodes) for job in (await scheduler.observe()).jobs] == [(rerun.id, (name,))]

    async def test_evicting_a_job_that_has_ended_does_not_run_it_again(self, harness):
        await ready_node(harness)
        job = await started(harness, await harness.submit())
        await harness.finish(job.id)
        await until(harness, lambda view: not view.jobs)
        await harness.scheduler.evict([job])
        assert (await harness.scheduler.observe()).jobs == ()

    async def test_a_closed_queue_starts_no_job_even_when_a_node_is_admitted(self, harness):
        queues = [queue.name for queue in (await harness.scheduler.observe()).queues]
        assert bool(queues) == harness.has_queues
        await harness.scheduler.close_queues(["gone", *queues])
        await ready_node(harness)
        job_id = await harness.submit()
        if harness.has_queues:
            await stays_waiting(harness, job_id)
            assert not any(queue.open for queue in (await harness.scheduler.observe()).queues)
        await harness.scheduler.open_queues(["gone", *queues])
        await started(harness, job_id)
        assert all(queue.open for queue in (await harness.scheduler.observe()).queues)

    async def test_history_holds_the_jobs_that_ended_since_then(self, harness):
        await ready_node(harness)
        job = await started(harness, await harness.submit())
        since = job.submitted_at - 1

        async def recorded(start):
            return [ended for ended in await harness.scheduler.history(start) if ended.id == job.id]

        assert await recorded(since) == []
        await harness.finish(job.id)
        await until(harness, lambda view: not view.jobs)
        if not harness.has_history:
            assert not await harness.scheduler.history(since)
            return
        with anyio.fail_after(60):
            while not await recorded(since):
                await harness.tick()
        (ended,) = await recorded(since)
        assert (ended.name, units(harness, ended.size), ended.nodes, ended.completed) == (job.name, 1, 1, True)
        assert ended.submitted_at <= ended.started_at == job.started_at <= ended.ended_at
        assert await recorded(ended.ended_at + 1) == []

    async def test_a_job_is_completed_once_it_has_run_to_its_end(self, harness):
        await ready_node(harness)
        job = await started(harness, await harness.submit())
        assert not await harness.scheduler.completed([job.id])
        await harness.finish(job.id)
        await until(harness, lambda view: not job_in(view, job.id))
        assert list(await harness.scheduler.completed(["gone", job.id])) == [job.id]
        assert not await harness.scheduler.completed(["gone"])

    @pytest.mark.parametrize("evicted", [False, True], ids=["aborted", "evicted"])
    async def test_a_run_that_was_cut_short_is_not_completed(self, harness, evicted):
        name = await ready_node(harness)
        job = await started(harness, await harness.submit())
        await harness.scheduler.drain([name])
        await (harness.scheduler.evict([job]) if evicted else harness.abort(job.id))
        await until(harness, lambda view: not node_in(view, name).busy)
        assert not await harness.scheduler.completed([job.id])
        assert not [ended for ended in await harness.scheduler.history(job.submitted_at - 1) if ended.completed]

    async def test_an_outage_is_an_error_and_never_an_empty_cluster(self, harness):
        name = await ready_node(harness)
        async with harness.outage():
            with pytest.raises(PortError):
                await harness.scheduler.observe()
            with pytest.raises(PortError):
                await harness.scheduler.drain([name])
        assert node_in(await harness.scheduler.observe(), name)
