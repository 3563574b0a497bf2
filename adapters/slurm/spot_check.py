"""`doctor`'s check that a job which cannot be requeued is able to stay off spot workers."""

from collections.abc import Collection, Iterator, Sequence

from adapters._shared.findings import Finding, Grade
from adapters.slurm.config import SlurmConfig
from adapters.slurm.node_records import NodeRecord
from adapters.slurm.values import names
from controller.model.cloud import Flavor, Market, Worker
from controller.model.cluster import ON_DEMAND_FEATURE, Node
from controller.model.units import some_of

FEATURE_CHECK = "slurm_on_demand_feature"


def check_spot(
    config: SlurmConfig,
    flavors: Sequence[Flavor],
    placeholders: Sequence[NodeRecord],
    nodes: Sequence[Node],
    workers: Collection[Worker],
) -> list[Finding]:
    if not any(flavor.may_be_spot for flavor in flavors):
        return []
    if all(flavor.market is Market.SPOT for flavor in flavors):
        detail = (
            "Every flavor is bought on spot, also for a job that cannot be requeued and so ends if its worker is taken "
            f"back. A job that asks for the feature {ON_DEMAND_FEATURE} gets no worker."
        )
        remedy = "Set the provider's `market` to auto, or add a pool that is bought on demand."
        return [Finding(FEATURE_CHECK, Grade.WARNING, detail, remedy), _requeue(config)]
    return [_features(placeholders, nodes, workers), _requeue(config), _submit_plugin(config)]


def _features(placeholders: Sequence[NodeRecord], nodes: Sequence[Node], workers: Collection[Worker]) -> Finding:
    is_spot = {name: worker.spot for worker in workers for name in (worker.name, *worker.aliases)}
    if wrong := [node.name for node in nodes if is_spot.get(node.name) and ON_DEMAND_FEATURE in node.features]:
        detail = f"Spot workers have the feature {ON_DEMAND_FEATURE}, and get jobs that ask for it: {some_of(wrong)}."
        remedy = "Give the feature only to workers that were bought on demand."
        return Finding(FEATURE_CHECK, Grade.FAILED, detail, remedy)
    if faults := list(_lacking(placeholders, [node for node in nodes if is_spot.get(node.name) is False])):
        remedy = f"Add Feature={ON_DEMAND_FEATURE} to every placeholder, and to each on-demand worker as it joins."
        return Finding(FEATURE_CHECK, Grade.WARNING, " ".join(faults), remedy)
    return Finding(FEATURE_CHECK, Grade.OK, f"A job can stay off spot with --constraint={ON_DEMAND_FEATURE}.")


def _lacking(placeholders: Sequence[NodeRecord], on_demand: Sequence[Node]) -> Iterator[str]:
    lacking = [each.name for each in placeholders if ON_DEMAND_FEATURE not in each.features]
    if lacking or not placeholders:
        cause = f"it is missing on {some_of(lacking)}" if lacking else "no placeholder has it"
        yield f"sbatch may refuse a job that asks for the feature {ON_DEMAND_FEATURE}, since {cause}."
    if lacking := [node.name for node in on_demand if ON_DEMAND_FEATURE not in node.features]:
        yield f"On-demand workers lack the feature {ON_DEMAND_FEATURE}, and get no such job: {some_of(lacking)}."


def _requeue(config: SlurmConfig) -> Finding:
    check = "slurm_requeue"
    if config.get("JobRequeue") == "1":
        return Finding(check, Grade.OK, "A batch job starts again if its spot worker is taken back.")
    detail = "With JobRequeue=0, a job without --requeue fails if its spot worker is taken back."
    return Finding(check, Grade.WARNING, detail, "Set JobRequeue=1 in slurm.conf.")


def _submit_plugin(config: SlurmConfig) -> Finding:
    check = "slurm_job_submit"
    if names(config.get("JobSubmitPlugins")) & {"lua", "job_submit/lua"}:
        return Finding(check, Grade.OK, f"Slurm runs a job_submit.lua, which should add {ON_DEMAND_FEATURE} to jobs.")
    detail = f"A job that cannot be requeued may start on a spot worker, unless it asks for {ON_DEMAND_FEATURE} itself."
    remedy = "Put fleetkeeper's deploy/job_submit.lua beside slurm.conf, and set JobSubmitPlugins=lua."
    return Finding(check, Grade.WARNING, detail, remedy)
