import pytest

from adapters.dq.scheduler import Dq
from tests.support.dq.cluster import DqCluster, require_ssh_hosts


@pytest.fixture
def cluster():
    require_ssh_hosts()
    with DqCluster() as cluster:
        yield cluster


@pytest.fixture
def dq(cluster, tmp_path):
    """Each adapter that it builds stands for another process."""
    return lambda **settings: Dq(cluster.settings(**settings), state_dir=tmp_path)
