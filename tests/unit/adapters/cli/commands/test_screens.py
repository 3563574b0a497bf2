"""What `flavors`, `workers list` and `plan` look like with de.NBI's long names, in terminals of the usual widths."""

from dataclasses import replace

import pytest

from adapters.cli.views.flavors import of_flavors
from adapters.service.prices import offerings_of
from controller.model.cloud import Flavor
from controller.model.resources import Resources
from controller.model.units import GIB
from controller.policy import Policy
from tests.support.portal import cloud
from tests.support.terminal import fleetkeeper

TINY = cloud.Flavor("tiny", 1, 2, None)
LARGE = cloud.Flavor("de.NBI large + ephemeral", 28, 64, 11.5, scratch_gb=300)
HIGHMEM = cloud.Flavor("de.NBI highmem xlarge + ephemeral", 28, 512, 58, scratch_gb=1000, kind="hmf")
GPU = cloud.Flavor("de.NBI GPU V100 medium", 16, 128, 120, gpus=1, kind="GPU")
REAL_ID = "k3x9m2p7q4w8z5a"


@pytest.fixture(params=[80, 120])
def width(request, monkeypatch, a_plain_shell):
    monkeypatch.setenv("COLUMNS", str(request.param))
    return request.param


@pytest.fixture
def denbi(site):
    site.cloud.flavors, site.cloud.quota = [LARGE, HIGHMEM, GPU, TINY], cloud.Quota(100, 2000, 20_000)
    return site


def launch(site, flavor, count=1, *, cluster=REAL_ID):
    before = len(site.cloud.launched)
    site.cloud.launch(flavor, count)
    for number, worker in enumerate(site.cloud.launched[before:], start=before):
        del site.cloud.workers[worker.name]
        worker.name = f"bibigrid-worker-{cluster}-{number}"
        site.cloud.workers[worker.name] = worker
    site.cloud.finish_boots()
    return [worker.name for worker in site.cloud.launched[before:]]


def lines_of(screen, width):
    assert max(map(len, screen.splitlines())) <= width
    return [" ".join(line.split()) for line in screen.splitlines()]


def test_flavors_gives_each_flavor_one_line_with_its_whole_name(denbi, width):
    heading, *rows, _ = lines_of(fleetkeeper("flavors").out, width)

    assert len(rows) == len(denbi.cloud.flavors)
    assert all(any(row.startswith(f"{flavor.name} {flavor.cpus} ") for row in rows) for flavor in denbi.cloud.flavors)
    assert ("ADVERTISED" in heading) == (width == 120)


def test_flavors_keeps_names_whole_and_their_pool_known_with_every_column_filled(width, capsys):
    flavor = Flavor(HIGHMEM.name, Resources(28, 500 * GIB, 2, 977 * GIB), 512 * GIB, price=58, available=3)
    pools = {"institute": [flavor], "overflow": [replace(flavor, name="m6i.large", price=96, spot_price=0.0351)]}

    of_flavors(offerings_of(pools, Policy()), pools=True, unit="USD").show(as_json=False)

    words = " ".join(lines_of(capsys.readouterr().out, width)).replace(":", "")
    assert f"institute {HIGHMEM.name} 28 500 2 977" in words
    assert "overflow m6i.large 28 500 2 977" in words


def test_workers_list_has_one_layout_whatever_the_fleet_holds(denbi, width):
    def layout_with(names, flavor):
        lines = lines_of(fleetkeeper("workers", "list").out, width)
        assert all(any(line.startswith(f"{name} ready ") for line in lines) for name in names)
        return lines[:2], f"{flavor.name}:" in lines

    short = layout_with(launch(denbi, TINY, cluster="k3x9"), TINY)
    long = layout_with(launch(denbi, HIGHMEM, 12), HIGHMEM)

    flavor = " FLAVOR" if width == 120 else ""
    assert short == long == (["JOBS", f"NAME STATE{flavor} RUNNING PRICE REASON"], width == 80)


def test_plan_says_in_its_headings_what_each_number_is_and_shows_a_full_worker_as_full(denbi, width):
    full, _ = launch(denbi, LARGE, 2)
    for number in range(7):
        denbi.submit(f"1{number}", on=full, cpus=2)
    denbi.submit("2", copies=42, cpus=1)

    upper, lower, flavor, row, *_ = lines_of(fleetkeeper("plan").out, width)

    assert (upper, lower) == ("JOBS JOBS CPUS GIB TIME", "NAME STATE RUNNING PLANNED USED USED LEFT REASON")
    assert flavor == f"{LARGE.name}:"
    assert row.startswith(f"{full if width == 120 else '…-0'} ready 7 14 28/28 21/56")


def test_plan_gives_a_name_that_is_too_long_for_its_column_a_line_of_its_own(denbi):
    (name,) = launch(denbi, GPU)

    above, below = lines_of(fleetkeeper("plan").out, 80)[3:5]

    assert (above, below.split()[:3]) == (name, ["ready", "0", "0/16"])


def test_chosen_columns_give_one_line_for_each_worker(denbi, width):
    names = launch(denbi, HIGHMEM, 2)

    _, *rows = fleetkeeper("workers", "list", "--columns", "name,node,flavor,detail").out.splitlines()

    assert [row.split("  ")[:3] for row in rows] == [[name, name, HIGHMEM.name] for name in names]
