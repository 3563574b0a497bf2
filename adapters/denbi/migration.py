"""`migrate`: writes a settings file from the old script's, imports its history, and prints the remaining steps."""

import os
import shlex
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from adapters._shared.errors import UsageError
from adapters._shared.files import give_to_owner
from adapters._shared.output import note, say
from adapters._shared.text import printable
from adapters.denbi.config.translation import ROOT, STATE_FOLDER, modes_left_behind
from adapters.denbi.files.database import import_run_times
from adapters.denbi.settings import DATABASE_FILE, MIGRATED_FILE, PASSWORD_FILE, UNIT
from adapters.settings.document import Document, create_document, read_document
from adapters.settings.loading import check_settings, overlaid
from adapters.settings.model import Settings
from adapters.settings.translated import translated
from adapters.storage.folder import create_folder
from adapters.storage.journal import SqliteJournal
from adapters.storage.lock import hold_folder
from adapters.telemetry.logs import open_log
from controller.model.errors import PortError
from controller.model.units import counted

_COMMENTS = {
    "state_dir": "The status, the journal and the logs.",
    "scheduler": "Drains that the old script left behind count as ours.",
    "provider": "The password file is the old script's own, so that it can take over again.",
    "policy": "The keys after `mode` override it; `fleetkeeper modes` lists the modes.",
    "legacy": "Here autoscaling.pid keeps the old script from starting, and autoscaling.csv goes on.",
}
_ALWAYS = (
    "Held, dependent and deferred jobs buy no workers; arrays, GPUs, partitions and features count.",
    "A busy worker is never deleted: it is drained, and goes when its jobs have ended.",
)
_DROP_IN = Path("/etc/systemd/system", f"{UNIT}.d", "fleetkeeper.conf")


def migrate_from(source: Path, output: Path | None) -> None:
    remedy = "Give de.NBI's autoscaling_config.yaml as the argument."
    if not os.path.lexists(source):
        raise UsageError(f"There is no {source}.", remedy)
    original = read_document(source)
    if ROOT not in original.values:
        raise UsageError(f"{source} has no key `{ROOT}`.", remedy)
    folder = original.folder
    # The service runs as the folder's owner, whoever runs this.
    owner = folder.stat()
    document = translated(original, as_root=owner.st_uid == 0)
    output = (output or folder / MIGRATED_FILE).absolute()
    settings = check_settings(document)
    with _owned_by(output, owner):
        create_document(output, _render(document, output), option="--output")
    say(f"Wrote {output}. Make further changes there: {source.name} is now only for the old script.")
    _import_history(folder / DATABASE_FILE, settings, owner)

    say("")
    say("What will be different:")
    differences = (*document.differences, *modes_left_behind(original.values))
    for line in (*_ALWAYS, *(f"{key}: {detail}" for key, detail in differences)):
        for part in textwrap.wrap(printable(line), 100, initial_indent="- ", subsequent_indent="  "):
            say(part)
    say("")
    for line in _steps(output):
        say(line)


@contextmanager
def _owned_by(path: Path, owner: os.stat_result) -> Iterator[None]:
    """Give `path` and its parent folders to `owner`, as far as the block creates them."""
    new = [each for each in (path, *path.parents) if not os.path.lexists(each)]
    yield
    for each in new:
        give_to_owner(each, owner)


def _render(document: Document, output: Path) -> str:
    values: Mapping[str, Any] = document.values
    if output.parent != (folder := document.folder):
        paths = {"provider": {"password_file": str(folder / PASSWORD_FILE)}, "legacy": {"folder": str(folder)}}
        # With one state folder, commands reach the service whichever of the two files they are given.
        values = overlaid(values, {"state_dir": str(folder / STATE_FOLDER), **paths})
    sections = (
        f"# {_COMMENTS[name]}\n{yaml.safe_dump({name: section}, sort_keys=False, width=1000)}"
        for name, section in values.items()
    )
    return "\n".join([f"# Written by `fleetkeeper migrate` from {printable(str(document.path))}.\n", *sections])


def _import_history(database: Path, settings: Settings, owner: os.stat_result) -> None:
    """Import the old run times. A failure only prints a note, since Slurm's accounting has most of them too."""
    if not os.path.lexists(database):
        say(f"There is no {database.name} to import.")
        return
    try:
        # New files in the state folder take their owner from it.
        with _owned_by(settings.state_dir, owner):
            create_folder(settings.state_dir)
        with hold_folder(settings.state_dir, "fleetkeeper migrate") as lock, open_log(settings.logs) as log:
            journal = SqliteJournal(settings.state_dir, log, lock)
            state = journal.load()
            history = import_run_times(state.history, database, settings.policy.history)
            journal.save(replace(state, history=history))
    except PortError as error:
        note(f"The history was not imported, so forecasts begin with Slurm's accounting. {error.detail}")
    else:
        names = len(history.by_name) - len(state.history.by_name)
        say(f"Imported the run times of {counted(names, 'job name')} from {database.name}.")


def _steps(output: Path) -> Iterator[str]:
    scripts = Path(sysconfig.get_path("scripts"))
    yield from textwrap.dedent(f"""\
        To switch:
        1. In ~/.bashrc, put these lines in place of the alias `autoscaling`, and open a new shell:
             alias autoscaling={_alias(scripts / "autoscaling")}
             alias fleetkeeper={_alias(scripts / "fleetkeeper")}
             export FLEETKEEPER_CONFIG={shlex.quote(printable(str(output)))}
        2. Compare: `fleetkeeper plan` works beside the old script.
        3. End the old script with `autoscaling -stop`, and check the set-up with `fleetkeeper doctor`.
        4. Write {_DROP_IN}:
             [Service]
             ExecStart=
             ExecStart={_for_systemd(str(scripts / "autoscaling"))} -systemd
             Environment={_for_systemd(f"FLEETKEEPER_CONFIG={output}")}
             PIDFile=
             Restart=on-failure
             RestartSec=10s
             KillMode=mixed
             TimeoutStopSec=11min
             [Install]
             WantedBy=multi-user.target
        5. Run `sudo systemctl daemon-reload`, `sudo systemctl enable {UNIT}` and `autoscaling -start`.
        To go back, see docs/migrating.md: stop the unit, and undo steps 5, 4 and 1.""").splitlines()


def _alias(program: Path) -> str:
    """Quote a path twice, since the shell parses an alias when it is defined and again when it is used."""
    return shlex.quote(shlex.quote(str(program)))


def _for_systemd(word: str) -> str:
    escaped = printable(word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%"))
    return f'"{escaped}"'
