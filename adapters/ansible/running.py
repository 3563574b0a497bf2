"""One run of ansible-playbook, in a thread, that ends with all its children."""

import os
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
from ansible_runner import Runner, RunnerConfig

from adapters.ansible import invocation, processes
from adapters.ansible.results import Results
from adapters.ansible.settings import AnsibleSettings
from controller.errors import CannotWrite
from controller.model.cloud import Inventory, PlaybookRun
from controller.units import format_duration

RUN_PREFIX = "run-"


async def play(settings: AnsibleSettings, playbook: Path, inventory: Inventory, work_dir: Path) -> PlaybookRun:
    try:
        # ansible-runner would reload what an earlier run left in its folder. SSH's sockets need a short path.
        with (
            TemporaryDirectory(prefix=RUN_PREFIX, dir=work_dir, ignore_cleanup_errors=True) as private,
            TemporaryDirectory(prefix="fleetkeeper-", ignore_cleanup_errors=True) as scratch,
        ):
            run = _Run(_config(settings, playbook, inventory, Path(private), Path(scratch)))
            in_time = await run.supervise(settings.timeout, Path(private), scratch)
    except OSError as error:
        raise CannotWrite(
            f"Cannot write Ansible's working files: {error}.", "Make the state folder and /tmp writable."
        ) from None
    if not in_time:
        return PlaybookRun(error=f"The playbook did not finish within {format_duration(settings.timeout)}.")
    return PlaybookRun(error=run.crash) if run.crash else run.results.outcome(inventory)


def _config(
    settings: AnsibleSettings, playbook: Path, inventory: Inventory, private: Path, scratch: Path
) -> RunnerConfig:
    environment = invocation.environment(settings, scratch)
    left_out = [f"!{host}" for host in sorted(inventory.placeholders)]
    config = RunnerConfig(
        private_data_dir=str(private),
        project_dir=str(settings.playbook_dir),
        playbook=str(invocation.with_last_play(playbook, scratch)),
        inventory=invocation.inventories(settings, scratch),
        limit=",".join(["all", "localhost", *left_out]) if left_out else None,
        forks=settings.forks or 4 * (os.cpu_count() or 1),
        envvars=environment,
        # Any kind but its own leaves the cluster's fact cache as it is configured.
        fact_cache_type="memory",
        quiet=True,
    )
    config.prepare()
    # These have no argument, or only one that goes through a file.
    config.command[0] = str(invocation.executable(settings))
    config.env = {key: value for key, value in config.env.items() if key in environment or value != os.getenv(key)}
    config.pexpect_timeout = processes.POLL_SECONDS
    config.suppress_output_file = True
    return config


class _Run:
    def __init__(self, config: RunnerConfig) -> None:
        self.results = Results()
        self.crash = ""
        self._stop = threading.Event()
        self._ended = anyio.Event()
        # `ansible_runner.run` would write its arguments to files, and may take over the signal handlers.
        self._runner = Runner(config, cancel_callback=self._stop.is_set, event_handler=self.results.take)

    async def supervise(self, seconds: float, private: Path, scratch: str) -> bool:
        """Whether it ended by itself in time."""

        def is_ours(process: processes.Process) -> bool:
            keeps_a_connection = "".join(process.command[:1]).startswith(f"ssh: {scratch}/")
            return keeps_a_connection or process.reports_to(private)

        async with anyio.create_task_group() as group:
            group.start_soon(self._run_in_thread)
            try:
                with anyio.move_on_after(seconds) as deadline:
                    await self._ended.wait()
            finally:
                try:
                    await processes.end(is_ours)
                finally:
                    # For a playbook that had not yet started when we looked for it.
                    self._stop.set()
        return not deadline.cancelled_caught

    async def _run_in_thread(self) -> None:
        try:
            await anyio.to_thread.run_sync(self._runner.run)
        except Exception as error:
            # Only its kind: pexpect's errors quote the playbook's output.
            self.crash = f"ansible-runner failed: {getattr(error, 'strerror', None) or type(error).__name__}."
        self._ended.set()
