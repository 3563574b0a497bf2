"""GPU hosts that run a real sshd, each with users, a host key and a network of its own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Self

import pytest

from adapters.dq.settings import DqSettings
from tests.support.dq.folder import STAND_INS, DqFolder
from tests.support.machines import Machine, can_make_machines, wait_for

USERS = {"ana": 4001, "ben-o": 4002, "probe": 4003, "locked": 4004}
"""`locked` cannot log in, like a user whose ticket has expired."""
SSHD = "/usr/sbin/sshd"


def require_ssh_hosts() -> None:
    if not (Path(SSHD).exists() and shutil.which("ssh")):
        pytest.skip("OpenSSH is missing; run tests/integration/dq/prepare")
    if not can_make_machines():
        pytest.skip("SSH hosts need root, and the right to make namespaces")


class DqCluster(DqFolder):
    def __init__(self, prefix: str = "deep") -> None:
        # Not pytest's folder, which other users cannot enter.
        self.root = Path(tempfile.mkdtemp(prefix="dq", dir="/tmp"))
        self.root.chmod(0o755)
        super().__init__(self.root / "install")
        self.prefix = prefix
        self.hosts: dict[str, Machine] = {}
        shutil.copytree(STAND_INS / "bin", self.root / "bin")
        (self.path / "probes").touch()
        (self.path / "probes").chmod(0o666)
        _make_key(self.root / "key")
        accounts = {"root": 0, "sshd": 100, **USERS}
        files = {
            "passwd": "".join(f"{name}:*:{uid}:{uid}::/:/bin/sh\n" for name, uid in accounts.items()),
            "sshd_config": f"""
                AuthorizedKeysFile {self.root}/key.pub
                AllowUsers ana ben-o probe
                AcceptEnv KRB5CCNAME
                StrictModes no
                """,
            # The only way to a host is into its namespaces, so ssh can reach nothing else.
            "connect": f"""
                echo $1 >>{self.root}/$2.logins
                [ -e {self.root}/$1.pid ] || exit 1
                exec nsenter --target $(cat {self.root}/$1.pid) --net --uts --mount --pid \
                    {SSHD} -i -f {self.root}/sshd_config -h {self.root}/$1.key
                """,
            "ssh_config": f"""
                ProxyCommand sh {self.root}/connect %h %r
                IdentityFile {self.root}/key
                IdentityAgent none
                UserKnownHostsFile {self.root}/known_hosts
                GlobalKnownHostsFile /dev/null
                KexAlgorithms curve25519-sha256
                SendEnv KRB5CCNAME
                """,
        }
        for name, text in files.items():
            (self.root / name).write_text(text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self.hosts):
            self.power_off(name)
        shutil.rmtree(self.root)

    def section(self, **settings: object) -> dict:
        where = {"folder": str(self.path), "ssh_config": str(self.root / "ssh_config"), "probe_user": "probe"}
        return {"kind": "dq", "host_prefix": self.prefix, "ssh_timeout": 30, **where, **settings}

    def settings(self, **settings: object) -> DqSettings:
        return DqSettings.model_validate(self.section(**settings))

    def boot(self, name: str, *, gpus: int = 1, known: bool = True) -> None:
        """A host that is not `known` has a key that nobody has seen, like a new worker."""
        _make_key(self.root / f"{name}.key")
        if known:
            with (self.root / "known_hosts").open("a") as known_hosts:
                known_hosts.write(f"{name} {(self.root / f'{name}.key.pub').read_text()}")
        machine = self.hosts[name] = Machine(
            name,
            f"""mount --bind {self.root}/passwd /etc/passwd && mount --bind {self.root}/bin /usr/local/bin &&
            mkdir /run/sshd /run/gpus /run/faults && echo {self.path} >/run/dq-folder &&
            (cd /run/gpus && touch $(seq 0 {gpus - 1})) && touch {self.root}/{name}.up""",
            self.root / "log",
        )
        wait_for((self.root / f"{name}.up").exists, f"{name} to boot")
        (self.root / f"{name}.up").write_text(str(machine.pid))
        (self.root / f"{name}.up").rename(self.root / f"{name}.pid")

    def cut_off(self, name: str) -> None:
        """ssh no longer reaches the host, whose jobs run on."""
        (self.root / f"{name}.pid").unlink(missing_ok=True)

    def power_off(self, name: str) -> None:
        self.cut_off(name)
        self.hosts.pop(name).power_off()

    def fault(self, host: str, fault: str, *, on: bool = True) -> None:
        self.hosts[host].run(f"{'touch' if on else 'rm'} /run/faults/{fault}")

    def expire_ticket(self, job: str) -> None:
        with (self.root / "ssh_config").open("a") as config:
            config.write(f'Match exec "printenv KRB5CCNAME | grep -q /{job}/"\nPubkeyAuthentication no\n')

    def logins(self, user: str) -> list[str]:
        """The host of each attempt."""
        return (self.root / f"{user}.logins").read_text().split()

    def use_outside_dq(self, host: str, *gpus: int) -> None:
        for gpu in gpus:
            self.hosts[host].run(f"exec 9</run/gpus/{gpu}; flock 9; sleep infinity >/dev/null 2>&1 &")

    def hand_over(self, job: str, owner: str) -> None:
        os.chown(self.of(job), USERS.get(owner, 0), -1)

    def finish(self, job: str) -> None:
        (self.of(job) / "done").touch()
        wait_for(lambda: job in self.in_state("complete"), f"{job} to complete")

    def starts(self, job: str) -> list[list[str]]:
        """The user, host, GPU and ticket of each time that the backend ran for it."""
        starts = self.of(job) / "starts"
        return [line.split() for line in starts.read_text().splitlines()] if starts.exists() else []

    def place_of(self, job: str) -> str | None:
        """Such as `deep7/0`, or all places if it was started more than once."""
        return " ".join(f"{host}/{gpu}" for _, host, gpu, *_ in self.starts(job)) or None


def _make_key(path: Path) -> None:
    path.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
