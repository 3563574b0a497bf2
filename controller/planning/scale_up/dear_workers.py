"""Finds the dear workers to keep drained, so that only the jobs that need them keep them alive.

The scheduler starts a job at once wherever it fits. So such a worker is closed before a small job arrives, and is
resumed for the jobs that the plan gives it.
"""

from collections.abc import Sequence

from controller.planning.inputs import PlanInput
from controller.planning.scale_up.forecast import Forecast
from controller.planning.scale_up.reserve import Reserve
from controller.planning.scale_up.shapes import Shapes
from controller.planning.scale_up.supply import DEARER, Bin, is_dear


def mark_dear(bins: Sequence[Bin], shapes: Shapes, forecast: Forecast | None, inputs: PlanInput) -> None:
    """Sets `oversized`, `unneeded` and `pinned_briefly` on the workers that have joined."""
    for bin in bins:
        if not ((offering := bin.offering) and bin.has_joined and not bin.reservation and is_dear(offering, inputs)):
            continue
        bin.unneeded = offering.special and all(shapes.fits_plainer(job.needs[0], offering) for job in bin.running)
        # Even a full worker gets the next job in the moment that one ends.
        bin.oversized = bin.free.cpus > 0 or offering.special
        bin.pinned_briefly = forecast is not None and forecast.all_are_short


def mark_dearer_than_spot(bins: Sequence[Bin], reserve: Reserve) -> None:
    """Sets `dearer_than_spot` on the busy on-demand workers, apart from the cheapest that make up the minimum."""
    on_demand = [bin for bin in bins if bin.offering and bin.offering.spot and bin.has_joined and not bin.spot]
    for bin in sorted(on_demand, key=lambda bin: bin.weight)[reserve.minimum :]:
        if bin.running and not bin.reservation and bin.offering and bin.offering.spot:
            bin.dearer_than_spot = bin.weight > DEARER * bin.offering.spot.price
