"""`init`, `password` and `doctor`: from a bare head node to one that is ready."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from adapters.cli.errors import Mistake
from adapters.cli.options import Config, Json
from adapters.cli.output import say, show, show_json

_LONGEST_PASSWORD = 4096


def init(
    scheduler: Annotated[str | None, typer.Option(metavar="KIND", help="slurm, swarm or dq.")] = None,
    provider: Annotated[str | None, typer.Option(metavar="KIND", help="portal, ec2 or none.")] = None,
    pairs: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting, such as provider.url=...")
    ] = None,
    config: Config = None,
) -> None:
    """Look at this head node, ask what cannot be found, and write a first settings file.

    It overwrites nothing. Without a terminal, give the answers with --set or as variables.
    """
    from adapters.cli.settings.source import USUAL_FILES
    from adapters.cli.setup.first_file import given_answers, write_first_file
    from adapters.cli.setup.machine import Machine
    from adapters.cli.setup.questions import Question, denbi_file

    def ask(question: Question) -> str:
        return str(typer.prompt(question.prompt, default="" if question.optional else None, show_default=False))

    machine, (here, system_wide) = Machine.here(), USUAL_FILES
    file = config or (system_wide if machine.is_root else here)
    kinds = [f"{name}.kind={kind}" for name, kind in (("scheduler", scheduler), ("provider", provider)) if kind]
    settings = write_first_file(
        file, machine, given_answers(kinds + (pairs or [])), ask if sys.stdin.isatty() else None
    )
    say(f"Wrote {file}.")
    if theirs := denbi_file(machine):
        say(f"The mode and the limits in {theirs} were not taken over; `fleetkeeper migrate` does that.")
    steps = ["doctor", "run"]
    if settings.provider.kind == "portal" and not settings.provider.password_file.exists():
        steps.insert(0, "password")
    say(f"Next: {', '.join(f'`fleetkeeper {step}`' for step in steps)}.")


def doctor(as_json: Json = False, config: Config = None) -> None:
    """Check everything that would otherwise fail at night. It changes nothing, and fails if a check does."""
    import anyio

    from adapters._shared.findings import Grade
    from adapters.cli.settings.loading import check_settings
    from adapters.cli.settings.source import open_settings
    from adapters.cli.setup.doctor import examine
    from adapters.cli.setup.machine import Machine
    from adapters.cli.views.findings import findings_view

    document = open_settings(config)
    findings = anyio.run(examine, check_settings(document), document.path, Machine.here())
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
    """Store the portal's password, from a hidden prompt or from standard input."""
    from adapters.cli.settings.loading import load_settings
    from adapters.portal.password import save_password
    from adapters.storage.folder import create_folder

    if refused:
        raise Mistake(
            "A password is never taken from the command line, where other users can see it.",
            "Generate a new one, and give it at the prompt or on standard input.",
        )
    settings = load_settings(config)
    if settings.provider.kind != "portal":
        raise Mistake(f"`provider.kind: {settings.provider.kind}` has no password.", "Only the portal has one.")
    file = settings.provider.password_file
    typed = typer.prompt("Password", hide_input=True, err=True) if sys.stdin.isatty() else _piped()
    if file.parent == settings.state_dir:
        create_folder(settings.state_dir)
    save_password(file, typed)
    say(f"Stored the password in {file}. A running controller uses it from its next call.")


def _piped() -> str:
    try:
        typed = sys.stdin.buffer.read(_LONGEST_PASSWORD + 1).decode("utf-8-sig")
    except UnicodeDecodeError:
        typed = "\0"
    if len(typed) > _LONGEST_PASSWORD or not typed.strip().isprintable():
        raise Mistake("Standard input does not hold one password.", "Give it alone, as one line of UTF-8.")
    return typed
