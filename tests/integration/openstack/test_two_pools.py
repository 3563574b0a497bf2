"""Real OpenStack and EC2's stand-in as two pools behind one Slurm."""

import pytest
import yaml

from tests.integration.ec2.account import SMALL
from tests.integration.ec2.conftest import account, away_from_aws, moto  # noqa: F401
from tests.integration.ec2.faults import FaultLayer
from tests.integration.ec2.site import Site
from tests.support import aws
from tests.support.fleet import listener_in
from tests.support.openstack.proxy import answer
from tests.support.openstack.site import EXAMPLE, example_site


@pytest.fixture
def pools(project, moto, account):  # noqa: F811
    """The example's site, with EC2 as a second pool; and EC2's side of it."""
    with example_site(project) as site, FaultLayer(moto.port, aws.REGION, listener_in(site.rig)) as faults:
        ec2 = Site(site.rig, account, faults)
        institute = yaml.safe_load((EXAMPLE / "fleetkeeper.yaml").read_text())["provider"]
        overflow = {
            "kind": "ec2",
            "endpoint_url": faults.url,
            "region": aws.REGION,
            "cluster_id": account.cluster_id,
            "launch_template": account.new_template(ec2.user_data),
            "instance_types": {SMALL: 0.2},
        }
        site.settings = {
            "scheduler": {"poll_interval": 0.5},
            "pools": {
                name: {"provider": provider | {"poll_interval": 1}, "configurator": {"kind": "none"}}
                for name, provider in {"institute": institute, "overflow": overflow}.items()
            },
            "policy": {
                "mode": "speed",
                "idle_timeout": 1,
                "allowed_flavors": ["small", SMALL],
                "flavors": {"institute/*": {"price": 0}},
            },
        }
        yield site, ec2
        faults.after_change = lambda: None


def troubled(site):
    """The pools that `status` names in its problems."""
    problems = " ".join(str(problem) for problem in yaml.safe_load(site.attempt("status", "--json").stdout)["problems"])
    return {pool for pool in site.settings["pools"] if pool in problems}


def test_the_free_pool_fills_to_its_quota_ec2_takes_the_rest_and_neither_outage_stops_the_other(pools):
    site, ec2 = pools
    site.project.set_quota(instances=2)
    jobs = [site.submit("-c2", held=True) for _ in range(4)]

    site.start()
    site.wait_until_running(*jobs)
    assert (len(site.project.servers()), len(ec2.account.instances())) == (2, 1)
    assert site.events("action_failed") == []

    outage = site.proxy.on(".*", answer(503))
    site.wait_for(lambda: troubled(site) == {"institute"}, "OpenStack's outage to be reported")
    jobs.append(site.submit("-c2", held=True))
    site.wait_until_running(*jobs)
    assert len(ec2.account.instances()) == 2

    outage.lift()
    ec2.faults.down = True
    site.project.set_quota(instances=3)
    site.wait_for(lambda: troubled(site) == {"overflow"}, "EC2's outage to be reported")
    # It cannot share the instance that has room, whose pool is frozen but whose node still takes jobs.
    jobs.append(site.submit("-c2", "--exclusive", held=True))
    site.wait_until_running(*jobs)
    assert len(site.project.servers()) == 3

    ec2.faults.down = False
    site.release_jobs()
    site.wait_until_done(*jobs)
    site.wait_until_empty()
    assert (ec2.account.instances(), len(site.ordered()), sorted(site.starts())) == ({}, 3, sorted(jobs))
