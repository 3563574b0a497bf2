"""Computes the fleet's `Load` from what one pass of the controller published."""

from collections import Counter

from adapters.telemetry.timeline import BudgetUse, Load, Usage, summed
from controller.model.cluster import Node
from controller.model.phase import Phase
from controller.model.plan import NodeVerdict
from controller.model.pools import OfferingId
from controller.model.units import HOUR
from controller.ports import Publication
from controller.state.charges import Use

_PAID_FOR = {Phase.BOOTING, Phase.CONFIGURING, Phase.READY, Phase.DRAINING, Phase.DELETING}


def load_in(publication: Publication) -> Load:
    cluster = publication.snapshot.cluster.view
    nodes = {node.name: node for node in cluster.nodes}
    workers = [row for row in publication.plan.nodes if row.phase in _PAID_FOR]
    states = [_state(worker, nodes.get(worker.node)) for worker in workers]
    joined = [nodes[worker.node] for worker, state in zip(workers, states, strict=True) if state in ("busy", "idle")]
    running = [job for job in cluster.jobs if job.nodes]
    counts = Counter(states)
    paid = [(item, Usage(share, per_hour)) for item, share, per_hour in publication.state.spending.rates]
    offerings = summed((OfferingId(item.pool, item.flavor), 1, usage) for item, usage in paid)
    return Load(
        busy_workers=counts["busy"],
        idle_workers=counts["idle"],
        starting_workers=counts["starting"],
        leaving_workers=counts["leaving"],
        cpus=sum(node.size.cpus for node in joined),
        cpus_used=sum(node.used.cpus for node in joined),
        mem_mib=sum(node.size.mem_mib for node in joined),
        mem_mib_used=sum(node.used.mem_mib for node in joined),
        gpus=sum(node.size.gpus for node in joined),
        gpus_used=sum(node.used.gpus for node in joined),
        running_jobs=len(running),
        waiting_jobs=sum(job.copies for job in cluster.jobs if not job.nodes and not job.hold),
        held_jobs=sum(job.copies for job in cluster.jobs if not job.nodes and job.hold),
        cost_per_hour=sum(usage.cost_per_hour for _, usage in paid),
        users=summed((item.user, 1, usage) for item, usage in paid if item.use is Use.JOB),
    ).with_offerings(offerings, publication.snapshot.pools)


def budgets_at(now: float, publication: Publication) -> dict[str, BudgetUse]:
    """Return how the budgets stand some time after the pass. Workers are paid for, and days end, between passes too."""
    per_second = publication.state.spending.per_hour / HOUR
    uses: dict[str, BudgetUse] = {}
    for budget in publication.plan.budgets:
        spent, since = (0, budget.renews_at) if now > budget.renews_at else (budget.spent, publication.at)
        uses[budget.period] = BudgetUse(budget.amount, spent + per_second * (now - since))
    return uses


def _state(worker: NodeVerdict, node: Node | None) -> str:
    if node and node.busy:
        return "busy"
    if worker.phase in (Phase.BOOTING, Phase.CONFIGURING):
        return "starting"
    return "idle" if node and worker.phase is not Phase.DELETING else "leaving"
