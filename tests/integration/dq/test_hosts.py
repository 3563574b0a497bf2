import fcntl

import anyio
import pytest

from adapters._shared.findings import Grade
from adapters.dq.checks import diagnose
from controller.model.cluster import Drain, NodeState
from controller.model.errors import Unavailable
from tests.support.machines import wait_for


async def test_jobs_go_in_numeric_order_to_the_lowest_free_gpu_of_their_first_allowed_host(cluster, dq):
    for host in ("deep1", "deep2", "deep3"):
        cluster.boot(host, gpus=2)
    cluster.use_outside_dq("deep2", 0)
    for _ in range(7):
        cluster.move(cluster.submit(), "queue", "complete")
    jobs = [
        cluster.submit(),
        cluster.submit(DQ_RANGE="2,1"),
        cluster.submit(DQ_RANGE="2,1"),
        cluster.submit(DQ_RANGE="3-1", DQ_EXCLUDE="3"),
        cluster.submit(DQ_EXCLUDE="3"),
    ]
    await dq(hosts="1-3").dispatch()
    assert [cluster.place_of(job) for job in jobs] == ["deep3/0", "deep2/1", "deep1/0", "deep1/1", None]


async def test_a_job_is_started_as_its_owner_with_its_own_ticket(cluster, dq):
    cluster.boot("deep1")
    job = cluster.submit("ben-o")
    await dq(hosts="1").dispatch()
    assert cluster.starts(job) == [["ben-o", "deep1", "0", f"FILE:{cluster.of(job)}/ticket.krb5"]]


async def test_a_job_whose_folder_is_somebody_elses_is_not_started(cluster, dq):
    cluster.boot("deep1")
    job = cluster.submit("ben-o")
    cluster.hand_over(job, "ana")
    assert "does not belong to ben-o" in (await dq(hosts="1").dispatch_for_command()).failed[job]
    assert cluster.place_of(job) is None


async def test_a_start_that_hangs_keeps_its_gpu_and_is_not_repeated_elsewhere(cluster, dq):
    cluster.boot("deep1")
    cluster.boot("deep2")
    cluster.fault("deep2", "backend-hangs")
    late, behind = cluster.submit(), cluster.submit(DQ_RANGE="2")
    assert list((await dq(hosts="1-2", ssh_timeout=3).dispatch_for_command()).failed) == [late]
    assert await dq(hosts="1-2").dispatch() == []
    assert [node.busy for node in (await dq(hosts="1-2").observe()).nodes] == [False, True]
    cluster.fault("deep2", "backend-hangs", on=False)
    assert wait_for(lambda: cluster.place_of(late), "the late start") == "deep2/0"
    assert cluster.place_of(behind) is None


async def test_work_outside_dq_makes_a_host_busy(cluster, dq):
    cluster.boot("deep1", gpus=2)
    cluster.use_outside_dq("deep1", 1)
    (node,) = (await dq(hosts="1").observe()).nodes
    assert (node.busy, node.used.gpus) == (True, 1)


async def test_a_drain_or_a_cancellation_that_comes_between_the_probe_and_the_lock_is_honoured(cluster, dq):
    cluster.boot("deep1")
    cluster.boot("deep2")
    cluster.fault("deep2", "probe-hangs")
    cancelled, waiting = cluster.submit(), cluster.submit()
    async with anyio.create_task_group() as passes:
        passes.start_soon(dq(hosts="1-2").dispatch)
        await anyio.to_thread.run_sync(wait_for, (cluster.path / "probes").read_text, "the probes")
        await dq(hosts="1-2").drain(["deep2"])
        cluster.move(cancelled, "queue", "complete")
        cluster.fault("deep2", "probe-hangs", on=False)
    assert (cluster.place_of(cancelled), cluster.place_of(waiting)) == (None, "deep1/0")


async def test_a_stop_that_comes_between_the_probe_and_the_lock_is_honoured(cluster, dq):
    cluster.boot("deep1")
    cluster.fault("deep1", "probe-hangs")
    job = cluster.submit()
    async with anyio.create_task_group() as passes:
        passes.start_soon(dq(hosts="1").dispatch)
        await anyio.to_thread.run_sync(wait_for, (cluster.path / "probes").read_text, "the probe")
        await dq(hosts="1").close_queues(["dq"])
        cluster.fault("deep1", "probe-hangs", on=False)
    assert cluster.place_of(job) is None


async def test_nothing_is_started_while_one_of_dqs_commands_holds_the_lock(cluster, dq):
    cluster.boot("deep1")
    job = cluster.submit()
    with (cluster.jobs / "queue/.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(TimeoutError), anyio.fail_after(2):
            await dq(hosts="1").dispatch()
    assert await dq(hosts="1").dispatch() == [(job, "deep1")]


async def test_a_reused_name_starts_afresh_and_gets_no_job_before_it_is_admitted(cluster, dq):
    adapter = dq(new_hosts="5")
    cluster.boot("deep5", known=False)
    await adapter.admit(["deep5"])
    await adapter.drain(["deep5"])
    cluster.power_off("deep5")
    (node,) = (await adapter.observe()).nodes
    assert (node.state, node.drain) == (NodeState.UNRESPONSIVE, Drain.OURS)
    await adapter.forget(["deep5"])

    cluster.boot("deep5", known=False)
    job = cluster.submit()
    (node,) = (await adapter.observe()).nodes
    assert (node.state, node.drain, node.admitted) == (NodeState.UP, None, False)
    assert await adapter.dispatch() == []
    await adapter.admit(["deep5"])
    assert await adapter.dispatch() == [(job, "deep5")]


async def test_an_admitted_host_whose_key_changes_gets_no_job(cluster, dq):
    adapter = dq(new_hosts="5")
    cluster.boot("deep5", known=False)
    await adapter.admit(["deep5"])
    cluster.power_off("deep5")
    cluster.boot("deep5", known=False)
    cluster.submit()
    assert await adapter.dispatch() == []
    assert "Host key verification failed" in (await adapter.observe()).nodes[0].note


async def test_the_job_of_a_dead_host_keeps_it_busy_until_it_is_evicted(cluster, dq):
    cluster.boot("deep1")
    job, adapter = cluster.submit(), dq(hosts="1")
    await adapter.dispatch()
    cluster.power_off("deep1")
    view = await adapter.observe()
    assert (view.nodes[0].state, view.nodes[0].busy) == (NodeState.UNRESPONSIVE, True)
    await adapter.evict(view.jobs)
    assert cluster.in_state("complete") == {job}


async def test_a_job_on_a_host_whose_probe_fails_is_killed_and_not_just_struck_off(cluster, dq):
    cluster.boot("deep1")
    job = cluster.submit()
    await dq(hosts="1").dispatch()
    adapter = dq(hosts="1", probe_command=["false"])

    await adapter.evict((await adapter.observe()).jobs)

    assert (cluster.of(job) / "killed").exists()


async def test_a_job_that_lives_on_a_host_that_is_cut_off_stays_active_and_holds_up_no_other(cluster, dq):
    cluster.boot("deep1")
    cluster.boot("deep2")
    cut_off, other, adapter = cluster.submit(DQ_RANGE="1"), cluster.submit(DQ_RANGE="2"), dq(hosts="1-2")
    await adapter.dispatch()
    jobs = (await adapter.observe()).jobs
    cluster.cut_off("deep1")

    with pytest.raises(Unavailable, match=f"Cannot end the job {cut_off} on deep1"):
        await adapter.evict(jobs)

    assert cut_off in cluster.in_state("active")
    assert (cluster.of(other) / "killed").exists()


async def test_doctor_warns_of_one_silent_host_and_fails_if_all_are(cluster, tmp_path):
    async def finding(hosts):
        findings = await diagnose(cluster.settings(hosts=hosts), state_dir=tmp_path)
        return next(each for each in findings if each.check == "dq_hosts")

    cluster.boot("deep1")
    assert [(await finding(hosts)).grade for hosts in ("1", "1-2", "2")] == [Grade.OK, Grade.WARNING, Grade.FAILED]
    assert "deep2" in (await finding("1-2")).detail


async def test_doctor_fails_on_a_queue_that_cannot_be_written(cluster, tmp_path):
    queue = cluster.jobs / "queue"
    cluster.boot("deep1")
    cluster.hosts["deep1"].run(f"mount --bind -o ro {queue} {queue}")
    as_the_host_sees_it = f"/proc/{cluster.hosts['deep1'].pid}/root{cluster.path}"
    findings = await diagnose(cluster.settings(new_hosts="2", folder=as_the_host_sees_it), state_dir=tmp_path)
    assert [each.check for each in findings if each.grade is not Grade.OK] == ["dq_rights"]
