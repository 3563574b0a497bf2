"""The settings of the Slurm scheduler."""

from typing import Literal

from controller.model.section import Section
from controller.model.units import Interval


class SlurmSettings(Section):
    kind: Literal["slurm"] = "slurm"
    """Slurm, through its client programs."""
    poll_interval: Interval = 5
    """How often the queue and the nodes are read."""
    request_timeout: Interval = 60
    """How long one read or one change may take in all."""
    command_prefix: tuple[str, ...] = ()
    """Put before every Slurm command, such as `[sudo, -n]`."""
    change_prefix: tuple[str, ...] = ()
    """Used in place of `command_prefix` for the commands that change something."""
    placeholders: tuple[str, ...] = ("dummy*", "*[-_]dummy*")
    """Name patterns of the nodes that exist only so that `sbatch` accepts jobs while there is no worker."""
    adopted_drain_reasons: tuple[str, ...] = ()
    """Drain reasons that count as fleetkeeper's own, such as `REPLACE`, which de.NBI's script leaves behind."""
    reason_in_comment: bool = False
    """Write why a job waits into its `AdminComment`, unless someone else's text is there."""
