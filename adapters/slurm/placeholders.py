"""`doctor`'s check that placeholder nodes let sbatch accept any job that fits a flavor while there is no worker."""

from collections.abc import Collection, Sequence
from itertools import count as counting
from math import ceil

from adapters._shared.findings import Finding, Grade
from adapters.slurm.node_records import NodeRecord
from controller.model.cloud import Flavor
from controller.model.resources import Resources
from controller.model.units import counted
from controller.state.node_specs import gpu_types

CHECK = "slurm_placeholders"

_WHERE = (
    "Add each name to its partitions' Nodes=, and restart slurmctld. If a playbook writes slurm.conf, make the "
    "change in its template, or the next run undoes it; BiBiGrid's is roles/bibigrid/templates/slurm/slurm.j2."
)


def check_placeholders(
    placeholders: Sequence[NodeRecord], flavors: Sequence[Flavor], features: Collection[str], widest_job: int
) -> Finding:
    if live := [p.name for p in placeholders if "cloud" in p.flags and not p.flags & {"down", "drain"}]:
        detail = f"Slurm may allocate jobs to the placeholder {', '.join(live)}, where they would never run."
        remedy = f"On the portal, run `fleetkeeper configure`. Elsewhere, give it State=DOWN in slurm.conf. {_WHERE}"
        return Finding(CHECK, Grade.WARNING, detail, remedy)
    usable = [p for p in placeholders if p.partitions]
    featured = [p for p in usable if p.features.issuperset(features)]
    if len(featured) >= widest_job and not _uncovered(featured, flavors, widest_job):
        widest = min((sum(_covers(p, flavor) for p in featured) for flavor in flavors), default=len(featured))
        return Finding(CHECK, Grade.OK, f"The placeholders let sbatch accept jobs of up to {counted(widest, 'node')}.")

    if not usable:
        detail = "No partition has a placeholder node, so jobs are refused while there is no worker."
    elif uncovered := _uncovered(usable, flavors, 1):
        listed = ", ".join(flavor.name for flavor in uncovered[:5]) + (" and more" if len(uncovered) > 5 else "")
        detail = f"No placeholder is as large as {listed}, so sbatch refuses jobs of that size."
    elif not featured or _uncovered(featured, flavors, 1):
        detail = f"The placeholders lack some of the features {', '.join(sorted(features))}."
    else:
        detail = f"There are too few placeholders for a job of {widest_job} nodes."
    lines = _new_lines(_uncovered(featured, flavors, widest_job), features, widest_job, taken=placeholders)
    remedy = "\n".join(["Add to slurm.conf:", *lines, _WHERE])
    return Finding(CHECK, Grade.WARNING if usable else Grade.FAILED, detail, remedy)


def check_gpu_types(placeholders: Sequence[NodeRecord], flavors: Sequence[Flavor]) -> Finding:
    """Checks that a job for any type of GPU that sbatch accepts can get a worker."""
    check = "slurm_gpu_types"
    accepted = {placeholder.gpu_type.lower() for placeholder in placeholders} - {""}
    known = gpu_types(flavors, accepted)
    lacking = accepted - {(kind or "").lower() for kind in known.values()} if known else set()
    unknown = [flavor.name for flavor, kind in known.items() if accepted and not kind]
    if not (lacking or unknown):
        return Finding(check, Grade.OK, "No placeholder has a type of GPU that the GPU flavors lack.")
    details = [f"No flavor is known to have the placeholders' type {', '.join(sorted(lacking))}."] * bool(lacking)
    details += [f"No job that asks for a type gets {', '.join(unknown[:5])}, whose type is not known."] * bool(unknown)
    detail = " ".join(details)
    remedy = "Set `gpu_type` under `policy.flavors`, and give the placeholders the types that the flavors have."
    return Finding(check, Grade.WARNING, detail, remedy)


def _covers(placeholder: NodeRecord, flavor: Flavor) -> bool:
    has_the_type = not flavor.size.gpus or flavor.gpu_type in ("", placeholder.gpu_type)
    return placeholder.size.holds(flavor.size) and has_the_type


def _uncovered(placeholders: Sequence[NodeRecord], flavors: Sequence[Flavor], wanted: int) -> list[Flavor]:
    return [flavor for flavor in flavors if sum(_covers(p, flavor) for p in placeholders) < wanted]


def _new_lines(flavors: list[Flavor], features: Collection[str], nodes: int, taken: Sequence[NodeRecord]) -> list[str]:
    """Returns slurm.conf lines for new placeholders: one for each GPU type, as large as the largest of its flavors."""
    sizes: dict[str, Resources] = {}
    for flavor in flavors:
        kind = flavor.gpu_type if flavor.size.gpus else ""
        sizes[kind] = Resources.largest([sizes.get(kind, Resources()), flavor.size])
    stems = (f"dummy-{n}-" for n in counting(1) if not any(p.name.startswith(f"dummy-{n}-") for p in taken))
    types = sorted({each.partition(":")[0] for kind, size in sizes.items() for each in _gres(kind, size)})
    lines = [f"GresTypes={','.join(types)}"] if types else []
    for (kind, size), stem in zip((sizes or {"": Resources(1, 1)}).items(), stems, strict=False):
        words = [f"NodeName={stem}[1-{nodes}]", f"CPUs={ceil(size.cpus)}", f"RealMemory={size.mem_mib}"]
        words += [f"TmpDisk={size.tmp_mib}"] if size.tmp_mib else []
        words += [f"Gres={','.join(gres)}"] if (gres := _gres(kind, size)) else []
        words += [f"Feature={','.join(sorted(features))}"] if features else []
        lines.append(" ".join([*words, "State=DOWN", "Reason=placeholder"]))
    return lines


def _gres(gpu_type: str, size: Resources) -> list[str]:
    # A resource with a type is counted under its bare name too.
    typed = {name.partition(":")[0] for name, _ in size.generic if ":" in name}
    gpus = [f"gpu:{gpu_type}:{size.gpus}" if gpu_type else f"gpu:{size.gpus}"] if size.gpus else []
    return gpus + [f"{name}:{amount:.0f}" for name, amount in size.generic if name not in typed]
