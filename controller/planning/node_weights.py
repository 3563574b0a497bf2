"""Has the scheduler prefer cheap nodes, which it otherwise cannot tell from dear ones."""

from collections.abc import Iterator

from controller.model.actions import SetWeights
from controller.model.cluster import Node
from controller.planning.inputs import PlanInput
from controller.state.offerings import price_paid

# Slurm's weights are whole numbers, and a CPU can cost less than a cent an hour.
_FOR_ONE_UNIT = 100_000
# The cheapest workers keep the weight that a node joins with, or one that has just joined would come before them.
_DEFAULT, _HEAVIEST = 1, 4_000_000_000


def weight_steps(inputs: PlanInput) -> Iterator[SetWeights]:
    """Compares with the view in every pass, since a restart of the scheduler forgets the weights."""
    if not inputs.policy.prefer_cheap_nodes:
        return
    priced = list(_prices_of_a_cpu(inputs))
    cheapest = min((price for _, price in priced), default=0)
    wanted = ((node, min(_HEAVIEST, _DEFAULT + round((price - cheapest) * _FOR_ONE_UNIT))) for node, price in priced)
    if weights := {node.name: weight for node, weight in wanted if node.weight != weight}:
        yield SetWeights(tuple(weights), weights)


def _prices_of_a_cpu(inputs: PlanInput) -> Iterator[tuple[Node, float]]:
    """Each price has two digits, so that a spot price that drifts does not call for a new weight each time."""
    for member in inputs.roster.members:
        node, offering = member.node, inputs.offerings.get(member.record.offering)
        if node and node.weight is not None and offering and member.record.joined and member.healthy:
            price = price_paid(member.record, inputs.state, inputs.policy)
            for_one = (offering.weight if price is None else price) / max(1, offering.flavor.size.cpus)
            yield node, float(f"{for_one:.2g}")
