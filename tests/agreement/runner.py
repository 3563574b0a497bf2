"""Gives each case a rig of its own."""

import os
import pickle
import sys
import traceback
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agreement.advice import Planner
from tests.agreement.case import Case
from tests.agreement.outcome import CaseOutcome
from tests.agreement.slurm import CONF
from tests.support.rig import CHECKOUT, running

# A case mostly waits for Slurm's schedulers, which run once a second.
SIDE_BY_SIDE = 4 * len(os.sched_getaffinity(0))


def run_case(case: Case, planner: Planner | None = None) -> CaseOutcome:
    """Judges the product, unless another planner is given. Skips where there can be no rig."""
    if os.geteuid():
        pytest.skip("the agreement cases need root, to submit jobs as several users")
    cluster = case.cluster
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(CHECKOUT)]))
    try:
        with running(accounting=bool(cluster.accounting), conf=(*CONF, *cluster.conf), show_log=False) as rig:
            (rig.folder / "case.pickle").write_bytes(pickle.dumps((case, planner)))
            command = (sys.executable, "-m", "tests.agreement.head", rig.folder)
            result = rig.attempt(*command, env={"PYTHONPATH": path}, timeout=600)
            if result.returncode:
                return CaseOutcome(case, crash=f"{result.stderr}\nThe end of slurmctld's log:\n{rig.end_of_log()}")
            return CaseOutcome(case, pickle.loads((rig.folder / "rounds.pickle").read_bytes()))
    except Exception:
        return CaseOutcome(case, crash=traceback.format_exc())


def run_cases(cases: Iterable[Case], side_by_side: int = SIDE_BY_SIDE) -> Iterator[CaseOutcome]:
    pool = ThreadPoolExecutor(side_by_side)
    try:
        yield from pool.map(run_case, cases)
    finally:
        pool.shutdown(cancel_futures=True)
