import os
import shutil
import subprocess
import sys
import time

import pytest

from adapters.denbi.files import pid_file
from adapters.denbi.files.pid_file import OldScriptRuns, end_holder, hold_pid_file, require_old_script_ended
from controller.model.errors import Unavailable
from tests.support.denbi import old_script

HOLD = """
import pathlib, sys
from adapters.denbi.files.pid_file import hold_pid_file
with hold_pid_file(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "autoscaling.pid"


@pytest.fixture
def on_the_host(monkeypatch):
    monkeypatch.setattr(pid_file, "HOST_NAMESPACE", str((pid_file.PROC / "self/ns/pid").readlink()))


@pytest.fixture
def holder(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as held:
        held.stdout.readline()
        yield held
        held.kill()


def test_the_file_has_our_number_while_we_act_and_is_gone_afterwards(tmp_path, file):
    with hold_pid_file(tmp_path):
        assert file.read_text() == str(os.getpid())
    assert not file.exists()


@pytest.mark.parametrize("name", ["/home/ubuntu/autoscaling/autoscaling.py", "renamed"])
def test_we_refuse_while_the_old_script_runs_and_leave_its_file(tmp_path, file, name):
    with old_script(tmp_path, name) as script:
        with pytest.raises(OldScriptRuns, match=f"process {script.pid}"), hold_pid_file(tmp_path):
            pass
        with pytest.raises(OldScriptRuns):
            end_holder(tmp_path)
        assert (file.read_text(), script.poll()) == (str(script.pid), None)


@pytest.mark.usefixtures("on_the_host")
@pytest.mark.parametrize("text", ["99999999", "", "0", "-1", "abc", "9" * 5000])
def test_a_leftover_file_does_not_block(tmp_path, file, text):
    file.write_text(text)
    with hold_pid_file(tmp_path):
        assert file.read_text() == str(os.getpid())


@pytest.mark.usefixtures("on_the_host")
def test_a_younger_process_with_the_same_number_does_not_block(tmp_path, file):
    with old_script(tmp_path, "something else") as other:
        os.utime(file, (time.time() - 60,) * 2)
        assert (end_holder(tmp_path), file.exists(), other.poll()) == (None, False, None)


def test_a_container_that_cannot_see_the_old_script_takes_its_file_at_its_word(tmp_path, file):
    container = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("this machine lets us make no namespace of processes")

    def attempt():
        command = [*container, sys.executable, "-c", HOLD, tmp_path]
        return subprocess.run(command, input="\n", capture_output=True, text=True)

    with old_script(tmp_path):
        os.utime(file, (time.time() - 1,) * 2)
        assert "this container cannot see" in attempt().stderr
    os.utime(file, (0, 0))
    assert attempt().returncode == 0, "a file from before the boot is a leftover"


def test_another_fleetkeeper_is_refused_but_its_leftover_is_ours_even_in_a_container(
    tmp_path, file, holder, monkeypatch
):
    with pytest.raises(Unavailable, match="Another fleetkeeper"), hold_pid_file(tmp_path):
        pass
    holder.kill()
    holder.wait()
    monkeypatch.setattr(pid_file, "HOST_NAMESPACE", "another")
    assert file.read_text() == str(holder.pid)
    with hold_pid_file(tmp_path):
        assert file.read_text() == str(os.getpid())


def test_the_holder_is_ended_by_a_signal_that_it_can_catch(tmp_path, holder):
    require_old_script_ended(tmp_path)
    assert (end_holder(tmp_path), holder.wait(20)) == (holder.pid, -15)


def test_a_deleted_file_is_claimed_again_unless_the_old_script_was_quicker(tmp_path, file):
    with hold_pid_file(tmp_path) as claim:
        file.unlink()
        claim()
        assert file.read_text() == str(os.getpid())
        file.unlink()
        with old_script(tmp_path) as script, pytest.raises(OldScriptRuns):
            claim()
    assert file.read_text() == str(script.pid)
