import pytest

from tests.support.dq.folder import DqFolder


@pytest.fixture
def dq(tmp_path):
    return DqFolder(tmp_path / "dq")
