"""Jobs that cannot start must not use up a pass."""

import pytest

from adapters.dq.dispatcher import DEMOTED_FOR, RETRY_AFTER
from adapters.dq.state import DispatchState


@pytest.fixture
def hosts(cluster):
    for host in ("deep1", "deep2", "deep3"):
        cluster.boot(host)


def age_failures(cluster, seconds):
    state = DispatchState.load(cluster.jobs / "queue")
    state.last_tried_at = {job: at - seconds for job, at in state.last_tried_at.items()}
    state.save(cluster.jobs / "queue")


async def test_after_a_refused_login_the_owners_other_jobs_go_last_and_still_start(cluster, dq, hosts):
    expired, renewed, others = cluster.submit(), cluster.submit(), cluster.submit("ben-o")
    cluster.expire_ticket(expired)
    assert await dq(hosts="1-3").dispatch() == [(others, "deep3"), (renewed, "deep2")]


async def test_an_owner_who_is_refused_everywhere_costs_one_login_for_each_further_job(cluster, dq, hosts):
    jobs = [cluster.submit("locked") for _ in range(3)]
    assert list((await dq(hosts="1-3").dispatch_for_command()).failed) == jobs
    assert cluster.logins("locked") == ["deep3", "deep2", "deep1", "deep3", "deep3"]


async def test_a_job_that_is_refused_still_tries_the_hosts_that_have_not_refused_its_owner(cluster, dq, hosts):
    narrow, wide = cluster.submit("locked", DQ_RANGE="3"), cluster.submit("locked")
    assert list((await dq(hosts="1-3").dispatch_for_command()).failed) == [narrow, wide]
    assert cluster.logins("locked") == ["deep3", "deep3", "deep2", "deep1"]


@pytest.mark.parametrize(("seconds", "goes_last"), [(RETRY_AFTER, True), (DEMOTED_FOR, False)])
async def test_a_job_that_failed_goes_last_for_a_while_whoever_dispatches(cluster, dq, seconds, goes_last):
    cluster.boot("deep1", gpus=2)
    cluster.fault("deep1", "backend-fails")
    failed = cluster.submit()
    await dq(hosts="1").dispatch_for_command()
    cluster.fault("deep1", "backend-fails", on=False)
    age_failures(cluster, seconds)
    behind = cluster.submit()
    order = [behind, failed] if goes_last else [failed, behind]
    assert (await dq(hosts="1").dispatch_for_command()).started == [(job, "deep1") for job in order]


async def test_dispatch_spends_no_login_on_a_job_that_has_just_failed(cluster, dq):
    cluster.boot("deep1")
    refused = cluster.submit("locked")
    await dq(hosts="1").dispatch()
    assert (await dq(hosts="1").dispatch_for_command()).skipped == [refused]
    assert cluster.logins("locked") == ["deep1"]


async def test_the_controller_learns_why_a_job_failed_in_a_dispatch(cluster, dq):
    cluster.boot("deep1")
    cluster.submit("locked")
    await dq(hosts="1").dispatch_for_command()
    controllers = dq(hosts="1")
    await controllers.dispatch()
    assert "Permission denied" in (await controllers.observe()).jobs[0].note
