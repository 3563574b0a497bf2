"""`settings` and `reload`: what the running controller has in force, and how to change that."""

from adapters._shared.errors import Failure, UsageError
from adapters._shared.output import note, say
from adapters.cli.options import Config, Json, Timeout
from adapters.settings.source import find_state_dir, open_settings
from controller.model.requests import RequestKind

_NO_RECORD = "The running controller keeps no record of its settings that this user can read."
_RESTART = "Restart it, if it is of an earlier release or its state folder was replaced."


def settings(as_json: Json = False, config: Config = None) -> None:
    """Show the settings in force and where each comes from, without secrets."""
    from adapters.cli.edited_settings import note_if_edited
    from adapters.cli.views.settings import show_settings
    from adapters.service.reloading import record_of
    from adapters.settings.in_force import InForce
    from adapters.storage.settings_record import controller_runs, running_settings

    folder = find_state_dir(config)
    record = running_settings(folder)
    if record is None and controller_runs(folder):
        raise Failure(_NO_RECORD, _RESTART)
    shown = record or record_of(InForce.at_start(open_settings(config)))
    show_settings(shown, in_force=record is not None, as_json=as_json)
    if record is None:
        note("No controller is running. One that started in this shell would take these.")
    note_if_edited(folder)


def reload(timeout: Timeout = None, config: Config = None) -> None:
    """Make the running controller take the edited settings, or refuse them with exit status 2 and carry on."""
    from adapters.cli.requests import ask
    from adapters.storage.settings_record import controller_runs, running_settings

    folder = find_state_dir(config)
    if not controller_runs(folder):
        remedy = "The next one reads the settings as it starts. If you have changed `state_dir`, that takes a restart."
        raise Failure(f"No controller is running on {folder}.", remedy)
    # An earlier release would take the unknown request for a damaged journal.
    if not running_settings(folder):
        raise Failure(_NO_RECORD, _RESTART)
    answer = ask(config, folder, RequestKind.RELOAD, timeout=timeout)
    if not answer.ok:
        raise UsageError(answer.message, "The controller carries on with the settings that it had.")
    for line in answer.message.splitlines():
        say(line)
