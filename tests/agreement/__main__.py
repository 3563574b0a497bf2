"""Runs seeded cases, prints each disagreement, and fails if too few jobs agree or a case crashes."""

import argparse
import os
import sys
import time

import pytest

from tests.agreement.generator import generate
from tests.agreement.report import describe, share, summary
from tests.agreement.runner import SIDE_BY_SIDE, run_cases

TARGET = 0.99


def seeds(text: str) -> list[int]:
    spans = (part.split("-") for part in text.replace(",", " ").split())
    return [seed for span in spans for seed in range(int(span[0]), int(span[-1]) + 1)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.agreement", description=__doc__)
    parser.add_argument("seeds", type=seeds, help="such as 17, or 3,8,20-29")
    parser.add_argument("--whole", action="store_true", help="print every case in full, as for a single seed")
    parser.add_argument("--side-by-side", type=int, default=SIDE_BY_SIDE, help="how many cases run at once")
    arguments = parser.parse_args()
    whole, began, outcomes = arguments.whole or len(arguments.seeds) == 1, time.monotonic(), []
    try:
        for outcome in run_cases(map(generate, arguments.seeds), arguments.side_by_side):
            outcomes.append(outcome)
            if whole or not outcome.agrees:
                print(describe(outcome, whole=whole), flush=True)
    except pytest.skip.Exception as obstacle:
        print(f"Cannot run: {obstacle}.", file=sys.stderr)
        return 2
    print(summary(outcomes))
    print(f"It took {time.monotonic() - began:.0f} s, with the Slurm of {os.environ.get('RIG_SYSROOT') or '/'}.")
    return int(share(outcomes) < TARGET or any(outcome.crash for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
