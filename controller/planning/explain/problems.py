"""Finds what is wrong with the fleet, for the log and for `status`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from controller.model.actions import Action, Configure, Dispatch, Lane, Launch
from controller.model.phase import Phase
from controller.model.plan import JobVerdict
from controller.model.pools import in_pool
from controller.model.problems import Problem, Trouble
from controller.model.reasons import JobReason, NodeReason
from controller.model.status import FleetStatus
from controller.model.units import MINUTE, counted, some_of
from controller.planning.explain.alerts import Concern, Severity
from controller.planning.inputs import STUCK_AFTER, PlanInput, PoolInput
from controller.planning.scale_down.decisions import Disposition, WorkerDecision
from controller.planning.scale_up.limits import lacks_prices
from controller.planning.scale_up.trials import in_words
from controller.state.backoff import retry_key
from controller.state.dropped_pools import dropped_pool_problems
from controller.state.failures import failing_flavors
from controller.state.health import many_look_broken
from controller.state.lifecycle import ARRIVING, LEAVING
from controller.state.offerings import price_paid
from controller.state.records import Stall
from controller.state.retries import retry_keys
from controller.state.roster import Member
from controller.state.worker_record import Override

_OUT_OF_SERVICE = (NodeReason.ADMIN_DRAIN, NodeReason.DRAINED, NodeReason.SUSPECT)
_WAIT_FOR_A_LAUNCH = (JobReason.FLAVOR_RESTING, JobReason.QUOTA, JobReason.LAUNCHING)
# How long after its back-off a failure is still shown, if nothing has been tried since.
SHOWN_FOR = 5 * MINUTE


def find_concerns(
    inputs: PlanInput,
    wanted: Sequence[Action],
    jobs: Sequence[JobVerdict],
    decisions: Mapping[str, WorkerDecision],
    cost_per_hour: float | None,
) -> Iterator[Concern]:
    snapshot = inputs.snapshot
    for problem in snapshot.problems:
        yield Concern(replace(problem, blocks_jobs=problem.trouble is Trouble.CANNOT_WRITE))
    yield from _with_reads(inputs)
    # Until every cloud has been tried, a pool that seems dropped may only have a new name.
    yield from map(Concern, dropped_pool_problems(inputs.state, inputs.pools) if snapshot.fresh else ())
    yield from _with_actions(inputs, {key for action in (*wanted, *snapshot.under_way) for key in retry_keys(action)})
    yield from _with_flavors(inputs, jobs)
    yield from _with_jobs(inputs, jobs)
    for pool in inputs.pools.values():
        launching = {action.flavor for action in wanted if isinstance(action, Launch) and action.pool == pool.name}
        yield from _with_boots(pool, launching, inputs)
    yield from map(_obstacle, _with_money(inputs))
    yield from map(_obstacle, _with_queues(inputs))
    yield from map(Concern, _with_the_listing(inputs))
    yield from _with_workers(inputs, decisions)
    if snapshot.fleet.status is FleetStatus.STOPPING:
        yield from (Concern(problem, Severity.NOTE) for problem in _with_stopping(inputs, cost_per_hour))


def _obstacle(problem: Problem, severity: Severity = Severity.PROBLEM) -> Concern:
    return Concern(replace(problem, blocks_jobs=True), severity)


def _with_reads(inputs: PlanInput) -> Iterator[Concern]:
    snapshot = inputs.snapshot
    if problem := snapshot.cluster.problem:
        yield _obstacle(problem, Severity.PROBLEM if snapshot.scheduler_problem else Severity.SUSPICION)
    for name, cloud in snapshot.clouds.items():
        yield from (_obstacle(in_pool(each, name)) for each in (cloud.problem, cloud.view.inventory_problem) if each)
        yield from (Concern(in_pool(each, name), Severity.NOTE) for each in cloud.view.problems)


def _with_actions(inputs: PlanInput, wanted: set[str]) -> Iterator[Concern]:
    """Yields the failures of the actions that are still wanted, and recent ones of launches and playbook runs."""
    for_jobs = {Dispatch.kind, *(retry_key(kind.kind, pool) for kind in (Launch, Configure) for pool in inputs.pools)}
    for key, backoff in inputs.state.retries.items():
        if not (problem := backoff.problem):
            continue
        if key in wanted:
            yield _obstacle(problem) if key in for_jobs else Concern(problem)
        elif (
            ":" not in key
            and problem.subject != Lane.SCHEDULER
            and not inputs.deadlines.passed_or_add(backoff.until + SHOWN_FOR)
        ):
            yield Concern(problem, Severity.NOTE)


def _with_flavors(inputs: PlanInput, jobs: Sequence[JobVerdict]) -> Iterator[Concern]:
    """A refused flavor does no harm while others serve the jobs."""
    holds_up_jobs = any(verdict.reason in _WAIT_FOR_A_LAUNCH for verdict in jobs)
    for backoff in (each for pool in inputs.pools.values() for each in pool.state.flavor_backoff.values()):
        if backoff.problem and not inputs.deadlines.passed_or_add(backoff.until + SHOWN_FOR):
            yield _obstacle(backoff.problem) if holds_up_jobs else Concern(backoff.problem, Severity.NOTE)
    for pool in inputs.pools:
        if unpriced := [each.name for each in inputs.offerings.values() if each.held_for_price and each.pool == pool]:
            detail = f"Flavors without a price are not bought: {some_of(unpriced)}."
            remedy = "Give each a `price` under `policy.flavors`, or deny it."
            yield Concern(in_pool(Problem(Trouble.MISCONFIGURED, "prices", detail, remedy), pool))
    spare_flavor = inputs.policy.spare_flavor
    if spare_flavor and inputs.offerings and not inputs.offerings_named(spare_flavor):
        detail = f"The provider does not list {spare_flavor!r}, which is `policy.spare_flavor`."
        yield Concern(Problem(Trouble.NO_CAPACITY, spare_flavor, detail, "Compare it with `fleetkeeper flavors`."))


def _with_jobs(inputs: PlanInput, jobs: Sequence[JobVerdict]) -> Iterator[Concern]:
    """Yields the causes for which jobs get nowhere although no call fails."""
    at_work = inputs.state.pending_launches or any(m.busy or m.record.phase in ARRIVING for m in inputs.roster.members)
    for verdict in {verdict.reason: verdict for verdict in reversed(jobs)}.values():
        detail = verdict.sentence(verdict.jobs[0])
        if verdict.reason is JobReason.QUOTA and not at_work:
            problem = Problem(Trouble.NO_CAPACITY, "quota", detail, "Raise the quota, or allow other flavors.")
            yield _obstacle(problem, Severity.SUSPICION)
    if stall := next((stall for stall in inputs.state.stalls.values() if stall.jobs), None):
        detail = f"Job {stall.jobs[0]} and its like get only trial workers: {in_words(stall)}."
        remedy = "Mend or cancel the job, or say in `policy.flavors` what the flavors have. That ends the pause."
        waits = any(verdict.reason is JobReason.NOT_STARTING for verdict in jobs)
        # A trial is part of the same trouble, whose time must not begin again with each.
        goes_on = waits or (stall.strikes > 1 and not _has_named_cause(stall, jobs))
        problem = Problem(Trouble.JOBS_NOT_STARTING, "fleet", detail, remedy)
        yield Concern(problem, Severity.PROBLEM if goes_on else Severity.NOTE)


def _has_named_cause(stall: Stall, jobs: Sequence[JobVerdict]) -> bool:
    return any(verdict.reason is JobReason.BLOCKED and stall.jobs[0] in verdict.jobs for verdict in jobs)


def _with_boots(pool: PoolInput, launching: set[str], inputs: PlanInput) -> Iterator[Concern]:
    remedy = "Mend the cause, then run `fleetkeeper start`."
    for flavor, failures in () if pool.protected else failing_flavors(pool.state, inputs.fleet_rules).items():
        detail = f"No {flavor} is launched after {counted(failures.in_a_row, 'boot failure')} in a row."
        problem = Problem(Trouble.PROTECTED, flavor, f"{detail} {failures.last_error}", remedy)
        yield Concern(in_pool(problem, pool.name))
    if pool.protected:
        detail = f"Nothing is launched after {_in_a_row(pool.state.failures_in_a_row)}"
        problem = Problem(Trouble.PROTECTED, "fleet", detail, remedy)
        yield _obstacle(in_pool(problem, pool.name))
    elif not inputs.stopping and (in_a_row := _failing_boots(pool, launching, inputs)):
        remedy = "`policy.keep_failed` keeps such a worker for a look."
        problem = Problem(Trouble.BOOTS_FAILING, "fleet", f"New workers are of no use: {in_a_row}", remedy)
        yield _obstacle(in_pool(problem, pool.name), Severity.SUSPICION)


def _failing_boots(pool: PoolInput, launching: set[str], inputs: PlanInput) -> str | None:
    """Describes a run of failures that goes on: the pool's, or one flavor's while the workers of others join."""
    state, errors = pool.state, pool.state.failures_in_a_row
    if not (errors or state.flavor_failures):
        return None
    untried = (r for r in state.workers.values() if r.phase in ARRIVING or r.joining.probation_ends is not None)
    resting = (name for name, each in state.flavor_backoff.items() if not inputs.deadlines.passed_or_add(each.until))
    still_tried = {*launching, *resting, *(each.flavor for each in untried)}
    still_tried |= {launch.flavor for launch in state.pending_launches}
    if still_tried and (state.boot_failures or len(errors) > 1):
        return _in_a_row(errors)
    for flavor, failures in state.flavor_failures.items():
        if failures.in_a_row > 1 and flavor in still_tried:
            return f"{counted(failures.in_a_row, 'boot failure')} of {flavor} in a row. {failures.last_error}"
    return None


def _in_a_row(errors: Sequence[str]) -> str:
    return f"{counted(len(errors), 'boot failure')} in a row. {' '.join(errors[-3:])}".strip()


def _with_money(inputs: PlanInput) -> Iterator[Problem]:
    if lacks_prices(inputs):
        detail = "The policy limits cost, but the provider gives no prices, so nothing is launched."
        yield Problem(Trouble.MISCONFIGURED, "prices", detail, "Set them under `policy.flavors`, or remove the limit.")
    for budget in inputs.budgets:
        inputs.deadlines.add(budget.runs_out_at or budget.renews_at)
        if not budget.left or inputs.state.spending.per_hour:
            inputs.deadlines.add(inputs.now + MINUTE)
    if spent := inputs.spent_budget:
        remedy = f"Raise it, or wait for the next {spent.period}."
        remedy += "" if spent.drains else " `policy.budget_action: drain` makes it a cap."
        yield Problem(Trouble.BUDGET_SPENT, "fleet", spent.in_words(inputs.currency, inputs.now), remedy)


def _with_queues(inputs: PlanInput) -> Iterator[Problem]:
    queues = inputs.cluster.queues
    if not inputs.snapshot.cluster.fresh or inputs.stopping or inputs.state.paused:
        return
    if queues and not any(queue.open or queue.name in inputs.state.closed_queues for queue in queues):
        names = ", ".join(queue.name for queue in queues)
        detail = f"No job can start: {names} is closed, and the journal does not say that a stop closed it."
        remedy = "Open it in the scheduler; in Slurm, with `scontrol update PartitionName=NAME State=UP`."
        if any(pool.spec.configures for pool in inputs.pools.values()):
            # An opening during a run looks just like the one that the run's restart of the scheduler makes.
            remedy += " If a playbook is running, wait for its end, or we close it again."
        yield Problem(Trouble.QUEUES_CLOSED, "fleet", detail, remedy)


def _with_the_listing(inputs: PlanInput) -> Iterator[Problem]:
    for pool in (pool for pool in inputs.pools if many_look_broken(inputs.roster.members_of(pool))):
        detail = "At least half of the workers look broken at once, so one is replaced a minute."
        remedy = "Check the network, the scheduler and the cloud."
        yield in_pool(Problem(Trouble.MANY_BROKEN, "fleet", detail, remedy), pool)
    listed_by = defaultdict(list)
    for pool, cloud in inputs.snapshot.clouds.items():
        for worker in cloud.view.workers:
            listed_by[worker.name].append(pool)
    for name, pools in listed_by.items():
        if len(pools) > 1:
            where = f", in the pools {' and '.join(dict.fromkeys(pools))}" if len(inputs.pools) > 1 else ""
            detail = f"The cloud lists {name} {len(pools)} times{where}."
            yield Problem(Trouble.DUPLICATE_WORKER, name, detail, "Delete the spare machine by its id in the cloud.")


def _with_workers(inputs: PlanInput, decisions: Mapping[str, WorkerDecision]) -> Iterator[Concern]:
    """Yields each worker that is paid for, runs nothing, and is out of service, meant to go, or long in coming."""
    # Before the scheduler's first answer every worker seems empty, and would be given a remedy that may never work.
    for member in inputs.roster.members if inputs.snapshot.cluster.read_at is not None else ():
        decision, phase = decisions.get(member.name), member.record.phase
        if decision is None or phase is Phase.GONE or (member.busy and member.responds):
            continue
        # The jobs that the scheduler shows on a silent node never end, so a plain removal would wait for ever.
        command = f"`fleetkeeper workers remove {'--force ' * member.busy}{member.name}`"
        # Without a view, an operator's drain is still known. Its time must not run down at every gap in the reads.
        still_drained = decision.reason is NodeReason.NO_VIEW and member.record.removal.override is Override.DRAIN
        if decision.reason is NodeReason.RESERVED and member.node and member.node.reservation:
            problem = Problem(
                Trouble.IDLE_COST, member.name, _runs_nothing(member, decision, inputs), pool=member.record.pool
            )
            yield Concern(replace(problem, remedy="Take it out of the reservation to let it go."), Severity.NOTE)
            continue
        kept_beyond_budget = decision.reason is NodeReason.BUDGET and decision.disposition is Disposition.CLOSE
        if decision.reason in _OUT_OF_SERVICE or still_drained or kept_beyond_budget:
            remedy, lasts = f"{command} ends that.", _will_stay_so(member, inputs)
        elif decision.disposition is Disposition.REMOVE and member.busy and phase is not Phase.DELETING:
            remedy, lasts = f"{command} ends that.", False
        elif decision.disposition in (Disposition.REMOVE, Disposition.EVICT):
            remedy, lasts = "It should be gone by now. Delete it in the cloud by hand.", False
        elif phase in ARRIVING and inputs.deadlines.passed_or_add(
            member.record.requested_at + inputs.policy.boot_timeout
        ):
            # Its deadline stands still while it waits for the playbook, or while its state is unknown.
            remedy, lasts = f"{command} ends that.", False
        else:
            continue
        problem = Problem(
            Trouble.IDLE_COST, member.name, _runs_nothing(member, decision, inputs), remedy, pool=member.record.pool
        )
        yield Concern(problem, Severity.PROBLEM if lasts and not member.busy else Severity.SUSPICION)


def _runs_nothing(member: Member, decision: WorkerDecision, inputs: PlanInput) -> str:
    price = price_paid(member.record, inputs.state, inputs.policy)
    return f"{member.name} runs nothing{f' at {inputs.money(price)} an hour' if price else ''}. {decision.detail}"


def _will_stay_so(member: Member, inputs: PlanInput) -> bool:
    """False for a worker that has only just begun to look broken, since it will soon recover or be replaced."""
    since = member.record.health.unhealthy_since
    return since is None or inputs.deadlines.passed_or_add(since + inputs.policy.unresponsive_timeout)


def _with_stopping(inputs: PlanInput, cost_per_hour: float | None) -> Iterator[Problem]:
    members = inputs.roster.members
    running = {job.id: job for member in members for job in member.jobs}
    if running:
        cost = "" if cost_per_hour is None else f", at {inputs.money(cost_per_hour)} an hour"
        ids = ", ".join(list(running)[:20]) + (" and more" if len(running) > 20 else "")
        detail = f"The stop waits for {counted(len(running), 'job')} ({ids}){cost}."
        yield Problem(Trouble.STOP_WAITING, "fleet", detail, "`fleetkeeper stop --now` requeues or cancels them.")
        owners = {job.user for job in running.values()}
        if drivers := sorted({job.user for job in inputs.cluster.jobs if not job.nodes} & owners - {""}):
            detail = f"Jobs of {', '.join(drivers)} both run and wait. A workflow's driver would wait for ever."
            remedy = "If there is one, cancel it, or run `fleetkeeper start`."
            yield Problem(Trouble.STOP_STUCK, "workflow", detail, remedy)
    leaving = (m for m in members if m.record.phase in LEAVING and (m.node or m.record.phase is Phase.DELETING))
    if stuck := [
        member.name for member in leaving if inputs.deadlines.passed_or_add(member.record.since + STUCK_AFTER)
    ]:
        detail = f"The cloud or the scheduler still has {', '.join(stuck)}, half an hour after the delete."
        yield Problem(Trouble.STOP_STUCK, "fleet", detail, "Remove them there by hand.")
