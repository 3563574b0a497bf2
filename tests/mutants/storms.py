"""Prints the first seed in which the checker objects to one promise, or nothing.

python -m tests.mutants.storms PROMISE [SEED]
"""

import sys

from controller.model.units import HOUR
from tests.scenarios.faults.storm import storm

# The search ends at the first hit. Some breaks show in only one seed of thirty, which a hundred can miss.
SEEDS = range(300)


def main(promise, only_seed=None):
    for seed in SEEDS if only_seed is None else [int(only_seed)]:
        for breach in storm(seed, 2 * HOUR, keeps_log=False, ends_at=promise).broken_promises:
            if f": {promise}:" in breach:
                print(f"seed {seed} at {breach}")
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
