"""Small breaks of the safety code. Each names the promise of the checker, or else the tests, that must catch it."""

from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Break(NamedTuple):
    name: str
    file: str
    old: str
    new: str
    promise: str = ""
    tests: str = ""

    def apply_in(self, folder):
        path = folder / self.file
        path.write_text(self.applied_to(path.read_text()))

    def applied_to(self, source):
        assert source.count(self.old) == 1, f"{self.file} must hold {self.old!r} once"
        return source.replace(self.old, self.new)


STEPS = "controller/planning/scale_down/steps.py"
DECISIONS = "controller/planning/scale_down/decisions.py"
LIMITS = "controller/planning/scale_up/limits.py"
HOLDS = "controller/planning/job_holds.py"

IN_THE_STORMS = [
    Break(
        "a pool's own limit is not kept",
        LIMITS,
        "pool.spec, [name])",
        "PoolSpec(), [name])",
        promise="over a limit",
    ),
    Break(
        "a busy worker is deleted",
        STEPS,
        "if member.busy and not (all_ended and record.health.condition is Condition.DEAD):",
        "if False:",
        promise="a job is lost",
    ),
    Break(
        "a worker is deleted without a drain",
        STEPS,
        "if node is not None and not node.drain:",
        "if False:",
        promise="deleted without a drain",
    ),
    Break(
        "a plain stop ends jobs",
        DECISIONS,
        "return inputs.snapshot.fleet.immediate or",
        "return True or",
        promise="a job is lost",
    ),
    Break(
        "a playbook run leaves out drained workers that are busy",
        "controller/planning/playbook.py",
        "    if member.busy or (node is not None and not node.drain and",
        "    if node and node.drain:\n        return False\n    if member.busy or (node is not None and",
        promise="a job is lost",
    ),
    Break(
        "a node is forgotten before its machine has gone",
        STEPS,
        "is_gone = record.removal.surely_gone or",
        "is_gone = record.phase is Phase.DELETING or record.removal.surely_gone or",
        promise="a node goes before its machine",
    ),
    Break(
        "an administrator's drain is taken for idleness",
        DECISIONS,
        "if node and node.drain is Drain.ADMIN and",
        "if False and",
        promise="not ours",
    ),
    Break(
        "ordered workers are no supply",
        "controller/planning/scale_up/supply.py",
        "for n in range(launch.awaited)",
        "for n in range(0)",
        promise="ordered twice",
    ),
    Break(
        "a launch of unknown outcome is given up at once",
        "controller/state/listing.py",
        "UNKNOWN_OUTCOME_WAIT = 2 * MINUTE",
        "UNKNOWN_OUTCOME_WAIT = 0",
        promise="ordered twice",
    ),
    Break(
        "actions begin although the journal cannot be written",
        "controller/runtime/reconciler.py",
        "            return []\n        self._state = claimed",
        "            pass\n        self._state = claimed",
        promise="acts without its journal",
    ),
    Break(
        "a pause does not hold",
        "controller/planning/playbook.py",
        "if inputs.state.paused or snapshot.playbook_is_running",
        "if snapshot.playbook_is_running",
        promise="acts in a pause",
    ),
    Break(
        "ordered workers do not count toward the limits",
        LIMITS,
        "self.fleet = present + self._ordered -",
        "self.fleet = present -",
        promise="over a limit",
    ),
    Break(
        "a spent budget stops nothing",
        LIMITS,
        "if budget := inputs.spent_budget:",
        "if False:",
        promise="over a limit",
    ),
    Break(
        "nothing leads to PROTECTED",
        "controller/state/failures.py",
        "if ordered_at < pool.started_at:",
        "if True:",
        promise="spending is not bounded",
    ),
    Break(
        "idle workers stay an hour longer",
        DECISIONS,
        "elif not inputs.deadlines.passed_or_add(since + policy.idle_timeout):",
        "elif not inputs.deadlines.passed_or_add(since + policy.idle_timeout + HOUR):",
        promise="spending is not bounded",
    ),
    Break(
        "a delete that the cloud ignores is not repeated",
        "controller/state/results.py",
        "DELETE_AGAIN_AFTER = 5 * MINUTE",
        "DELETE_AGAIN_AFTER = DAY",
        promise="spending is not bounded",
    ),
    Break(
        "a jump of the clock is taken for time that has passed",
        "controller/state/clock.py",
        "if boot and state.boot and boot.id == state.boot.id:",
        "if False:",
        promise="the bill is wrong",
    ),
    Break(
        "no trouble ever counts as lasting",
        "controller/planning/explain/alerts.py",
        "problem = replace(problem, lasting=True)",
        "pass",
        promise="wrong in silence",
    ),
    Break(
        "a worker that is out of service is not reported",
        "controller/planning/explain/problems.py",
        "if decision.reason in _OUT_OF_SERVICE or still_drained or kept_beyond_budget:",
        "if False:",
        promise="wrong in silence",
    ),
    Break(
        "a stop ends while workers are being deleted",
        "controller/planning/fleet_status.py",
        "    return next_status(snapshot.fleet.status, facts)",
        "    return next_status(snapshot.fleet.status, facts - {FleetFact.STRAY_WORKER} | {FleetFact.NOTHING_LEFT})",
        promise="a false success",
    ),
    Break(
        "a budget that drains leaves the workers open",
        DECISIONS,
        "if not inputs.is_drained_for_budget(member) or",
        "if True or",
        promise="a budget is no cap",
    ),
    Break(
        "a budget that drains ends jobs",
        DECISIONS,
        "return _remove(NodeReason.BUDGET, ",
        "return WorkerDecision(Disposition.EVICT, NodeReason.BUDGET, ",
        promise="a job is lost",
    ),
    Break(
        "a new day carries on the old one's bill",
        "controller/state/totals.py",
        "day=day, today=0, users=users",
        "day=day, users=users",
        promise="the bill is wrong",
    ),
    Break(
        "no job is held",
        HOLDS,
        "    if to_hold:",
        "    if False:",
        promise="beyond a payer's limit",
    ),
    Break(
        "a payer's spent budget stops nothing",
        "controller/planning/scale_up/payers.py",
        "if not budget.left:",
        "if False:",
        promise="beyond a payer's limit",
    ),
    Break(
        "each job may have all of an hourly limit",
        "controller/planning/scale_up/pricing.py",
        "payer.left -= cost",
        "pass",
        promise="beyond a payer's limit",
    ),
    Break(
        "workers are bought for jobs beyond a limit",
        "controller/planning/scale_up/spending_limits.py",
        "*granting.as_granted(jobs)]",
        "*jobs]",
        promise="ordered twice",
    ),
    Break(
        "a job that we hold is held again",
        HOLDS,
        " and not job.is_held_by_us]",
        "]",
        promise="a wrong hold",
    ),
    Break(
        "a hold is released at once",
        HOLDS,
        "if left and job.id not in startable:",
        "if left and job.our_hold:",
        promise="holds flap",
    ),
    Break(
        "our hold is never released",
        HOLDS,
        "if to_release := tuple(_to_release(concerned, startable)):",
        "if to_release := ():",
        promise="a hold stays",
    ),
    Break(
        "a user's hold is released",
        HOLDS,
        "if job.our_hold or (startable",
        "if job.hold or job.our_hold or (startable",
        promise="not ours",
    ),
    Break(
        "downtime is not charged",
        "controller/state/meters.py",
        "if seen < self.now and (running",
        "if False and (running",
        promise="the bill is wrong",
    ),
    Break(
        "a lost journal loses the bill",
        "controller/state/resuming.py",
        "if not booked.spending.day:",
        "if True:",
        promise="the bill is wrong",
    ),
    Break(
        "a pass's charges are booked twice",
        "controller/runtime/reconciler.py",
        "            self._ports.ledger.add(self._state)\n",
        "            self._ports.ledger.add(self._state)\n            self._ports.ledger.add(self._state)\n",
        promise="the ledger is wrong",
    ),
    Break(
        "jobs pay only for the room that they use",
        "controller/model/shares.py",
        "part / whole if whole",
        "part if whole",
        promise="the split is wrong",
    ),
    Break(
        "the jobs of an unwatched time are not charged",
        "controller/state/gaps.py",
        "runs_on[meter.node or gap.worker]",
        "()",
        promise="the split is wrong",
    ),
    Break(
        "a worker under notice stays open",
        DECISIONS,
        "    if record.reclaimed:",
        "    if False:",
        promise="a notice is ignored",
    ),
    Break(
        "jobs under notice get no new worker",
        "controller/planning/scale_up/demand.py",
        "if member.record.reclaimed for",
        "if False for",
        promise="a worker is not replaced",
    ),
    Break(
        "spot is bought for jobs that must avoid it",
        "controller/planning/scale_up/demand.py",
        "job.restarts >= MOST_RESTARTS_ON_SPOT or ",
        "",
        promise="the wrong market",
    ),
    Break(
        "an interruption counts as a failure",
        "controller/state/probation.py",
        " or record.reclaimed",
        "",
        promise="an interruption counts as a failure",
    ),
]

IN_THE_TESTS = [
    Break(
        "a pool that cannot be read still launches",
        "controller/planning/planner.py",
        "if isinstance(action, Launch) and not inputs.pools[action.pool].may_act:",
        "if False:",
        tests="scenarios/test_pool_choice.py",
    ),
    Break(
        "a status that we do not know counts as death",
        "controller/state/health.py",
        "_LOST_IN_THE_CLOUD = (None,",
        "_LOST_IN_THE_CLOUD = (None, WorkerState.UNKNOWN,",
        tests="scenarios/test_repair.py",
    ),
    Break(
        "workers of unknown status do not count toward PROTECTED",
        "controller/state/probation.py",
        "if member.worker and member.worker.state is WorkerState.UNKNOWN:",
        "if False:",
        tests="scenarios/test_useless_workers.py",
    ),
    Break(
        "a spot worker that is taken back counts toward PROTECTED",
        "controller/state/probation.py",
        " or record.reclaimed",
        "",
        tests="scenarios/test_useless_workers.py",
    ),
    Break(
        "all workers share one back-off",
        "controller/state/retries.py",
        "if isinstance(action, Batch) else ()",
        "if False else ()",
        tests="scenarios/test_isolation.py",
    ),
    Break(
        "a bug in one stage ends the pass",
        "controller/runtime/reconciler.py",
        "Guard(catches=True)",
        "Guard(catches=False)",
        tests="scenarios/test_isolation.py",
    ),
    Break(
        "runs that failed are learnt",
        "controller/runtime/cluster_reader.py",
        "for job in ended if job.id in completed",
        "for job in ended",
        tests="scenarios/test_learning.py",
    ),
    Break(
        "an eviction in Slurm ends a job's later run",
        "adapters/slurm/eviction.py",
        "return self._judged.get((run.job, run.started_at))",
        "return next((job for job in self._judged.values() if job.id == run.job), None)",
        tests="integration/slurm/test_adapter_contract.py::TestWithoutAccounting"
        "::test_evicting_a_run_leaves_a_later_one_of_that_job_alone",
    ),
    Break(
        "a flavor's failures are ended by another flavor's worker",
        "controller/state/failures.py",
        "    if flavor:",
        "    if False:",
        tests="scenarios/test_useless_workers.py",
    ),
    Break(
        "the earlier password is dropped before the new one is proven",
        "adapters/portal/password.py",
        "save([*typed, new, sent])",
        "save([*typed, new])",
        tests="unit/adapters/portal/test_password.py",
    ),
    Break(
        "deleting the lock lets a second controller in",
        "adapters/storage/lock.py",
        "if not self._name.keep() and (process",
        "if False and (process",
        tests="unit/adapters/storage/test_lock.py",
    ),
    Break(
        "a controller does not notice that its lock is gone",
        "adapters/storage/lock.py",
        "if not self.lost and not self._holds_file() and",
        "if False and",
        tests="unit/adapters/storage/test_lock.py",
    ),
    Break(
        "a start succeeds although no job can run",
        "adapters/cli/status_requests.py",
        "if problem.blocks_jobs]",
        "if False]",
        tests="unit/adapters/cli/commands/test_true_success.py",
    ),
    Break(
        "the backlog of an output that hangs grows without bound",
        "adapters/telemetry/outlet.py",
        "self._backlog_bytes + size > BACKLOG_BYTES",
        "False",
        tests="unit/adapters/telemetry/test_outlet.py",
    ),
]

BREAKS = [*IN_THE_STORMS, *IN_THE_TESTS]
