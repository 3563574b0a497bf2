"""The fault simulation at length: many seeds, and then one month in which nothing may grow.

python -m tests.benchmarks.soak [SEEDS]
"""

import gc
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import anyio

from adapters.simulation.simulation import Simulation
from adapters.simulation.virtual_time import run_in_virtual_time
from adapters.simulation.workload import Site, WorkloadJob
from adapters.storage.journal import SqliteJournal
from controller.model.resources import Resources
from controller.model.units import DAY, HOUR
from controller.runtime.controller import Controller
from tests.scenarios.faults.storm import storm
from tests.support.builders import FLAVORS, rules

DAYS = 30
# Both are compared between the end of the first week and the last day.
GROWTH_ALLOWED = 1.02


def collect_seldom():
    gc.freeze()
    gc.set_threshold(50_000)


def one_seed(seed):
    report = storm(seed, 4 * HOUR, keeps_log=False)
    return report.broken_promises, report.faults, Counter(event["event"] for event in report.events)


async def month(folder):
    """Gives the live blocks of memory and the journal's bytes at the end of each day."""
    simulation = Simulation(Site(FLAVORS), ())
    world, ports, sizes = simulation.world, simulation.ports, []
    journal = SqliteJournal(folder, ports.log)
    controller = Controller(replace(ports, journal=journal), rules("balanced"))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(controller.run)
        for day in range(DAYS):
            world.submit(
                WorkloadJob(
                    f"{day}{n:03}",
                    f"step{n % 7}_{day}",
                    day * DAY + n // 5 * HOUR,
                    100 * (n % 9 + 1),
                    Resources(n % 8 + 1, 1024),
                )
                for n in range(100)
            )
            await anyio.sleep(DAY)
            assert not world.unfinished
            for record in (world.jobs, world.events, world.deleted):
                record.clear()
            gc.collect()
            sizes.append((sys.getallocatedblocks(), sum(file.stat().st_size for file in folder.iterdir())))
        controller.shut_down()
    return sizes


def measure_month():
    with tempfile.TemporaryDirectory() as folder:
        return run_in_virtual_time(month(Path(folder)))


def main(seeds="1000"):
    failed, faults, events = 0, Counter(), Counter()
    with ProcessPoolExecutor(os.cpu_count(), initializer=collect_seldom) as pool:
        days = pool.submit(measure_month)
        for seed, (broken, struck, seen) in enumerate(pool.map(one_seed, range(int(seeds)), chunksize=5)):
            faults.update(struck)
            events.update(seen)
            failed += bool(broken)
            if broken:
                print(f"Seed {seed}: {broken[0]}", flush=True)
            if seed % 100 == 99:
                print(f"{seed + 1} seeds run, {failed} failed", flush=True)
    print(f"{seeds} seeds of four hours, {failed} failed")
    print(f"{events['job_finished']:,} jobs finished on {events['worker_requested']:,} workers")
    print("Seeds that met each fault:", ", ".join(f"{fault} {count}" for fault, count in faults.most_common()))

    week, last = days.result()[6], days.result()[-1]
    print(
        f"Day 7 and day {DAYS}: {week[0]:,} and {last[0]:,} blocks of memory; journal {week[1]:,} and {last[1]:,} bytes"
    )
    return bool(failed) or any(after > GROWTH_ALLOWED * before for before, after in zip(week, last, strict=True))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
