import pytest

from tests.support.docker import DockerSwarm, require_docker


@pytest.fixture
def docker():
    require_docker()
    with DockerSwarm() as swarm:
        yield swarm
