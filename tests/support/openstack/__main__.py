"""Runs a command beside one OpenStack rig, which all the tests that it starts then share.

python -m tests.support.openstack pytest -n 3 tests/integration/openstack
python -m tests.support.openstack bash
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.support.openstack.rig import running

# The services are in sessions of their own, so only an orderly exit ends them.
for number in signal.SIGTERM, signal.SIGHUP:
    signal.signal(number, signal.default_int_handler)

with ExitStack() as stack:
    # Without a rig the tests skip, and say why.
    with suppress(pytest.skip.Exception):
        os.environ["OPENSTACK_RIG"] = str(stack.enter_context(running()).folder)
    sys.exit(subprocess.run(sys.argv[1:]).returncode)
