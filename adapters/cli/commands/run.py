"""`run`, which is the controller itself, and `dispatch`, which dq's scripts call in place of `dq-churn`."""

from typing import Annotated

import typer

from adapters._shared.errors import UsageError
from adapters._shared.output import note, say, show_json
from adapters.cli.options import Config, Json
from adapters.settings.source import open_settings


def run(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Log the plans, and change nothing.")] = False,
    config: Config = None,
) -> None:
    """Run the controller.

    On SIGTERM or Ctrl-C it starts nothing new, finishes a scaling call, and leaves the workers running.
    """
    import anyio

    from adapters.service.runner import run_dry, run_service
    from adapters.settings.in_force import InForce

    anyio.run(run_dry if dry_run else run_service, InForce.at_start(open_settings(config)))


def dispatch(as_json: Json = False, config: Config = None) -> None:
    """Start the dq jobs that have a free GPU, in one pass.

    It works with or without a running controller, and fails if a job that was given a GPU did not start.
    """
    import anyio

    from adapters.dq.scheduler import Dq
    from adapters.dq.settings import DqSettings
    from adapters.settings.loading import load_settings
    from controller.model.units import counted

    settings = load_settings(config)
    if not isinstance(settings.scheduler, DqSettings):
        remedy = "`dispatch` is for `scheduler.kind: dq`."
        raise UsageError(f"{settings.scheduler.kind} starts its jobs itself.", remedy)
    done = anyio.run(Dq(settings.scheduler, state_dir=settings.state_dir).dispatch_for_command)
    if as_json:
        show_json({"started": dict(done.started), "failed": done.failed, "unfit": done.unfit})
    else:
        for job, host in done.started:
            say(f"Started {job} on {host}.")
        if not done.started:
            say("No job was started.")
        for job, why in (done.failed | done.unfit).items():
            note(f"{job}: {why}")
        if done.closed:
            note("A stop has closed the queue. Jobs wait for `fleetkeeper start`.")
        elif done.skipped:
            note(f"Left out {counted(len(done.skipped), 'job')} that failed to start within the last minute.")
    raise typer.Exit(1 if done.failed else 0)
