"""Names the jobs that `stop --now` is about to end, and leaves a moment to think better of it."""

import time
from pathlib import Path

from adapters._shared.errors import Failure
from adapters._shared.output import note
from adapters.cli.read_status import current_status
from controller.model.errors import PortError
from controller.model.units import counted

HESITATE_SECONDS = 5


def announce_stop(config: Path | None, *, hesitate: bool) -> None:
    """Nothing that fails here may keep the stop from being requested, since it may be an emergency."""
    try:
        published = current_status(config)
    except (Failure, PortError) as error:
        note(f"The jobs that this ends cannot be listed. {error.detail}")
    else:
        busy = [row for row in published.workers if row.running]
        if published.fresh and not busy:
            return
        jobs = {job for row in busy for job in row.running}
        note(f"This ends {counted(len(jobs), 'job')}. Each is requeued if it can be, and cancelled if not.")
        for row in busy:
            note(f"  {row.name}: {', '.join(row.running)}")
        if not published.fresh:
            note("The scheduler or the cloud cannot be read, so there may be more jobs than these.")
    if hesitate:
        try:
            # Ctrl-C may come as soon as this line shows, before the sleep has begun.
            note(f"Going on in {HESITATE_SECONDS} s. Ctrl-C calls it off.")
            time.sleep(HESITATE_SECONDS)
        except KeyboardInterrupt:
            raise Failure("Called off; nothing was changed.") from None
