"""Has the scheduler prefer cheap nodes, which it otherwise cannot tell from dear ones."""

from collections.abc import Iterator

from controller.model.actions import SetWeights
from controller.planning.inputs import PlanInput
from controller.state.offerings import price_paid

# Slurm's weights are whole numbers, and a CPU can cost less than a cent an hour.
_FOR_ONE_UNIT = 100_000
# Nodes that are not ours have the weight 1 unless their administrator says otherwise, and so stay first.
_LIGHTEST, _HEAVIEST = 2, 4_000_000_000


def weight_steps(inputs: PlanInput) -> Iterator[SetWeights]:
    """Compares with the view in every pass, since a restart of the scheduler forgets the weights."""
    if not inputs.policy.prefer_cheap_nodes:
        return
    weights: dict[str, int] = {}
    for member in inputs.roster.members:
        node, offering = member.node, inputs.offerings.get(member.record.offering)
        if node and node.weight is not None and offering and member.record.joined and member.healthy:
            price = price_paid(member.record, inputs.state, inputs.policy)
            wanted = _weight((offering.weight if price is None else price) / max(1, offering.flavor.size.cpus))
            weights |= {node.name: wanted} if node.weight != wanted else {}
    if weights:
        yield SetWeights(tuple(weights), weights)


def _weight(price_of_a_cpu: float) -> int:
    """Keeps two digits, so that a spot price that drifts does not call for a new weight each time."""
    return min(_HEAVIEST, _LIGHTEST + round(float(f"{price_of_a_cpu:.2g}") * _FOR_ONE_UNIT))
