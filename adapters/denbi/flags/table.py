"""The flags of de.NBI's script, and the function that each one calls."""

import inspect
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import partial
from typing import NamedTuple

from adapters._shared.errors import UsageError
from adapters._shared.output import say
from adapters.cli.commands import listings, run, setup, workers
from adapters.denbi.flags import records, scaling, service
from adapters.denbi.settings import find_settings


class Flag(NamedTuple):
    usage: str
    """The flag's names, and then its arguments. Each name may be typed with one dash or two."""
    action: Callable[..., None]
    help: str

    @property
    def names(self) -> list[str]:
        return [word.strip("-,") for word in self.usage.split() if word.startswith("-")]


def _command(command: Callable[..., None], **options: object) -> Callable[[], None]:
    """Make an action that runs a command of `fleetkeeper` on the old script's settings."""
    return lambda: command(config=find_settings(), **options)


def _help() -> None:
    say("autoscaling [FLAG]: fleetkeeper, with the flags of de.NBI's script. With none, it runs the playbook once.")
    width = max(len(flag.usage) for flag in FLAGS)
    for flag in FLAGS:
        say(f"  {flag.usage:<{width}}  {flag.help}")
    say("The settings are FLEETKEEPER_CONFIG, else fleetkeeper.yaml or autoscaling_config.yaml in ~/autoscaling.")


FLAGS = (
    Flag("-h, -help", _help, "Print this."),
    Flag("-v, -version", service.version, "Print the version."),
    Flag("-p, -password", _command(setup.password), "Store the portal's password."),
    Flag("-s, -service, -systemd", _command(run.run), "Run the service here."),
    Flag("-start", service.start, "Start or restart the systemd unit."),
    Flag("-stop", service.stop, "Stop the unit. The workers stay."),
    Flag("-status", service.status, "Show the unit's status."),
    Flag("-kill", service.kill, "End the service, wherever it was started."),
    Flag("-m, -mode", service.choose_mode, "Choose the mode."),
    Flag("-i, -ignore", service.choose_ignored, "Choose the workers to ignore."),
    Flag("-fv, -flavor, -flavors", _command(listings.flavors), "List the flavors."),
    Flag("-c, -clusterdata", _command(workers.list_workers), "List the portal's workers."),
    Flag("-nd, -node", records.show_nodes, "List Slurm's nodes."),
    Flag("-j, -jobdata", _command(listings.jobs, limit=0), "List the current jobs."),
    Flag("-jh, -jobhistory", records.show_finished_jobs, "List the finished jobs."),
    Flag("-rsc, -rescale, -pb, -playbook", _command(workers.configure), "Write the inventory and run the playbook."),
    Flag("-cw, -checkworker", scaling.check_workers, "Await boots; remove failed and stuck workers."),
    Flag("-cdb, -clusterbroken", scaling.remove_broken, "Remove failed workers."),
    Flag("-su, -scaleup [N]", scaling.add_default, "Add workers of the default flavor."),
    Flag("-data", partial(scaling.add_default, "1"), "Add one of them."),
    Flag("-sus, -scaleupspecific FLAVOR N", scaling.add, "Add workers of this flavor."),
    Flag("-suc, -scaleupchoice", scaling.add_chosen, "Choose a flavor, and add workers."),
    Flag("-sd, -scaledown, -sdi, -scaledownidle", scaling.remove_idle, "Remove idle and failed workers."),
    Flag("-sds, -scaledownspecific A,B", scaling.remove_named, "Remove these, once their jobs have ended."),
    Flag("-sdc, -scaledownchoice", scaling.remove_chosen, "The same, from a list."),
    Flag("-sdb, -scaledownbatch [N]", scaling.remove_batch, "The same, by batch number."),
    Flag("-csd, -clustershutdown", scaling.remove_all, "The same, for all workers."),
    Flag("-d, -drain", scaling.drain_chosen, "Choose workers to drain."),
    Flag("-t, -test", scaling.self_test, "Add the cheapest worker; remove the idle ones."),
    Flag("-l, -log", records.log_sample, "Add a sample to the CSV."),
    Flag("-visual [Y-M-D-H:Y-M-D-H|CSV]", records.draw, "Draw the CSV as a PDF beside it."),
    Flag("-clean", records.clean, "Delete the old logs, the CSV and the history."),
    Flag("-u, -update", service.update, "Say how to upgrade."),
    Flag("-reset", service.reset, "Say how to start afresh."),
)
_BY_SPELLING = {f"{dashes}{name}": flag for flag in FLAGS for name in flag.names for dashes in ("-", "--")}


def run_flag(words: Sequence[str]) -> None:
    if not words:
        scaling.synchronise()
        return
    spelling, *arguments = words
    flag = _BY_SPELLING.get(spelling)
    if flag is None:
        nearest = get_close_matches(spelling[:40].lower(), _BY_SPELLING, n=1)
        hint = f"Did you mean {nearest[0]}? " if nearest else ""
        raise UsageError(f"There is no flag {spelling[:40]}.", f"{hint}See `autoscaling -h`.")
    try:
        inspect.signature(flag.action).bind(*arguments)
    except TypeError:
        remedy = "Give one flag, and put a name with spaces in quotes."
        raise UsageError(f"These are not the arguments of `{flag.usage}`.", remedy) from None
    flag.action(*arguments)
