"""What `status` and `plan` print about each pool."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rich.text import Text

from adapters.cli.views.text import Cell, priced, text
from adapters.storage.pool_status import PoolCondition
from adapters.storage.published_status import PublishedStatus
from controller.model.phase import Phase
from controller.model.plan import NodeVerdict
from controller.model.units import counted


def workers_by_state(workers: Iterable[NodeVerdict]) -> dict[str, int]:
    counts = Counter(row.phase for row in workers)
    return {phase: counts[phase] for phase in Phase if counts[phase]}


def _cost_per_hour(workers: Iterable[NodeVerdict]) -> float | None:
    prices = [row.price for row in workers]
    return None if None in prices else sum(filter(None, prices))


def pool_rows(published: PublishedStatus) -> Iterator[tuple[Cell, Cell]]:
    """Yield a labelled line for each pool, with the lines' columns aligned. A lone pool gets none."""
    if not published.several_pools:
        return
    lines = []
    for pool in published.pools:
        workers = published.workers_in(pool.name)
        cost = _cost_per_hour(workers)
        condition = text(in_words(pool.condition), "green" if pool.condition is PoolCondition.FINE else "yellow")
        per_hour = "cost unknown" if cost is None else f"{priced(cost, published.unit)} per hour"
        lines.append([text(pool.name), condition, text(counted(len(workers), "worker")), text(per_hour)])
    for column in list(zip(*lines, strict=True))[:-1]:
        width = max(cell.cell_len for cell in column)
        for cell in column:
            cell.align("left", width)
    for index, line in enumerate(lines):
        yield text("" if index else "Pools", "bold"), Text("  ").join(line)


def in_words(condition: PoolCondition) -> str:
    return condition.replace("_", " ")


def pools_json(published: PublishedStatus) -> list[dict[str, object]]:
    return [
        {
            "name": pool.name,
            "condition": pool.condition,
            "workers": workers_by_state(published.workers_in(pool.name)),
            "cost_per_hour": _cost_per_hour(published.workers_in(pool.name)),
        }
        for pool in published.pools
    ]
