"""dq's folder, written as dq's own commands write it."""

import itertools
import shutil
from pathlib import Path

STAND_INS = Path(__file__).parent / "stand-ins"
_RUNS_UNTIL_TOLD = "#!/bin/sh\nuntil [ -e done ]; do [ ! -e killed ] || exit 1; sleep 0.1; done\n"


class DqFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.jobs = path / "jobs"
        self._counter = itertools.count(1)
        shutil.copytree(STAND_INS / "install", path)
        (path / "dq-churn").write_text("#!/bin/sh\nexec fleetkeeper dispatch\n")
        for state in ("backend", "queue", "active", "complete"):
            (self.jobs / state).mkdir(parents=True)
            (self.jobs / state).chmod(0o777)

    def submit(self, owner: str = "ana", *, env: str = "", **variables: str) -> str:
        job = f"{next(self._counter)}-{owner}"
        self.of(job).mkdir()
        self.hand_over(job, owner)
        files = {
            "runme.sh": _RUNS_UNTIL_TOLD,
            "script.txt": "/home/ana/train.sh\n",
            "user.txt": f"{owner}\n",
            "env.txt": env + "".join(f"export {name}={value}\n" for name, value in variables.items()),
        }
        for name, text in files.items():
            (self.of(job) / name).write_text(text)
        (self.of(job) / "runme.sh").chmod(0o755)
        (self.jobs / "queue" / job).symlink_to(f"../backend/{job}")
        return job

    def hand_over(self, job: str, owner: str) -> None:
        """Only a cluster with real hosts has real owners."""

    def of(self, job: str) -> Path:
        return self.jobs / "backend" / job

    def in_state(self, state: str) -> set[str]:
        return {link.name for link in (self.jobs / state).iterdir() if link.is_symlink()}

    def move(self, job: str, source: str, target: str, **files: str) -> None:
        (self.jobs / source / job).rename(self.jobs / target / job)
        for name, text in files.items():
            (self.of(job) / f"{name}.txt").write_text(f"{text}\n")
