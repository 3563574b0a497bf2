import asyncio
import pickle
import re
import subprocess
import sys
import sysconfig

import anyio
import pytest

from adapters.ansible.files import write_files
from controller.model.cloud import PlaybookRun
from controller.model.errors import Unavailable

pytestmark = pytest.mark.usefixtures("either_place")

CONTROLLER = """
import pickle, sys, anyio
from adapters.ansible.configurator import Ansible
settings, inventory = pickle.load(sys.stdin.buffer)
anyio.run(Ansible(settings).run, inventory)
"""


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.05)


def hang(site):
    """The task ignores SIGTERM, and has a child in a session of its own."""
    child = site.script("child", "trap '' TERM HUP; while :; do sleep 0.1; done")
    task = site.script("task", f"trap '' TERM HUP; setsid {child} & touch {site.top}/began; wait")
    site.play(site.note_scratch(), {"command": str(task)})
    return (site.top / "began").exists


def gate(site):
    """The task notes its start and its end, and lasts until there is a file `open`."""
    log, opened = site.top / "log", site.top / "open"
    wait = {"raw": f"echo start >> {log}; until test -e {opened}; do sleep 0.05; done; echo end >> {log}"}
    site.play(site.note_scratch(), wait)
    return log, opened


def waiting_supervisors():
    """How many have looked at the processes, and sleep until they look again."""
    shown = subprocess.run(["ps", "-e", "-ww", "-o", "wchan:40=,args="], capture_output=True, text=True).stdout
    return len(re.findall(r"^\S*nanosleep +\S*python\S* -I -X utf8", shown, re.MULTILINE))


def controller_of(site):
    controller = subprocess.Popen([sys.executable, "-c", CONTROLLER], stdin=subprocess.PIPE)
    with controller.stdin:
        pickle.dump(
            (site.settings(executable=f"{sysconfig.get_path('scripts')}/ansible-playbook"), site.inventory()),
            controller.stdin,
        )
    return controller


async def test_a_run_that_hangs_is_ended_at_its_deadline_with_all_its_children(site):
    began, timeout = hang(site), 1.5
    while not began():
        timeout *= 2
        run = await site.run(timeout=timeout)

    assert "did not finish within" in run.error
    assert site.processes() == ""


@pytest.mark.parametrize("natively", [False, True])
async def test_a_cancelled_run_ends_with_all_its_children(site, natively):
    began, scope = hang(site), anyio.CancelScope()

    async def run():
        with scope:
            await site.run()

    task = asyncio.create_task(run())
    await until(began)
    (task if natively else scope).cancel()
    await asyncio.wait([task])

    assert site.processes() == ""
    assert site.scratch_is_gone()


async def test_a_run_that_is_cancelled_as_it_starts_leaves_no_process(site):
    hang(site)

    with anyio.move_on_after(0.01):
        await site.run()

    assert site.processes() == ""


async def test_a_run_that_survived_our_kill_is_waited_for(site):
    log, opened = gate(site)
    with controller_of(site) as controller:
        await until(log.exists)
        controller.kill()

    ours = asyncio.create_task(site.run(site.inventory(files={"ours": "written"})))
    await until(lambda: waiting_supervisors() >= 2)
    assert not (site.folder / "ours").exists()
    opened.touch()

    assert await ours == PlaybookRun()
    assert log.read_text().split() == ["start", "end", "start", "end"]
    assert site.scratch_is_gone()


async def test_a_survivor_that_hangs_is_ended_at_the_deadline(site):
    began = hang(site)
    with controller_of(site) as controller:
        await until(began)
        controller.kill()
    site.play({"debug": {}})

    await site.run(timeout=0.5)

    assert site.processes() == ""


async def test_someone_elses_run_is_waited_for_never_ended_and_not_followed_by_an_older_inventory(site):
    log, opened = gate(site)
    write_files(site.folder, site.inventory().files)
    command = [f"{sysconfig.get_path('scripts')}/ansible-playbook", "-i", "ansible_hosts", "site.yml"]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    inventory = site.inventory(files={"ours": "written"})

    with subprocess.Popen(command, cwd=site.folder, **quiet) as other:
        try:
            await until(log.exists)
            with pytest.raises(Unavailable, match=f"process {other.pid}.* has not ended"):
                await site.run(inventory, timeout=0.1)
            ours = asyncio.create_task(site.run(inventory))
            await until(lambda: waiting_supervisors() >= 1)
            assert not ours.done()
        finally:
            opened.touch()
        with pytest.raises(Unavailable, match="needs a new inventory"):
            await ours

    assert (other.returncode, log.read_text().split()) == (0, ["start", "end"])
    assert not (site.folder / "ours").exists()
