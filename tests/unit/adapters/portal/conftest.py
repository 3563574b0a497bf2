import pytest

from tests.support.portal.bench import bench_in


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
async def both(request, tmp_path):
    async with bench_in(tmp_path, request.param) as bench:
        yield bench


@pytest.fixture
async def v1(tmp_path):
    async with bench_in(tmp_path, 1) as bench:
        yield bench


@pytest.fixture
async def v2(tmp_path):
    async with bench_in(tmp_path, 2) as bench:
        yield bench
