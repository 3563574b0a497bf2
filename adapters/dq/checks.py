"""What `doctor` checks of dq. It reads the folder and probes the hosts, and starts no job."""

import os
from pathlib import Path

from adapters._shared.findings import Finding, Grade
from adapters.dq.folder import on_storage
from adapters.dq.scheduler import Dq
from adapters.dq.settings import DqSettings
from controller.model.cluster import ClusterView, Hold, NodeState
from controller.model.errors import PortError
from controller.model.units import counted

_MAX_NAMED = 5


async def diagnose(settings: DqSettings, *, state_dir: Path) -> list[Finding]:
    try:
        view = await Dq(settings, state_dir=state_dir).observe()
        installation = await on_storage(lambda: [_rights(settings), _backend(settings), _churn(settings)])
    except PortError as error:
        return [Finding("dq_folder", Grade.FAILED, error.detail, error.remedy or "Check the shared storage.")]
    folder = Finding("dq_folder", Grade.OK, f"{settings.folder} holds {counted(len(view.jobs), 'unfinished job')}.")
    return [folder, *installation, _hosts(view), _jobs(view)]


def _rights(settings: DqSettings) -> Finding:
    queue = settings.folder / "jobs/queue"
    for path in (queue, queue / ".lock"):
        if path.exists() and not os.access(path, os.W_OK):
            return Finding("dq_rights", Grade.FAILED, f"This user cannot write {path}.", "Add the user to dq's group.")
    return Finding("dq_rights", Grade.OK, "This user may lock the queue.")


def _backend(settings: DqSettings) -> Finding:
    backend = settings.folder / "dq-submit-backend"
    if backend.is_file() and os.access(backend, os.X_OK):
        return Finding("dq_backend", Grade.OK, f"Jobs are started by {backend}.")
    return Finding("dq_backend", Grade.FAILED, f"{backend} is missing or not executable.", "Install dq's scripts.")


def _churn(settings: DqSettings) -> Finding:
    churn = settings.folder / "dq-churn"
    if churn.is_file() and b"fleetkeeper" in churn.read_bytes():
        return Finding("dq_churn", Grade.OK, "dq-churn calls fleetkeeper.")
    detail = f"{churn} does not call fleetkeeper. dq's own would start jobs on hosts that are about to be deleted."
    remedy = "Replace it with a script that runs `fleetkeeper dispatch --config FILE`."
    return Finding("dq_churn", Grade.FAILED, detail, remedy)


def _hosts(view: ClusterView) -> Finding:
    silent = [f"{node.name} ({node.note})" for node in view.nodes if node.state is not NodeState.UP]
    if not silent:
        gpus = counted(sum(node.size.gpus for node in view.nodes), "GPU")
        return Finding("dq_hosts", Grade.OK, f"The probe finds {gpus} on {counted(len(view.nodes), 'host')}.")
    detail = f"The probe fails on {counted(len(silent), 'host')}: {', '.join(silent[:_MAX_NAMED])}."
    remedy = "Check that ssh logs in without a prompt, and that nvidia-smi and scheduler.probe_command work there."
    return Finding("dq_hosts", Grade.FAILED if len(silent) == len(view.nodes) else Grade.WARNING, detail, remedy)


def _jobs(view: ClusterView) -> Finding:
    if unfit := [f"{job.id}: {job.note}" for job in view.jobs if job.hold is Hold.BLOCKED]:
        detail = f"{counted(len(unfit), 'job')} can never start. {' '.join(unfit[:_MAX_NAMED])}"
        return Finding("dq_jobs", Grade.WARNING, detail, "Cancel them with dq-kill, and submit them again.")
    return Finding("dq_jobs", Grade.OK, "Every queued job allows some host.")
