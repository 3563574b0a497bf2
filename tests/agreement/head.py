"""Plays one case on a rig's head node, where a Slurm command needs no wrapper. `runner` starts it."""

import pickle
import sys
from pathlib import Path

from tests.agreement.judge import play
from tests.agreement.product import ProductPlanner
from tests.agreement.slurm import LiveCluster


def main(folder: Path) -> None:
    case, planner = pickle.loads((folder / "case.pickle").read_bytes())
    rounds = play(case, LiveCluster(folder, case.cluster), planner or ProductPlanner(case.cluster))
    (folder / "rounds.pickle").write_bytes(pickle.dumps(rounds))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
