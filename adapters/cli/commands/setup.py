"""`init`, `migrate`, `password` and `doctor`: the commands that set up a head node."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from adapters._shared.errors import Failure, UsageError
from adapters._shared.output import note, say, show, show_json
from adapters.cli.caller import refusal_to_others
from adapters.cli.options import Config, Json, file_option
from adapters.registry import kinds_in_words
from adapters.settings.source import open_settings

_MAX_PASSWORD_BYTES = 4096


def init(
    scheduler: Annotated[str | None, typer.Option(metavar="KIND", help=f"{kinds_in_words('scheduler')}.")] = None,
    provider: Annotated[str | None, typer.Option(metavar="KIND", help=f"{kinds_in_words('provider')}.")] = None,
    pairs: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting, such as provider.url=...")
    ] = None,
    config: Config = None,
) -> None:
    """Look at this head node, ask what cannot be found, and write a first settings file.

    It overwrites nothing. Without a terminal, give the answers with --set or as variables.
    """
    from adapters.setup.init import initialise

    kinds = [f"{name}.kind={kind}" for name, kind in (("scheduler", scheduler), ("provider", provider)) if kind]
    initialise(config, kinds + (pairs or []))


def migrate(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE", readable=False, help="The script's file. Without it: --config, or the one in ~/autoscaling."
        ),
    ] = None,
    output: Annotated[
        Path | None, file_option("--output", "-o", help="Without it: fleetkeeper.yaml beside that file.")
    ] = None,
    config: Config = None,
) -> None:
    """Write settings from de.NBI's autoscaling_config.yaml, and import its history.

    It changes none of the script's files, and says what will behave differently.
    """
    from adapters.denbi.migration import migrate_from
    from adapters.denbi.settings import CONFIG_FILE, USUAL_FOLDER

    migrate_from(file or config or USUAL_FOLDER.expanduser() / CONFIG_FILE, output)


def doctor(as_json: Json = False, config: Config = None) -> None:
    """Check everything that would otherwise fail at night. It changes nothing, and fails if a check does."""
    import anyio

    from adapters._shared.findings import Finding, Grade
    from adapters._shared.machine import LocalMachine
    from adapters.cli.views.findings import findings_view
    from adapters.settings.loading import check_settings
    from adapters.setup.doctor import diagnose

    # Every other finding would give an ordinary user an administrator's remedy.
    if refusal := refusal_to_others(config):
        findings = [Finding("state_folder", Grade.FAILED, "Only an administrator can run `doctor`.", refusal)]
    else:
        document = open_settings(config)
        findings = anyio.run(diagnose, check_settings(document), document.path, LocalMachine.here())
    passed = all(finding.grade is not Grade.FAILED for finding in findings)
    if as_json:
        show_json({"ok": passed, "findings": list(map(asdict, findings))})
    else:
        show(findings_view(findings))
    raise typer.Exit(0 if passed else 1)


def password(
    # Arguments are taken so that they can be refused without being printed back.
    refused: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    config: Config = None,
) -> None:
    """Store the portal's password, from a hidden prompt or from standard input.

    It is tried first. One that the portal refuses never replaces one that works.
    """
    import anyio

    from adapters.portal.adapter import PortalAdapter
    from adapters.portal.password_change import change_password
    from adapters.settings.loading import load_settings
    from adapters.storage.folder import create_folder

    if refusal := refusal_to_others(config):
        raise Failure("Only an administrator can run `password`.", refusal)
    if refused:
        remedy = "Generate a new one, and give it at the prompt or on standard input."
        raise UsageError("A password is never taken from the command line, where other users can see it.", remedy)
    settings = load_settings(config)
    portals = [each for each in settings.providers if isinstance(each, PortalAdapter)]
    if not portals:
        raise UsageError(f"`provider.kind: {settings.providers[0].kind}` has no password.", "Only the portal has one.")
    if len(portals) > 1:
        raise UsageError("Several pools use the portal.", "Name settings that have only one of them with --config.")
    (portal,) = portals
    file = portal.password_file
    typed = typer.prompt("Password", hide_input=True, err=True) if sys.stdin.isatty() else _piped()
    if file.parent == settings.state_dir:
        create_folder(settings.state_dir)
    doubt = anyio.run(change_password, portal, typed)
    say(f"Stored the password in {file}. A running controller uses it from its next call.")
    if doubt:
        note(doubt.detail)
        note(doubt.remedy)
    else:
        say("The portal accepts it.")


def _piped() -> str:
    # Bytes that are not UTF-8 become surrogates, which are not printable.
    typed = sys.stdin.buffer.read(_MAX_PASSWORD_BYTES + 1).decode("utf-8-sig", errors="surrogateescape")
    if len(typed) > _MAX_PASSWORD_BYTES or not typed.strip().isprintable():
        raise UsageError("Standard input does not hold one password.", "Give it alone, as one line of UTF-8.")
    return typed
