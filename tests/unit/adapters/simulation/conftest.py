from adapters.simulation.virtual_time import VirtualLoop


def pytest_asyncio_loop_factories():
    return {"virtual": VirtualLoop}
