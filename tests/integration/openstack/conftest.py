import pytest

from adapters.openstack.adapter import OpenStackAdapter
from adapters.openstack.provider import OpenStack
from tests.support.openstack.proxy import Proxy
from tests.support.openstack.rig import running
from tests.support.openstack.site import example_site


@pytest.fixture(scope="session")
def openstack():
    with running() as rig:
        yield rig


@pytest.fixture
def project(openstack):
    with openstack.project() as project:
        yield project


@pytest.fixture
def proxy(project):
    with Proxy(project.ports) as proxy:
        yield proxy


@pytest.fixture
def clouds_yaml(project, proxy, monkeypatch, tmp_path):
    """The environment leads to this file and to no other cloud, and the file through `proxy` to `project`."""
    return project.isolate(monkeypatch, tmp_path, identity_port=proxy.ports["identity"])


@pytest.fixture
def settings(clouds_yaml):
    def build(**changes):
        return OpenStackAdapter.model_validate(
            {"cluster_id": "test", "image": "worker", "network": "cluster"} | changes
        )

    return build


@pytest.fixture
def new_provider(settings, tmp_path):
    """Each call stands for a new process."""
    return lambda **changes: OpenStack(settings(**changes), tmp_path)


@pytest.fixture
def provider(new_provider):
    return new_provider()


@pytest.fixture
def site(project):
    """The example's site, but quicker to poll and to remove a worker."""
    with example_site(project) as site:
        quick = {"scheduler.poll_interval": 0.5, "provider.poll_interval": 1, "policy.idle_timeout": 1}
        site.override({**quick, "policy.mode": "speed"})
        yield site
