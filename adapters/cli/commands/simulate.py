"""`demo` and `simulate`: the controller on a simulated cluster, with made-up jobs or with a given workload."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from adapters._shared.errors import UsageError
from adapters._shared.output import note, show, show_json
from adapters.cli.options import Config, Json, duration_option, file_option, report_option
from adapters.settings.source import open_settings

_MIN_SPOT_LIFE = 60


def demo() -> None:
    """Watch the controller run a simulated cluster. It needs no settings, and touches nothing."""
    from adapters.cli.demo_view import show_demo

    show_demo()


def simulate(
    workload: Annotated[
        Path | None,
        typer.Argument(metavar="WORKLOAD", help="CSV, the output of `sacct -P`, or the Standard Workload Format."),
    ] = None,
    last: Annotated[
        float | None, duration_option("--last", "Fetch this much of the cluster's accounting instead, such as 7d.")
    ] = None,
    flavors: Annotated[
        Path | None,
        file_option(help="The flavors, as JSON, such as that of `flavors --json`. Without it: the providers'."),
    ] = None,
    modes: Annotated[
        list[str] | None,
        typer.Option("--mode", metavar="MODE", help="Repeat it to compare. Without it: your policy's."),
    ] = None,
    boot: Annotated[
        float | None,
        duration_option("--boot-time", "From a launch until the worker is up. Without it: as learnt, or 2m."),
    ] = None,
    playbook: Annotated[
        float | None, duration_option("--playbook-time", "Of one playbook run. Without it: as learnt, or 90s.")
    ] = None,
    spot_life: Annotated[
        float | None, duration_option("--spot-life", "Offer spot workers too, which live this long on average.")
    ] = None,
    events: Annotated[Path | None, file_option(help="Write what workers and jobs did, as JSON lines.")] = None,
    report: Annotated[Path | None, report_option(help="Draw the run, as .png, .pdf or .html.")] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Replay a workload in virtual time, to see its cost and its waits in each mode."""
    from adapters.cli.views.comparison import comparison_json, comparison_view
    from adapters.replay import inputs
    from adapters.replay.checks import check_site, note_other_unit, note_unused_limits
    from adapters.replay.comparison import Comparison
    from adapters.replay.modes import rules_in_modes, rules_on
    from adapters.replay.pools import pool_specs
    from adapters.replay.runs import replay_run
    from adapters.replay.times import learnt_state, step_times
    from adapters.simulation.unfit import unfit_jobs
    from adapters.simulation.waits import real_waits
    from controller.model.units import format_duration

    if (workload is None) == (last is None):
        raise UsageError("Give either a workload's file or --last.", "See `fleetkeeper simulate --help`.")
    if spot_life is not None and spot_life < _MIN_SPOT_LIFE:
        raise UsageError("--spot-life must be at least 1m.", "Give it with a unit, such as 24h.")
    document = open_settings(config)
    if not (flavors or document.path):
        raise UsageError("There are no flavors.", "Give --flavors FILE, or --config with the settings of a provider.")
    _check_outputs([events, report], inputs=[workload, flavors, document.path])
    all_rules = rules_in_modes(document, modes or ())
    specs, learnt = pool_specs(document), learnt_state(document)
    site = inputs.read_flavors(flavors, specs) if flavors else inputs.fetch_flavors(config, specs, learnt)
    times = step_times(site, learnt, boot=boot, playbook=playbook)
    playbook_s = times.playbook.seconds if times.playbook else 0
    site = replace(site, boot_s=times.boot.seconds, playbook_s=playbook_s, spot_life=spot_life)
    all_rules = [rules_on(site, rules) for rules in all_rules]
    currency = all_rules[0].currency
    note_other_unit(site, all_rules[0].policy)
    for rules in all_rules:
        check_site(site, rules.policy)

    given = inputs.read_workload(workload) if workload else inputs.fetch_workload(config, last or 0)
    note_unused_limits(given.jobs, all_rules[0].policy)
    title = workload.name if workload else f"The last {format_duration(last or 0)}"
    unfit = unfit_jobs(given.jobs, site.all_flavors)
    if not (fitting := [job for job in given.jobs if job.id not in unfit]):
        job, cause = next(iter(unfit.items()))
        raise UsageError(f"No job can run. Job {job} {cause}.", "Check the flavors, and the units of memory.")

    site = replace(site, epoch=given.epoch)
    runs = [replay_run(fitting, site, rules, sampled=report is not None) for rules in all_rules]
    result = Comparison(given, unfit, real_waits(fitting), times, {run.mode: run.outcome for run in runs}, currency)
    if as_json:
        show_json(comparison_json(result))
    else:
        policy = f", under the policy of {document.path}" if document.values.get("policy") else ""
        heading = f"{title}: {len(fitting):,} of {len(given.jobs):,} jobs replayed{policy}"
        show(comparison_view(heading, result))
    for run in runs:
        suffix = f"-{run.mode}" if len(runs) > 1 else ""
        if events:
            run.write_events(file := events.with_stem(events.stem + suffix))
            note(f"Wrote {file}.")
        if report:
            run.write_report(file := report.with_stem(report.stem + suffix), title, currency)
            note(f"Wrote {file}.")


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse unusable output paths now, since the replay may take minutes."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise UsageError(f"{path} is given twice, and would be overwritten.", "Choose another file.")
        if path.is_dir() or not path.parent.is_dir():
            raise UsageError(f"Cannot write {path}.", "Name a file in a folder that exists.")
        taken.add(path.resolve())
