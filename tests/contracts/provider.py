"""What every Provider does.

An adapter's tests subclass `ProviderContract` and give it a fixture `cloud`: a `Cloud` with no workers. If it
renders an inventory, they subclass `InventoryContract` too.
"""

from typing import Protocol

import pytest

from controller.model.cloud import Inventory, WorkerState
from controller.model.errors import NoCapacity, OutcomeUnknown, Unavailable
from controller.ports import Provider


class Cloud(Protocol):
    """A provider, and the means to act on the cloud behind its back."""

    provider: Provider
    flavor: str
    """One of which three workers can start."""

    def finish_boots(self) -> None:
        """Every worker that was ordered is now up."""

    def sell_out(self) -> None:
        """No more workers of `flavor` can start."""

    def go_down(self) -> None:
        """Every call fails from now on."""

    def lose_next_launch_reply(self) -> None:
        """The next launch takes effect, but no answer reaches the provider."""

    def power_off(self, worker: str) -> None: ...

    def vanish(self, worker: str) -> None:
        """Someone else deletes the worker."""

    def machines(self) -> int:
        """How many workers truly exist."""

    def write(self, inventory: Inventory) -> None:
        """Put the files into the playbook's folder, as a Configurator would."""


async def states(cloud: Cloud) -> dict[str, WorkerState]:
    view = await cloud.provider.observe()
    return {worker.name: worker.state for worker in view.workers if worker.state is not WorkerState.LEAVING}


async def booted(cloud: Cloud, count: int) -> list[str]:
    await cloud.provider.launch(cloud.flavor, count, "first")
    cloud.finish_boots()
    return sorted(await states(cloud))


def text_of(inventory: Inventory) -> str:
    return "\n".join(text for text in inventory.files.values() if text)


class ProviderContract:
    async def test_an_empty_cloud_has_flavors_and_no_workers(self, cloud: Cloud):
        view = await cloud.provider.observe()

        assert view.workers == ()
        assert cloud.flavor in {flavor.name for flavor in view.flavors}

    async def test_a_flavor_promises_jobs_less_memory_than_it_advertises(self, cloud: Cloud):
        (flavor,) = (flavor for flavor in (await cloud.provider.observe()).flavors if flavor.name == cloud.flavor)

        assert flavor.size.cpus >= 1
        assert 0 < flavor.size.mem_mib < flavor.ram_mib

    async def test_launched_workers_are_listed_with_their_flavor(self, cloud: Cloud):
        accepted = await cloud.provider.launch(cloud.flavor, 2, "first")
        cloud.finish_boots()

        workers = (await cloud.provider.observe()).workers
        assert accepted == len({worker.name for worker in workers}) == cloud.machines() == 2
        assert {(worker.flavor, worker.state) for worker in workers} == {(cloud.flavor, WorkerState.ACTIVE)}

    async def test_an_unchanged_cloud_gives_an_equal_view(self, cloud: Cloud):
        await booted(cloud, 2)

        assert await cloud.provider.observe() == await cloud.provider.observe()

    async def test_a_release_deletes_only_the_named_worker(self, cloud: Cloud):
        first, second = await booted(cloud, 2)

        await cloud.provider.release([first])

        assert await states(cloud) == {second: WorkerState.ACTIVE}
        assert cloud.machines() == 1

    async def test_a_release_passes_over_workers_that_are_gone(self, cloud: Cloud):
        first, second = await booted(cloud, 2)
        cloud.vanish(first)

        await cloud.provider.release([first, second])
        await cloud.provider.release([first, second])

        assert cloud.machines() == 0

    async def test_a_refused_launch_is_no_capacity_and_starts_nothing(self, cloud: Cloud):
        cloud.sell_out()

        with pytest.raises(NoCapacity):
            await cloud.provider.launch(cloud.flavor, 1, "first")
        assert cloud.machines() == 0

    async def test_a_launch_whose_reply_is_lost_has_an_unknown_outcome_and_orders_once(self, cloud: Cloud):
        cloud.lose_next_launch_reply()

        with pytest.raises(OutcomeUnknown):
            await cloud.provider.launch(cloud.flavor, 1, "first")
        if cloud.provider.repeats_launches:
            await cloud.provider.launch(cloud.flavor, 1, "first")

        assert cloud.machines() == 1

    async def test_an_outage_is_not_an_empty_cloud(self, cloud: Cloud):
        await booted(cloud, 1)
        cloud.go_down()

        with pytest.raises(Unavailable):
            await cloud.provider.observe()

    async def test_a_powered_off_worker_is_not_active(self, cloud: Cloud):
        (worker,) = await booted(cloud, 1)

        cloud.power_off(worker)

        assert await states(cloud) == {worker: WorkerState.OFF}


class InventoryContract:
    """For a provider that is also an `InventoryRenderer`."""

    async def test_workers_and_their_files_do_not_change_the_revision(self, cloud: Cloud):
        before = await cloud.provider.observe()

        cloud.write(await cloud.provider.inventory(await booted(cloud, 2)))

        assert (await cloud.provider.observe()).revision == before.revision

    async def test_the_inventory_holds_the_workers_asked_for_and_no_others(self, cloud: Cloud):
        first, second = await booted(cloud, 2)
        both = await cloud.provider.inventory([first, second])
        cloud.write(both)

        one = await cloud.provider.inventory([first, "never-heard-of"])

        assert set(one.hosts) == {first}
        assert both.hosts[first] in text_of(one)
        assert both.hosts[second] not in text_of(one)

    @pytest.mark.parametrize("mishap", ["vanish", "power_off"])
    async def test_a_worker_that_is_unlisted_or_not_ready_keeps_its_last_record(self, cloud: Cloud, mishap):
        workers = await booted(cloud, 2)
        before = await cloud.provider.inventory(workers)
        cloud.write(before)

        getattr(cloud, mishap)(workers[0])
        await cloud.provider.observe()
        after = await cloud.provider.inventory(workers)

        assert after.hosts == before.hosts
        assert before.hosts[workers[0]] in text_of(after)
