"""`doctor`'s checks of the metrics and the notifications, which send no notification."""

import errno
import shutil
import socket

from adapters._shared.findings import Finding, Grade
from adapters.telemetry.settings import MetricsSettings, NotificationSettings, host_and_port


async def diagnose(*, metrics: MetricsSettings, notifications: NotificationSettings) -> list[Finding]:
    findings = [_address(metrics.address)] if metrics.address else []
    if notifications.command:
        findings.append(_command(notifications.command[0]))
    return findings


def _address(address: str) -> Finding:
    try:
        family, *_, where = socket.getaddrinfo(*host_and_port(address), type=socket.SOCK_STREAM)[0]
        socket.create_server(where, family=family).close()
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            remedy = "That is fine if the controller runs. Otherwise, change `metrics.address`."
            return Finding("metrics_address", Grade.WARNING, f"Something listens on {address} already.", remedy)
        remedy = "Set `metrics.address` to an address of this machine, with a port above 1023."
        return Finding("metrics_address", Grade.FAILED, f"Cannot listen on {address}: {error}.", remedy)
    return Finding("metrics_address", Grade.OK, f"Metrics can be served on {address}.")


def _command(program: str) -> Finding:
    if shutil.which(program):
        return Finding("notification_command", Grade.OK, f"{program} can be run for notifications.")
    remedy = "Install it where the controller runs, or mend `notifications.command`."
    return Finding("notification_command", Grade.FAILED, f"Cannot find {program}, or may not run it.", remedy)
