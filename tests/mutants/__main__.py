"""Applies each break to a copy of the code, one at a time, and fails unless the checks catch every one.

python -m tests.mutants [PART OF A NAME]
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.mutants.breaks import BREAKS, ROOT

COPIED = ("controller", "adapters", "tests")


def run_in(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(folder)}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


def failing_test(folder, tests):
    done = run_in(folder, "pytest", "--exitfirst", "--quiet", "--tb=no", f"tests/{tests}")
    if done.returncode not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise RuntimeError(done.stdout + done.stderr)
    failed = re.search(r"^FAILED ([^\[ \n]+)", done.stdout, re.MULTILINE)
    return failed[1] if failed else ""


def failing_seed(folder, promise):
    done = run_in(folder, "tests.mutants.storms", promise)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout.strip()


def evidence_against(fault):
    """Returns what catches the break, or "" if nothing does. What fails without the break is no evidence."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in COPIED:
            shutil.copytree(ROOT / part, folder / part)
        shutil.copy(ROOT / "pyproject.toml", folder)
        fault.apply_in(folder)
        if fault.promise:
            found = failing_seed(folder, fault.promise)
            is_its_doing = found and not run_in(ROOT, "tests.mutants.storms", fault.promise, found.split()[1]).stdout
        else:
            found = failing_test(folder, fault.tests)
            is_its_doing = found and not failing_test(ROOT, found.removeprefix("tests/"))
        return found if is_its_doing else ""


def main(part_of_a_name=""):
    chosen, caught = [fault for fault in BREAKS if part_of_a_name in fault.name], 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for fault, evidence in zip(chosen, pool.map(evidence_against, chosen), strict=True):
            caught += bool(evidence)
            print(f"{'caught' if evidence else 'MISSED'}: {fault.name}\n    {evidence[:200]}".rstrip(), flush=True)
    print(f"{caught} of {len(chosen)} breaks caught")
    return not chosen or caught < len(chosen)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
