"""Each of the nine faults of dq-churn, and that it is gone."""

import fcntl

import anyio

from controller.model.cluster import Hold, NodeState
from tests.support.machines import wait_for


async def test_1_a_job_that_cannot_be_placed_blocks_no_other(cluster, dq):
    cluster.boot("deep1")
    cluster.boot("deep2")
    cluster.use_outside_dq("deep1", 0)
    narrow, behind = cluster.submit(DQ_RANGE="1"), cluster.submit()
    assert await dq(hosts="1-2").dispatch() == [(behind, "deep2")]
    assert cluster.in_state("queue") == {narrow}


async def test_2_a_user_who_cannot_log_in_neither_hides_the_gpus_nor_stalls_the_queue(cluster, dq):
    cluster.boot("deep1", gpus=2)
    expired, behind = cluster.submit("locked"), cluster.submit()
    adapter = dq(hosts="1")
    assert await adapter.dispatch() == [(behind, "deep1")]
    assert cluster.place_of(behind) == "deep1/0"
    view = await adapter.observe()
    assert (view.nodes[0].size.gpus, view.nodes[0].used.gpus) == (2, 1)
    assert (view.jobs[0].id, view.jobs[0].hold) == (expired, Hold.BLOCKED)
    assert "Permission denied" in view.jobs[0].note


async def test_3_every_gpu_index_is_used_and_10_does_not_pass_for_1(cluster, dq):
    cluster.boot("deep1", gpus=12)
    cluster.use_outside_dq("deep1", *range(7), 8, 9, 11)
    jobs = [cluster.submit() for _ in range(3)]
    await dq(hosts="1").dispatch()
    assert [cluster.place_of(job) for job in jobs] == ["deep1/7", "deep1/10", None]


async def test_4_a_gpu_is_not_given_out_twice_before_its_job_has_taken_it(cluster, dq):
    cluster.boot("deep1", gpus=2)
    cluster.fault("deep1", "slow-to-take-gpu")
    jobs = [cluster.submit() for _ in range(4)]
    async with anyio.create_task_group() as passes:
        for _ in range(3):
            passes.start_soon(dq(hosts="1").dispatch)
    await dq(hosts="1").dispatch()
    assert [cluster.place_of(job) for job in jobs] == ["deep1/0", "deep1/1", None, None]


async def test_5_only_the_two_variables_themselves_count_and_their_quotes_do_not(cluster, dq):
    for host in ("deep1", "deep2", "deep3"):
        cluster.boot(host)
    job = cluster.submit(
        DQ_DESC="'try export DQ_RANGE=3'", DQ_RANGE="'1, 2'", DQ_RANGE_OLD="3", DQ_EXCLUDE_START="1", MY_DQ_EXCLUDE="1"
    )
    assert await dq(hosts="1-3").dispatch() == [(job, "deep1")]


async def test_6_a_bad_range_is_named_and_a_host_above_24_is_used(cluster, dq):
    cluster.boot("deep25")
    bad, nowhere, high = (cluster.submit(DQ_RANGE=numbers) for numbers in ("1..4", "99", "25"))
    done = await dq(hosts="25").dispatch_for_command()
    assert done.started == [(high, "deep25")]
    assert "'1..4' is not a host number" in done.unfit[bad]
    assert "none of the cluster's hosts" in done.unfit[nowhere]


async def test_7_a_failed_start_is_not_announced_and_the_job_keeps_its_turn(cluster, dq):
    cluster.boot("deep1")
    cluster.boot("deep2")
    cluster.fault("deep2", "backend-fails")
    first, second = cluster.submit(), cluster.submit()
    done = await dq(hosts="1-2").dispatch_for_command()
    assert done.started == [(first, "deep1")]
    assert done.failed == {second: "It did not start on deep2: The disk is full."}


async def test_8_hosts_are_probed_once_outside_the_lock_and_under_a_deadline(cluster, dq):
    cluster.boot("deep1", gpus=3)
    cluster.boot("deep2")
    cluster.fault("deep2", "probe-hangs")
    jobs = [cluster.submit() for _ in range(3)]
    adapter = dq(hosts="1-2", ssh_timeout=4)
    probes = cluster.path / "probes"
    with (cluster.jobs / "queue/.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        async with anyio.create_task_group() as passes:
            passes.start_soon(adapter.dispatch)
            await anyio.to_thread.run_sync(wait_for, lambda: len(probes.read_text().split()) == 2, "the probes")
            fcntl.flock(lock, fcntl.LOCK_UN)
    assert cluster.in_state("active") == set(jobs)
    assert sorted(probes.read_text().split()) == ["deep1", "deep2"]
    assert [node.state for node in (await adapter.observe()).nodes] == [NodeState.UP, NodeState.UNRESPONSIVE]


async def test_9_what_a_user_writes_in_user_txt_is_no_part_of_a_command(cluster, dq):
    cluster.boot("deep1")
    edited, behind = cluster.submit(), cluster.submit()
    (cluster.of(edited) / "user.txt").write_text(f"ana; touch {cluster.root}/ran\n")
    done = await dq(hosts="1").dispatch_for_command()
    assert (done.started, list(done.unfit)) == ([(behind, "deep1")], [edited])
    assert not (cluster.root / "ran").exists()
