"""`doctor`'s check that a job which cannot be requeued is able to stay off spot workers."""

from collections.abc import Collection, Iterator, Sequence

from adapters._shared.findings import Finding, Grade
from adapters.slurm.config import SlurmConfig
from adapters.slurm.node_records import NodeRecord
from adapters.slurm.values import names
from controller.model.cloud import Worker
from controller.model.cluster import ON_DEMAND_FEATURE, Node


def check_spot(
    config: SlurmConfig, placeholders: Sequence[NodeRecord], nodes: Sequence[Node], workers: Collection[Worker]
) -> list[Finding]:
    return [_features(placeholders, nodes, workers), _requeue(config), _submit_plugin(config)]


def _features(placeholders: Sequence[NodeRecord], nodes: Sequence[Node], workers: Collection[Worker]) -> Finding:
    check = "slurm_on_demand_feature"
    is_spot = {name: worker.spot for worker in workers for name in (worker.name, *worker.aliases)}
    if wrong := [node.name for node in nodes if is_spot.get(node.name) and ON_DEMAND_FEATURE in node.features]:
        detail = f"The spot worker {_some(wrong)} has the feature {ON_DEMAND_FEATURE}, and gets jobs that ask for it."
        return Finding(check, Grade.FAILED, detail, "Give the feature only to workers that were bought on demand.")
    if faults := list(_lacking(placeholders, [node for node in nodes if is_spot.get(node.name) is False])):
        remedy = f"Add Feature={ON_DEMAND_FEATURE} to every placeholder, and to each on-demand worker as it joins."
        return Finding(check, Grade.WARNING, " ".join(faults), remedy)
    return Finding(check, Grade.OK, f"A job can stay off spot with --constraint={ON_DEMAND_FEATURE}.")


def _lacking(placeholders: Sequence[NodeRecord], on_demand: Sequence[Node]) -> Iterator[str]:
    lacking = [each.name for each in placeholders if ON_DEMAND_FEATURE not in each.features]
    if lacking or not placeholders:
        subject = f"The placeholder {_some(lacking)} lacks" if lacking else "No placeholder has"
        yield f"{subject} the feature {ON_DEMAND_FEATURE}, so sbatch may refuse a job that asks for it."
    if lacking := [node.name for node in on_demand if ON_DEMAND_FEATURE not in node.features]:
        yield f"The on-demand worker {_some(lacking)} lacks the feature {ON_DEMAND_FEATURE}, and gets no such job."


def _requeue(config: SlurmConfig) -> Finding:
    check = "slurm_requeue"
    if config.get("JobRequeue") == "1":
        return Finding(check, Grade.OK, "A batch job starts again if its spot worker is taken back.")
    detail = "With JobRequeue=0, a job without --requeue fails if its spot worker is taken back, and buys no spot."
    return Finding(check, Grade.WARNING, detail, "Set JobRequeue=1 in slurm.conf.")


def _submit_plugin(config: SlurmConfig) -> Finding:
    check = "slurm_job_submit"
    if names(config.get("JobSubmitPlugins")) & {"lua", "job_submit/lua"}:
        return Finding(check, Grade.OK, f"Slurm runs a job_submit.lua, which should add {ON_DEMAND_FEATURE} to jobs.")
    detail = f"A job that cannot be requeued may start on a spot worker, unless it asks for {ON_DEMAND_FEATURE} itself."
    remedy = "Put fleetkeeper's deploy/job_submit.lua beside slurm.conf, and set JobSubmitPlugins=lua."
    return Finding(check, Grade.WARNING, detail, remedy)


def _some(nodes: Sequence[str]) -> str:
    return nodes[0] + (f" (and {len(nodes) - 1} more)" if len(nodes) > 1 else "")
