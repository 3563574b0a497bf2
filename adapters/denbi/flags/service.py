"""The flags that act on the service and on its settings. None of them touches the fleet."""

import os
import subprocess
import sys
from importlib import metadata

import typer

from adapters._shared.errors import Failure
from adapters._shared.output import note, say
from adapters.cli.commands import setup
from adapters.cli.read_status import current_status
from adapters.denbi.config.differences import UPGRADE
from adapters.denbi.config.editing import set_value
from adapters.denbi.config.translation import ROOT, modes_in, translate, with_active_mode
from adapters.denbi.files.pid_file import end_holder
from adapters.denbi.flags.menus import choose, choose_one
from adapters.denbi.settings import UNIT, find_settings
from adapters.portal.settings import PortalSettings
from adapters.settings.document import read_document
from adapters.settings.loading import load_settings
from adapters.settings.model import MODES
from adapters.settings.translated import with_line_numbers

_WITHOUT_SYSTEMD = "`autoscaling -s` runs the service without systemd."


def version() -> None:
    say(f"fleetkeeper {metadata.version('fleetkeeper')}, in place of de.NBI's autoscaling.py")


def update() -> None:
    say(f"Nothing was downloaded or changed. {UPGRADE}")


def reset() -> None:
    update()
    say("`autoscaling -clean` deletes the logs, the CSV and the history; `fleetkeeper init` writes new settings.")


def start() -> None:
    provider = load_settings(find_settings()).provider
    if isinstance(provider, PortalSettings) and not os.path.lexists(provider.password_file):
        setup.password(config=find_settings())
    _change_unit("restart")
    say(f"Started {UNIT}.")


def stop() -> None:
    _change_unit("stop")
    say(f"Stopped {UNIT}. The workers keep running, and costing; `autoscaling -csd` removes them.")


def status() -> None:
    raise typer.Exit(_call(["systemctl", "--no-pager", "status", UNIT]))


def kill() -> None:
    folder = load_settings(find_settings()).denbi_folder
    if folder is None:
        raise Failure("These settings keep no autoscaling.pid.", "Set legacy.folder, or use `autoscaling -stop`.")
    if pid := end_holder(folder):
        say(f"Asked process {pid} to end. It finishes a scaling call first, and the workers keep running.")
    else:
        say("The service is not running, and no autoscaling.pid is left.")


def choose_mode() -> None:
    file = find_settings()
    document = read_document(file)
    if ROOT not in document.values:
        mode = choose_one("Mode", {name: each.summary for name, each in MODES.items()})
        set_value(file, "policy", "mode", mode)
        note(f"The other keys under `policy` in {file} still override the mode.")
    else:
        with with_line_numbers(document):
            mode = choose_one("Mode", modes_in(document.values))
            # A mode with a wrong key would keep the service from starting again.
            translate(with_active_mode(document.values, mode), as_root=True)
        set_value(file, ROOT, "active_mode", mode)
    say(f"The mode in {file} is now {mode}.")
    _offer_restart()


def choose_ignored() -> None:
    file = find_settings()
    choices = {worker.name: worker.flavor for worker in current_status(file).workers}
    choices |= dict.fromkeys(load_settings(file).policy.ignore_workers, "ignored so far")
    ignored = choose("All the workers to ignore, with commas between (empty: none)", choices)
    set_value(file, ROOT if ROOT in read_document(file).values else "policy", "ignore_workers", ignored)
    say(f"{file} now ignores {', '.join(ignored) or 'no worker'}.")
    _offer_restart()


def _offer_restart() -> None:
    if sys.stdin.isatty() and typer.confirm("Restart the service now?"):
        start()
    else:
        say("It takes effect with `autoscaling -start`.")


def _change_unit(verb: str) -> None:
    command = [*(["sudo"] if os.geteuid() else []), "systemctl", verb, UNIT]
    if _call(command):
        raise Failure(f"`{' '.join(command)}` failed.", _WITHOUT_SYSTEMD)


def _call(command: list[str]) -> int:
    """Run a command on the user's terminal, where sudo may prompt. It needs no timeout, since systemd has one."""
    try:
        return subprocess.run(command, check=False).returncode
    except OSError as error:
        raise Failure(f"Cannot run {command[0]}: {error.strerror}.", _WITHOUT_SYSTEMD) from None
