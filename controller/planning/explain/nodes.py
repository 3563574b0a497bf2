"""The demand table: a row, with its one reason, for every node and every present or planned worker."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from controller.model.cloud import Market
from controller.model.phase import Phase
from controller.model.plan import NodeVerdict
from controller.model.reasons import NodeReason
from controller.model.resources import Resources
from controller.model.units import counted
from controller.planning.inputs import PlanInput
from controller.planning.scale_down.decisions import WorkerDecision
from controller.planning.scale_up.placement import BinUsage
from controller.planning.scale_up.scaling import Scaling
from controller.planning.scale_up.supply import Bin
from controller.state.offerings import price_paid
from controller.state.roster import Member


def node_verdicts(
    inputs: PlanInput, scaling: Scaling, decisions: Mapping[str, WorkerDecision]
) -> tuple[NodeVerdict, ...]:
    usages = {bin.name: usage for bin, usage in scaling.capacity.usages.items()}
    shown = (member for member in inputs.roster.members if member.record.phase is not Phase.GONE or member.node)
    workers = (_worker_row(member, decisions[member.name], usages.get(member.name), inputs) for member in shown)
    dropped = list(_dropped_rows(inputs))
    unmanaged = (row for row in _unmanaged_rows(inputs) if all(row.name != each.node for each in dropped))
    return (*workers, *dropped, *unmanaged, *_future_rows(scaling))


def _worker_row(member: Member, decision: WorkerDecision, usage: BinUsage | None, inputs: PlanInput) -> NodeVerdict:
    record, node = member.record, member.node
    offering = inputs.offerings.get(record.offering)
    if node and record.joined:
        size, free = node.size, node.size.minus(node.used)
    else:
        size = free = offering.spec.size if offering else Resources()
    return NodeVerdict(
        record.name,
        decision.reason,
        decision.detail,
        record.phase,
        node.name if node else "",
        record.flavor,
        0 if record.phase is Phase.GONE else price_paid(record, inputs.state, inputs.policy) if offering else None,
        size,
        usage.free if usage else free,
        tuple(job.id for job in member.jobs),
        usage.jobs if usage else 0,
        decision.until,
        record.pool,
        record.spot,
    )


def _dropped_rows(inputs: PlanInput) -> Iterator[NodeVerdict]:
    for name in (name for name in inputs.state.pools if name not in inputs.pools):
        detail = f"The settings no longer have its pool, {name}."
        for record in inputs.state.pools[name].workers.values():
            row = NodeVerdict(record.name, NodeReason.NO_VIEW, detail, record.phase, record.node, record.flavor)
            running = tuple(job.id for job in inputs.roster.jobs_on.get(record.node, ()))
            yield replace(
                row, price=price_paid(record, inputs.state, inputs.policy), running=running, pool=name, spot=record.spot
            )


def _unmanaged_rows(inputs: PlanInput) -> Iterator[NodeVerdict]:
    roster, clouds = inputs.roster, inputs.snapshot.clouds
    for worker in roster.ignored:
        pool = next(name for name, cloud in clouds.items() if worker in cloud.view.workers)
        detail = "It is in `policy.ignore_workers`."
        yield NodeVerdict(worker.name, NodeReason.IGNORED, detail, flavor=worker.flavor, pool=pool)
    for node in roster.others:
        row = NodeVerdict(node.name, NodeReason.NOT_OURS, "The provider does not list it, so it is left alone.")
        running = tuple(job.id for job in roster.jobs_on.get(node.name, ()))
        yield replace(row, node=node.name, size=node.size, free=node.size.minus(node.used), running=running)


def _future_rows(scaling: Scaling) -> Iterator[NodeVerdict]:
    """Yields the rows of the workers that are ordered but not listed yet, and of those that this plan launches."""
    usages = scaling.capacity.usages
    for number, bin in enumerate((bin for bin in scaling.bins if not bin.name), 1):
        detail = "It is ordered, and not listed yet."
        yield _filled_in(NodeVerdict(f"ordered-{number}", NodeReason.ON_ITS_WAY, detail, Phase.REQUESTED), bin, usages)
    for number, bin in enumerate(scaling.capacity.planned, 1):
        purpose = counted(usages[bin].jobs, "waiting job") if bin in usages else "the minimum or the spares"
        row = NodeVerdict(f"new-{number}", NodeReason.PLANNED, f"It is launched for {purpose}.")
        yield _filled_in(row, bin, usages)


def _filled_in(row: NodeVerdict, bin: Bin, usages: Mapping[Bin, BinUsage]) -> NodeVerdict:
    if offering := bin.offering:
        spot = bin.spot or offering.market is Market.SPOT
        row = replace(row, pool=offering.pool, flavor=offering.name, price=bin.price, spot=spot)
    usage = usages.get(bin) or BinUsage(bin)
    return replace(row, size=bin.spec.size, free=usage.free, planned_jobs=usage.jobs)
