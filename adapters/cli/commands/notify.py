"""`notify`: the command that proves the channels for notifications."""

from typing import Annotated

import typer

from adapters._shared.errors import UsageError
from adapters._shared.output import show
from adapters.cli.options import Config


def notify(
    test: Annotated[bool, typer.Option("--test", help="Send a test notification.")] = False,
    config: Config = None,
) -> None:
    """With --test, send a notification through each channel, and say what became of it. It fails if one does."""
    import anyio

    from adapters._shared.findings import Grade
    from adapters.cli.views.findings import findings_view
    from adapters.settings.loading import load_settings
    from adapters.telemetry.notifications import send_test

    if not test:
        raise UsageError("Nothing was sent.", "Run `fleetkeeper notify --test` to send a test notification.")
    findings = anyio.run(send_test, load_settings(config).notifications)
    if not findings:
        remedy = "Set notifications.webhook or notifications.command. A variable of the service must be set here too."
        raise UsageError("No notification is set, so nothing was sent.", remedy)
    show(findings_view(findings))
    raise typer.Exit(0 if all(finding.grade is Grade.OK for finding in findings) else 1)
