import pytest

from tests.support.openstack.proxy import Proxy
from tests.support.openstack.rig import running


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
